"""Reading the store while the daemon writes to it. What is damaged is left out, with a warning.

numpy is loaded only for the history, so that `status` starts quickly.
"""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic_core import from_json

from firmware_bridge.errors import InputError
from firmware_bridge.times import EVER, SECOND, Period, Time
from gateway.payloads import EventPayload, Health, Reading
from gateway.store import schema
from gateway.store.causes import cause_of
from gateway.store.rows import intact_message
from gateway.store.schema import FILE_NAME, READING, STREAMS

if TYPE_CHECKING:
    from firmware_bridge.block import Block
    from gateway.store.columns import Columns


class DamagedStoreError(InputError):
    """The database cannot be read as it is, though most of it can be salvaged."""


@contextmanager
def opened(state_dir: Path) -> Iterator[sqlite3.Connection]:
    """All queries see the store as it was at the first."""
    path = state_dir / FILE_NAME
    if os.path.exists(state_dir) and not os.access(state_dir, os.X_OK):  # noqa: PTH110, which can raise
        raise InputError(f"this user may not read {state_dir}; if it is the service's, use sudo -u aqgate")
    if not path.exists():
        raise InputError(f"there is no store in {state_dir}; `aqgate run` makes it, and AQGATE_STATE_DIR says where")
    try:
        with closing(_connected(path)) as database:
            database.execute("BEGIN")
            schema.check_format(database, path)
            if not schema.format_of(database):
                raise schema.Damage("it is empty")
            yield database
    except sqlite3.Error as error:
        if schema.is_damage(error) or error.sqlite_errorcode == sqlite3.SQLITE_ERROR:
            advice = "the daemon salvages it when it starts, and `aqgate backup` makes a salvaged copy"
            raise DamagedStoreError(f"the store in {state_dir} is damaged ({error}); {advice}") from None
        raise InputError(f"the store in {state_dir} cannot be read: {cause_of(error, state_dir)}") from None


def _connected(path: Path) -> sqlite3.Connection:
    """A reader makes a small file beside the database. Where it cannot, and no log waits, it does without."""
    database = schema.connect(path, "ro")
    try:
        schema.format_of(database)
    except sqlite3.OperationalError:
        database.close()
        log_file = Path(f"{path}-wal")
        if log_file.exists() and log_file.stat().st_size:
            raise
        return schema.connect(path, "ro&immutable=1")
    except BaseException:
        database.close()
        raise
    return database


def nodes(database: sqlite3.Connection) -> list[str]:
    """Those that have a reading."""
    return [row[0] for row in schema.read_rows(database, STREAMS, "WHERE kind = ? ORDER BY node", READING)]


def latest(database: sqlite3.Connection) -> dict[str, Reading]:
    """The reading of each node that was made last."""
    query = "SELECT m.* FROM streams s JOIN messages m ON seq = last WHERE s.kind = 'reading' ORDER BY s.node"
    messages = map(intact_message, database.execute(query))
    return {message.node: from_json(message.payload) for message in messages if message and message.kind == READING}


def health(database: sqlite3.Connection) -> Health | None:
    with suppress(ValueError, TypeError):  # there is none, or it is of format 1 and damaged
        saved: Health = from_json(schema.read_metadata(database, "health"))
        return saved
    return None


def extent(database: sqlite3.Connection) -> Period | None:
    """From the first reading's start to the last one's end; None if there is none. Old events may widen it a little."""
    edges: list[Time] = []
    for end in ("min", "max"):
        edges += database.execute(f"SELECT {end}(time) FROM messages WHERE kind = 'reading'").fetchone()
    if schema.format_of(database) > 1:
        edges += database.execute("SELECT min(start), max(until) - 1 FROM segments").fetchone()
    known = [time for time in edges if time is not None]
    longest_window = max((reading["seconds"] for reading in latest(database).values()), default=1)
    return Period(min(known), max(known) + longest_window * SECOND) if known else None


def tables(
    database: sqlite3.Connection, nodes: Sequence[str] | None = None, start: Time = -EVER, end: Time = EVER
) -> Iterator["Columns"]:
    """Readings in bulk, by time and then node. No time is split between two."""
    from gateway.store.selection import Selection

    return Selection(database, nodes, Period(start, end)).tables()


def blocks(
    database: sqlite3.Connection, nodes: Sequence[str] | None = None, start: Time = -EVER, end: Time = EVER
) -> Iterator["Block"]:
    """Readings as they were published: see `Columns.as_block`."""
    for table in tables(database, nodes, start, end):
        yield from table.blocks()


def readings(
    database: sqlite3.Connection, nodes: Sequence[str] | None = None, start: Time = -EVER, end: Time = EVER
) -> Iterator[tuple[Time, Reading]]:
    """By time, then node."""
    for table in tables(database, nodes, start, end):
        yield from zip(table.time.tolist(), map(from_json, table.payloads()), strict=True)


def events(database: sqlite3.Connection, node: str, start: Time, limit: int, end: Time = EVER) -> list[EventPayload]:
    """The newest first. A negative limit is none."""
    from gateway.store.selection import Selection

    messages = Selection(database, [node], Period(start, end)).events(None if limit < 0 else limit)
    return [from_json(message.payload) for message in messages]
