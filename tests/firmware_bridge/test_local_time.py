from datetime import UTC
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from firmware_bridge.local_time import local_days, local_periods, machine_zone
from firmware_bridge.times import HOUR, parse_time


@pytest.mark.parametrize(
    ("zone", "time", "start", "hours"),
    [
        ("Europe/Paris", "2026-03-29T12:00Z", "2026-03-28T23:00Z", 23),
        ("Europe/Paris", "2026-10-24T22:00Z", "2026-10-24T22:00Z", 25),
        ("Asia/Kolkata", "2026-01-01T18:29Z", "2025-12-31T18:30Z", 24),
        ("America/Santiago", "2026-09-06T12:00Z", "2026-09-06T04:00Z", 23),  # it has no midnight that day
    ],
)
def test_a_local_day_runs_from_midnight_to_midnight(zone, time, start, hours):
    starts, ends = local_days(ZoneInfo(zone))(np.array([parse_time(time)]))
    assert (starts[0], ends[0] - starts[0]) == (parse_time(start), hours * HOUR)


def test_indian_hours_begin_at_half_past():
    time = parse_time("2026-01-01T12:00Z")
    starts, _ = local_periods(HOUR, ZoneInfo("Asia/Kolkata"), time)(np.array([time]))
    assert starts[0] == parse_time("2026-01-01T17:00", ZoneInfo("Asia/Kolkata"))


@pytest.mark.parametrize(("name", "zone"), [(":Europe/Paris", ZoneInfo("Europe/Paris")), ("nonsense", UTC)])
def test_the_machines_zone(monkeypatch, name, zone):
    monkeypatch.setenv("TZ", name)
    assert machine_zone() == zone
