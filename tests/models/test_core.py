"""The core as a whole, on simulated air."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from firmware_bridge.times import HOUR, MINUTE
from models.snapshot.codec import decode, encode
from tests.support.windows import black_box_reading_low, block_of, core_for, outcome_of, wavy


def eventful(step):
    count, chance = 900, np.random.default_rng(1)
    pm = np.array([wavy(count, seed=seed) for seed in range(3)])
    pm[0, 300:380] *= 30
    pm[1, 500:] *= 0.5
    pm[2, 700:760] = np.nan
    rh, cell = wavy(count, 60), wavy(count, 230) + np.where(np.arange(count) > 800, -3000, 0)
    rh[100:400] = 99.9
    block = block_of(step, pm25_atm=pm, pm25_atm_b=pm * (np.arange(count) < 850), rh_pct=rh, o3_we_mv=cell)
    return block.windows(chance.random(count) > 0.01)


@settings(max_examples=8)
@given(st.sampled_from([MINUTE, 10 * MINUTE, HOUR]), st.sets(st.integers(1, 870), max_size=12), st.integers(1, 800))
def test_any_chunking_and_any_restart_give_the_same_output(step, cuts, single):
    block = eventful(step)
    whole, core, parts = outcome_of(block, site="one"), core_for(block, site="one"), []
    edges = sorted({0, *cuts, *range(single, single + 20), len(block.time)})
    for start, end in pairwise(edges):
        parts.append(core.step(block.windows(slice(start, end))))
        if end in cuts:
            core.restore(decode(encode(core.snapshot()), None).snapshot)
    for name in ("value", "low", "high", "by_white", "drift"):
        joined = np.hstack([getattr(part.estimates["pm25"], name) for part in parts])
        np.testing.assert_array_equal(joined, getattr(whole.estimates["pm25"], name))
    for name in {name for outcome in (whole, *parts) for name in outcome.flags}:
        joined = np.hstack([part.flags.get(name, np.zeros(part.block.shape, bool)) for part in parts])
        np.testing.assert_array_equal(joined, whole.flags[name], name)
    assert [event for part in parts for event in part.events] == whole.events


def test_the_state_is_bounded():
    block = eventful(HOUR)
    core, sizes = core_for(block, site="one"), []
    for lap in range(4):
        core.step(replace(block, time=block.time + lap * 900 * HOUR))
        sizes.append(sum(array.nbytes for array in core.snapshot().state.arrays.values()))
    assert sizes[1] == sizes[3] < 100_000


def test_a_window_without_the_sensor_is_no_fault_of_its_calibration():
    outcome = outcome_of(block_of(pm25_atm=[10, np.nan], temp_c=1), first=black_box_reading_low())
    assert (list(outcome.flags), outcome.events) == (["no_input:pm25"], [])
