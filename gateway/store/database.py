"""The writer's queries on one database: the store on disk, or the one in memory that stands in when that fails.

Nothing here commits, and SQLite's errors pass through; the Store sees to both.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from firmware_bridge.times import HOUR
from gateway.store.schema import Message, Stream, open_for_writing

PRUNED_TO = 0.995  # of the cap, so that pruning runs seldom
ROWS_A_PAGE = 200

Cursor = tuple[int, int, int]  # the last seq delivered, the last made, and how many wait
Metadata = Mapping[str, str | bytes | int | None]  # None removes one


class Database:
    def __init__(self, path: Path | str) -> None:
        self.connection = open_for_writing(path)
        self._page_size: int = self._value("PRAGMA page_size")

    def add(self, messages: Iterable[Message]) -> None:
        # A commit that reported failure may have reached the disk all the same; then its rows come twice.
        self.connection.executemany(
            "INSERT INTO messages VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (seq) DO UPDATE SET time = excluded.time, payload = excluded.payload",
            messages,
        )

    def set_cursors(self, cursors: Mapping[Stream, Cursor]) -> None:
        rows = [(*stream, *cursor) for stream, cursor in cursors.items()]
        self.connection.executemany("REPLACE INTO streams VALUES (?, ?, ?, ?, ?)", rows)

    def cursors(self) -> dict[Stream, Cursor]:
        return {(node, kind): (a, b, c) for node, kind, a, b, c in self.connection.execute("SELECT * FROM streams")}

    def set_metadata(self, metadata: Metadata) -> None:
        for name, value in metadata.items():
            if value is None:
                self.connection.execute("DELETE FROM notes WHERE name = ?", [name])
            else:
                self.connection.execute(
                    "INSERT INTO notes VALUES (?, ?) ON CONFLICT DO UPDATE SET value = excluded.value", [name, value]
                )

    def page(self, stream: Stream, after: int, until: int, limit: int) -> list[Message]:
        query = "SELECT * FROM messages WHERE seq > ? AND seq <= ? AND node = ? AND kind = +? ORDER BY seq LIMIT ?"
        return list(map(Message._make, self.connection.execute(query, [after, until, *stream, limit])))

    def since(self, after: int) -> Iterator[Message]:
        """In pages, so that the rows can be changed on the way."""
        query = "SELECT * FROM messages WHERE seq > ? ORDER BY seq LIMIT ?"
        while page := self.connection.execute(query, [after, ROWS_A_PAGE]).fetchall():
            yield from map(Message._make, page)
            after = page[-1][0]

    def has_reading(self, node: str, time: int) -> bool:
        query = "SELECT count(*) FROM messages WHERE kind = 'reading' AND time = ? AND node = ?"
        return self._value(query, time, node) > 0

    def latest_time(self) -> int:
        return self._value("SELECT coalesce(max(time), 0) FROM messages WHERE kind = 'reading'")

    def size(self) -> int:
        return (self._value("PRAGMA page_count") - self._value("PRAGMA freelist_count")) * self._page_size

    def prune(self, cap: int) -> Counter[Stream]:
        """Delete the oldest messages until well under the cap, delivered ones first. Returns the undelivered ones."""
        lost: Counter[Stream] = Counter()
        if self.size() <= cap:
            return lost
        cursors = self.cursors()
        first_to_go = (
            "SELECT seq FROM messages CROSS JOIN streams USING (node, kind) "
            "WHERE seq > ? AND seq < last AND (seq <= delivered OR ?) ORDER BY seq LIMIT 1"
        )
        for undelivered_too in (False, True):
            after = 0
            while self.size() > PRUNED_TO * cap:
                if not (first := self.connection.execute(first_to_go, [after, undelivered_too]).fetchone()):
                    break
                run = list(islice(self.since(first[0] - 1), ROWS_A_PAGE))
                after, kept = run[-1].seq, []
                for message in run:
                    delivered, last, _ = cursors[message.node, message.kind]
                    if message.seq == last or (message.seq > delivered and not undelivered_too):
                        kept.append(message)
                    elif message.seq > delivered:
                        lost[message.node, message.kind] += 1
                # Those that stay are written anew: SQLite frees no page that still holds a third of its rows.
                self.connection.execute("DELETE FROM messages WHERE seq BETWEEN ? AND ?", [run[0].seq, after])
                self.add(kept)
                self.connection.execute("DELETE FROM hours WHERE time < ?", [min(m.time for m in run) - HOUR])
        return lost

    def _value(self, query: str, *parameters: object) -> int:
        value: int = self.connection.execute(query, parameters).fetchone()[0]
        return value
