"""Which columns tell the time, and what their headers say about it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from firmware_bridge.errors import InputError
from firmware_bridge.tables.header import TIME_NAME, Header
from firmware_bridge.tables.notes import ZONE
from firmware_bridge.tables.numbers import is_number
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.spellings import SPREADSHEET_EPOCH, take_apart
from firmware_bridge.tables.write import Categorical, combined
from firmware_bridge.times import DAY, format_time
from firmware_bridge.vocabulary.text import key, keys

_CLOCK = re.compile(r"[\s']*\d\d?[:h]\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?\s*(z|utc|gmt|[-+][\d:]+)?[\s']*", re.I)
_CLOCK_RANGE = re.compile(r"\s*(\d\d?:\d\d)(\s*[-–]\s*\d\d?:\d\d)\s*")
_BARE_CLOCK = re.compile(r"\s*(\d\d?([.,]\d\d){0,2}|\d{3,4}|\d{6})\s*")  # a clock only under a header that says so
_CLOCK_NAME = re.compile(r"(start|end)?(time|hour|hr|uhrzeit|zeit|stunde|heure|hora|ora|uur|tijd|godzina).{0,9}")
_CALENDAR = (
    keys("year yyyy jahr année año anno ano any jaar rok"),
    keys("month monat mois mes mese maand miesiąc"),
    keys("day tag jour día giorno dag dzień"),
)
_MINUTE_AND_SECOND = ("minute", "second")
_AROUND = r"time|date|datum|zeit|data|fecha|hour|hora|ora|period|interval|stamp|of|de|utc|gmt|local|lst"
_END = re.compile(rf"(^|{_AROUND})(end|ending|to|until|stop|fin|fine|ende|bis|eind)({_AROUND}|$)")
_START = re.compile(rf"(^|{_AROUND})(start|begin|beginning|from|debut|dbut|inicio|inizio|beginn|von)({_AROUND}|$)")
_ORDER_IN_HEADER = re.compile(r"(d)d?\W(m)m?\W(y)y|(m)m?\W(d)d?\W(y)y|(y)y\W(m)m\W(d)d")  # as in "dd/mm/yyyy"
_MIDNIGHT = re.compile(r"[ T]00:00(:00)?$")
_CELLS_TRIED = 20  # enough to tell what a column holds


class StampHints(NamedTuple):
    """What a file says about its stamps, outside the stamps themselves."""

    zone: str | None = None
    date_order: str | None = None
    stamps: str | None = None  # which end of its interval a stamp marks


@dataclass(frozen=True)
class _Stamp:
    """One way to tell the time: a column of whole stamps, a date and a clock, or a column for each part."""

    columns: list[int]
    name: str
    has_clock: bool
    has_zone: bool = False

    @property
    def says_utc(self) -> bool:
        return "utc" in self.name or "gmt" in self.name

    def precedence(self) -> tuple[bool, ...]:
        """The lowest is best. Some services end a local time in Z, so its header counts before its zone."""
        is_sure = self.says_utc or (self.has_zone and "local" not in self.name)
        is_split = len(self.columns) > 1
        marks_end = bool(_END.search(self.name))
        return not self.has_clock, not is_sure, not self.has_zone, not self.says_utc, marks_end, is_split


def time_columns(header: Header, options: ReadOptions) -> list[int]:
    stamps = _stamps(header)
    if not stamps:
        raise InputError(f"no column holds dates; name it with {options.prefix}column HEADER=time")
    return min(stamps, key=lambda stamp: (*stamp.precedence(), stamp.name != "time")).columns


def end_column(header: Header, chosen: list[int]) -> int | None:
    """Find the column that ends each value's period, where the chosen one says that it begins it."""
    name = key(header.names[chosen[0]])
    if len(chosen) > 1 or not _START.search(name):
        return None
    ends = [stamp for stamp in _stamps(header) if _END.search(stamp.name) and stamp.has_clock]
    twins = [stamp for stamp in ends if _END.sub(r"\1\3", stamp.name) == _START.sub(r"\1\3", name)]
    return next((stamp.columns[0] for stamp in twins if len(stamp.columns) == 1), None)


def has_local_twin(header: Header, chosen: list[int]) -> bool:
    """Tell whether the chosen columns are in UTC and others give the local time, which a user's zone must mean."""
    stamps = [stamp for stamp in _stamps(header) if stamp.has_clock]
    own = next((stamp for stamp in stamps if stamp.columns == chosen), None)
    if own is None or not (own.says_utc or own.has_zone):
        return False
    return any("local" in stamp.name or own.says_utc for stamp in stamps if stamp != own and not stamp.says_utc)


def stamp_hints(header: Header, chosen: list[int]) -> StampHints:
    words = " ".join(f"{header.names[column]} {header.units[column]}" for column in chosen).lower()
    zone = re.search(ZONE, words)
    order = _ORDER_IN_HEADER.search(words)
    is_end = any(_END.search(key(header.names[column])) for column in chosen)
    is_start = any(_START.search(key(header.names[column])) for column in chosen)
    return StampHints(
        zone=zone[0] if zone else header.notes.zone,
        date_order="".join(filter(None, order.groups())) if order else None,
        stamps="end" if is_end else "start" if is_start else header.notes.stamps,
    )


def joined(columns: Sequence[Categorical]) -> Categorical:
    """Join several columns into stamps."""
    if len(columns) == 1:
        return columns[0]
    tidied = [Categorical(codes, list(map(_tidied, _range_starts(names)))) for codes, names in columns]
    return combined(tidied, _stamp_text)


def _stamps(header: Header) -> list[_Stamp]:
    names = [key(name) for name in header.names]
    stamps: list[_Stamp] = []
    clocks = []
    for column, name in enumerate(names):
        cells = header.cells(column)[:_CELLS_TRIED]
        is_named_so = bool(_CLOCK_NAME.fullmatch(name)) and "date" not in name and "stamp" not in name
        if any(map(_CLOCK.fullmatch, _range_starts(cells))) or (is_named_so and _are_bare_clocks(name, cells, names)):
            clocks.append(_Stamp([column], name, has_clock=True))
        elif stamp := _as_date(column, name, cells):
            stamps.append(stamp)
    calendar = [next((names.index(name) for name in part if name in names), -1) for part in _CALENDAR]
    if -1 not in calendar:
        stamps.append(_Stamp(calendar, "", has_clock=False))
    dates = [stamp for stamp in stamps if not stamp.has_clock]
    return stamps + [_with_clock(date, clocks, names) for date in dates if clocks]


def _are_bare_clocks(name: str, cells: list[str], names: list[str]) -> bool:
    """Without a date beside it, 10.03.04 under `time` is that date."""
    fitting = sum(bool(_BARE_CLOCK.fullmatch(cell)) for cell in cells)
    has_date = any(re.search("dat|day", other) for other in names if other != name)
    if name.startswith("time") and not has_date:
        return False
    return 2 * fitting > len(cells)


def _as_date(column: int, name: str, cells: list[str]) -> _Stamp | None:
    """Under a name such as `date`, one date is enough. Under any other, most cells must be dates, and none a number."""
    is_named_so = bool(TIME_NAME.fullmatch(name))
    if not is_named_so and any(map(is_number, cells)):
        return None
    parts = take_apart(cells)
    if parts["read"].sum() <= (0 if is_named_so else len(cells) / 2):
        return None
    has_clock = parts["timed"] & (parts["zoned"] | (parts["clock"] > 0))  # spreadsheets add 00:00 to a bare date
    return _Stamp([column], name, bool(has_clock.any()), bool(parts["zoned"].any()))


def _with_clock(date: _Stamp, clocks: list[_Stamp], names: list[str]) -> _Stamp:
    """A date goes with the clock of its own zone, since the two may lie on either side of midnight."""
    clock = min(clocks, key=lambda clock: (clock.says_utc != date.says_utc, bool(_END.search(clock.name))))
    columns = [*date.columns, *clock.columns]
    if clock.name in ("hour", "hr"):
        columns += [names.index(part) for part in _MINUTE_AND_SECOND if part in names]
    return _Stamp(columns, date.name + clock.name, has_clock=True)


def _range_starts(cells: Sequence[str]) -> Sequence[str]:
    """Cut "01:00-02:00" down to its start. After a clock's true offset from UTC, the ends would hardly vary."""
    matches = [_CLOCK_RANGE.fullmatch(cell) for cell in cells]
    ranges = {match.groups() for match in matches if match}
    if len({end for _, end in ranges}) < len(ranges):
        return cells
    return [match[1] if match else cell for match, cell in zip(matches, cells, strict=True)]


def _tidied(part: str) -> str:
    """Undo what a spreadsheet does to a part of a stamp: a midnight or decimals added, or a date as a count of days."""
    part = _MIDNIGHT.sub("", part.strip(" '")).removesuffix(".0")
    if len(part) == len("46000") and part.isdecimal() and part.startswith(("3", "4", "5")):
        return format_time((int(part) - SPREADSHEET_EPOCH) * DAY).partition("T")[0]
    return part


def _stamp_text(parts: Sequence[str]) -> str:
    if not all(parts):
        return " ".join(parts) + "?"  # a date without its clock is not midnight
    date_parts = 3 if len(parts[0]) == len("yyyy") else 1
    clock = [part.zfill(4 if len(part) == len("hmm") and part.isdigit() else 2) for part in parts[date_parts:]]
    return f"{'-'.join(parts[:date_parts])} {':'.join(clock).replace(',', '.')}"
