"""The feeds' values on their way to the core and to the store."""

from itertools import islice
from pathlib import Path

from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, HOUR, MINUTE
from gateway.daemon.trying import trying
from gateway.store import queries, references
from gateway.store.schema import FILE_NAME
from models.repair.reference import KEPT_HOURS, Stations

SAVE_EVERY = 10 * MINUTE  # a feed by the minute must not double the writes to the card
MOST_WAITING = 200_000

Waiting = dict[tuple[str, str, int], ReferenceValue]


class Inbox:
    def __init__(self, state_dir: Path, has_feeds: bool) -> None:
        self._state_dir, self._has_feeds = state_dir, has_feeds
        self._now: int | None = None
        self._arrived: Waiting = {}
        self._unsaved: Waiting = {}
        self._saved_at = 0

    def take(self, values: list[ReferenceValue]) -> None:
        _add(self._arrived, values)

    def deliver(self, stations: Stations, now: int) -> None:
        """Only a window says what time it is, and so which values are of any use."""
        former, self._now = self._now, now
        if self._has_feeds and (former is None or abs(now - former) > DAY):  # a start, or a step of the clock
            self.save()
            with trying("the stored reference cannot be read"), queries.opened(self._state_dir) as database:
                stations.add(references.between(database, now - KEPT_HOURS * HOUR - DAY, now + DAY))
        if self._arrived:
            values, self._arrived = list(self._arrived.values()), {}
            stations.add(value for value in values if now - KEPT_HOURS * HOUR - DAY < value.start < now + DAY)
            stations.forget_before(now // HOUR - 1)
            _add(self._unsaved, values)
        if self._unsaved and abs(now - self._saved_at) >= SAVE_EVERY:
            self._saved_at = now
            self.save()

    def save(self) -> None:
        if values := self._unsaved | self._arrived:
            with trying("the reference cannot be stored"):
                references.save(self._state_dir / FILE_NAME, values.values())
                self._unsaved = {}


def _add(waiting: Waiting, values: list[ReferenceValue]) -> None:
    waiting.update((value[:3], value) for value in values)
    for key in list(islice(waiting, max(len(waiting) - MOST_WAITING, 0))):
        del waiting[key]
