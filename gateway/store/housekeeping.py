"""The store's work between windows, in steps that are short whatever its age: packing, pruning, and seeking damage."""

import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

from firmware_bridge.times import WEEK
from gateway.mqtt.outbox import Outbox
from gateway.store import packing, schema, segments
from gateway.store.causes import free_bytes
from gateway.store.database import Database
from gateway.store.frames import Frame
from gateway.store.history import PackedHistory
from gateway.store.room import MOST_LEFT_FREE, Room
from gateway.store.schema import READING, Segment, Stream
from gateway.store.trial import is_on_trial
from gateway.store.verifying import verify_briefly

MESSAGES_A_SEGMENT = 8192  # unless the nodes are so many that this would not fill a frame for each
MOST_ROWS_A_NODE = 1440  # that wait for a checkpoint, for a start to catch up with
ROW_BYTES = 800  # roughly, with its index
MOST_SHARE_IN_ROWS = 0.25  # of the limit; past it, rows are packed without waiting for the next checkpoint
LONGEST_LOG = 32_000_000  # a long export keeps the log from being flushed; packing then waits
SMALLEST_VACUUM = 256_000
NEWEST_ROWS_CHECKED = 5000  # at the start; older ones are checked as they are packed
SCRUB_BYTES_A_ROUND = 500_000
SCRUB_EVERY_SECONDS = 24 * 3600
REFERENCE_KEPT_BEFORE = 3 * WEEK  # the oldest reading


class DamageReport(NamedTuple):
    messages: int  # that it took
    set_aside: Path | None = None


class Housekeeping:
    def __init__(self, database: Database, history: PackedHistory, outbox: Outbox, room: Room) -> None:
        self.reports: list[DamageReport] = []
        self.size = 0
        self.limit = room.cap
        self._database = database
        self._history = history
        self._outbox = outbox
        self._room = room
        self._thinned_until = 0  # the seq up to which the segments hold only undelivered messages
        self._scrubbed_from = database.number(schema.SCRUBBED)
        self._scrub_due = monotonic()
        self._is_first_round = True
        self._is_tidy = False
        self.measure()

    def measure(self) -> None:
        used = self._database.used_bytes()
        self.size = used + self._history.size
        self.limit = self._room.limit(used, self._history.size)

    def round(self) -> Iterator[None]:
        """All that is due. It yields after each step."""
        if not self._database.is_current:
            if is_on_trial():
                return
            self._database.migrate()
            self._history.recount()
        was_interrupted = not self._is_tidy
        self._is_tidy = False
        if was_interrupted:
            self._history.tidy()
        if self._is_first_round:
            self._is_first_round = False
            last = self._database.last_row()
            self._database.run(max(last - NEWEST_ROWS_CHECKED, 0), last, NEWEST_ROWS_CHECKED)
        while self._count_damage() or self._pack():
            yield
        self._shrink_file()
        self.measure()
        while not self._is_held_up() and self._prune():
            self.measure()
            yield
        self._is_tidy = True
        yield from self._scrub()

    def _count_damage(self) -> bool:
        if self._database.damaged_rows:
            seqs = sorted(self._database.damaged_rows)
            missing = sum(seq > self._history.packed for seq in seqs)  # the others are copies
            with self._database.connection:
                self._database.add_gaps(seqs)
                self._database.count(schema.DAMAGED, missing)
            self._database.damaged_rows.clear()
            self.reports.append(DamageReport(missing))
            return True
        if self._history.suspects:
            for segment in self._history.listed("WHERE last = ?", self._history.suspects.pop()):
                self._mend(segment)
            return True
        return False

    def _mend(self, segment: Segment) -> None:
        contents = segments.read(self._history.state_dir, segment)
        if contents.is_damaged:
            self._history.replace(segment, contents.frames, {schema.DAMAGED: contents.missing})
            self.reports.append(DamageReport(contents.missing))

    def _pack(self) -> bool:
        packed = self._history.packed
        until = self._database.last_row()
        nodes = max(sum(kind == READING for _, kind in self._outbox.queues), 1)
        full_frames = packing.MESSAGES_A_FRAME * nodes
        self.measure()
        if (until - packed) * ROW_BYTES < MOST_SHARE_IN_ROWS * self.limit:
            until = min(until, max(self._database.number(schema.CHECKPOINT), until - MOST_ROWS_A_NODE * nodes))
            if until - packed < full_frames and not packed < self._database.number(schema.MIGRATED) <= until:
                return False
        if until <= packed or self._is_held_up():
            return False
        state_dir = self._history.state_dir
        # Deleting the rows goes through the log, which needs room too. Nor may one segment be much of a small store.
        fitting = min(free_bytes(state_dir) // (3 * ROW_BYTES), self.limit // ROW_BYTES)
        self._history.pack(until, max(min(max(MESSAGES_A_SEGMENT, full_frames), fitting), packing.MESSAGES_A_FRAME))
        if free_bytes(state_dir) < MOST_LEFT_FREE and self._database.flush_log():
            self._room.release_free_pages()
        return True

    def _is_held_up(self) -> bool:
        log = Path(f"{self._database.path}-wal")
        return log.stat().st_size > LONGEST_LOG and not self._database.flush_log()

    def _shrink_file(self) -> None:
        used = self._database.used_bytes()
        free = self._database.free_bytes()
        has_room = free_bytes(self._history.state_dir) > 2 * used
        if free > max(used, SMALLEST_VACUUM) and has_room and not self._is_held_up():
            self._database.connection.execute("VACUUM")
            self._database.flush_log()

    def _prune(self) -> bool:
        """The oldest delivered messages go first, and undelivered ones only when no others are left."""
        if self.size + self._room.set_aside_bytes() <= self.limit:
            return False
        self._room.remove_set_aside()
        if self.size <= self.limit:
            return False
        for oldest in self._history.listed("ORDER BY last LIMIT 1"):
            if oldest.last <= self._outbox.all_delivered_until:
                self._drop(oldest, [])
            elif not self._thin_next():
                self._drop(oldest, self._undelivered(oldest))
            self._forget_old_reference()
            return True
        return False

    def _thin_next(self) -> bool:
        for segment in self._history.listed("WHERE last > ? ORDER BY last LIMIT 1", self._thinned_until):
            self._thinned_until = segment.last
            if segment.first <= max((queue.delivered for queue in self._outbox.queues.values()), default=0):
                self._mend(segment)
                frames = self._undelivered(segment)
                if sum(frame.messages for frame in frames) < segment.messages:
                    self._history.replace(segment, frames, {})
            return True
        return False

    def _undelivered(self, segment: Segment) -> list[Frame]:
        frames = segments.read(self._history.state_dir, segment).frames
        return [frame for frame in frames if frame.last > self._outbox.delivered(frame.stream)]

    def _drop(self, segment: Segment, undelivered: list[Frame]) -> None:
        lost: Counter[Stream] = Counter()
        for frame in undelivered:
            lost[frame.stream] += int((packing.unpack([frame]).seq > self._outbox.delivered(frame.stream)).sum())
        segments.give_up_room(self._history.state_dir, segment)
        self._history.replace(segment, [], {})
        for stream, count in lost.items():
            self._outbox.lose(stream, count)

    def _forget_old_reference(self) -> None:
        with self._database.connection as connection:
            query = "DELETE FROM reference WHERE start < (SELECT min(start) FROM segments) - ?"
            connection.execute(query, [REFERENCE_KEPT_BEFORE])

    def _scrub(self) -> Iterator[None]:
        """Reads the history through, newest first, a little in each round, and then rests for a day."""
        if monotonic() < self._scrub_due:
            return
        budget = SCRUB_BYTES_A_ROUND
        while budget > 0:
            before = self._scrubbed_from or self._history.packed + 1
            following = self._history.listed("WHERE last < ? ORDER BY last DESC LIMIT 1", before)
            if not following:
                self._scrubbed_from = 0
                self._scrub_due = monotonic() + SCRUB_EVERY_SECONDS
                self._database.connection.execute("PRAGMA shrink_memory")  # so that the pages come from the disk
                verify_briefly(self._database.connection)
                return
            self._mend(following[0])
            self._scrubbed_from = following[0].first
            budget -= following[0].bytes
            yield

    def metadata_to_save(self) -> dict[str, int]:
        return {schema.SCRUBBED: self._scrubbed_from, schema.DELIVERED: self._outbox.all_delivered_until}

    def release_room(self) -> None:
        """On a full disk, whatever can go at no cost."""
        self._is_tidy = False  # segments may be given up next
        with suppress(sqlite3.Error):
            if self._database.flush_log():
                self._room.release_free_pages()
