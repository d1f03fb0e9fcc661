"""A station's file, in any form that `aqgate import` reads, read again whenever it changes."""

import asyncio
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats, Ints
from firmware_bridge.errors import InputError
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.references import ReferenceReader
from firmware_bridge.times import DAY, EVER, Duration, Period
from firmware_bridge.transports.threads import in_thread
from gateway.feeds.feed import Feed

POLL_SECONDS = 60.0
LEAST_DAYS_READ = 45  # whatever is passed on, running means are told best from a long series
UNREADABLE = (InputError, OSError, ModuleNotFoundError)


class _TargetValues(NamedTuple):
    """One target's, as arrays, since weeks of minutes would take much memory as objects."""

    start: Ints
    ugm3: Floats
    length: Duration


_NO_VALUES = _TargetValues(np.zeros(0, int), np.zeros(0), 0)


class StationFile:
    """Remembers what a file held, and so passes on only what has changed."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._known: dict[str, _TargetValues] = {}

    async def read(self, path: Path) -> None:
        found = await in_thread(partial(self._contents, path))
        self._feed.deliver(self._differences(found))
        self._known = found

    def _contents(self, path: Path) -> dict[str, _TargetValues]:
        feed = self._feed
        options = ReadOptions(
            role="reference",
            timezone=feed.settings.timezone,
            stamps=feed.settings.stamps,
            prefix=f"AQGATE_STATIONS__{feed.name.upper()}__",
        )
        reader = ReferenceReader([path], options, say=lambda _: None, covers=feed.settings.covers)
        found = {}
        for part in reader.parts(period=Period(feed.clock.now() - LEAST_DAYS_READ * DAY, EVER)):
            if len(part.nodes) > 1 and feed.name not in part.nodes:
                raise InputError(f"it holds several stations, and none is named {feed.name}")
            row = part.nodes.index(feed.name) if len(part.nodes) > 1 else 0
            for target, values in part.fields.items():
                present = ~np.isnan(values[row])
                found[target] = _TargetValues(part.time[present], values[row, present], int(part.duration[row]))
        return found

    def _differences(self, found: dict[str, _TargetValues]) -> Iterator[ReferenceValue]:
        """A value that has gone from within the file's span is withdrawn. One before it has only been rotated out."""
        first = min((int(values.start[0]) for values in found.values() if values.start.size), default=EVER)
        for target in self._known | found:
            old = self._known.get(target, _NO_VALUES)
            new = found.get(target, _NO_VALUES)
            gone = (old.start >= first) & ~np.isin(old.start, new.start)
            for start in old.start[gone].tolist():
                yield ReferenceValue(self._feed.name, target, start, start + old.length, math.nan)

            changed = np.ones(len(new.start), bool)
            if old.length == new.length:
                _, old_rows, new_rows = np.intersect1d(old.start, new.start, return_indices=True)
                changed[new_rows] = old.ugm3[old_rows] != new.ugm3[new_rows]
            for start, ugm3 in zip(new.start[changed].tolist(), new.ugm3[changed].tolist(), strict=True):
                yield ReferenceValue(self._feed.name, target, start, start + new.length, ugm3)


async def watch_file(feed: Feed) -> None:
    path = Path(feed.settings.url.host)
    file = StationFile(feed)
    version_tried = None
    while True:
        try:
            status = path.stat()
            version = status.st_mtime_ns, status.st_size, status.st_ino
            if version != version_tried:
                version_tried = version  # a bad file is not read again until it changes
                await file.read(path)
        except UNREADABLE as error:
            feed.report(f"its file cannot be read: {error}")
        await asyncio.sleep(feed.settings.poll_seconds or POLL_SECONDS)
