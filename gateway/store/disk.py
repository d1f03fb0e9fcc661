"""The store as it is on the disk, opened for its one writer."""

from pathlib import Path

from firmware_bridge.times import Time
from gateway.mqtt.outbox import Outbox, Page, Queue
from gateway.store import schema
from gateway.store.database import Database
from gateway.store.history import PackedHistory
from gateway.store.housekeeping import Housekeeping
from gateway.store.pages import WriteAheadLog, has_damaged_header
from gateway.store.room import Room
from gateway.store.schema import FILE_NAME, Damage, Stream
from gateway.store.trial import is_on_trial
from gateway.store.verifying import verify_briefly


class Disk:
    def __init__(self, state_dir: Path, outbox: Outbox, room: Room) -> None:
        """Raises Damage, or what SQLite or the system raise."""
        path = state_dir / FILE_NAME
        if has_damaged_header(path):
            raise Damage("its header is damaged")
        if WriteAheadLog(path).is_damaged:
            raise Damage("its log is damaged")
        self.database = Database(path)
        self._room = room
        try:
            verify_briefly(self.database.connection)
            self.queues = self._saved_queues()
            self.last_seq = max(self.database.last_row(), self.database.number(schema.PACKED))
            if any(queue.last > self.last_seq for queue in self.queues.values()):
                raise Damage("its last messages are missing")
            self.history = PackedHistory(self.database)
            self.history.check_files(self.last_seq)
            if not self.last_seq and not self.database.is_current and not is_on_trial():  # else once the daemon runs
                self.database.migrate()
                self.history.recount()
            self.latest_time = max(self.database.latest_time(), self.history.until)
            self.lost = self.database.number(schema.LOST)
            self.housekeeping = Housekeeping(self.database, self.history, outbox, room)
        except BaseException:
            self.close()
            raise

    def page(self, stream: Stream, after: int, until: int, limit: int) -> Page:
        if after < self.history.packed:
            return self.history.page(stream, after, limit)
        return self.database.page(stream, after, until, limit)

    def has_reading(self, node: str, time: Time) -> bool:
        return self.database.has_reading(node, time) or self.history.has_reading(node, time)

    def close(self) -> None:
        self.database.connection.close()
        self._room.close()

    def _saved_queues(self) -> dict[Stream, Queue]:
        queues = {}
        for cursor in self.database.cursors():
            stream = cursor.node, cursor.kind
            queue = queues[stream] = Queue(cursor.delivered, cursor.last, cursor.waiting, handed=cursor.last)
            # A single one is the last before a crash, whose acknowledgement was not saved.
            if queue.waiting > 1:
                messages, _ = self.database.page(stream, queue.last - 1, queue.last, 1)
                queue.newest = next(iter(messages), None)
        return queues
