"""The database's format. A change to it raises FORMAT and adds a migration, since users' stores must open for ever.

In format 1 every message is a row. Format 2 adds a checksum to each row, and the catalogue of segments. A row that was
written in format 1 has no checksum, and is judged by its form.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple

from firmware_bridge.errors import InputError
from firmware_bridge.times import Time

FORMAT = 2
IMPLAUSIBLE_FORMAT = 256  # a number from here on is damage, and no later release's
FILE_NAME = "store.sqlite"
HISTORY = "history"  # the folder of segments
READING = "reading"
EVENT = "event"
GAP = "gap"  # stands for a message that is gone, so that any other missing seq is known to be new damage

# The store's own metadata.
CHECKPOINT = "checkpoint"  # the seq up to which the saved learning has seen the readings
PACKED = "packed"  # the seq up to which the messages are in segments; of these, only each stream's last is a row too
MIGRATED = "migrated"  # the last seq that was written in format 1
DELIVERED = "delivered"  # a seq up to which every stream is delivered, for when damage takes a cursor
SCRUBBED = "scrubbed"  # the seq from which on the segments have been read through
LOST = "lost"  # how many undelivered messages had to go
DAMAGED = "damaged"  # how many messages damage has taken

# Both indexes begin with the time, so that a window's rows land on one page and the card is written little.
_FORMAT_1 = """
CREATE TABLE messages (seq INTEGER PRIMARY KEY, node TEXT NOT NULL, kind TEXT NOT NULL, time INTEGER NOT NULL,
                       payload TEXT NOT NULL);
CREATE UNIQUE INDEX readings_by_time ON messages (time, node) WHERE kind = 'reading';
CREATE INDEX events_by_time ON messages (time) WHERE kind = 'event';
CREATE TABLE streams (node TEXT, kind TEXT, delivered INTEGER NOT NULL, last INTEGER NOT NULL,
                      waiting INTEGER NOT NULL, PRIMARY KEY (node, kind)) WITHOUT ROWID;
CREATE TABLE hours (time INTEGER, node TEXT, target TEXT, value REAL, low REAL, high REAL, raw REAL, by_white REAL,
                    drift INTEGER, PRIMARY KEY (time, node, target)) WITHOUT ROWID;
CREATE TABLE reference (station TEXT, target TEXT, start INTEGER, until INTEGER NOT NULL, ugm3 REAL,
                        PRIMARY KEY (start, station, target)) WITHOUT ROWID;
CREATE TABLE notes (name TEXT PRIMARY KEY, value NOT NULL);
"""
_FORMAT_2 = """
ALTER TABLE messages ADD COLUMN checksum INTEGER;
ALTER TABLE streams ADD COLUMN checksum INTEGER;
ALTER TABLE reference ADD COLUMN checksum INTEGER;
ALTER TABLE notes ADD COLUMN checksum INTEGER;
DROP TABLE hours;
CREATE TABLE segments (last INTEGER PRIMARY KEY, first INTEGER, start INTEGER, until INTEGER, messages INTEGER,
                       bytes INTEGER, event_nodes TEXT, checksum INTEGER);
CREATE INDEX segments_by_time ON segments (until);
"""
_MIGRATIONS = (_FORMAT_1, _FORMAT_2)

Stream = tuple[str, str]  # node and kind; the gateway's own events have the node ""
MetadataValue = str | bytes | int
Row = Sequence[Any]


class Message(NamedTuple):
    seq: int  # the order in which messages were made, whatever the clock said
    node: str
    kind: str
    time: Time
    payload: str

    @property
    def stream(self) -> Stream:
        return self.node, self.kind


class Cursor(NamedTuple):
    """How far a stream has been delivered."""

    node: str
    kind: str
    delivered: int  # the seq up to which all is acknowledged
    last: int
    waiting: int


class Segment(NamedTuple):
    """A file of packed messages, as the catalogue lists it."""

    last: int  # seq
    first: int
    start: Time
    until: Time  # after its last message
    messages: int
    bytes: int
    event_nodes: str  # those that have an event in it, as a JSON list


class TableSchema(NamedTuple):
    name: str
    types: tuple[type | tuple[type, ...], ...]  # of each column but the checksum


MESSAGES = TableSchema("messages", (int, str, str, int, str))
STREAMS = TableSchema("streams", (str, str, int, int, int))
REFERENCE = TableSchema("reference", (str, str, int, int, (float, NoneType)))
METADATA = TableSchema("notes", (str, (str, bytes, int)))
SEGMENTS = TableSchema("segments", (int, int, int, int, int, int, str))


class Damage(sqlite3.DatabaseError):
    """Damage that SQLite itself does not notice."""


def is_damage(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0)
    is_unreadable = code == sqlite3.SQLITE_IOERR_CORRUPTFS  # a bad sector
    return isinstance(error, Damage) or is_unreadable or code & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def checksum(values: Iterable[object]) -> int:
    return zlib.crc32(ascii(tuple(values)).encode())


def has_checksum(table: TableSchema, row: Row) -> bool:
    return len(row) > len(table.types) and row[-1] is not None


def intact_values(table: TableSchema, row: Row) -> Row | None:
    """The row without its checksum, or None if it is damaged."""
    values = row[: len(table.types)]
    if has_checksum(table, row):
        return values if row[-1] == checksum(values) else None
    has_its_types = len(values) == len(table.types) and all(map(isinstance, values, table.types))
    return values if has_its_types else None


def read_rows(database: sqlite3.Connection, table: TableSchema, clause: str = "", *parameters: object) -> Iterator[Row]:
    """Raises Damage at a row that is not intact."""
    for row in database.execute(f"SELECT * FROM {table.name} {clause}", parameters):
        values = intact_values(table, row)
        if values is None:
            raise Damage(f"a row of `{table.name}` is damaged")
        yield values


def write_rows(database: sqlite3.Connection, table: TableSchema, rows: Iterable[Row]) -> None:
    """Each takes the place of any row with its key."""
    width = len(table.types)
    if format_of(database) > 1:
        rows = ((*row, checksum(row)) for row in rows)
        width += 1
    values = f"INTO {table.name} VALUES ({', '.join('?' * width)})"
    if table is METADATA:  # in place, since replacing it would write its index too, at each window
        changes = "value = excluded.value" + (", checksum = excluded.checksum" if width > len(table.types) else "")
        database.executemany(f"INSERT {values} ON CONFLICT DO UPDATE SET {changes}", rows)
    else:
        database.executemany(f"REPLACE {values}", rows)


def read_metadata(database: sqlite3.Connection, name: str) -> Any:
    """None if there is none. Whoever wrote it knows its type."""
    for _, value in read_rows(database, METADATA, "WHERE name = ?", name):
        return value
    return None


def read_segments(database: sqlite3.Connection, clause: str = "", *parameters: object) -> Iterator[Segment]:
    if format_of(database) > 1:
        yield from map(Segment._make, read_rows(database, SEGMENTS, clause, *parameters))


def format_of(database: sqlite3.Connection) -> int:
    found: int = database.execute("PRAGMA user_version").fetchone()[0]
    return found


def migrate(database: sqlite3.Connection, to_format: int) -> None:
    """One quick transaction. The rows of format 1 are packed later, as any others are."""
    steps = _MIGRATIONS[format_of(database) : to_format]
    if steps:
        with database:
            database.executescript(f"BEGIN; {''.join(steps)} PRAGMA user_version = {to_format};")


def connect(path: Path, mode: str) -> sqlite3.Connection:
    """`mode` is SQLite's: ro, rw, or rwc, which creates."""
    database = sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True, check_same_thread=False)
    database.text_factory = _text
    return database


def check_format(database: sqlite3.Connection, path: Path) -> None:
    """Refuses a later release's store, and raises Damage unless the tables are those that its format has."""
    found = format_of(database)
    if FORMAT < found < IMPLAUSIBLE_FORMAT:
        raise InputError(f"{path} has format {found}, which is newer than this aqgate's {FORMAT}; upgrade aqgate")
    if not 0 <= found <= FORMAT:
        raise Damage("its header is damaged")
    expected = sqlite3.connect(":memory:")
    try:
        migrate(expected, found)
        tables = _definitions(database)
        if not _definitions(expected) <= tables or (tables and not found):
            raise Damage("its list of tables is damaged")
    except UnicodeDecodeError:  # SQLite's complaint quotes the damage
        raise Damage("its list of tables is damaged") from None
    finally:
        expected.close()


def _definitions(database: sqlite3.Connection) -> set[str]:
    query = "SELECT sql FROM sqlite_master WHERE sql IS NOT NULL"
    return {"".join(str(sql).split()) for (sql,) in database.execute(query)}


def _text(data: bytes) -> str:
    """Damaged text must reach its checksum, instead of ending the query."""
    return data.decode(errors="replace")
