"""Keeps every message until it is delivered, and long after, whatever the disk does.

A window is one synced commit, which also carries the acknowledgements since the last. When the disk fails, messages go
flagged to a bounded store in memory, and move to the disk when it returns. They do so too while a large damaged
database is salvaged.
"""

import logging
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple, cast

from pydantic_core import from_json

from firmware_bridge.errors import InputError
from firmware_bridge.flags import Cause, Flag
from firmware_bridge.times import SECOND, Duration, Time, format_time
from gateway.mqtt.outbox import Outbox, Page
from gateway.ownership import hand_back
from gateway.payloads import EventPayload, Reading, encode
from gateway.store import queries, schema
from gateway.store.causes import cause_of, is_full
from gateway.store.database import Metadata
from gateway.store.disk import Disk
from gateway.store.housekeeping import DamageReport
from gateway.store.memory import Memory
from gateway.store.room import Room
from gateway.store.salvage import Salvage, take_into_use
from gateway.store.schema import READING, Cursor, Message, Stream, is_damage
from gateway.store.trial import is_on_trial

BRIEF_SALVAGE_SECONDS = 5.0  # from its start, windows wait for one; after that it goes on between them
MOST_RESTAMPED = 150_000  # ten days of 10 nodes, which a Pi holds in memory and moves within the watchdog's patience

NOT_STORED = Flag.of(Cause.NOT_STORED)
REPEATED = Flag.of(Cause.REPEATED)
UNSYNCHRONISED = Flag.of(Cause.UNSYNCHRONISED)
RESTAMPED = Flag.of(Cause.RESTAMPED)

log = logging.getLogger(__name__)


class NewMessage(NamedTuple):
    """A message that has no number yet."""

    node: str
    kind: str
    time: Time
    content: Reading | EventPayload

    def with_flags(self, added: Iterable[Flag], removed: Iterable[Flag] = ()) -> "NewMessage":
        if self.kind != READING:
            return self
        reading = cast(Reading, self.content).copy()
        added = list(added)
        reading["flags"] = [*(flag for flag in reading["flags"] if flag not in (*added, *removed)), *added]
        return self._replace(content=reading)

    def moved_to(self, time: Time) -> "NewMessage":
        content = self.content.copy()
        content["time"] = format_time(time)
        return self._replace(time=time, content=content)


class Store:
    def __init__(self, state_dir: Path, cap: int) -> None:
        self.state_dir = state_dir
        self.room = Room(state_dir, cap)
        self.outbox = Outbox(self._page)
        self.last_seq = 0
        self.size = 0
        self.limit = cap  # lower where the disk is small
        self.damaged = 0  # messages that damage has taken, ever
        self.to_migrate = 0  # rows of format 1
        self.failure = ""  # why the disk cannot be written
        self.problem = ""  # why it cannot be read or kept in order
        self.damage_reports: list[DamageReport] = []  # that nobody has been told of
        self._disk: Disk | None = None
        self._memory = Memory()
        self._latest_time: Time = 0
        self._saved_lost = 0
        self._is_damaged = False
        self._salvage: Iterator[None] | None = None
        self._salvage_began = 0.0
        self._round: Iterator[None] | None = None
        self._open(may_wait=True)

    @property
    def lost(self) -> int:
        """Undelivered messages that had to go, ever."""
        return self.outbox.lost

    def read_metadata(self, name: str) -> Any:
        if self._disk:
            with self._guarded():
                return schema.read_metadata(self._disk.database.connection, name)
        with suppress(InputError), queries.opened(self.state_dir) as database:  # it may be readable all the same
            return schema.read_metadata(database, name)
        return None

    def since(self, seq: int) -> Iterator[Message]:
        """Those that are not packed yet, which takes in all since the last checkpoint unless the limit is tiny."""
        if self._disk:
            with self._guarded():
                yield from self._disk.database.since(max(seq, self._disk.history.packed))
        yield from self._memory.since(seq)

    def record(self, entries: list[NewMessage], metadata: Metadata) -> None:
        if self._try_to_commit(entries, metadata):
            return
        may_work_now = self._is_damaged or (is_full(self.state_dir) and self._make_room())
        if may_work_now and self._try_to_commit(entries, metadata):
            return
        self._keep_in_memory([entry.with_flags([NOT_STORED]) for entry in entries])

    def checkpoint(self, metadata: Metadata) -> None:
        """Save what can be rebuilt from the messages up to now. After that they may be packed."""
        if self._disk and not self._memory.messages and not self._is_damaged:
            own = {**self._disk.housekeeping.metadata_to_save(), schema.CHECKPOINT: self.last_seq}
            with self._guarded(), self._disk.database.connection:
                self._disk.database.set_metadata({**metadata, **own})

    def tend(self) -> bool:
        """Do one short step of salvage or housekeeping. Returns whether more is due."""
        if self._is_damaged:
            self._open(may_wait=False)
            return bool(self._salvage or self._disk)
        if not self._disk:
            return False
        has_more = False
        with self._guarded():
            steps = self._round or self._disk.housekeeping.round()
            self._round = None
            has_more = _step(steps)
            if has_more:
                self._round = steps
            else:
                self.problem = ""
                hand_back(self.state_dir)
            self._take_stock(self._disk)
        if self.problem and not has_more and is_full(self.state_dir):
            self._make_room()
        return has_more or self._is_damaged

    def restamp(self, after: int, shift: Duration, is_true: bool) -> None:
        """Move the messages after that seq which nobody has seen. `is_true` says that the clock is now synchronised."""
        handed = [queue.handed for queue in self.outbox.queues.values() if queue.handed < queue.last]
        after = max(after, min(handed, default=self.last_seq), self.last_seq - MOST_RESTAMPED)
        outdated = (REPEATED, UNSYNCHRONISED) if is_true else (REPEATED,)

        def is_unseen(message: Message) -> bool:
            return message.seq > max(after, self.outbox.queues[message.stream].handed)

        def moved(message: Message) -> Message:
            entry = _as_new(message).moved_to((message.time + shift) // SECOND * SECOND)
            return self._numbered([(message.seq, entry.with_flags([RESTAMPED], outdated))])[0]

        in_memory = self._memory.take_all()
        if self._disk:
            database = self._disk.database
            with self._guarded():
                self._disk.history.unpack_after(after)
                unseen = list(filter(is_unseen, database.since(after)))
                with database.connection:
                    database.add_gaps(message.seq for message in unseen)  # out of one another's way first
                    for index, message in enumerate(unseen):
                        unseen[index] = moved(message)
                        database.add([unseen[index]])
                for message in unseen:
                    self.outbox.revise(message)
        for message in in_memory:
            kept = moved(message) if is_unseen(message) else message
            self._memory.add([kept])
            self.outbox.revise(kept)

    def close(self) -> None:
        if self._disk:
            self._disk.close()
        hand_back(self.state_dir)

    def _try_to_commit(self, entries: list[NewMessage], metadata: Metadata) -> bool:
        if self._is_damaged or not self._disk:
            self._open(may_wait=True)
        if self._disk:
            with self._guarded(is_writing=True):
                self._commit(self._disk, entries, metadata)
                return True
        return False

    def _commit(self, disk: Disk, entries: list[NewMessage], metadata: Metadata) -> None:
        """The outbox hears of the messages only once they are committed."""
        database = disk.database
        cursors = {stream: self.outbox.cursor(stream, self.last_seq) for stream in self.outbox.changed}
        with database.connection:
            if self._memory.messages:
                database.add_gaps(range(disk.last_seq + 1, self._memory.messages[0].seq))
                database.add(self._memory.messages)
            messages = self._numbered(enumerate(entries, self.last_seq + 1))
            database.add(messages)
            for message in messages:
                stream = message.stream
                cursor = cursors.get(stream) or self.outbox.cursor(stream, message.seq - 1)
                cursors[stream] = _extended(cursor, message.seq)
            database.set_cursors(cursors.values())
            database.set_metadata(metadata if self.lost == self._saved_lost else {**metadata, schema.LOST: self.lost})
        self._saved_lost = self.lost
        self._memory.take_all()
        self.last_seq += len(messages)
        disk.last_seq = self.last_seq
        for message in messages:
            self.outbox.add(message)
        self.outbox.changed.clear()
        self.failure = ""
        with self._guarded():
            disk.housekeeping.measure()
            self._take_stock(disk)

    def _keep_in_memory(self, entries: list[NewMessage]) -> None:
        for message in self._numbered(enumerate(entries, self.last_seq + 1)):
            self.last_seq = message.seq
            self._memory.add([message])
            self.outbox.add(message)
        for message in self._memory.trim():
            if message.seq > self.outbox.delivered(message.stream):
                self.outbox.lose(message.stream, 1)

    def _numbered(self, entries: Iterable[tuple[int, NewMessage]]) -> list[Message]:
        """By their seqs. A reading whose time its node has had already moves on to the next free millisecond."""
        latest_stored = self._latest_time
        given: set[tuple[str, Time]] = set()
        messages = []
        for seq, entry in entries:
            if entry.kind == READING:
                time = entry.time
                while (entry.node, time) in given or (time <= latest_stored and self._is_taken(entry.node, time)):
                    time += 1
                given.add((entry.node, time))
                self._latest_time = max(self._latest_time, time)
                if time != entry.time:
                    entry = entry.moved_to(time).with_flags([REPEATED])
            messages.append(Message(seq, entry.node, entry.kind, entry.time, encode(entry.content)))
        return messages

    def _is_taken(self, node: str, time: Time) -> bool:
        if self._disk:
            with self._guarded():
                if self._disk.has_reading(node, time):
                    return True
        return self._memory.has_reading(node, time)

    def _page(self, stream: Stream, after: int, until: int, limit: int) -> Page:
        if not self._disk or after >= self._disk.last_seq:
            return self._memory.page(stream, after, until, limit)
        if not self._is_damaged:
            with self._guarded():
                return self._disk.page(stream, after, min(until, self._disk.last_seq), limit)
        return Page([], after)

    def _take_stock(self, disk: Disk) -> None:
        self.size = disk.housekeeping.size
        self.limit = disk.housekeeping.limit
        self.damaged = disk.database.number(schema.DAMAGED)
        self.to_migrate = max(disk.database.number(schema.MIGRATED) - disk.history.packed, 0)
        self.damage_reports += disk.housekeeping.reports
        disk.housekeeping.reports.clear()

    def _open(self, may_wait: bool) -> None:
        if not self._is_damaged:
            self._open_as_it_is()
        if self._is_damaged:
            self._go_on_salvaging(may_wait)
            if not self._is_damaged:
                self._open_as_it_is()

    def _open_as_it_is(self) -> None:
        with self._guarded(is_writing=True):
            take_into_use(self.state_dir)
            disk = Disk(self.state_dir, self.outbox, self.room)
            hand_back(self.state_dir)
            self._use(disk)

    def _use(self, disk: Disk | None) -> None:
        """Take over the disk's numbering, or do without it. What is in memory is numbered anew, and sent again."""
        if self._disk:
            self._disk.close()
        self._disk = disk
        self._round = None
        waiting = [_as_new(message) for message in self._memory.take_all()]
        self.outbox.replace_queues(disk.queues if disk else {})
        if disk:
            self.last_seq = disk.last_seq
            self._latest_time = max(self._latest_time, disk.latest_time)
            self.outbox.lost += disk.lost - self._saved_lost
            self._saved_lost = disk.lost
            self.failure = ""
        self._keep_in_memory(waiting)
        if disk:
            self._take_stock(disk)

    def _go_on_salvaging(self, may_wait: bool) -> None:
        if self._disk:
            self._use(None)
        self.failure = "it is damaged, and is being salvaged"
        if is_on_trial():  # the former release could not open the result
            return
        if not self._salvage:
            self._salvage_began = monotonic()
        with self._guarded(is_writing=True):
            steps = self._salvage or self._salvage_steps()
            self._salvage = None
            while _step(steps):
                if not may_wait or monotonic() >= self._salvage_began + BRIEF_SALVAGE_SECONDS:
                    self._salvage = steps
                    return

    def _salvage_steps(self) -> Iterator[None]:
        salvage = Salvage(self.state_dir, self.state_dir)
        yield from salvage.steps()
        self.damage_reports.append(salvage.report)
        self._is_damaged = False
        self.problem = ""

    def _make_room(self) -> bool:
        """On a full disk. Returns whether there is some now."""
        if is_on_trial():
            return False
        with self._guarded():
            self.room.remove_set_aside()
            if self._disk:
                self._disk.housekeeping.release_room()
            if is_full(self.state_dir):
                self.room.give_up_oldest_segments()
            if is_full(self.state_dir) and not self._disk:
                self.room.cut_oldest_rows()
        return not is_full(self.state_dir)

    @contextmanager
    def _guarded(self, is_writing: bool = False) -> Iterator[None]:
        """Damage is only noted, since the outbox may be in the middle of a search."""
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            cause = cause_of(error, self.state_dir)
            self._is_damaged |= is_damage(error)
            if is_writing:
                self.failure = cause
            else:
                self.problem = cause
                log.warning("the store has trouble: %s", cause)


def _step(steps: Iterator[None]) -> bool:
    """Returns whether there may be more."""
    for _ in steps:
        return True
    return False


def _extended(cursor: Cursor, seq: int) -> Cursor:
    """As the outbox will have it, once it has that message."""
    delivered = seq - 1 if cursor.delivered >= cursor.last else cursor.delivered
    return Cursor(cursor.node, cursor.kind, delivered, seq, cursor.waiting + 1)


def _as_new(message: Message) -> NewMessage:
    return NewMessage(message.node, message.kind, message.time, from_json(message.payload))
