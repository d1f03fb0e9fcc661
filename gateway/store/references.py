"""The stations' values, kept for refits and for a restart."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from math import isnan, nan
from pathlib import Path

from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import Time
from gateway.store import schema
from gateway.store.schema import REFERENCE, Row


def save(store: Path, values: Iterable[ReferenceValue]) -> None:
    """A value that is stored already costs no write."""
    with closing(schema.connect(store, "rw")) as database, database:
        rows = [_as_row(value) for value in values]
        schema.write_rows(database, REFERENCE, [row for row in rows if not _is_stored(database, row)])


def between(database: sqlite3.Connection, start: Time, end: Time) -> Iterator[ReferenceValue]:
    """Without any that is damaged."""
    for row in database.execute("SELECT * FROM reference WHERE start >= ? AND start < ? ORDER BY start", [start, end]):
        values = schema.intact_values(REFERENCE, row)
        if values:
            station, target, since, until, ugm3 = values
            yield ReferenceValue(station, target, since, until, nan if ugm3 is None else ugm3)


def _as_row(value: ReferenceValue) -> Row:
    """With the very values that SQLite will give back, since the checksum is of those. It knows no NaN and no -0.0."""
    ugm3 = None if isnan(value.ugm3) else float(value.ugm3) + 0.0
    return str(value.station), str(value.target), int(value.start), int(value.end), ugm3


def _is_stored(database: sqlite3.Connection, row: Row) -> bool:
    station, target, start, *_ = row
    query = "SELECT * FROM reference WHERE start = ? AND station = ? AND target = ?"
    stored = database.execute(query, [start, station, target]).fetchone()
    return bool(stored) and schema.intact_values(REFERENCE, stored) == row
