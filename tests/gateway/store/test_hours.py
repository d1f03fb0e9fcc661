"""The hourly summaries behind the charts."""

from firmware_bridge.times import HOUR, MINUTE
from gateway.store.hours import Point, mean_points, points


def reading(raw, value, *flags):
    estimate = {"value": value, "low": value - 1, "high": value + 1, "by": "black", "drift": "ok"}
    return {"node": "a", "samples": 1, "seconds": 60, "raw": {"pm25_atm": raw}, "pm25": estimate, "flags": flags}


def test_invalid_values_stay_out_of_a_summary():
    readings = [reading(10, 5), reading(65535, 7), reading(500, 300, "fault_stuck:pm25_atm")]
    timed = [(minute * MINUTE, dict(points(each))["pm25"]) for minute, each in enumerate(readings)]
    assert list(mean_points(timed, HOUR)) == [(0, Point(6, 5, 7, 10, 0, 0, 5, 7))]
