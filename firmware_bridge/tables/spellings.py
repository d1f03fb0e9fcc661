"""Dates and times in any usual spelling, a whole column at once.

With each digit turned to 0, a column has only a few shapes, such as 00/00/0000 00:00. A pattern finds where the parts
stand in each shape, and arithmetic on the bytes reads them from every stamp that has it.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.block import Ints, Mask
from firmware_bridge.times import DAY, HOUR, MINUTE, SECOND
from firmware_bridge.vocabulary.text import key, keys

_LONGEST = 64
# English, French, German, Spanish, Italian, Dutch, Portuguese, Polish and Chinese. Three letters of a name will do.
_MONTHS = (
    keys("january janvier januar jänner enero gennaio januari janeiro styczeń stycznia 一月"),
    keys("february février februar febrero febbraio februari fevereiro luty lutego 二月"),
    keys("march mars märz mrz marzo maart mrt março marzec marca 三月"),
    keys("april avril abril aprile kwiecień kwietnia 四月"),
    keys("may mai mayo maggio mei maio maj maja 五月"),
    keys("june juin juni junio giugno junho czerwiec czerwca 六月"),
    keys("july juillet juli julio luglio julho lipiec lipca 七月"),
    keys("august août agosto augustus sierpień sierpnia 八月"),
    keys("september septembre septiembre settembre setembro wrzesień września 九月"),
    keys("october octobre oktober octubre ottobre outubro październik października 十月"),
    keys("november novembre noviembre novembro listopad listopada 十一月"),
    keys("december décembre dezember diciembre dicembre dezembro grudzień grudnia 十二月"),
)
_NAME = r"(?P<name>[a-z\x80-\xff]{3,})\.?"
_DATES = (
    r"(?P<year>0000)[-/.] ?(?P<month>00?)[-/.] ?(?P<day>00?)",
    r"(?P<year>0000)(?P<month>00)(?P<day>00)",
    r"(?P<first>00?)[-/.] ?(?P<second>00?)[-/.] ?(?P<last>0000|00)",
    rf"(?P<day>00?)(?:st|nd|rd|th|\.)?[-/ ]*{_NAME}[-/, ]*(?P<year>0000|00)",
    rf"{_NAME}[-/ ](?P<day>00?)(?:st|nd|rd|th)?[-/, ]+(?P<year>0000|00)",
    rf"(?P<year>0000)[-/ ]{_NAME}[-/ ](?P<day>00?)",
)
_CLOCKS = (
    r"(?P<hour>00?)(?:[:.h](?P<minute>00)(?:[:.](?P<seconds>00)(?:[.,](?P<fraction>0{1,3})0*)?)?)?"
    r" *(?P<half>[ap]\.?m\.?)?",
    r"(?P<hour>00)(?P<minute>00)(?P<seconds>00)?",
)
_ZONE = r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[-+])(?P<hours>00?)(?::?(?P<minutes>00))?)?(?P<abbreviation> [a-z]{3,4})?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?P<epoch>0{10})(?:\.(?P<fraction>0{1,3})0*)?",
        r"(?P<epoch>0{10})(?P<fraction>000)(?:000|000000)?",
        r"(?P<serial>0{5})(?:[.,](?P<part>0{1,12})0*)?",
        rf"(?P<year>0000)(?P<month>00)(?P<day>00){_CLOCKS[1]}",
        *(_WEEKDAY + date for date in _DATES),
        *(f"{_WEEKDAY}{date}(?:t|_|,? +| at | - ){clock}{_ZONE}" for date in _DATES for clock in _CLOCKS),
    )
]
_RECORD = np.dtype(
    [
        ("year", "i8"),
        ("month", "i8"),
        ("day", "i8"),
        ("clock", "i8"),  # a Duration since that day's midnight
        ("offset", "i8"),  # a Duration ahead of UTC
        ("first", "i8"),  # these three hold a date whose order is open, such as 01/02/03
        ("second", "i8"),
        ("last", "i8"),
        ("read", "?"),  # it is spelt like a stamp
        ("zoned", "?"),  # it states its offset
        ("unordered", "?"),  # the date is in first, second and last
        ("timed", "?"),  # it has a time of day
        ("short", "?"),  # `last` has two digits, so the year may be first
    ]
)
# A bare number is a time only within these: 1998 to 2096 in milliseconds, and 1997 to 2052 in days.
_LIKELY_EPOCH = (9e11, 4e12)
_LIKELY_DAYS = (10_000, 30_000)
_LARGEST_OFFSET_HOURS = 14
SPREADSHEET_EPOCH = 25569  # 1970-01-01 in a spreadsheet's count of days
_SHAPES = bytes.maketrans(b"123456789\t", b"000000000 ")

Parts = NDArray[Any]  # of _RECORD


class WallClock(NamedTuple):
    time: Ints  # what the stamp shows, as though it were UTC
    exists: Mask  # there is such a date


def take_apart(stamps: Sequence[str]) -> Parts:
    """Return a record for each stamp."""
    parts = np.zeros(len(stamps), _RECORD)
    texts = _as_bytes(stamps)
    characters = texts.view(np.uint8).reshape(len(texts), texts.itemsize)
    shapes = np.frombuffer(texts.tobytes().translate(_SHAPES), texts.dtype)
    for rows in _rows_by_shape(shapes):
        if match := _match(shapes[rows[0]]):
            _fill(parts, rows, _Shape(match, characters[rows]))
    return parts


def wall_clock(parts: Parts, order: str) -> WallClock:
    """Put the parts together. `order`, such as "dmy", says how to read the dates whose order is open."""
    slot_of = dict(zip(order, ("first", "second", "last"), strict=True))
    year = np.where(parts["unordered"], parts[slot_of["y"]], parts["year"])
    month = np.where(parts["unordered"], parts[slot_of["m"]], parts["month"])
    day = np.where(parts["unordered"], parts[slot_of["d"]], parts["day"])
    year = np.where(year < 100, year + 2000, year)
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    month_start = months.astype("M8[D]").astype(np.int64)
    month_end = (months + np.timedelta64(1, "M")).astype("M8[D]").astype(np.int64)
    exists = (year >= 1970) & (year < 2200)
    exists &= (month >= 1) & (month <= 12)
    exists &= (day >= 1) & (day <= month_end - month_start)
    return WallClock((month_start + day - 1) * DAY + parts["clock"], parts["read"] & exists)


def _as_bytes(stamps: Sequence[str]) -> NDArray[np.bytes_]:
    longest = max(map(len, stamps), default=1)
    if longest <= _LONGEST and all(map(str.isascii, stamps)):  # numpy can then encode them, which is faster
        return np.array(stamps, f"S{max(longest, 1)}")
    return np.array([stamp[:_LONGEST].encode(errors="replace") for stamp in stamps], "S")


def _rows_by_shape(shapes: NDArray[np.bytes_]) -> Sequence[Ints]:
    if not len(shapes):
        return []
    if (shapes == shapes[0]).all():  # the usual case needs no sort
        return [np.arange(len(shapes))]
    order = np.argsort(shapes, kind="stable")
    ordered = shapes[order]
    return np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)


def _match(shape: bytes) -> re.Match[str] | None:
    # No-break spaces become as many plain ones as they have bytes, so that positions still hold.
    text = shape.lower().decode("latin-1").replace("\xe2\x80\xaf", "   ").replace("\xc2\xa0", "  ")
    start = len(text) - len(text.lstrip(" '"))
    end = len(text.rstrip(" \0"))
    for pattern in _PATTERNS:
        match = pattern.fullmatch(text, start, end)
        if match and ("name" not in pattern.groupindex or _month(match["name"])):
            return match
    return None


def _month(name: str) -> int:
    """Return the number of the one month whose name begins so, or else 0. `name` has a character for each byte."""
    start = key(name.encode("latin-1").decode(errors="replace"))
    fitting = [number for number, names in enumerate(_MONTHS, 1) if any(full.startswith(start) for full in names)]
    return fitting[0] if len(fitting) == 1 else 0


class _Shape:
    """Stamps of one shape, whose parts are named by the groups of the pattern that fits it."""

    def __init__(self, match: re.Match[str], characters: NDArray[np.uint8]) -> None:
        self._match = match
        self._characters = characters

    def text(self, group: str) -> str:
        return self._match.groupdict().get(group) or ""

    def number(self, group: str) -> Any:
        """Return that part of each stamp, or a plain 0 if the shape lacks it."""
        if not self.text(group):
            return 0
        start, end = self._match.span(group)
        digits = self._characters[:, start:end] - np.int64(ord("0"))
        return digits @ 10 ** np.arange(end - start)[::-1]

    def milliseconds(self) -> Any:
        return self.number("fraction") * 10 ** (3 - len(self.text("fraction")))


def _fill(parts: Parts, rows: Ints, shape: _Shape) -> None:
    if shape.text("epoch"):
        time = shape.number("epoch") * SECOND + shape.milliseconds()
        _fill_since_1970(parts, rows, time, _is_within(time, *_LIKELY_EPOCH))
        parts["zoned"][rows] = True
    elif shape.text("serial"):
        days = shape.number("serial") - SPREADSHEET_EPOCH + shape.number("part") / 10 ** len(shape.text("part"))
        _fill_since_1970(parts, rows, np.rint(days * DAY / SECOND) * SECOND, _is_within(days, *_LIKELY_DAYS))
        parts["timed"][rows] = days % 1 > 0
    else:
        _fill_date(parts, rows, shape)
        _fill_clock(parts, rows, shape)


def _is_within(values: NDArray[Any], lowest: float, highest: float) -> Mask:
    return (values > lowest) & (values < highest)


def _fill_since_1970(parts: Parts, rows: Ints, time: NDArray[Any], is_likely: Mask) -> None:
    parts["year"][rows] = 1970
    parts["month"][rows] = 1
    parts["day"][rows] = 1
    parts["clock"][rows] = time
    parts["read"][rows] = is_likely
    parts["timed"][rows] = True


def _fill_date(parts: Parts, rows: Ints, shape: _Shape) -> None:
    for name in ("year", "month", "day", "first", "second", "last"):
        parts[name][rows] = shape.number(name)
    if month_name := shape.text("name"):
        parts["month"][rows] = _month(month_name)
    parts["unordered"][rows] = bool(shape.text("first"))
    parts["short"][rows] = len(shape.text("last")) == 2


def _fill_clock(parts: Parts, rows: Ints, shape: _Shape) -> None:
    hour = shape.number("hour")
    minute = shape.number("minute")
    second = shape.number("seconds")
    offset_hours = shape.number("hours")
    is_valid = (minute < 60) & (second <= 60) & (offset_hours <= _LARGEST_OFFSET_HOURS)
    if am_or_pm := shape.text("half"):
        is_valid = is_valid & (hour <= 12)
        hour = hour % 12 + (12 if am_or_pm.startswith("p") else 0)
    clock = hour * HOUR + minute * MINUTE + second * SECOND + shape.milliseconds()
    offset = offset_hours * HOUR + shape.number("minutes") * MINUTE
    parts["clock"][rows] = clock
    parts["offset"][rows] = -offset if shape.text("sign") == "-" else offset
    parts["read"][rows] = is_valid & (clock <= DAY)
    parts["zoned"][rows] = bool(shape.text("utc") or shape.text("sign"))
    parts["timed"][rows] = bool(shape.text("hour"))
