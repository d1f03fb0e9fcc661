"""The writer's queries on the database. Nothing here commits unless it says so, and errors go up to the Store."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from firmware_bridge.times import Time
from gateway.mqtt.outbox import Page
from gateway.store import schema
from gateway.store.pages import PAGE_SIZE
from gateway.store.rows import intact_message
from gateway.store.schema import GAP, MESSAGES, METADATA, STREAMS, Cursor, Damage, Message, MetadataValue, Row, Stream

ROWS_AT_ONCE = 200
MOST_ROWS_SEARCHED = 20_000  # for one page of a stream, so that no job grows with the store
LOG_PAGES = 256  # the write-ahead log's usual size, which a nearly full disk must have room for

Metadata = Mapping[str, MetadataValue | None]  # None removes one


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged_rows: set[int] = set()  # the seqs of those that a query has met
        self.connection = schema.connect(path, "rwc")
        try:
            schema.check_format(self.connection, path)
            self.connection.execute("PRAGMA busy_timeout = 1000")
            self.connection.execute("PRAGMA journal_mode = WAL")
            self.connection.execute("PRAGMA synchronous = FULL")
            self.connection.execute("PRAGMA secure_delete = OFF")  # Debian's default would write each freed page
            self.connection.execute("PRAGMA temp_store = MEMORY")
            self.connection.execute(f"PRAGMA wal_autocheckpoint = {LOG_PAGES}")
            self.connection.execute(f"PRAGMA journal_size_limit = {2 * LOG_PAGES * PAGE_SIZE}")
            schema.migrate(self.connection, 1)
        except BaseException:
            self.connection.close()
            raise

    @property
    def is_current(self) -> bool:
        return schema.format_of(self.connection) == schema.FORMAT

    def migrate(self) -> None:
        """Commits. From then on an earlier release cannot open the store."""
        with self.connection:
            first = self._value("SELECT coalesce(min(seq), 1) FROM messages")
            self.set_metadata({schema.PACKED: first - 1, schema.MIGRATED: self.last_row()})
        schema.migrate(self.connection, schema.FORMAT)
        with self.connection:
            for table in (STREAMS, METADATA):  # which gives them checksums
                schema.write_rows(self.connection, table, list(schema.read_rows(self.connection, table)))

    def add(self, messages: Iterable[Message]) -> None:
        # A commit that reported failure may have reached the disk all the same; then its rows come twice.
        schema.write_rows(self.connection, MESSAGES, messages)

    def add_gaps(self, seqs: Iterable[int]) -> None:
        self.add(Message(seq, "", GAP, 0, "") for seq in seqs)

    def delete_packed(self, until: int) -> None:
        """All the rows up to that seq but each stream's last."""
        is_kept = "seq > ? OR seq IN (SELECT last FROM streams)"
        if self.last_row() - until > ROWS_AT_ONCE:
            self.connection.execute(f"DELETE FROM messages WHERE seq <= ? AND NOT ({is_kept})", [until, until])
            return
        # Row by row, SQLite writes each page once more before freeing it. Emptying the table spares the card that.
        kept = self.connection.execute(f"SELECT * FROM messages WHERE {is_kept}", [until]).fetchall()
        self.connection.execute("DELETE FROM messages")
        self.connection.executemany("INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?)", kept)

    def set_cursors(self, cursors: Iterable[Cursor]) -> None:
        schema.write_rows(self.connection, STREAMS, cursors)

    def cursors(self) -> list[Cursor]:
        return [Cursor._make(row) for row in schema.read_rows(self.connection, STREAMS)]

    def set_metadata(self, metadata: Metadata) -> None:
        removed = [[name] for name, value in metadata.items() if value is None]
        self.connection.executemany("DELETE FROM notes WHERE name = ?", removed)
        schema.write_rows(self.connection, METADATA, [row for row in metadata.items() if row[1] is not None])

    def number(self, name: str) -> int:
        """One of the store's own counters or seqs."""
        value = schema.read_metadata(self.connection, name) or 0
        if not isinstance(value, int):
            raise Damage(f"its `{name}` is damaged")
        return value

    def count(self, name: str, more: int) -> None:
        if more:
            self.set_metadata({name: self.number(name) + more})

    def page(self, stream: Stream, after: int, until: int, limit: int) -> Page:
        until = min(until, after + MOST_ROWS_SEARCHED)
        query = "SELECT * FROM messages WHERE seq > ? AND seq <= ? AND node = ? AND kind = +? ORDER BY seq LIMIT ?"
        rows = self.connection.execute(query, [after, until, *stream, limit]).fetchall()
        return Page(self._messages(rows, after, until), rows[-1][0] if len(rows) == limit else until)

    def run(self, after: int, until: int, limit: int) -> Page:
        """Like a page, but of all streams."""
        query = "SELECT * FROM messages WHERE seq > ? AND seq <= ? ORDER BY seq LIMIT ?"
        rows = self.connection.execute(query, [after, until, limit]).fetchall()
        return Page(self._messages(rows, after, until), rows[-1][0] if len(rows) == limit else until)

    def since(self, after: int) -> Iterator[Message]:
        """A few at a time, so that the rows can be changed on the way."""
        last = self.last_row()
        while after < last:
            messages, after = self.run(after, last, ROWS_AT_ONCE)
            yield from messages

    def last_row(self) -> int:
        return self._value("SELECT coalesce(max(seq), 0) FROM messages")

    def has_reading(self, node: str, time: Time) -> bool:
        return (
            self._value("SELECT count(*) FROM messages WHERE kind = 'reading' AND time = ? AND node = ?", time, node)
            > 0
        )

    def latest_time(self) -> Time:
        return self._value("SELECT coalesce(max(time), 0) FROM messages WHERE kind = 'reading'")

    def used_bytes(self) -> int:
        return self._value("PRAGMA page_count") * PAGE_SIZE - self.free_bytes()

    def free_bytes(self) -> int:
        return self._value("PRAGMA freelist_count") * PAGE_SIZE

    def flush_log(self) -> bool:
        """Returns whether the file now holds every commit, and no reader still looks at an earlier one."""
        _, pages_in_log, pages_copied = self.connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
        if pages_in_log != pages_copied:
            return False
        with suppress(sqlite3.OperationalError):
            self.connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return True

    def _messages(self, rows: list[Row], after: int, until: int) -> list[Message]:
        messages = []
        for row in rows:
            seq = row[0]
            if not after < seq <= until:
                raise Damage("its messages are out of order")
            after = seq
            message = intact_message(row)
            if message is None:
                self.damaged_rows.add(seq)
            elif message.kind != GAP:
                messages.append(message)
        return messages

    def _value(self, query: str, *parameters: object) -> int:
        value = self.connection.execute(query, parameters).fetchone()[0]
        if not isinstance(value, int):
            raise Damage("a number in it is damaged")
        return value
