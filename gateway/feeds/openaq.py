"""OpenAQ's API, version 3. The key goes in a header, to that one server, and no answer is ever quoted whole."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from http import HTTPStatus
from time import monotonic
from typing import Generic, TypeVar
from urllib.parse import urlencode

import numpy as np
from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from firmware_bridge.fields import TARGETS
from firmware_bridge.means import COMPLETE_SHARE
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.running_means import length_shown
from firmware_bridge.tables.periods import period_named
from firmware_bridge.times import HOUR, SECOND, WEEK, Duration, Period, Time, format_time
from firmware_bridge.transports.http import Response
from gateway.config.settings import Service
from gateway.feeds.download import MIB, get_whole
from gateway.feeds.feed import in_ugm3

REQUESTS_A_MINUTE = 30  # it allows 60 a minute, but only 2,000 an hour
PAGE = 500  # entries; it allows 1,000, but large pages time out
LARGEST_PAGE = 4 * MIB
TRIES = 4  # of a request that times out or meets the rate limit
LONGEST_PAUSE_SECONDS = 3600.0  # its longer rate limit resets each hour
LARGEST_RADIUS_KM = 25
LEAST_ASKED = 2 * WEEK  # at first, so that the values can show whether they are running means


class _Answered(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, allow_inf_nan=False, defer_build=True)


class _Moment(_Answered):
    utc: AwareDatetime

    @property
    def time(self) -> Time:
        return round(self.utc.timestamp() * SECOND)


class _Parameter(_Answered):
    name: str
    units: str = ""


class _Span(_Answered):
    datetime_from: _Moment
    datetime_to: _Moment


class _HourCoverage(_Answered):
    observed_interval: str | None = None
    percent_complete: float | None = None


class _FlagInfo(_Answered):
    has_flags: bool = False


class OpenAQHour(_Answered):
    value: float | None
    parameter: _Parameter
    period: _Span
    coverage: _HourCoverage | None = None
    flag_info: _FlagInfo | None = None

    @property
    def stated_length(self) -> Duration:
        """`period` is always an hour, whatever was measured."""
        observed = period_named(self.coverage.observed_interval or "") if self.coverage else 0
        return observed if observed >= 2 * HOUR else HOUR

    @property
    def ugm3(self) -> float:
        """NaN for one that is null, flagged, or the mean of too little of its hour."""
        percent = self.coverage.percent_complete if self.coverage and self.stated_length == HOUR else None
        is_partial = percent is not None and percent < 100 * COMPLETE_SHARE
        if self.value is None or is_partial or (self.flag_info and self.flag_info.has_flags):
            return math.nan
        return in_ugm3(self.value, self.parameter.units, self.parameter.name)


class _OpenAQSensor(_Answered):
    id: int
    parameter: _Parameter


class _Provider(_Answered):
    name: str


class _Coordinates(_Answered):
    latitude: float | None = None
    longitude: float | None = None


class OpenAQLocation(_Answered):
    id: int
    name: str | None = None
    distance: float  # metres
    coordinates: _Coordinates | None = None
    provider: _Provider | None = None
    is_mobile: bool = False
    is_monitor: bool = True
    datetime_last: _Moment | None = None
    sensors: list[_OpenAQSensor]


Entry = TypeVar("Entry", bound=_Answered)


class _ResultPage(_Answered, Generic[Entry]):
    results: list[Entry]


class OpenAQ:
    """All that use one key share one of these, and so its rate limit. Its methods raise OSError."""

    def __init__(self, service: Service, minute: float = 60, say: Callable[[str], None] = lambda _: None) -> None:
        self._service = service
        self._minute = minute  # in seconds
        self._say = say
        self._turn = asyncio.Lock()
        self._asked_at: deque[float] = deque(maxlen=REQUESTS_A_MINUTE)

    async def locations(self, latitude: float, longitude: float, radius_km: float) -> list[OpenAQLocation]:
        """The fixed reference stations around that place."""
        query = {
            "coordinates": f"{latitude:.4f},{longitude:.4f}",
            "radius": max(round(1000 * min(radius_km, LARGEST_RADIUS_KM)), 1),
            "monitor": "true",
        }
        found = await self._pages("/v3/locations", query, _ResultPage[OpenAQLocation], most=2 * PAGE)
        return [location for location in found if location.is_monitor and not location.is_mobile]

    async def hours(
        self, sensor: str, period: Period, progress: Callable[[float], None] = lambda _: None
    ) -> list[OpenAQHour]:
        query = {
            "datetime_from": format_time(period.start // SECOND * SECOND),
            "datetime_to": format_time(period.end // SECOND * SECOND),
        }
        most = (period.end - period.start) // HOUR + 1
        hours = await self._pages(f"/v3/sensors/{sensor}/hours", query, _ResultPage[OpenAQHour], most, progress)
        for hour in hours:
            if hour.parameter.name not in TARGETS:
                raise OSError(f"sensor {sensor} measures {hour.parameter.name[:20]!r}, which aqgate does not correct")
        return hours

    async def _pages(
        self,
        path: str,
        query: Mapping[str, object],
        page_model: type[_ResultPage[Entry]],
        most: int,
        progress: Callable[[float], None] = lambda _: None,
    ) -> list[Entry]:
        """Until a short page, since `meta.found` may be a string such as ">100"; or until there can be no more."""
        entries: list[Entry] = []
        for page in range(1, most // PAGE + 2):
            body = await self._request(f"{path}?{urlencode({**query, 'limit': PAGE, 'page': page})}")
            try:
                results = page_model.model_validate_json(body).results
            except ValidationError as error:
                first = error.errors()[0]
                place = ".".join(map(str, first["loc"]))
                raise OSError(f"its answer is not understood ({place or 'the whole'}: {first['type']})") from None
            entries += results
            progress(min(len(entries) / most, 1))
            if len(results) < PAGE:
                break
        return entries

    async def _request(self, path: str) -> bytes:
        for attempt in range(1, TRIES + 1):
            async with self._turn:
                response = await self._get_in_time(path)
                if response.status not in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.REQUEST_TIMEOUT):
                    break
                if attempt < TRIES:
                    await self._pause_after(response)
        if response.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            raise OSError("it refuses the API key")
        if response.status == HTTPStatus.NOT_FOUND:
            raise OSError("it knows no such sensor; give a sensor's number, not its station's")
        if response.status != HTTPStatus.OK:
            raise OSError(f"HTTP status {response.status}")
        return response.body

    async def _get_in_time(self, path: str) -> Response:
        if len(self._asked_at) == REQUESTS_A_MINUTE:
            await asyncio.sleep(self._asked_at[0] + self._minute - monotonic())
        self._asked_at.append(monotonic())
        base, key = self._service
        address = replace(base, path=base.path.rstrip("/") + path)
        return await get_whole(address, LARGEST_PAGE, {"X-API-Key": key.get_secret_value() if key else ""})

    async def _pause_after(self, response: Response) -> None:
        seconds = self._minute / REQUESTS_A_MINUTE
        if response.status == HTTPStatus.TOO_MANY_REQUESTS:
            reset = response.headers.get("x-ratelimit-reset", "")
            seconds += min(float(reset) if reset.isdecimal() else self._minute, LONGEST_PAUSE_SECONDS)
            self._say(f"OpenAQ asks for a pause; waiting {seconds:.0f} s")
        await asyncio.sleep(seconds)


def length_of(hours: Sequence[OpenAQHour]) -> Duration:
    """How long a time each of a sensor's entries covers: as the values show, or else as OpenAQ says."""
    time = np.array([hour.period.datetime_from.time for hour in hours])
    values = np.array([math.nan if hour.value is None else hour.value for hour in hours])
    return length_shown(hours[-1].parameter.name, time, values) or hours[-1].stated_length


def values_of_hours(station: str, hours: Sequence[OpenAQHour], length: Duration) -> list[ReferenceValue]:
    """A running mean is listed under its last hour."""
    values = []
    for hour in hours:
        end = hour.period.datetime_to.time
        try:
            values.append(ReferenceValue(station, hour.parameter.name, end - length, end, hour.ugm3))
        except ValueError as error:
            raise OSError(str(error)) from None
    return values


def gaps_first(values: Sequence[ReferenceValue]) -> list[ReferenceValue]:
    """A station may have two sensors for one target. The gaps of one must not withdraw the values of the other."""
    return sorted(values, key=lambda value: not math.isnan(value.ugm3))
