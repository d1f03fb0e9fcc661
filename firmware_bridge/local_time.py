"""Days and hours as the clocks of a place count them."""

import os
from datetime import UTC, date, datetime, timedelta, tzinfo
from pathlib import Path

import numpy as np

from firmware_bridge.block import Ints
from firmware_bridge.errors import InputError
from firmware_bridge.means import PeriodsOf, every
from firmware_bridge.tables.zones import parse_zone
from firmware_bridge.times import DAY, SECOND, Duration, Period, Time


def machine_zone() -> tzinfo:
    """UTC where the machine does not name one."""
    name = os.environ.get("TZ") or str(Path("/etc/localtime").resolve())
    try:
        return parse_zone(name.lstrip(":").rpartition("zoneinfo/")[2].replace("Etc/UTC", "UTC"))
    except InputError:
        return UTC


def wall_clock(time: Time, zone: tzinfo) -> datetime:
    return datetime.fromtimestamp(time / SECOND, zone)


def midnights(period: Period, zone: tzinfo) -> Ints:
    """The start of each day that the period touches, and the end of the last."""
    first = wall_clock(period.start, zone).date()
    count = (wall_clock(period.end - 1, zone).date() - first).days + 2
    return np.array([_midnight(first + timedelta(days=number), zone) for number in range(count)])


def local_days(zone: tzinfo) -> PeriodsOf:
    """They last 23 or 25 hours where the clocks change."""

    def periods_of(time: Ints) -> tuple[Ints, Ints]:
        edges = midnights(Period(int(time.min()), int(time.max()) + 1), zone)
        day = np.searchsorted(edges, time, side="right") - 1
        return edges[day], edges[day + 1]

    return periods_of


def local_periods(length: Duration, zone: tzinfo, around: Time) -> PeriodsOf:
    """Local days, or equal parts of a day that begin at the zone's midnight as it fell `around` that time."""
    if length == DAY:
        return local_days(zone)
    return every(length, phase=_midnight(wall_clock(around, zone).date(), zone) % length)


def _midnight(day: date, zone: tzinfo) -> Time:
    return round(datetime(day.year, day.month, day.day, tzinfo=zone).timestamp()) * SECOND
