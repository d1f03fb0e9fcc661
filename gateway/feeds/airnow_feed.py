"""All of a gateway's AirNow stations, from one series of downloads.

A file is large, so it is fetched once for them all. It is fetched again only while a station lacks a value that may
still come, after ever longer waits. Hours that the store holds from before a restart are not fetched.
"""

import asyncio
import logging
import sqlite3
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from math import isnan, nan
from pathlib import Path

from firmware_bridge.errors import InputError
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, EVER, HOUR, Time, format_time
from firmware_bridge.transports.address import Address
from firmware_bridge.transports.threads import in_thread
from gateway.feeds.airnow import (
    LATEST_WITHIN,
    NO_LATE_FILE,
    AirNowRow,
    BadAirNowFile,
    airnow_hour,
    hours_back,
    site_key,
)
from gateway.feeds.feed import Feed
from gateway.store import queries, references

POLL_SECONDS = 1800.0
SECONDS_BETWEEN_FILES = 1.0
FILLED_IN_WITHIN = 2 * DAY
WAIT_FACTOR = 4  # an hour that lacks a value is asked for again after 1, 4, 16, … polls
AWAITED = {"pm25", "no2"}  # a gap in another target is not worth a download
FILES_A_DELIVERY = 24

log = logging.getLogger(__name__)


@dataclass
class _Station:
    feed: Feed
    key: str
    is_listed: bool = False  # a file has had it
    measured: set[str] = field(default_factory=set)
    targets_at: dict[Time, set[str]] = field(default_factory=dict)  # of each hour that was read, those with a value
    undelivered: list[ReferenceValue] = field(default_factory=list)
    problem: str = ""

    def wants(self, hour: Time, now: Time) -> bool:
        if hour + HOUR <= (self.feed.since if self.is_listed else now - LATEST_WITHIN):
            return False  # a mistyped id must not cost weeks of files
        if hour not in self.targets_at:
            return True
        targets = self.targets_at[hour]
        return hour > now - FILLED_IN_WITHIN and not (targets and targets >= self.measured & AWAITED)

    def take(self, hour: Time, row: AirNowRow | None) -> None:
        """An hour without a value is stored as a withdrawn one, so that a restart knows that it was read."""
        name = self.feed.name
        values = row.values(name) if row else []
        present = {value.target for value in values}
        if row:
            self.is_listed = True
            self.measured |= row.measured
            self.problem = self.problem or row.problem
        if self.is_listed:
            withdrawn = (self.targets_at.get(hour, set()) - present) or (set() if present else {"pm25"})
            self.undelivered += [ReferenceValue(name, target, hour, hour + HOUR, nan) for target in withdrawn]
            self.undelivered += values
        self.targets_at[hour] = present


@dataclass
class _Retry:
    at_poll: int = 0
    wait: int = 1

    def postpone(self, poll: int) -> None:
        self.at_poll = poll + self.wait
        self.wait *= WAIT_FACTOR


class AirNowPoller:
    def __init__(self, base: Address, feeds: list[Feed], state_dir: Path) -> None:
        self._base = base
        self._state_dir = state_dir
        self._stations = [_Station(feed, site_key(feed.settings.url.host)) for feed in feeds]
        self._clock = feeds[0].clock
        self._poll_seconds = min(feed.settings.poll_seconds or POLL_SECONDS for feed in feeds)
        self._polls = 0
        self._retries: defaultdict[Time, _Retry] = defaultdict(_Retry)  # by hour
        self._newest_file: Time | None = None
        self._bad_file = ""  # what is wrong with the last one, if anything

    async def poll(self) -> None:
        await in_thread(self._note_stored)
        while True:
            try:
                await self._fetch_what_is_due()
                self._deliver(is_poll_over=True)
            except OSError as error:
                self._deliver(problem=f"AirNow cannot be read: {error}")
            self._forget_old_hours()
            self._polls += 1
            await asyncio.sleep(self._poll_seconds)

    @property
    def _oldest_hour(self) -> Time:
        return min(station.feed.since for station in self._stations) - HOUR

    def _note_stored(self) -> None:
        by_name = {station.feed.name: station for station in self._stations}
        with suppress(InputError, OSError, sqlite3.Error), queries.opened(self._state_dir) as database:
            for value in references.between(database, self._oldest_hour, EVER):
                if value.station in by_name:
                    targets = by_name[value.station].targets_at.setdefault(value.start, set())
                    if not isnan(value.ugm3):
                        targets.add(value.target)

    async def _fetch_what_is_due(self) -> None:
        now = self._clock.now()
        files = 0
        for station in self._stations:
            station.problem = ""
        for hour in hours_back(self._oldest_hour, now):
            if self._is_due(hour, now) and await self._fetch(hour, now):
                if files % FILES_A_DELIVERY == 0:
                    self._deliver()
                    if files:
                        log.info("AirNow: filled in back to %s", format_time(hour))
                files += 1

    def _is_due(self, hour: Time, now: Time) -> bool:
        if self._newest_file is None and hour + HOUR > now - LATEST_WITHIN:
            return True  # even if it is stored: it shows that the service and the ids are right
        is_wanted = any(station.wants(hour, now) for station in self._stations)
        return is_wanted and self._polls >= self._retries[hour].at_poll

    async def _fetch(self, hour: Time, now: Time) -> bool:
        """Return whether the hour has a file."""
        try:
            rows = await airnow_hour(self._base, hour, {station.key for station in self._stations})
        except BadAirNowFile as error:  # it must not block the hours before it
            self._bad_file = f"AirNow cannot be read: {error}"
            self._retries[hour].postpone(self._polls)
            return False
        if rows is not None or hour + HOUR <= now - LATEST_WITHIN:
            self._retries[hour].postpone(self._polls)
        if rows is None:
            return False
        self._bad_file = ""
        self._newest_file = max(self._newest_file or hour, hour)
        for station in self._stations:
            station.take(hour, rows.get(station.key))
        await asyncio.sleep(min(SECONDS_BETWEEN_FILES, self._poll_seconds / 100))
        return True

    def _deliver(self, problem: str = "", is_poll_over: bool = False) -> None:
        """What is missing shows only when all the latest hours have been tried."""
        for station in self._stations:
            values, station.undelivered = station.undelivered, []
            own_problem = problem or station.problem or (self._what_is_missing(station) if is_poll_over else "")
            if own_problem or is_poll_over or any(not isnan(value.ugm3) for value in values):
                station.feed.deliver(values, own_problem)
            else:
                station.undelivered = values

    def _what_is_missing(self, station: _Station) -> str:
        if self._newest_file is None or self._newest_file + HOUR <= self._clock.now() - LATEST_WITHIN:
            return self._bad_file or f"AirNow has {NO_LATE_FILE}"
        if not station.is_listed:
            return f"AirNow lists no station {station.feed.settings.url.host}; `aqgate stations LAT,LON` finds ids"
        return ""

    def _forget_old_hours(self) -> None:
        oldest = self._oldest_hour
        self._retries = defaultdict(_Retry, {hour: retry for hour, retry in self._retries.items() if hour >= oldest})
        for station in self._stations:
            station.targets_at = {hour: targets for hour, targets in station.targets_at.items() if hour >= oldest}
