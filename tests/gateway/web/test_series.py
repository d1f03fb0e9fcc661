"""What a chart is given, from a store of simulated readings."""

import numpy as np

from firmware_bridge.times import HOUR, MINUTE
from gateway.store import queries
from gateway.web.series import SPANS, of_node
from tests.support.history import gateway_with_history
from tests.support.windows import START, block_of, wavy


def charted(folder, block, span):
    gateway_with_history(folder, block)
    with queries.opened(folder / "state") as database:
        end = int(block.time[-1] + block.duration[0])
        series = of_node(database, "a", queries.latest(database)["a"], SPANS[span], end)
    found = series.targets["pm25"]
    return found, [dict(zip(series.columns, point, strict=True)) for point in found.points]


def test_a_stuck_sensor_gives_no_peak_and_no_valid_point(tmp_path):
    found, points = charted(tmp_path, block_of(HOUR, pm25_cf1=[*wavy(10), *[2000] * 5, *[2001] * 5]), "day")
    assert [point["most"] for point in points[-5:]] == [None] * 5
    assert found.peak.time < START + 15 * HOUR


def test_the_windows_between_a_slow_sensors_values_are_no_points(tmp_path):
    pm25 = np.where(np.arange(30) % 5 == 0, wavy(30), np.nan)
    _, points = charted(tmp_path, block_of(MINUTE, pm25_cf1=pm25, rh_pct=wavy(30, 50)), "hour")
    assert [point["time"] - START for point in points] == list(range(0, 30 * MINUTE, 5 * MINUTE))
