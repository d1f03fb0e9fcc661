"""Where a table begins under its title and notes, and which of its columns tell the time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firmware_bridge.errors import InputError
from firmware_bridge.tables.names import key, recognise
from firmware_bridge.tables.numbers import is_number
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.sources import HEAD_ROWS, MOST_COLUMNS, Line
from firmware_bridge.tables.spellings import take_apart
from firmware_bridge.tables.write import Coded

_TIME_NAME = re.compile(r".*(time|date|epoch|unix).*|createdat|ts|utc|year")
_CLOCK = re.compile(r"\s*\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?\s*(z|utc|gmt|[-+][\d:]+)?\s*", re.IGNORECASE)
_CALENDAR = ("year", "month", "day", "hour", "minute", "second")
_MIDNIGHT = re.compile(r"[ T]00:00(:00)?$")


@dataclass(frozen=True)
class Header:
    names: list[str]
    units: list[str]  # from a row under the names
    first_line: int
    sample: list[list[str]]

    def cells(self, column: int) -> list[str]:
        return [row[column] for row in self.sample if column < len(row) and row[column].strip()]


def find_header(head: list[Line]) -> Header:
    """Of the rows without a date that stand just above one, the row with the most names that we know."""
    if not head:
        raise InputError("it is empty")
    if max(len(cells) for _, cells in head) > MOST_COLUMNS:
        raise InputError(f"it has more than {MOST_COLUMNS:,} columns")
    dated = [_has_date(cells) for _, cells in head]
    above = [i for i, (_, cells) in enumerate(head) if len(cells) > 1 and not dated[i] and any(dated[i + 1 : i + 5])]
    if not above:
        raise InputError(_why_no_table(head, dated))
    at = max(above, key=lambda index: _familiarity(head[index][1]))
    first = dated.index(True, at)
    while first - 1 > at and any(map(is_number, head[first - 1][1])):  # data, though its stamp is spoilt
        first -= 1
    names, sample = head[at][1], [cells for _, cells in head[first:]]
    units = head[at + 1][1] if first > at + 1 else []
    return Header(names, units + [""] * (len(names) - len(units)), head[first][0], sample)


def time_columns(header: Header, options: ReadOptions) -> list[int]:
    """One column of whole stamps, a date and a clock, or a column for each part."""
    keys = [key(name) for name in header.names]
    whole, dates, clocks = [], [], []
    for column, name in enumerate(keys):
        cells = header.cells(column)[:20]
        if any(map(_CLOCK.fullmatch, cells)) or name in ("hour", "hr"):
            clocks.append(column)
        elif _TIME_NAME.fullmatch(name) or not any(map(is_number, cells)):
            parts = take_apart(cells)
            if parts["read"].sum() > (0 if _TIME_NAME.fullmatch(name) else len(cells) / 2):
                dates.append(column)
                if (parts["timed"] & (parts["zoned"] | (parts["clock"] > 0))).any():
                    whole.append((not parts["zoned"].any(), "utc" not in name, marks_end(name), name != "time", column))
    if whole:
        return [min(whole)[-1]]
    if set(_CALENDAR[:3]) <= set(keys):
        parts_given = [keys.index(part) for part in _CALENDAR if part in keys]
        return parts_given if "hour" in keys or not clocks else [*parts_given[:3], clocks[0]]
    if not dates:
        raise InputError(f"no column holds dates; name it with {options.prefix}column HEADER=time")
    date, clock = (sorted(found, key=lambda c: ("utc" not in keys[c], marks_end(keys[c]))) for found in (dates, clocks))
    minute = [keys.index("minute")] if clock and keys[clock[0]] in ("hour", "hr") and "minute" in keys else []
    return [date[0], *clock[:1], *minute]


def marks_end(name: str) -> bool:
    return bool(re.search(r"(^|time|date|hour|period|interval)(end|ending|to|until)(time|date|utc|local|$)", name))


def joined(columns: Sequence[Coded]) -> Coded:
    """The stamps that several columns make together."""
    if len(columns) == 1:
        return columns[0]
    combined = np.zeros(len(columns[0].codes), np.int64)
    for column in columns:
        _, first, combined = np.unique(combined * len(column.names) + column.codes, True, True)
    cleaned = [np.array([_MIDNIGHT.sub("", name.strip()) for name in column.names], object) for column in columns]
    rows = zip(*(names[column.codes[first]] for names, column in zip(cleaned, columns, strict=True)), strict=True)
    return Coded(combined, [_stamp(parts) for parts in rows])


def _stamp(parts: Sequence[str]) -> str:
    if not all(parts):
        return " ".join(parts) + "?"  # a date without its clock is not midnight
    date, clock = ("-".join(parts[:3]), parts[3:]) if len(parts[0]) == 4 else (parts[0], parts[1:])
    return f"{date} {':'.join(part.zfill(2) for part in clock)}"


def _has_date(cells: list[str]) -> bool:
    return bool(take_apart(cells)["read"].any()) or any(re.fullmatch(r"\s*20\d\d", cell) for cell in cells[:3])


def _familiarity(cells: list[str]) -> tuple[int, int]:
    known = sum(bool(_TIME_NAME.fullmatch(key(cell)) or recognise(cell)) for cell in cells)
    return known, sum(bool(cell.strip()) and not is_number(cell) for cell in cells)


def _why_no_table(head: list[Line], dated: list[bool]) -> str:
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
