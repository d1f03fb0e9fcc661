"""Looks for damage that no query has met yet."""

import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gateway.store import schema, segments
from gateway.store.pages import PAGE_SIZE
from gateway.store.rows import intact_message
from gateway.store.schema import METADATA, REFERENCE, SEGMENTS, STREAMS, Damage

QUICK_TO_VERIFY = 16_000_000  # bytes of database; a larger one is from format 1, or has years of reference values


class Findings(NamedTuple):
    messages: int  # that are intact
    missing: int
    is_damaged: bool


def verify_briefly(database: sqlite3.Connection) -> None:
    """Raises Damage. It does as much as can be done in a moment."""
    for table in (METADATA, STREAMS):
        _verify_rows(database, table)
    (pages,) = database.execute("PRAGMA page_count").fetchone()
    if pages * PAGE_SIZE <= QUICK_TO_VERIFY:
        verify_tables(database)


def verify_tables(database: sqlite3.Connection) -> None:
    """Raises Damage for any but that within a message's row, which costs only that message."""
    try:
        (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            raise
        verdict = str(error)
    if verdict != "ok":
        raise Damage("its pages do not fit together")
    for table in (METADATA, STREAMS, REFERENCE):
        _verify_rows(database, table)
    if schema.format_of(database) > 1:
        _verify_rows(database, SEGMENTS)


def verify_messages(database: sqlite3.Connection, state_dir: Path, progress: Callable[[float], None]) -> Findings:
    """Reads every one. Raises Damage if the rows cannot be read through."""
    listed = list(schema.read_segments(database))
    (first, last) = database.execute("SELECT coalesce(min(seq), 0), coalesce(max(seq), 0) FROM messages").fetchone()
    packed = schema.read_metadata(database, schema.PACKED) or 0
    total = sum(segment.messages for segment in listed) + last - max(first - 1, packed) + 1
    intact = 0
    missing = 0
    is_damaged = False
    for segment in listed:
        contents = segments.read(state_dir, segment)
        intact += sum(frame.messages for frame in contents.frames)
        missing += contents.missing
        is_damaged |= contents.is_damaged
        progress(intact / total)
    rows = database.execute("SELECT * FROM messages WHERE seq > ?", [packed])
    while batch := rows.fetchmany(10_000):
        messages = [intact_message(row) for row in batch]
        intact += sum(message.kind != schema.GAP for message in messages if message)
        missing += messages.count(None)
        progress(intact / total)
    return Findings(intact, missing, is_damaged or missing > 0)


def _verify_rows(database: sqlite3.Connection, table: schema.TableSchema) -> None:
    for _ in schema.read_rows(database, table):
        pass
