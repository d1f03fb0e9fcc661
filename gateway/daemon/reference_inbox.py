"""The feeds' values on their way to the pipeline and to the store."""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, MINUTE, Time
from gateway.daemon.trying import trying
from gateway.store import queries, references
from gateway.store.schema import FILE_NAME
from models.repair.online.hourly_log import OPEN_DAYS

SAVE_EVERY = 10 * MINUTE  # a feed by the minute must not double the writes to the card
MOST_WAITING = 200_000
USEFUL_FOR = (OPEN_DAYS + 1) * DAY

Waiting = dict[tuple[str, str, Time], ReferenceValue]  # by station, target and start


class ReferenceInbox:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._now: Time | None = None
        self._arrived: Waiting = {}
        self._unsaved: Waiting = {}
        self._saved_at = 0

    def take(self, values: Iterable[ReferenceValue]) -> None:
        _add(self._arrived, values)

    def due(self, now: Time) -> list[ReferenceValue]:
        """What the core has not seen yet. Only a window says what time it is, and so which values are of any use."""
        values: list[ReferenceValue] = []
        if self._now is None or abs(now - self._now) > DAY:  # a start, or a step of the clock
            self.save()
            with trying("the stored reference cannot be read"), queries.opened(self._state_dir) as database:
                values += references.between(database, now - USEFUL_FOR, now + DAY)
        self._now = now

        values += [value for value in self._arrived.values() if now - USEFUL_FOR < value.start < now + DAY]
        _add(self._unsaved, self._arrived.values())
        self._arrived = {}
        if self._unsaved and abs(now - self._saved_at) >= SAVE_EVERY:
            self._saved_at = now
            self.save()
        return values

    def save(self) -> None:
        if values := self._unsaved | self._arrived:
            with trying("the reference cannot be stored"):
                references.save(self._state_dir / FILE_NAME, values.values())
                self._unsaved = {}


def _add(waiting: Waiting, values: Iterable[ReferenceValue]) -> None:
    waiting.update(((value.station, value.target, value.start), value) for value in values)
    for oldest in list(islice(waiting, max(len(waiting) - MOST_WAITING, 0))):
        del waiting[oldest]
