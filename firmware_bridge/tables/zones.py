"""What a wall clock showed becomes UTC."""

import re
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np

from firmware_bridge.block import Ints
from firmware_bridge.errors import InputError
from firmware_bridge.times import MINUTE, SECOND, Duration, Time

_SLOT = 15 * MINUTE  # clocks change only on a quarter of an hour


def parse_zone(name: str) -> tzinfo:
    text = name.strip().lower().replace("−", "-")
    if text in ("utc", "gmt", "z"):
        return UTC
    if match := re.fullmatch(r"(?:utc|gmt)? ?([-+])(0?\d|1[0-4])(?::?([0-5]\d))?", text):
        offset = timedelta(hours=int(match[2]), minutes=int(match[3] or 0))
        return timezone(-offset if match[1] == "-" else offset)
    # Abbreviations are left out: IST names three zones, and CET may or may not mean summer time too.
    known = {zone.lower(): zone for zone in available_timezones() if "/" in zone}
    key = text.replace(" ", "_")
    if key not in known:
        raise InputError(f"{name!r} is not a time zone; write it like Europe/Paris, UTC or UTC-5")
    return ZoneInfo(known[key])


def offsets(wall: Ints, zone: tzinfo) -> tuple[Ints, Ints]:
    """Return the offsets before and after any change of the clocks at each time.

    The first is the larger in an hour that comes twice, and the smaller in one that is skipped.
    """
    if isinstance(zone, timezone):
        fixed = np.full(len(wall), _offset(zone, 0, 0))
        return fixed, fixed
    slots, slot = np.unique(wall // _SLOT * _SLOT, return_inverse=True)
    before = np.array([_offset(zone, start, fold=0) for start in slots.tolist()], np.int64)
    after = np.array([_offset(zone, start, fold=1) for start in slots.tolist()], np.int64)
    return before[slot], after[slot]


def _offset(zone: tzinfo, wall: Time, fold: int) -> Duration:
    moment = (datetime(1970, 1, 1) + timedelta(milliseconds=wall)).replace(fold=fold)
    return round((zone.utcoffset(moment) or timedelta()).total_seconds()) * SECOND
