"""Means over time, their completeness, and the values that stay out of them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.block import Block, join
from firmware_bridge.flags import Cause, Flag
from firmware_bridge.means import COMPLETE_SHARE, coarsen, every, whole_periods
from firmware_bridge.times import HOUR, MINUTE
from firmware_bridge.validity import valid_values


def heard_in(minutes, flags=()):
    time = np.unique(minutes) * MINUTE
    shape = 1, len(time)
    return Block(("a",), time, np.array([MINUTE]), np.ones(shape, int), {"pm25_atm": np.full(shape, 7.0)}, dict(flags))


def hourly(block):
    return coarsen(block, HOUR, COMPLETE_SHARE).fields["pm25_atm"][0]


@given(st.integers(60, 900), st.integers(0, 59))
def test_a_node_that_keeps_any_pace_makes_whole_hours(seconds, first):
    minutes = np.arange(first, 3 * 3600, seconds) // 60
    assert hourly(heard_in(minutes)).tolist() == [7.0] * 3


@pytest.mark.parametrize(
    "minutes", [range(44), [*range(15), *range(45, 60)], range(0, 35, 5), [0, 15], [0, 20, 40], [0, 5, 10, 45, 50, 55]]
)
def test_an_hour_with_a_long_gap_has_no_mean(minutes):
    assert np.isnan(hourly(heard_in(list(minutes)))).all()


@given(st.sets(st.integers(1, 199), max_size=6))
def test_cutting_at_whole_periods_keeps_every_window(cuts):
    block = heard_in(np.arange(200))
    edges = [0, *sorted(cuts), 200]
    pieces = list(whole_periods([block.windows(slice(*edges[i : i + 2])) for i in range(len(edges) - 1)], every(HOUR)))
    assert join(pieces).time.tolist() == block.time.tolist()
    assert all(piece.time[0] % HOUR == 0 for piece in pieces)


def test_a_stuck_channel_invalidates_the_value_only_if_the_other_cannot_stand_in():
    flags = {
        Flag.of(Cause.STUCK, "pm25_atm"): np.array([[True, True, True, False]]),
        Flag.of(Cause.STUCK, "pm25_atm_b"): np.array([[False, True, False, False]]),
        Flag.of(Cause.SATURATED, "pm25_atm"): np.array([[False, False, False, True]]),
    }
    block = heard_in(np.arange(4), flags)
    block.fields["pm25_atm_b"] = np.array([[7, 7, 65535, 7.0]])
    np.testing.assert_array_equal(valid_values(block, "pm25", np.ones((1, 4))), [[1, np.nan, np.nan, 1]])
    np.testing.assert_array_equal(
        valid_values(block, "pm25_atm_b", block.fields["pm25_atm_b"]), [[7, np.nan, np.nan, 7]]
    )
