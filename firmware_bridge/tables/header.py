"""Where a table begins under its title and notes, and what its one or more header rows say of each column."""

import re
from dataclasses import dataclass, field
from itertools import accumulate, compress

from firmware_bridge.errors import InputError
from firmware_bridge.tables.names import metadata_kind
from firmware_bridge.tables.notes import Notes, read_notes
from firmware_bridge.tables.numbers import is_number
from firmware_bridge.tables.periods import period_named
from firmware_bridge.tables.sources import HEAD_ROWS, MOST_COLUMNS, TextRow
from firmware_bridge.tables.spellings import take_apart
from firmware_bridge.times import Duration
from firmware_bridge.vocabulary.quantities import Rank, recognise
from firmware_bridge.vocabulary.text import key
from firmware_bridge.vocabulary.units import is_unit

TIME_NAME = re.compile(r".*(time|date|epoch|unix|datum|zeit|fecha).*|createdat|lastchanged|ts|utc|year|data|czas|tijd")
_MOST_HEADER_ROWS = 8
_SHORTEST_DATE = 5
_DATE_IN_PARTS = re.compile(r"^([^|]*\|){0,2}20\d\d\||\|20\d\d\|\d\d?\|\d\d?\||\|\d\d?\|\d\d?\|20\d\d\|")


@dataclass(frozen=True)
class Header:
    names: list[str]
    units: list[str]  # from a row under the names
    first_line: int  # of the data
    sample: list[list[str]]  # the first rows of data
    stations: dict[int, str] = field(default_factory=dict)  # by column, where several stand side by side
    period: Duration = 0  # from a row of averaging times
    notes: Notes = field(default_factory=Notes)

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
    dated = have_dates(rows)
    candidates = [
        index
        for index, cells in enumerate(rows)
        if len(cells) > 1 and not dated[index] and any(dated[index + 1 : index + 1 + _MOST_HEADER_ROWS])
    ]
    if not candidates:
        raise InputError(_why_no_table(head, dated))
    main_row = max(candidates, key=lambda index: _familiarity(rows[index]))
    first_row = dated.index(True, main_row)
    if 2 * sum(dated[first_row:]) < len(rows) - first_row and any("elapsed" in key(cells[0]) for cells in rows):
        raise InputError("its rows give only the time elapsed; export it with the date and time, or add that column")
    while first_row - 1 > main_row and _is_data(rows[first_row - 1]):  # with an unreadable stamp
        first_row -= 1

    width = len(rows[main_row])
    padded = [(cells + [""] * width)[:width] for cells in rows[:first_row]]
    names = padded[main_row]
    below = padded[main_row + 1 :]
    above = [cells for index, cells in enumerate(padded[:main_row]) if not dated[index]][-_MOST_HEADER_ROWS:]
    quantities = max([names, *below], key=lambda cells: len(_measured(cells)))
    if quantities is not names and not _measured(names):  # the main row names the stations
        below.remove(quantities)
        above.append(names)
        names = [quantities[column] if column in _measured(quantities) else name for column, name in enumerate(names)]
    stations = _stations(names, above, below)
    periods = [cells for cells in below if any(map(period_named, cells[1:]))]
    others = [cells for cells in below if cells not in periods and not set(stations.values()) & set(cells)]
    return Header(
        names=names,
        units=max(others, key=lambda cells: sum(map(is_unit, cells)), default=[""] * width),
        first_line=head[first_row].number,
        sample=[cells for cells in rows[first_row:] if not cells[0].startswith("#")] or rows[first_row:],
        stations=stations,
        period=max((period_named(cell) for cells in periods for cell in cells[1:]), default=0),
        notes=read_notes(cells for index, cells in enumerate(rows) if index != main_row and not dated[index]),
    )


def have_dates(rows: list[list[str]]) -> list[bool]:
    distinct = list({cell for cells in rows for cell in cells if len(cell) >= _SHORTEST_DATE})
    dates = set(compress(distinct, take_apart(distinct)["read"]))
    return [not dates.isdisjoint(cells) or _has_date_in_parts(cells) for cells in rows]


def _has_date_in_parts(cells: list[str]) -> bool:
    return bool(_DATE_IN_PARTS.search("|".join(cell.strip()[:10].removesuffix(".0") for cell in cells) + "|"))


def _is_data(cells: list[str]) -> bool:
    return any(map(is_number, cells)) and not metadata_kind(cells[0])


def _familiarity(cells: list[str]) -> tuple[int, bool, int]:
    """A name counts once, however often a row of types or of units repeats it. A label ends in a colon."""
    names = {key(cell): cell for cell in cells if not cell.rstrip().endswith(":")}
    is_time = [bool(TIME_NAME.fullmatch(name)) for name in names]
    is_other = [bool(metadata_kind(cell) or recognise(cell)) for cell in names.values()]
    texts = sum(bool(cell.strip()) and not is_number(cell) for cell in cells)
    return sum(map(max, is_time, is_other)), any(is_time), texts


def _measured(cells: list[str]) -> list[int]:
    return [column for column, cell in enumerate(cells) if (term := recognise(cell)) and term.rank > Rank.MENTIONED]


def _stations(names: list[str], above: list[list[str]], below: list[list[str]]) -> dict[int, str]:
    """Find the row that gives each quantity's station. A station's name may stand over its first column alone."""
    measured = _measured(names)
    has_twins = len({key(names[column]) for column in measured}) < len(measured)
    rows = [*above, *below] if has_twins else above
    for cells in sorted(
        rows,
        key=lambda cells: (
            metadata_kind(cells[0]) != "node",
            len(_measured(cells)),
            any(":" in cell for cell in cells),
        ),
    ):
        carried = list(
            accumulate((cell.strip() for cell in cells[1:]), lambda before, cell: cell or before, initial="")
        )
        stations = {column: carried[column] for column in measured}
        tells_apart = len({(station, key(names[column])) for column, station in stations.items()}) == len(measured)
        is_over_values = all(column in measured for column, cell in enumerate(cells) if column and cell.strip())
        is_meant = has_twins or (is_over_values and (not cells[0].strip() or metadata_kind(cells[0]) == "node"))
        are_names = all(name and not is_unit(name) for name in stations.values())
        if tells_apart and is_meant and are_names and len(set(stations.values())) > 1:
            return stations
    return {}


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
