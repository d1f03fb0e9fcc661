"""A station's file, in any form that `aqgate import` reads, read again whenever it changes."""

import asyncio
import math
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.read import Reader
from firmware_bridge.times import MINUTE, Time
from firmware_bridge.transports.threads import in_thread
from gateway.feeds.feed import LOOK_BACK, Feed

POLL_SECONDS = 60.0


class _Slot(NamedTuple):
    target: str
    start: Time


_Contents = dict[_Slot, ReferenceValue]


async def watch_file(feed: Feed) -> None:
    path = Path(feed.settings.url.host)
    version_tried = None
    known: _Contents = {}
    while True:
        try:
            status = path.stat()
            version = status.st_mtime_ns, status.st_size, status.st_ino
            if version != version_tried:
                version_tried = version  # a bad file is not read again until it changes
                found = await in_thread(partial(_read, path, feed))
                feed.deliver(_differences(known, found))
                known = found
        except (InputError, OSError, ModuleNotFoundError) as error:
            feed.report(f"its file cannot be read: {error}")
        await asyncio.sleep(feed.settings.poll_seconds or POLL_SECONDS)


def _read(path: Path, feed: Feed) -> _Contents:
    station = feed.settings
    since = feed.clock.now() - LOOK_BACK
    options = ReadOptions(
        role="reference",
        timezone=station.timezone,
        stamps=station.stamps,
        prefix=f"AQGATE_STATIONS__{feed.name.upper()}__",
    )
    found: _Contents = {}
    for block in Reader([path], options, say=lambda _: None).blocks(MINUTE):
        if len(block.nodes) > 1:
            if feed.name not in block.nodes:
                raise InputError(f"it holds several stations, and none is named {feed.name}")
            block = block.for_nodes([feed.name])
        for target in block.fields.keys() & TARGETS:
            values = block.fields[target][0]
            kept = ~np.isnan(values) & (block.time >= since)
            for start, value in zip(block.time[kept].tolist(), values[kept].tolist(), strict=True):
                end = start + int(block.duration[0])
                found[_Slot(target, start)] = ReferenceValue(feed.name, target, start, end, value)
    return found


def _differences(known: _Contents, found: _Contents) -> list[ReferenceValue]:
    """A value that has gone from within the file's span is withdrawn. One before it has only been rotated out."""
    first = min((slot.start for slot in found), default=math.inf)
    gone = [value for slot, value in known.items() if slot not in found and slot.start >= first]
    withdrawn = [value._replace(ugm3=math.nan) for value in gone]
    changed = [value for slot, value in found.items() if known.get(slot) != value]
    return withdrawn + changed
