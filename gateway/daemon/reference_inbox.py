"""The feeds' values on their way to the pipeline and to the store."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice
from math import isnan
from pathlib import Path

from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, EVER, HOUR, MINUTE, Time
from gateway.daemon.trying import trying
from gateway.store import queries, references
from gateway.store.schema import FILE_NAME
from models.repair.online.hourly_log import OPEN_DAYS

SAVE_EVERY = 10 * MINUTE  # a feed by the minute must not double the writes to the card
MOST_WAITING = 200_000
USEFUL_FOR = (OPEN_DAYS + 1) * DAY
LEAST_FILLED = 12 * HOUR  # from the first new value to the last, for a window's arrivals to fill in the past

StationTarget = tuple[str, str]
Waiting = dict[tuple[str, str, Time], ReferenceValue]  # by station, target and start


class ReferenceInbox:
    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._now: Time | None = None
        self._arrived: Waiting = {}
        self._unsaved: Waiting = {}
        self._saved_at = 0
        self._earliest: dict[StationTarget, Time] = {}  # of the values that have come since the start
        self._filled: set[str] = set()

    def take(self, values: Iterable[ReferenceValue]) -> None:
        _add(self._arrived, sorted(values, key=lambda value: value.start))

    def take_filled_stations(self) -> set[str]:
        """Those whose past was filled in since the last call. Their nodes should learn from the store again."""
        self._note_filling()
        filled, self._filled = self._filled, set()
        return filled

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
        self._note_filling()  # afterwards nothing would look new
        if values := self._unsaved | self._arrived:
            with trying("the reference cannot be stored"):
                references.save(self._state_dir / FILE_NAME, values.values())
                self._unsaved = {}

    def _note_filling(self) -> None:
        by_series: defaultdict[StationTarget, list[Time]] = defaultdict(list)
        for value in self._arrived.values():
            if not isnan(value.ugm3):
                by_series[value.station, value.target].append(value.start)
        too_old = -EVER if self._now is None else self._now - USEFUL_FOR  # for the core to take
        for series, starts in by_series.items():
            earliest = self._earliest.get(series, EVER)
            self._earliest[series] = min(earliest, *starts)
            reaches_back = min(starts) < max(earliest, too_old)
            if reaches_back and series[0] not in self._filled and self._fills_the_past(series, starts, too_old):
                self._filled.add(series[0])

    def _fills_the_past(self, series: StationTarget, starts: list[Time], too_old: Time) -> bool:
        """Whether they bring a stretch that is new, and that comes before what is known or too late for the core."""
        if max(starts) - min(starts) < LEAST_FILLED:
            return False
        known = self._known_starts(series, min(starts) - USEFUL_FOR, max(starts) + 1)
        new = [start for start in starts if start not in known]
        if not new or max(new) - min(new) < LEAST_FILLED:
            return False
        return min(new) < max(min(known, default=EVER), too_old)

    def _known_starts(self, series: StationTarget, start: Time, end: Time) -> set[Time]:
        def starts_of(values: Iterable[ReferenceValue]) -> set[Time]:
            own = (value for value in values if (value.station, value.target) == series)
            return {value.start for value in own if start <= value.start < end and not isnan(value.ugm3)}

        known = starts_of(self._unsaved.values())
        with trying("the stored reference cannot be read"), queries.opened(self._state_dir) as database:
            known |= starts_of(references.between(database, start, end))
        return known


def _add(waiting: Waiting, values: Iterable[ReferenceValue]) -> None:
    waiting.update(((value.station, value.target, value.start), value) for value in values)
    for oldest in list(islice(waiting, max(len(waiting) - MOST_WAITING, 0))):
        del waiting[oldest]
