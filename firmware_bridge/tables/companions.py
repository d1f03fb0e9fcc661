"""The columns that give the unit or the quality of other columns' values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

from firmware_bridge.tables.header import Header
from firmware_bridge.tables.names import NO_VALUES, bare, metadata_kind
from firmware_bridge.vocabulary.quantities import NameMeaning, Rank, recognise
from firmware_bridge.vocabulary.text import key
from firmware_bridge.vocabulary.units import is_unit

_NAMED_AFTER = re.compile(r"(.+?)[ _.-]+(qc|qa|qc[ _]flag|flag|status|valid|validity|units?)\s*", re.IGNORECASE)
_STATUS = re.compile("status|alarms?|errors?|faults?|flags?")
_LEAST_ALARM_LETTERS = 5


@dataclass
class ColumnSeries:
    """A column of values, with the columns that give its unit and its quality."""

    column: int
    meaning: NameMeaning
    unit: int | None = None
    qc: list[int] = field(default_factory=list)


def companion_kinds(header: Header) -> dict[int, str]:
    """Find those that a header's usual names miss: one named after its quantity, and the letters of alarms."""
    kinds = dict.fromkeys(_alarm_letters(header), "alarm")
    for column, name in enumerate(header.names):
        match = _NAMED_AFTER.fullmatch(name)
        if match and recognise(match[1]):
            kinds[column] = "unit" if match[2].lower().startswith("unit") else "qc"
    return kinds


def is_uncertainty(header: Header, column: int) -> bool:
    """An `error` with decimals is no alarm."""
    is_named_so = metadata_kind(header.names[column]) == "alarm"
    return is_named_so and any(re.search(r"[.,]\d*[1-9]", cell) for cell in header.cells(column))


def status_columns(header: Header, meanings: Sequence[NameMeaning]) -> list[int]:
    """In the log of one instrument, whole numbers under any name for a status are about its value."""
    if sum(bool(meaning.pollutant) for meaning in meanings) != 1:
        return []
    names = [key(name) for name in header.names]
    found = []
    for column, name in enumerate(names):
        subject = _STATUS.sub("", name)
        if subject == name or meanings[column].rank >= Rank.DESCRIBED or meanings[column].field in NO_VALUES:
            continue
        is_of_another = any(other.startswith(subject) for other in names if other != name)
        if not is_of_another and all(re.fullmatch(r"\s*(0x)?\d+\s*", cell) for cell in header.cells(column)):
            found.append(column)
    return found


def attach(header: Header, meanings: Sequence[NameMeaning], series: list[ColumnSeries], value: int | None) -> None:
    """Give each series its companions. `value` is the column of values in a table with one row a parameter."""
    for column, meaning in enumerate(meanings):
        if meaning.field == "unit":
            owners = _owners(column, header, meanings, series) if value is None else series
            for each in owners:
                if value in (None, each.column):
                    each.unit = column
        elif meaning.field in ("qc", "alarm"):
            has_units = any(is_unit(cell.strip().partition(" ")[2]) for cell in set(header.cells(column)))  # "V ugm-3"
            for each in _owners(column, header, meanings, series) if value is None else series:
                each.qc.append(column)
                if has_units:
                    each.unit = column


def _owners(
    column: int, header: Header, meanings: Sequence[NameMeaning], series: list[ColumnSeries]
) -> list[ColumnSeries]:
    """A companion belongs to the column that it names, or else to its neighbour; a lone one to the row."""
    match = _NAMED_AFTER.fullmatch(header.names[column])
    if match and (named := recognise(match[1])):
        same_field = [each for each in series if meanings[each.column].field == named.field]
        return [each for each in same_field if named.place in ("", each.meaning.place)]
    kind = meanings[column].field
    alike = [other for other, meaning in enumerate(meanings) if meaning.field == kind]
    values = [other for other, meaning in enumerate(meanings) if meaning.field not in NO_VALUES]
    if kind != "alarm" and any(alike[0] < other < alike[-1] for other in values):
        precedes_values = alike[0] < values[0]
        on_its_side = [other for other in values if (other > column) == precedes_values]
        neighbour = min(on_its_side, key=lambda other: abs(other - column), default=None)
        return [each for each in series if each.column == neighbour]
    return [each for each in series if kind != "unit" or each.meaning.pollutant]


def _alarm_letters(header: Header) -> set[int]:
    """Find a run of one-letter columns of noughts and ones, in which an instrument such as a BAM gives its alarms."""

    def is_bit(column: int) -> bool:
        cells = {cell.strip() for cell in header.cells(column)[:20]}
        return len(bare(header.names[column])) == 1 and bool(cells & {"0", "1", "0.0", "0,0"}) and len(cells) <= 2

    runs = [list(run) for is_run, run in groupby(range(len(header.names)), is_bit) if is_run]
    return {column for run in runs if len(run) >= _LEAST_ALARM_LETTERS for column in run}
