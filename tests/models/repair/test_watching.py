"""What a station's values, or their absence, say of a node and a feed. The air is simulated."""

from dataclasses import replace

import numpy as np
import pytest

from firmware_bridge.times import DAY, HOUR
from models.repair.rules import RepairRules
from models.repair.standing import RepairState
from tests.support.colocation import changed, days
from tests.support.repairing import colocation, day, error, run, scaled, start, within


def raised_at(result, cause):
    return [event.time for event in result.events if (event.cause, event.state) == (cause, "raised")]


def test_a_silent_feed_is_reported_and_its_correction_does_no_harm(tmp_path):
    nodes, reference, calibration = colocation(60)
    nodes = scaled(nodes, "pm25_cf1", 0.8, 7)
    result = run(start(tmp_path, days(reference, 0, 20), calibration), nodes)
    (time,) = raised_at(result, "reference_silent")
    assert day(22) < time < day(24)
    assert result.standings["a", "pm25"].state is RepairState.SILENT
    frozen = run(start(tmp_path, reference, calibration, RepairRules("off")), nodes)
    assert error(result, reference, 50, 60) < error(frozen, reference, 50, 60)
    assert (result.high - result.low >= frozen.high - frozen.low - 0.2)[within(result, 50, 60)].all()


@pytest.mark.parametrize("hours", [-1, 1, 2])
def test_a_feed_that_shifts_in_time_is_reported(tmp_path, hours):
    nodes, reference, calibration = colocation()
    values = reference.fields["pm25"]
    feed = changed(reference, pm25=np.where(reference.time < day(14), values, np.roll(values, hours)))
    result = run(start(tmp_path, feed, calibration), nodes)
    assert day(14) < raised_at(result, "reference_shifted")[0] < day(20)
    assert result.standings["a", "pm25"].is_problem


@pytest.mark.parametrize(("delay", "within_hours"), [(HOUR, 12), (DAY, 24)])
def test_a_sensor_that_dies_at_zero_is_flagged_within_a_day(tmp_path, delay, within_hours):
    nodes, reference, calibration = colocation()
    result = run(start(tmp_path, reference, calibration, delay=delay), days(scaled(nodes, "pm25_cf1", 0, 10), 0, 14))
    (time,) = raised_at(result, "fault_dead")
    assert day(10) < time <= day(10) + within_hours * HOUR
    dead = result.time >= time
    assert (result.high[dead] > days(reference, 0, 14).fields["pm25"][0, dead]).mean() > 0.7


def test_a_station_that_does_not_measure_the_target_is_not_called_silent(tmp_path):
    nodes, reference, calibration = colocation()
    result = run(start(tmp_path, replace(reference, fields={"no2": reference.fields["pm25"]}), calibration), nodes)
    assert not raised_at(result, "reference_silent")
    assert result.standings["a", "pm25"].state is RepairState.WAITING
