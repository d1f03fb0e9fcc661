"""The points behind the charts."""

import pytest

from firmware_bridge.times import DAY, HOUR, MINUTE
from gateway.store import queries
from gateway.store.hours import Point, series
from tests.support.stores import START, fill, reading


def measured(minute, raw, value, *flags):
    estimate = {"value": value, "low": value - 1, "high": value + 1, "by": "black", "drift": "ok"}
    return reading("a", minute, raw={"pm25_atm": raw}, pm25=estimate, flags=list(flags))


def points(folder, end, step):
    with queries.opened(folder) as database:
        return series(database, "a", START, START + end, step)["pm25"]


@pytest.mark.parametrize("unpacked", [0, 100])
def test_invalid_values_stay_out_of_a_mean_and_doubtful_ones_count(tmp_path, unpacked):
    first = [measured(0, 10, 5), measured(1, 65535, 7), measured(2, 500, 300, "fault_stuck:pm25_atm")]
    first.append(measured(3, 40, 12, "saturated:pm25_atm", "fog"))
    fill(tmp_path, [*first, *(measured(minute, 1, 1) for minute in range(60, 156))], unpacked)
    assert points(tmp_path, HOUR, HOUR) == [(START, Point(8, 7, 9, 25, 0, 0, 5, 12))]
    assert points(tmp_path, HOUR, MINUTE)[2] == (START + 2 * MINUTE, Point(300, 299, 301, 500, 0, 0, None, None))


def test_a_peak_shows_at_any_step_and_an_hour_split_between_segments_is_one_mean(tmp_path):
    fill(tmp_path, [measured(minute, 1, 735 if minute == 1990 else minute % 60) for minute in range(2880)], unpacked=70)
    hourly = [point for _, point in points(tmp_path, 2 * DAY, HOUR)]
    assert [point.value for point in hourly] == [29.5] * 33 + [41.58] + [29.5] * 14
    for step in (MINUTE, 10 * MINUTE, HOUR, DAY):
        assert max(point.most for _, point in points(tmp_path, 2 * DAY, step)) == 735
