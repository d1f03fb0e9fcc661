"""Times are whole milliseconds since 1970, in UTC; durations are milliseconds too."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from typing import NamedTuple, TypeAlias

from firmware_bridge.errors import InputError

Time: TypeAlias = int  # milliseconds since 1970
Duration: TypeAlias = int  # milliseconds
HourNumber: TypeAlias = int  # a Time divided by HOUR
DayNumber: TypeAlias = int  # a Time divided by DAY

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
EVER = 2**60


class Period(NamedTuple):
    start: Time
    end: Time  # not included


ALWAYS = Period(-EVER, EVER)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"s": SECOND, "m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}


def format_time(time: Time) -> str:
    moment = _EPOCH + timedelta(milliseconds=time)
    return moment.isoformat(timespec="milliseconds" if time % SECOND else "seconds").replace("+00:00", "Z")


def parse_time(text: str, zone: tzinfo = UTC) -> Time:
    """An ISO 8601 date or time as typed on the command line; in `zone` unless it says otherwise."""
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise InputError(f"{text!r} is not a time; write it like 2027-01-02 or 2027-01-02T07:15:00Z") from None
    return (moment.replace(tzinfo=moment.tzinfo or zone) - _EPOCH) // timedelta(milliseconds=1)


def parse_period(start: str | None, until: str | None, zone: tzinfo = UTC) -> Period:
    """`--from` and `--until`, of which either may be left open."""
    period = Period(parse_time(start, zone) if start else -EVER, parse_time(until, zone) if until else EVER)
    if period.start >= period.end:
        raise InputError("--from must be before --until")
    return period


def parse_duration(text: str) -> Duration:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(s|min|m|h|d|w)|0", text.strip().lower())
    if not match:
        raise InputError(f"{text!r} is not a duration; write it like 90s, 10min, 24h or 7d")
    return round(float(match[1]) * _UNITS[match[2]]) if match[1] else 0


def duration_text(duration: Duration) -> str:
    units = (("d", DAY), ("h", HOUR), ("min", MINUTE), ("s", SECOND), ("ms", 1))
    return next(f"{duration // length} {name}" for name, length in units if duration % length == 0)
