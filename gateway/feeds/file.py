"""A station's file, in any form that `aqgate import` reads, read again whenever it changes."""

import asyncio
import math
from functools import partial
from pathlib import Path

import numpy as np

from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.read import Reader
from firmware_bridge.times import MINUTE
from firmware_bridge.transports.threads import in_thread
from gateway.feeds.feed import LOOK_BACK, Feed

POLL_SECONDS = 60.0

Values = dict[tuple[str, int], ReferenceValue]


async def watch_file(feed: Feed) -> None:
    path, version = Path(feed.settings.url.host), None
    known: Values = {}
    while True:
        try:
            status = path.stat()
            if version != (version := (status.st_mtime_ns, status.st_size, status.st_ino)):
                found = await in_thread(partial(_read, path, feed))
                feed.deliver(_differences(known, found))
                known = found
        except (InputError, OSError, ModuleNotFoundError) as error:
            feed.report(f"its file cannot be read: {error}")
        await asyncio.sleep(feed.settings.poll_seconds or POLL_SECONDS)


def _read(path: Path, feed: Feed) -> Values:
    station, since = feed.settings, feed.clock.now() - LOOK_BACK
    options = ReadOptions(
        "reference", station.timezone, station.stamps, prefix=f"AQGATE_STATIONS__{feed.name.upper()}__"
    )
    found: Values = {}
    for block in Reader([path], options, say=lambda _: None).blocks(MINUTE):
        if len(block.nodes) > 1:
            if feed.name not in block.nodes:
                raise InputError(f"it holds several stations, and none is named {feed.name}")
            block = block.for_nodes([feed.name])
        for target in block.fields.keys() & TARGETS:
            values = block.fields[target][0]
            kept = ~np.isnan(values) & (block.time >= since)
            for start, value in zip(block.time[kept].tolist(), values[kept].tolist(), strict=True):
                found[target, start] = ReferenceValue(feed.name, target, start, start + int(block.duration[0]), value)
    return found


def _differences(known: Values, found: Values) -> list[ReferenceValue]:
    """A value that has gone from within the file's span is withdrawn. One before it has only been rotated out."""
    first = min((start for _, start in found), default=math.inf)
    withdrawn = [value._replace(ugm3=math.nan) for key, value in known.items() if key not in found and key[1] >= first]
    return [*withdrawn, *(value for key, value in found.items() if known.get(key) != value)]
