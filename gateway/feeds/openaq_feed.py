"""A station's sensors at OpenAQ: the past weeks at first, and then the last days again and again."""

import asyncio

from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, Duration, Period, Time
from gateway.feeds.feed import Feed
from gateway.feeds.openaq import LEAST_ASKED, OpenAQ, gaps_first, length_of, values_of_hours

POLL_SECONDS = 1800.0
REVISED_WITHIN = 3 * DAY


async def poll_openaq(feed: Feed, openaq: OpenAQ) -> None:
    sensors = [_FollowedSensor(feed, openaq, number) for number in feed.settings.url.host.split(",")]
    while True:
        values: list[ReferenceValue] = []
        problem = ""
        for sensor in sensors:
            try:
                values += await sensor.news()
            except OSError as error:
                problem = problem or f"OpenAQ cannot be read: {error}"
        feed.deliver(gaps_first(values), problem)
        await asyncio.sleep(feed.settings.poll_seconds or POLL_SECONDS)


class _FollowedSensor:
    def __init__(self, feed: Feed, openaq: OpenAQ, number: str) -> None:
        self._feed = feed
        self._openaq = openaq
        self._number = number
        self._length: Duration | None = feed.settings.covers  # settled by the first answer, which is the longest
        self._asked_at: Time | None = None

    async def news(self) -> list[ReferenceValue]:
        now = self._feed.clock.now()
        since = now - max(self._feed.history, LEAST_ASKED)
        if self._asked_at is not None:
            since = max(since, min(self._asked_at, now) - REVISED_WITHIN)
        hours = await self._openaq.hours(self._number, Period(since, now))
        if not hours:
            return []
        self._length = self._length or length_of(hours)
        values = values_of_hours(self._feed.name, hours, self._length)
        self._asked_at = now
        return values
