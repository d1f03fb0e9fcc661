"""Self-calibration from stations across town, on simulated air."""

from dataclasses import replace

import numpy as np
import pytest

from firmware_bridge.block import join
from firmware_bridge.fields import UGM3_PER_PPB
from firmware_bridge.times import DAY
from models.estimates import Correction
from models.repair.standing import RepairState
from tests.support.colocation import air, changed, days, dust, gas
from tests.support.repairing import day, error, run, scaled, start, within

DATA_SHEET = {"no2_we_zero_mv": 296, "no2_ae_zero_mv": 280, "no2_mv_per_ppb": 0.2}  # its zero is 57 µg/m³ off


def across_town(reference, seed=5):
    """The same air, give or take a fifth that lasts for hours."""
    (target,) = reference.fields
    local = (air(len(reference.time) / 24, reference.duration[0], seed)[1] / 15) ** 0.33
    return changed(reference, **{target: reference.fields[target] * local})


def town(length=21):
    nodes, reference = dust(length)
    return scaled(nodes, "pm25_cf1", 0.5, 0), reference, across_town(reference)


def near(tmp_path, station, nodes, **options):
    return run(start(tmp_path, station, remote=True, delay=DAY, **options), nodes)


def test_a_stock_sensor_learns_its_response_within_days_and_says_so(tmp_path):
    nodes, reference, station = town()
    result = near(tmp_path, station, nodes)
    (event,) = [event for event in result.events if event.cause == "self_calibrated"]
    assert event.time < day(6)
    assert "from station" in event.message
    assert error(result, reference, 7, 21) < 0.3 * error(result, reference, 0, 4)
    later = within(result, 7, 21)
    assert ((result.low <= reference.fields["pm25"]) & (reference.fields["pm25"] <= result.high))[0, later].mean() > 0.9
    assert result.standings["a", "pm25"].state is RepairState.CORRECTING


def test_it_goes_on_following_the_sensors_ageing(tmp_path):
    nodes, reference, station = town(240)
    ageing = changed(nodes, pm25_cf1=nodes.fields["pm25_cf1"] * np.linspace(1.4, 0.8, len(nodes.time)))
    result = near(tmp_path, station, ageing)
    assert result.value[-720:].mean() == pytest.approx(reference.fields["pm25"][0, -720:].mean(), rel=0.12)


@pytest.mark.parametrize("profile", [{}, {"no2_cell": "no2-a43f", "constants": DATA_SHEET}])
def test_a_cell_learns_its_zero_and_keeps_its_own_peaks(tmp_path, profile):
    nodes, reference = gas(21)
    plume = 100 * ((nodes.time >= day(18)) & (nodes.time < day(18.2)))
    nodes = changed(nodes, no2_we_mv=nodes.fields["no2_we_mv"] + 0.2 * plume / UGM3_PER_PPB["no2"])
    by_formula = 100 if profile else 80  # a typical cell is more sensitive than this one
    result = near(tmp_path, across_town(reference), nodes, **profile)
    assert np.isnan(result.value[:72]).all() == (not profile)
    assert error(result, reference, 9, 17) < 0.2 * reference.fields["no2"].mean()
    assert (result.value - reference.fields["no2"][0])[plume > 0].mean() == pytest.approx(by_formula, rel=0.2)


def test_a_plume_at_the_node_stays_whole_and_one_at_the_station_teaches_nothing(tmp_path):
    nodes, _, station = town()
    plain = near(tmp_path, station, nodes)
    smoky = near(tmp_path, station, scaled(nodes, "pm25_cf1", 20, 15, 15.25))
    plume = within(smoky, 15, 15.25)
    assert (smoky.repair[plume] > 0).all()  # the sensor reads low, so no part of the plume may be taken off
    for result in (smoky, near(tmp_path, scaled(station, "pm25", 15, 15, 15.5), nodes)):
        assert result.value[-96:].mean() == pytest.approx(plain.value[-96:].mean(), rel=0.04)


def test_of_three_stations_a_wrong_one_is_outvoted(tmp_path):
    nodes, reference, _ = town()
    stations = [across_town(reference, 5), across_town(reference, 6), scaled(across_town(reference, 7), "pm25", 5, 0)]
    three = replace(
        reference.for_nodes(["station"] * 3),
        nodes=("x", "y", "z"),
        fields={"pm25": np.vstack([station.fields["pm25"] for station in stations])},
    )
    assert error(near(tmp_path, three, nodes), reference, 7, 21) < 0.2 * reference.fields["pm25"].mean()


@pytest.mark.parametrize("kind", ["noise", "stuck", "elsewhere"])
def test_a_broken_feed_teaches_nothing(tmp_path, kind):
    nodes, _, station = town()
    wrong = {
        "noise": np.random.default_rng(0).uniform(0, 90, station.shape),
        "stuck": np.full(station.shape, 60),
        "elsewhere": 3 * dust(21, seed=9)[1].fields["pm25"][:, ::-1],
    }
    result = near(tmp_path, changed(station, pm25=wrong[kind]), nodes)
    assert (result.correction == Correction.NONE).mean() > 0.9
    assert "repair_halted" in [event.cause for event in result.events]


def test_an_indoor_node_learns_nothing_and_says_why(tmp_path):
    nodes, _, station = town()
    result = near(tmp_path, station, changed(nodes, temp_c=21 + (nodes.fields["temp_c"] - 20) / 10))
    assert (result.correction == Correction.NONE).all()
    assert result.standings["a", "pm25"].state is RepairState.INDOORS
    assert "seems_indoors" in [event.cause for event in result.events]


def test_every_shared_hour_is_learnt_from(tmp_path):
    nodes, _, station = town()
    result = near(tmp_path, station, join([days(nodes, 0, 10), days(nodes, 10, 21)]))
    assert result.standings["a", "pm25"].values_learnt > 19 * 24
