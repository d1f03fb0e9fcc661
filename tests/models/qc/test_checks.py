"""The signal checks, on simulated air and on real faults."""

import numpy as np
import pytest

from firmware_bridge.times import HOUR
from tests.support.windows import block_of, outcome_of, wavy


def test_a_stuck_secondary_input_is_set_aside_and_a_stuck_sensor_is_only_flagged():
    outcome = outcome_of(block_of(HOUR, pm25_atm=[*wavy(40), *[50] * 20], rh_pct=[*wavy(5, 50), *[99.9] * 55]))
    e = outcome.estimates["pm25"]
    assert np.flatnonzero(outcome.flags["fault_stuck:rh_pct"])[0] == 5 + 23
    assert np.flatnonzero(outcome.flags["fault_stuck:pm25_atm"])[0] == 40 + 7
    assert np.flatnonzero(outcome.flags["fog"]).tolist() == list(range(5, 28))
    assert e.white[0, -1] == e.white[0, 41] == 40.7  # as at 50 %
    assert e.high[0, -1] > outcome_of(block_of(pm25_atm=[50])).estimates["pm25"].high[0, 0]
    assert [event.subject for event in outcome.events] == ["rh_pct", "pm25_atm"]


def test_clean_air_is_no_fault_until_it_lasts_a_week_and_saturation_is_a_flagged_value():
    assert np.flatnonzero(outcome_of(block_of(HOUR, pm25_atm=[0] * 200)).flags["fault_stuck:pm25_atm"])[0] == 167
    outcome = outcome_of(block_of(pm25_cf1=[1400, 2400, -5], temp_c=[20, 6553.5, 20]))
    assert outcome.flags["saturated:pm25_cf1"][0].tolist() == [False, True, False]
    assert outcome.estimates["pm25"].value[0, 1] > 3000
    assert np.isnan(outcome.estimates["pm25"].value[0, 2])
    assert outcome.flags["fault_range:temp_c"][0, 1]


@pytest.mark.parametrize(
    ("a", "b", "merged", "blamed"),
    [
        ([10, 11, 12], [12, 13, 0], [11, 12, 12], "pm25_atm_b"),
        ([0, 0, 0], [2, 3, 200], [1, 1.5, 200], "pm25_atm"),  # smoke that only the live one sees
        ([10, 11, 12], [10, 11, 900], [10, 11, 12], "pm25_atm_b"),
        ([10, 10, 10], [10, 11, 200], [10, 10.5, 200], "pm25_atm"),  # a frozen one does not outvote smoke
    ],
)
def test_two_channels(a, b, merged, blamed):
    outcome = outcome_of(block_of(pm25_atm=a, pm25_atm_b=b, rh_pct=50))
    assert (
        outcome.estimates["pm25"].white.tolist()
        == outcome_of(block_of(pm25_atm=merged, rh_pct=50)).estimates["pm25"].white.tolist()
    )
    assert {name: raised[0].tolist() for name, raised in outcome.flags.items()} == {
        f"fault_channel:{blamed}": [False, False, True]
    }


def test_a_cell_warms_up_after_a_silence_and_fails_only_on_the_impossible_side():
    signal = np.array([*wavy(90), *[np.nan] * 10, *wavy(20), *[np.nan] * 40, *wavy(70)])
    warming = outcome_of(block_of(no2_diff_mv=signal)).flags["warm_up:no2_diff_mv"]
    assert np.flatnonzero(warming).tolist() == [*range(60), *range(160, 220)]
    for field, plume in (("no2_diff_mv", 400), ("no2_na", -400)):
        failed = outcome_of(
            block_of(HOUR, **{field: [*wavy(200), *wavy(20, plume), *wavy(50), *wavy(900, -plume)]})
        ).flags[f"fault_cell:{field}"]
        assert np.flatnonzero(failed).tolist() == list(range(270, 1170))


def test_real_faults_are_flagged_and_sound_nodes_are_not(public_data):
    from benchmarks.faults import faulty, nodes_in, outcome_of

    flags = faulty(outcome_of(nodes_in("faults/providence-other-nodes.csv")))
    assert flags.dpw["2026-02-18"].any()
    assert flags.dpw["2026-04"].mean() > 0.8
    assert flags.dpw[:"2026-02-17"].mean() < 0.05
    assert max(flags.pema.mean(), flags.pha.mean()) < 0.01
    assert faulty(outcome_of(nodes_in("faults/denver-cs7.csv"))).cs7[2:100].all()
    assert faulty(outcome_of(nodes_in("sites/denver-globeville/nodes.csv"), site="one")).loc[
        "2019-04-01 14:00"
    ].tolist() == [1, 0, 0]


@pytest.mark.parametrize("failed", [0, 8])
def test_a_channel_that_was_believed_is_reconsidered_when_it_fails(failed):
    air = wavy(60, 8)
    a = [*air[:20], *air[20:40], *[failed] * 20]
    b = [*air[:20], *3 * air[20:40], *np.geomspace(30, 400, 5), *wavy(15, 400).clip(350)]
    outcome = outcome_of(block_of(pm25_atm=a, pm25_atm_b=b, rh_pct=50))
    estimates = outcome.estimates["pm25"]
    assert (estimates.value[0, 45:] > 300).all()
    assert (estimates.low[0, 45:] < 10).all()
    assert outcome.flags["fault_channel:pm25_atm"][0, 45:].all()


def test_a_dead_hygrometer_and_a_thermometer_in_fahrenheit_are_set_aside():
    celsius = wavy(20, 15)
    is_later = np.arange(20) >= 10
    faulty = block_of(
        pm25_atm=wavy(20), rh_pct=np.where(is_later, 0, 80), temp_c=np.where(is_later, 1.8 * celsius + 32, celsius)
    )
    outcome = outcome_of(faulty)
    for field in ("rh_pct", "temp_c"):
        assert outcome.flags[f"fault_implausible:{field}"][0].tolist() == is_later.tolist()
    without = outcome_of(block_of(pm25_atm=wavy(20))).estimates["pm25"]
    assert outcome.estimates["pm25"].value[0, 10:].tolist() == without.value[0, 10:].tolist()


def test_a_foehn_wind_is_not_fahrenheit():
    assert not outcome_of(block_of(HOUR, temp_c=[-2.1, -9.3, -17.1, 3.1, 6.4, 5.2])).flags


def test_a_gap_every_day_does_not_hide_a_stuck_cell():
    signal = np.array([*wavy(100, 290), *[512.0] * 72])
    signal[np.arange(len(signal)) % 24 < 2] = np.nan
    assert outcome_of(block_of(HOUR, no2_we_mv=signal)).flags["fault_stuck:no2_we_mv"][0, -1]
