"""The core on simulated air, with the stock calibrations."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firmware_bridge.block import Block
from firmware_bridge.times import DAY, HOUR, MINUTE
from gateway.config.environment import parse_settings
from gateway.daemon.recorder import Recorder
from models import indices
from models.calibration.folder import Calibration, sha256
from models.calibration.registry import NodeProfile, Registry, stock
from models.core import Core
from models.drift import shift
from models.drift.states import STATES
from models.state import State
from models.switch import SwitchRules
from models.training.onnx.graph import Graph

START = 20_000 * DAY


def block_of(step=MINUTE, **fields):
    arrays = dict(
        zip(fields, np.broadcast_arrays(*(np.atleast_2d(v).astype(float) for v in fields.values())), strict=True)
    )
    rows, columns = next(iter(arrays.values())).shape
    samples = np.any([~np.isnan(values) for values in arrays.values()], axis=0).astype(int)
    return Block(tuple("abcdef"[:rows]), START + step * np.arange(columns), np.full(rows, step), samples, arrays)


def core_for(block, first=None, rules=None, **profile):
    registry = Registry(None, dict.fromkeys(block.nodes, NodeProfile(**profile)))
    registry.load(block.nodes)
    for node in block.nodes if first else ():
        registry.chains[node, "pm25"].insert(0, first)
    return Core(registry, rules)


def outcome_of(block, **options):
    return core_for(block, **options).step(block)


def states(estimates, row=0):
    return [STATES[drift].state for drift in estimates.drift[row]]


def wavy(count, level=20.0, seed=0):
    return level * (1 + 0.4 * np.sin(np.arange(count) / 7) + np.random.default_rng(seed).normal(0, 0.02, count))


def test_the_epa_curves_have_their_published_values_and_no_jump():
    white = outcome_of(block_of(pm25_atm=[10, 40, 100, 235, 500], pm25_cf1=999, rh_pct=50)).estimates["pm25"].white
    assert white[0].tolist() == [6.7, 27.6, 80.0, 200.0, 569.0]
    assert outcome_of(block_of(pm25_cf1=[500, 700], rh_pct=50)).estimates["pm25"].white[0].tolist() == [263.4, 484.1]
    levels = np.arange(0, 2600, 0.1)
    for channel in ("atm", "cf1"):
        white, _, black, _ = stock(f"pm25-{channel}").predict({f"pm25_{channel}": levels, "rh_pct": levels * 0 + 90})
        assert 0 <= np.diff(white).min() <= np.diff(white).max() < 0.6
        assert (np.abs(black - white) <= 0.5 + 0.05 * white + 1e-3).all()


def test_without_humidity_it_is_flagged_and_wider_and_never_negative():
    outcome = outcome_of(block_of(pm25_atm=[30, 30, 0, np.nan], rh_pct=[50, np.nan, 90, 50]))
    e = outcome.estimates["pm25"]
    assert e.value[0, 0] == e.value[0, 1]
    assert e.high[0, 1] > e.high[0, 0] + 1
    assert (e.white[0, 2], e.low[0, 2]) == (0, 0)
    assert np.isnan(e.value[0, 3])
    assert outcome.flags["missing:rh_pct"][0].tolist() == [False, True, False, False]
    assert outcome.flags["no_input:pm25"][0].tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("cell", "temperature", "factor"), [("no2-a43f", 35, 2.2), ("no2-a43f", -40, 0.8), ("no2-b43f", 45, -0.65)]
)
def test_the_data_sheet_formula(cell, temperature, factor):
    constants = {"no2_we_zero_mv": 200, "no2_ae_zero_mv": 210, "no2_mv_per_ppb": 0.25}
    e = outcome_of(
        block_of(no2_we_mv=[220], no2_ae_mv=214, temp_c=temperature), no2_cell=cell, constants=constants
    ).estimates["no2"]
    assert e.value[0, 0] == pytest.approx((20 - factor * 4) / 0.25 * 1.9125, abs=0.06)
    assert e.high[0, 0] - e.value[0, 0] > 45


def test_smoke_hands_over_at_once_is_declared_and_clears():
    outcome = outcome_of(block_of(pm25_atm=[*wavy(240), *wavy(90, 600), *wavy(120)], rh_pct=wavy(450, 50)))
    e = outcome.estimates["pm25"]
    assert np.flatnonzero(np.diff(e.by_white[0])).tolist() == [239, 343]
    assert (e.value[0, 240:330] == e.white[0, 240:330]).all()
    assert 260 < states(e).index("drifted") < 280
    assert [(event.state, event.cause) for event in outcome.events] == [
        (state, "beyond_calibration") for state in ("watch", "drifted", "ok")
    ]
    assert "trust the warning" in outcome.events[1].message


def test_air_that_hovers_at_the_limit_does_not_make_the_switch_chatter():
    top = stock("pm25-atm").manifest.key.seen[1]
    e = outcome_of(block_of(pm25_atm=top + np.random.default_rng(0).normal(0, 5, 600))).estimates["pm25"]
    assert np.diff(e.by_white[0]).sum() <= 1


def black_box_reading_low():
    """By `temp_c`, so that a test can steer the residual."""
    graphs = []
    for share in (0, 1):
        graph = Graph()
        mean = graph.input("pm25_atm") - share * graph.input("temp_c")
        graphs.append(graph.export(mean=mean, std=mean * 0 + 1))
    manifest = stock("pm25-atm").manifest
    white, black = (manifest.white.model_copy(update={"sha256": sha256(data)}) for data in graphs)
    inputs = [manifest.inputs[0], manifest.inputs[0].model_copy(update={"name": "temp_c", "field": "temp_c"})]
    changes = {"basis": "colocation", "white": white, "black": black, "inputs": inputs, "residual_limit": 10}
    return Calibration(manifest.model_copy(update=changes), *graphs)


def test_the_residual_s_magnitude_switches_and_drift_needs_outliers_too():
    block = block_of(pm25_atm=wavy(400, 40), temp_c=[*[1] * 100, 25, *[1] * 99, *[15] * 200])
    e = outcome_of(block, first=black_box_reading_low()).estimates["pm25"]
    assert not e.by_white[0, :220].any()
    assert e.by_white[0, 250:].all()
    assert set(states(e)) == {"ok", "watch"}
    assert (
        not outcome_of(block, first=black_box_reading_low(), rules=SwitchRules(residual_limit=100))
        .estimates["pm25"]
        .by_white.any()
    )
    assert "drifted" in states(
        outcome_of(block, first=black_box_reading_low(), rules=SwitchRules(quantile=0.6)).estimates["pm25"]
    )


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
    for start, end in zip(edges, edges[1:]):  # noqa: B905, RUF007
        parts.append(core.step(block.windows(slice(start, end))))
        core.state = State.from_bytes(core.state.to_bytes()) if end in cuts else core.state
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
        sizes.append(sum(array.nbytes for array in core.state.arrays.values()))
    assert sizes[1] == sizes[3] < 100_000


@pytest.mark.parametrize("is_clean", [True, False])
def test_drift_survives_a_restart(tmp_path, is_clean):
    variables = {"AQGATE_STATE_DIR": str(tmp_path), "AQGATE_NODES__A__URL": "serial:///dev/null"}
    block = block_of(pm25_atm=np.round([*wavy(70), *wavy(50, 600)], 1))
    recorder = Recorder(parse_settings(variables))
    for column, time in enumerate(block.time.tolist()):
        if column == 60:
            recorder.checkpoint()
        if column == 115:
            (recorder if is_clean else recorder.store).close()
            recorder = Recorder(parse_settings(variables))
        recorder.record(time, block.windows([column]), [], {})
    messages = list(recorder.store.since(0))
    assert all('"drift":"drifted"' in message.payload for message in messages[-8:])
    assert sum(message.kind == "event" for message in messages) == 2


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
    outcome = outcome_of(block_of(pm25_cf1=[1500, 2400, -5], temp_c=[20, 6553.5, 20]))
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


def test_one_node_parts_from_its_neighbours_but_shared_smoke_is_no_fault():
    pm = np.array([wavy(500, level, seed) for seed, level in enumerate((20, 23, 17))])
    pm[:, 100:105] *= 20
    pm[0, 150] = 900
    pm[1, 300:] *= 0.7
    outcome = outcome_of(block_of(HOUR, pm25_atm=pm), site="school")
    spike, gain, sound = (np.flatnonzero(row) for row in outcome.flags["fault_neighbours:pm25"])
    assert (spike.tolist(), sound.tolist()) == ([150], [])
    assert 300 < gain[0] < 372
    assert STATES[outcome.estimates["pm25"].drift[1, -1]][:2] == ("drifted", "neighbours")
    assert "fault_neighbours:pm25" not in outcome_of(block_of(HOUR, pm25_atm=pm)).flags


def test_a_new_calibration_ends_a_parting():
    pm = np.array([wavy(500, seed=seed) for seed in range(3)])
    pm[1, 300:] *= 0.7
    block = block_of(HOUR, pm25_atm=pm, temp_c=wavy(500, 1))
    core = core_for(block, site="school")
    assert states(core.step(block.windows(slice(400))).estimates["pm25"], 1)[-1] == "drifted"
    core.registry.chains["b", "pm25"].insert(0, black_box_reading_low())
    assert "drifted" not in states(core.step(block.windows(slice(400, None))).estimates["pm25"], 1)


def test_a_window_without_the_sensor_is_no_fault_of_its_calibration():
    outcome = outcome_of(block_of(pm25_atm=[10, np.nan], temp_c=1), first=black_box_reading_low())
    assert (list(outcome.flags), outcome.events) == (["no_input:pm25"], [])


def test_real_faults_are_flagged_and_sound_nodes_are_not(shared):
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


def test_the_kolmogorov_smirnov_distance_agrees_with_scipy_s():
    from scipy.stats import ks_2samp

    chance = np.random.default_rng(0)
    trained = np.minimum(chance.normal(80, 15, 3000), 99.9)
    for offset in (0, 8, -25):
        week = np.minimum(chance.normal(80 + offset, 15, 168), 99.9)
        (distance,) = shift.weekly_distance(week.astype(np.float32), np.percentile(trained, range(101)))
        assert distance == pytest.approx(ks_2samp(trained, week).statistic, abs=0.02)


def test_the_indices_have_their_published_values():
    assert indices.nowcast(np.array([13, 16, 10, 21, 74, 64, 53, 82, 90, 75, 80, 50.0])[::-1]) == pytest.approx(
        17.4, abs=0.05
    )
    assert np.isnan(indices.nowcast(np.array([*[10] * 9, np.nan, np.nan, 10])))
    assert indices.nowcast(np.zeros(12)) == 0
    assert indices.us_aqi("pm25", np.array([0, 9.09, 9.1, 35.4, 35.5, 55.5, 225.5, 325.4])).tolist() == [
        0,
        50,
        51,
        100,
        101,
        151,
        301,
        500,
    ]
    assert indices.us_aqi("no2", np.array([53.5, 54.5, 360.5]) * 1.8804).tolist() == [50, 51, 150]
    assert indices.european_index("pm25", np.array([5, 5.1, 50, 141])).tolist() == [1, 2, 3, 6]


def test_hourly_indices_wait_for_whole_hours():
    block = block_of(pm25_atm=wavy(240), rh_pct=50).windows(slice(30, None))
    core = core_for(block)
    found = indices.indices(core.state, core.step(block))
    first = {name: 30 + np.flatnonzero(~np.isnan(values[0]))[0] for name, values in found.items()}
    assert first == {"us_aqi_instant": 30, "european_hourly": 120, "us_aqi_nowcast": 180}
