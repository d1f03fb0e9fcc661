"""Tables that are laid out in another way become one row a time."""

import re
from collections.abc import Iterator
from itertools import compress

from firmware_bridge.tables.header import TIME_NAME, Header, find_header, have_dates
from firmware_bridge.tables.names import bare, metadata_kind
from firmware_bridge.tables.numbers import is_number
from firmware_bridge.tables.sources import Table, TextRow, table_of
from firmware_bridge.vocabulary.text import key

_HOUR = re.compile(r"(?:h|hr|hour|ora|hora)?(\d\d?)(?:h|00|0000|h00|時)?")
_ROWS_TRIED = 12
_VALIDITY = re.compile(r"[vfq](\d\d?)")  # as in H01, V01, H02, V02


def straightened(table: Table) -> tuple[Table, Header]:
    if _is_in_pairs(table.head):
        table = table_of(_from_pairs(table), table.share_read)
    header = find_header(table.head)
    if hours := _hour_columns(header.names):
        table = table_of(_from_hour_columns(table, header, hours), table.share_read)
        header = find_header(table.head)
    return table, header


def _is_in_pairs(head: list[TextRow]) -> bool:
    """Some loggers write no header, and a name before each value instead."""
    dated = _dated(head[:_ROWS_TRIED])
    if len(dated) < 2 or len(dated[0]) < 4:
        return False
    names = dated[0][:-1:2]
    are_names = all(key(name) and not is_number(name) for name in names) and not have_dates([names])[0]
    has_stamp = any(TIME_NAME.fullmatch(key(name)) for name in names)
    return are_names and has_stamp and key(dated[1][0]) == key(names[0])


def _dated(head: list[TextRow]) -> list[list[str]]:
    rows = [cells for _, cells in head]
    return list(compress(rows, have_dates(rows)))


def _from_pairs(table: Table) -> Iterator[TextRow]:
    names = {key(name): name for cells in _dated(table.head) for name in cells[:-1:2]}
    yield TextRow(0, list(names.values()))
    for number, cells in table.rows():
        values = dict(zip(map(key, cells[::2]), cells[1::2], strict=False))
        if len(values.keys() & names.keys()) > 1:  # or else it is a title or a note
            yield TextRow(number, [values.get(name, "") for name in names])


def _hour_columns(names: list[str]) -> dict[int, int]:
    """Return the hour of each column, if there is one for every hour of the day."""
    matches = {column: _HOUR.fullmatch(bare(name)) for column, name in enumerate(names)}
    hours = {column: int(match[1]) for column, match in matches.items() if match}
    in_order = list(hours.values())
    if in_order == [*range(1, 24), 0]:
        return {column: hour or 24 for column, hour in hours.items()}
    return hours if sorted(in_order) in (list(range(24)), list(range(1, 25))) else {}


def _from_hour_columns(table: Table, header: Header, hours: dict[int, int]) -> Iterator[TextRow]:
    """Hours that are counted from 1 to 24 end at that time."""
    names = [*header.names, ""]
    follows = {column: column + 1 for column in hours if metadata_kind(names[column + 1]) == "qc"}
    numbered = {
        int(match[1]): column for column, name in enumerate(names) if (match := _VALIDITY.fullmatch(bare(name)))
    }
    codes = follows | {column: numbered[hour] for column, hour in hours.items() if hour in numbered}
    moved = {*hours, *codes.values()}
    kept = [column for column in range(len(header.names)) if column not in moved]
    clock = "hour ending" if 24 in hours.values() else "hour"
    new_names = [clock, "averaging time", "value", "status"]

    for number, cells in table.rows():
        cells = cells + [""] * (len(names) - len(cells))
        if cells[: len(header.names)] == header.names:
            yield TextRow(number, [names[column] for column in kept] + new_names)
        elif number < header.first_line or not any(cells[column].strip() for column in kept[1:] or hours):  # a note
            yield TextRow(number, cells[: len(kept) + len(new_names)])
        else:
            shared = [cells[column] for column in kept]
            for column, hour in hours.items():
                code = cells[codes[column]] if column in codes else ""
                yield TextRow(number, [*shared, f"{hour:02}:00", "1h", cells[column], code])
