"""Where a table begins under its title and notes, and which of its columns tell the time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firmware_bridge.errors import InputError
from firmware_bridge.tables.names import recognise
from firmware_bridge.tables.numbers import is_number
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.sources import HEAD_ROWS, MOST_COLUMNS, TextRow
from firmware_bridge.tables.spellings import take_apart
from firmware_bridge.tables.write import Coded
from firmware_bridge.vocabulary.text import key

_TIME_NAME = re.compile(r".*(time|date|epoch|unix).*|createdat|ts|utc|year")
_CLOCK = re.compile(r"\s*\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?\s*(z|utc|gmt|[-+][\d:]+)?\s*", re.IGNORECASE)
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_MIDNIGHT = re.compile(r"[ T]00:00(:00)?$")
_HOUR_NAMES = ("hour", "hr")
_ROWS_UNDER_HEADER = 4  # the first dated row is among these; units and remarks may come before it
_CELLS_TRIED = 20  # enough to tell what a column holds


@dataclass(frozen=True)
class Header:
    names: list[str]
    units: list[str]  # from a row under the names
    first_line: int  # of the data
    sample: list[list[str]]  # the first rows of data

    def cells(self, column: int) -> list[str]:
        """Return the sample's cells in that column, without the empty ones."""
        return [row[column] for row in self.sample if column < len(row) and row[column].strip()]


def find_header(head: list[TextRow]) -> Header:
    """Of the rows without a date that stand just above one, take the row with the most names that we know."""
    if not head:
        raise InputError("it is empty")
    rows = [line.cells for line in head]
    if max(map(len, rows)) > MOST_COLUMNS:
        raise InputError(f"it has more than {MOST_COLUMNS:,} columns")
    dated = [_has_date(cells) for cells in rows]
    candidates = [
        index
        for index, cells in enumerate(rows)
        if len(cells) > 1 and not dated[index] and any(dated[index + 1 : index + 1 + _ROWS_UNDER_HEADER])
    ]
    if not candidates:
        raise InputError(_why_no_table(head, dated))
    header_row = max(candidates, key=lambda index: _familiarity(rows[index]))
    first_row = dated.index(True, header_row)
    while first_row - 1 > header_row and any(map(is_number, rows[first_row - 1])):  # data with an unreadable stamp
        first_row -= 1
    names = rows[header_row]
    units = rows[header_row + 1] if first_row > header_row + 1 else []
    padding = [""] * (len(names) - len(units))
    return Header(names, units + padding, head[first_row].number, rows[first_row:])


@dataclass(frozen=True)
class _DateColumn:
    column: int
    name: str
    has_clock: bool
    has_zone: bool

    def precedence(self) -> tuple[bool, ...]:
        """The lowest is best: it has a zone, is in UTC, marks the start, and is called `time`, in that order."""
        return not self.has_zone, "utc" not in self.name, marks_end(self.name), self.name != "time"


def time_columns(header: Header, options: ReadOptions) -> list[int]:
    """Find one column of whole stamps, or a date and a clock, or a column for each part of a date."""
    keys = [key(name) for name in header.names]
    dates: list[_DateColumn] = []
    clocks: list[int] = []
    for column, name in enumerate(keys):
        cells = header.cells(column)[:_CELLS_TRIED]
        if name in _HOUR_NAMES or any(map(_CLOCK.fullmatch, cells)):
            clocks.append(column)
        elif date := _as_date_column(column, name, cells):
            dates.append(date)

    if whole := [date for date in dates if date.has_clock]:
        return [min(whole, key=_DateColumn.precedence).column]
    if {"year", "month", "day"} <= set(keys):
        parts = [keys.index(part) for part in _CALENDAR if part in keys]
        return parts if "hour" in keys or not clocks else [*parts[:3], clocks[0]]
    if not dates:
        raise InputError(f"no column holds dates; name it with {options.prefix}column HEADER=time")

    def utc_and_start_first(column: int) -> tuple[bool, bool]:
        return "utc" not in keys[column], marks_end(keys[column])

    chosen = [min((date.column for date in dates), key=utc_and_start_first)]
    if clocks:
        clock = min(clocks, key=utc_and_start_first)
        chosen.append(clock)
        if keys[clock] in _HOUR_NAMES and "minute" in keys:
            chosen.append(keys.index("minute"))
    return chosen


def _as_date_column(column: int, name: str, cells: list[str]) -> _DateColumn | None:
    """Under a name such as `date`, one date is enough. Under any other, most cells must be dates, and none a number."""
    is_named_so = bool(_TIME_NAME.fullmatch(name))
    if not is_named_so and any(map(is_number, cells)):
        return None
    parts = take_apart(cells)
    if parts["read"].sum() <= (0 if is_named_so else len(cells) / 2):
        return None
    has_clock = parts["timed"] & (parts["zoned"] | (parts["clock"] > 0))  # spreadsheets add 00:00 to a bare date
    return _DateColumn(column, name, bool(has_clock.any()), bool(parts["zoned"].any()))


def marks_end(name: str) -> bool:
    return bool(re.search(r"(^|time|date|hour|period|interval)(end|ending|to|until)(time|date|utc|local|$)", name))


def joined(columns: Sequence[Coded]) -> Coded:
    """Join several columns into stamps. Each distinct combination is put together only once."""
    if len(columns) == 1:
        return columns[0]
    codes = np.zeros(len(columns[0].codes), np.int64)
    for column in columns:
        pairs = codes * len(column.names) + column.codes
        _, first_rows, codes = np.unique(pairs, return_index=True, return_inverse=True)
    parts = []
    for column in columns:
        names = np.array([_MIDNIGHT.sub("", name.strip()) for name in column.names], object)
        parts.append(names[column.codes[first_rows]])
    return Coded(codes, [_stamp(row) for row in zip(*parts, strict=True)])


def _stamp(parts: Sequence[str]) -> str:
    if not all(parts):
        return " ".join(parts) + "?"  # a date without its clock is not midnight
    date_parts = 3 if len(parts[0]) == len("yyyy") else 1
    date = "-".join(parts[:date_parts])
    clock = parts[date_parts:]
    return f"{date} {':'.join(part.zfill(2) for part in clock)}"


def _has_date(cells: list[str]) -> bool:
    return bool(take_apart(cells)["read"].any()) or any(re.fullmatch(r"\s*20\d\d", cell) for cell in cells[:3])


def _familiarity(cells: list[str]) -> tuple[int, int]:
    known = sum(bool(_TIME_NAME.fullmatch(key(cell)) or recognise(cell)) for cell in cells)
    return known, sum(bool(cell.strip()) and not is_number(cell) for cell in cells)


def _why_no_table(head: list[TextRow], dated: list[bool]) -> str:
    if any("\0" in cell for _, cells in head[:2] for cell in cells):
        return "it is not UTF-8 text; save it as CSV UTF-8"
    if all(len(cells) < 2 for _, cells in head):
        return "it has no columns; separate them with commas, semicolons or tabs"
    if dated[0]:
        return "it has no header; put a row of column names above the data"
    if len(head) == 1:
        return "it has a header but no rows"
    number, cells = head[min(len(head) - 1, 50)]
    return (
        f"found no date in its first {HEAD_ROWS} rows (line {number} begins {','.join(cells)[:60]!r}); "
        "write times like 2027-01-02T07:15:00Z"
    )
