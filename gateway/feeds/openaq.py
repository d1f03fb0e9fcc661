"""Hourly values from OpenAQ's API, version 3."""

import asyncio
import math
from dataclasses import replace
from http import HTTPStatus
from itertools import count
from typing import Any
from urllib.parse import urlencode

from pydantic_core import from_json

from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, SECOND, Time, format_time, parse_time
from firmware_bridge.transports.http import get
from gateway.feeds.feed import LOOK_BACK, Feed, in_ugm3

POLL_SECONDS = 1800.0
REVISED_WITHIN = 3 * DAY
SECONDS_A_REQUEST = 2.0  # it allows 60 a minute and 2,000 an hour
PAGE = 200  # hours; small pages time out less
MOST_PAGES = 20  # far more than the look-back needs, so a server that never ends is left
LARGEST_PAGE = 2**22  # bytes
TRIES = 4  # of a request that times out or meets the rate limit
LONGEST_PAUSE_SECONDS = 3600.0  # its longer rate limit resets each hour


class OpenAQ:
    def __init__(self) -> None:
        self._turn = asyncio.Lock()  # all stations share the rate limit

    async def poll(self, feed: Feed) -> None:
        since = feed.clock.now() - LOOK_BACK
        while True:
            try:
                began = feed.clock.now()
                values = []
                for sensor in feed.settings.url.host.split(","):
                    values += await self._hours(feed, sensor, max(since, began - LOOK_BACK))
                feed.deliver(values)
                since = began - REVISED_WITHIN
            except OSError as error:
                feed.report(f"OpenAQ cannot be read: {error}")
            except (ValueError, LookupError, TypeError, AttributeError, OverflowError, InputError) as error:
                feed.report(f"OpenAQ's answer is not understood: {error}")
            await asyncio.sleep(feed.settings.poll_seconds or POLL_SECONDS)

    async def _hours(self, feed: Feed, sensor: str, since: Time) -> list[ReferenceValue]:
        period = {
            "datetime_from": format_time(since // SECOND * SECOND),
            "datetime_to": format_time(feed.clock.this_second()),
        }
        values: list[ReferenceValue] = []
        for page in range(1, MOST_PAGES + 1):  # until a short page, since `meta.found` may be a string such as ">100"
            query = urlencode(period | {"limit": PAGE, "page": page})
            answer = await self._request(feed, f"/v3/sensors/{sensor}/hours?{query}")
            results = answer["results"]
            values += (_value(feed.name, result) for result in results)
            if len(results) < PAGE:
                break
        return values

    async def _request(self, feed: Feed, path: str) -> Any:
        station = feed.settings
        address = replace(station.api_url, path=station.api_url.path.rstrip("/") + path)
        headers = {"X-API-Key": station.api_key.get_secret_value() if station.api_key else ""}
        for attempt in count(1):
            async with self._turn:
                response = await get(address, LARGEST_PAGE, headers)
                pause = min(SECONDS_A_REQUEST, station.poll_seconds or POLL_SECONDS)
                if response.status == HTTPStatus.TOO_MANY_REQUESTS:
                    pause += min(float(response.headers.get("x-ratelimit-reset", 60)), LONGEST_PAUSE_SECONDS)
                await asyncio.sleep(pause)
            if response.status not in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.REQUEST_TIMEOUT) or attempt == TRIES:
                break
        if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise OSError("it refuses the API key")
        if response.status != HTTPStatus.OK:
            raise OSError(f"HTTP status {response.status}")
        return from_json(response.body)


def _value(station: str, result: dict[str, Any]) -> ReferenceValue:
    """OpenAQ labels an hour by its end, so its start is taken from the period. A flagged value is withdrawn."""
    start = parse_time(result["period"]["datetimeFrom"]["utc"])
    end = parse_time(result["period"]["datetimeTo"]["utc"])
    target = result["parameter"]["name"]
    unit = result["parameter"]["units"]
    if target not in TARGETS:
        raise ValueError(f"that sensor measures {target[:20]!r}")
    is_void = result["value"] is None or (result.get("flagInfo") or {}).get("hasFlags")
    ugm3 = math.nan if is_void else in_ugm3(float(result["value"]), unit, target)
    return ReferenceValue(station, target, start, end, ugm3)
