"""The drift monitors, on simulated air."""

from dataclasses import replace

import numpy as np
import pytest

from firmware_bridge.times import HOUR
from models.calibration.registry import Registry
from models.core import Core
from models.deployment import NodeProfile
from models.drift import shift
from models.drift.states import STATES
from models.training.fit import fit
from tests.support.colocation import changed, dust, serve
from tests.support.windows import black_box_reading_low, block_of, core_for, outcome_of, states, wavy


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
    registry = Registry(None, dict.fromkeys(block.nodes, NodeProfile(site="school")))
    registry.load(block.nodes)
    core = Core(registry)
    assert states(core.step(block.windows(slice(400))).estimates["pm25"], 1)[-1] == "drifted"
    registry.fallbacks["b", "pm25"].insert(0, black_box_reading_low())
    assert "drifted" not in states(core.step(block.windows(slice(400, None))).estimates["pm25"], 1)


def test_the_kolmogorov_smirnov_distance_agrees_with_scipy_s():
    from scipy.stats import ks_2samp

    chance = np.random.default_rng(0)
    trained = np.minimum(chance.normal(80, 15, 3000), 99.9)
    for offset in (0, 8, -25):
        week = np.minimum(chance.normal(80 + offset, 15, 168), 99.9)
        (distance,) = shift.weekly_distance(week.astype(np.float32), np.percentile(trained, range(101)))
        assert distance == pytest.approx(ks_2samp(trained, week).statistic, abs=0.02)


def test_a_drift_is_cleared_after_the_clock_has_stepped_back():
    block = block_of(pm25_atm=[*wavy(120), *wavy(90, 600), *wavy(200)])
    core = core_for(block)
    assert core.step(block.windows(slice(200))).events[-1].state == "drifted"
    later = block.windows(slice(200, None))
    assert core.step(replace(later, time=later.time - 5 * HOUR)).events[-1].state == "ok"


def test_watch_means_a_day_of_air_thicker_than_the_training_and_not_a_new_season():
    nodes, reference = dust()
    calibration = fit(nodes, reference, "pm25")["a"]
    later = dust(seed=1)[0]
    winter = changed(later, temp_c=later.fields["temp_c"] - 25)
    assert states(serve(calibration, winter)[1]).count("ok") > 0.95 * len(later.time)
    top = nodes.fields["pm25_cf1"].max()
    smog = changed(later, pm25_cf1=later.fields["pm25_cf1"] / 10 + 1.2 * top * (later.time >= later.time[240]))
    assert set(states(serve(calibration, smog)[1])[240 + 14 :]) == {"watch"}
