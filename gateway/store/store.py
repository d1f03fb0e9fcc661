"""Keeps every message until it is delivered, and long after, whatever the disk does.

A window is one synced commit, which also carries the acknowledgements since the last. When the disk fails, messages go
flagged to a bounded store in memory, and move to the disk when it returns. A damaged file is set aside, never deleted.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json, to_json

from firmware_bridge.flags import Cause, Flag
from firmware_bridge.times import HOUR, format_time
from gateway.mqtt.outbox import Outbox, Queue
from gateway.store import hours
from gateway.store.database import Database, Metadata
from gateway.store.schema import FILE_NAME, READING, Message, Stream, is_damage, read_note

MEMORY_CAP = 16 * 2**20
NOT_STORED = Flag.of(Cause.NOT_STORED)
REPEATED = Flag.of(Cause.REPEATED)
UNSYNCHRONISED = Flag.of(Cause.UNSYNCHRONISED)
RESTAMPED = Flag.of(Cause.RESTAMPED)


class NewMessage(NamedTuple):
    """A message that has no number yet."""

    node: str
    kind: str
    time: int
    content: dict[str, Any]


class Store:
    def __init__(self, state_dir: Path, cap: int) -> None:
        self.path = state_dir / FILE_NAME
        self.cap = cap
        self.outbox = Outbox(self._page)
        self.last_seq = 0
        self.lost = 0  # undelivered messages that had to go, ever
        self.size = 0
        self.failure = ""  # why the disk cannot be written
        self.set_aside: list[Path] = []
        self._disk: Database | None = None
        self._memory: Database | None = None
        self._latest_time = 0
        self._open()

    def note(self, name: str) -> Any:
        with self._guarded():
            return read_note(self._disk.connection, name) if self._disk else None
        return None

    def since(self, seq: int) -> Iterator[Message]:
        for database in self._databases():
            with self._guarded():
                yield from database.since(seq)

    def record(self, entries: list[NewMessage], metadata: Metadata) -> None:
        if not self._disk:
            self._open()
        with self._guarded():
            if self._disk:
                self._store(self._disk, entries, metadata, self.cap)
                self.size, self.failure, self._memory = self._disk.size(), "", None
                return
        for entry in entries:
            if entry.kind == READING and NOT_STORED not in entry.content["flags"]:
                entry.content["flags"].append(NOT_STORED)
        self._memory = self._memory or Database(":memory:")
        self._store(self._memory, entries, {}, MEMORY_CAP)

    def checkpoint(self, metadata: Metadata) -> None:
        """Save what can be rebuilt from the messages up to now: the core's state, and the hourly summaries."""
        with self._guarded():
            if self._disk and not self._memory:
                with self._disk.connection as connection:
                    hours.summarise(connection, hours.hours_since(connection, read_note(connection, "checkpoint") or 0))
                    self._disk.set_metadata({**metadata, "checkpoint": self.last_seq})

    def restamp(self, after: int, shift: int, is_true: bool) -> None:
        """Move the messages after that seq which nobody has seen. `is_true` says that the clock is now synchronised."""
        queues = self.outbox.queues
        for database in self._databases():

            def unseen(database: Database = database) -> Iterator[Message]:
                return (m for m in database.since(after) if m.seq > queues[m.node, m.kind].handed)

            with self._guarded():
                newest, touched = [], set()
                with database.connection as connection:
                    # Out of one another's way first, since (node, time) is unique.
                    database.add(message._replace(time=-message.time) for message in unseen())
                    for message in unseen():
                        moved = self._restamped(message, -message.time + shift, is_true)
                        database.add([moved])
                        touched |= {time // HOUR * HOUR for time in (-message.time, moved.time)}
                        newest += [moved] if moved.seq == queues[moved.node, moved.kind].last else []
                    hours.summarise(connection, touched)
                for message in newest:
                    queues[message.node, message.kind].newest = message

    def close(self) -> None:
        for database in self._databases():
            database.connection.close()

    def _restamped(self, message: Message, time: int, is_true: bool) -> Message:
        content = from_json(message.payload)
        if message.kind == READING:
            outdated = (RESTAMPED, REPEATED, UNSYNCHRONISED) if is_true else (RESTAMPED, REPEATED)
            content["flags"] = [*(flag for flag in content["flags"] if flag not in outdated), RESTAMPED]
        content["time"] = format_time(time := time // 1000 * 1000)
        return self._message(message.seq, NewMessage(message.node, message.kind, time, content))

    def _store(self, database: Database, entries: list[NewMessage], metadata: Metadata, cap: int) -> None:
        """The outbox hears of the messages only once they are committed."""
        queues = self.outbox.queues
        cursors = {stream: _cursor(queues[stream]) for stream in (self.outbox.changed if not self._memory else queues)}
        messages = []
        with database.connection:
            if self._memory and database is not self._memory:
                database.add(self._memory.since(0))
            for seq, entry in enumerate(entries, self.last_seq + 1):
                messages.append(message := self._message(seq, entry))
                database.add([message])
                stream = entry.node, entry.kind
                delivered, _, waiting = cursors.get(stream) or _cursor(queues.get(stream) or Queue(seq - 1))
                cursors[stream] = delivered, seq, waiting + 1
            database.set_cursors(cursors)
            lost = database.prune(cap)
            database.set_metadata({**metadata, "lost": self.lost + lost.total()} if lost or self.lost else metadata)
        self.last_seq += len(messages)
        self.lost += lost.total()
        for message in messages:
            self.outbox.add(message)
        for stream, number in lost.items():
            queues[stream].waiting = max(queues[stream].waiting - number, 1)
        self.outbox.changed = set(lost)

    def _message(self, seq: int, entry: NewMessage) -> Message:
        time, content = entry.time, entry.content
        if entry.kind == READING:
            while time <= self._latest_time and self._is_taken(entry.node, time):
                time += 1
            self._latest_time = max(self._latest_time, time)
            if time != entry.time:
                content = content | {"time": format_time(time), "flags": [*content["flags"], REPEATED]}
        return Message(seq, entry.node, entry.kind, time, to_json(content, inf_nan_mode="null").decode())

    def _is_taken(self, node: str, time: int) -> bool:
        for database in self._databases():
            with suppress(sqlite3.Error):  # a commit will meet the same error, and deal with it
                if database.has_reading(node, time):
                    return True
        return False

    def _page(self, stream: Stream, after: int, until: int, limit: int) -> list[Message]:
        with self._guarded():
            return [
                message for database in self._databases() for message in database.page(stream, after, until, limit)
            ][:limit]
        return []

    def _databases(self) -> list[Database]:
        return [database for database in (self._disk, self._memory) if database]

    def _open(self) -> None:
        """Take over the disk's numbering. What was kept in memory meanwhile is numbered anew, and sent again."""
        for _ in range(2):  # the second time after a damaged file has been set aside
            with self._guarded():
                disk = Database(self.path)
                queues = {stream: Queue(*cursor, handed=cursor[1]) for stream, cursor in disk.cursors().items()}
                for stream, queue in queues.items():
                    # A single one is the last before a crash, whose acknowledgement was not saved.
                    if queue.waiting > 1:
                        queue.newest, queue.before_newest = (
                            next(iter(disk.page(stream, queue.last - 1, queue.last, 1)), None),
                            -1,
                        )
                self._latest_time = max(self._latest_time, disk.latest_time())
                self.lost = max(self.lost, read_note(disk.connection, "lost") or 0)
                kept = list(_entries(self._memory.since(0))) if self._memory else []
                self._disk, self._memory, self.size, self.failure = disk, None, disk.size(), ""
                self.outbox.replace_queues(queues)
                self.last_seq = max((queue.last for queue in queues.values()), default=0)
                if kept:
                    self.record(kept, {})
                return

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            self.failure = str(error)
            if is_damage(error):
                self._set_aside()

    def _set_aside(self) -> None:
        if self._disk:
            self._disk.connection.close()
            self._disk = None
            self.lost += self.outbox.backlog
        names = (self.path.with_name(f"damaged-{number}.sqlite") for number in count(1))
        place = next(name for name in names if not name.exists())
        with suppress(OSError):  # on a read-only disk it stays where it is
            for suffix in ("-wal", "-shm", ""):
                with suppress(FileNotFoundError):
                    Path(f"{self.path}{suffix}").rename(f"{place}{suffix}")
            self.set_aside.append(place)


def _cursor(queue: Queue) -> tuple[int, int, int]:
    return queue.delivered, queue.last, queue.waiting


def _entries(messages: Iterable[Message]) -> Iterator[NewMessage]:
    return (NewMessage(message.node, message.kind, message.time, from_json(message.payload)) for message in messages)
