"""`aqgate check` tries each station's feed as the daemon runs it, but without filling in the past."""

import asyncio
from math import isnan
from time import monotonic

from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, HOUR, WEEK, Duration, Time, duration_text, format_time
from gateway.config.settings import Settings, StationSettings
from gateway.daemon.clock import Clock
from gateway.diagnostics.verdict import Verdict
from gateway.feeds import follow
from gateway.feeds.airnow import LATEST_WITHIN
from gateway.feeds.feed import Feed

LONGEST_WAIT_SECONDS = 120.0  # for a feed that asks, and so is sure of an answer or an error
STALE_AFTER = 3 * DAY


async def station_verdicts(settings: Settings, seconds: float) -> list[Verdict]:
    """`seconds` is how long to listen on a topic."""
    clock = Clock()
    delivered: dict[str, list[ReferenceValue]] = {name: [] for name in settings.stations}
    feeds = [
        Feed(name, station, clock, delivered[name].extend, lambda *_: None, _history(station))
        for name, station in settings.stations.items()
    ]
    began = monotonic()

    def is_awaited(feed: Feed) -> bool:
        if feed.settings.url.scheme.startswith("mqtt"):
            return not (delivered[feed.name] or feed.problem) and monotonic() < began + seconds
        return not feed.has_answered and monotonic() < began + max(seconds, LONGEST_WAIT_SECONDS)

    tasks = [asyncio.create_task(work) for work in follow(settings, feeds)]
    while any(map(is_awaited, feeds)):
        await asyncio.sleep(0.02)
    for task in tasks:
        task.cancel()
    return [_verdict(feed, delivered[feed.name], clock.now()) for feed in feeds]


def _history(station: StationSettings) -> Duration:
    return LATEST_WITHIN if station.url.scheme == "airnow" else min(station.history, 2 * WEEK)


def _verdict(feed: Feed, values: list[ReferenceValue], now: Time) -> Verdict:
    subject = f"station {feed.name}"
    values = [value for value in values if not isnan(value.ugm3)]
    if feed.problem:
        return "FAIL", subject, feed.problem
    if not values:
        return "note", subject, f"no value of the last {duration_text(feed.history)} has come yet"
    lengths = {value.target: value.end - value.start for value in values}
    targets = [name if length <= HOUR else f"{name} as {length // HOUR}-hour means" for name, length in lengths.items()]
    newest = max(value.end for value in values)
    words = f"{len(values):,} recent values of {', '.join(targets)}, up to {format_time(newest)}"
    if newest < now - STALE_AFTER:
        return "note", subject, f"{words}; it seems to have stopped"
    return "ok", subject, words
