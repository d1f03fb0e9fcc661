"""Finds the reference stations around a place, and chooses those worth following."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.times import DAY, HOUR, Time
from firmware_bridge.transports.address import Address
from gateway.feeds.airnow import LATEST_WITHIN, NO_LATE_FILE, AirNowRow, airnow_hour, hours_back
from gateway.feeds.openaq import OpenAQ, OpenAQLocation
from models.mapping.geometry import Plane

FILES_READ = 3  # the newest is still filling in
FRESH_WITHIN = 3 * DAY  # some networks reach OpenAQ a day or two late
MOST_SUGGESTED = 3  # for a target; the median of three leaves out a plume at one
LEARNT_TARGETS = ("pm25", "no2")
SAME_PLACE_KM = 0.15
_DEGREES = r"([-+]?\d+(?:\.\d*)?|[-+]?\.\d+)\s*°?\s*"
_LAT_LON = re.compile(rf"\(?\s*{_DEGREES}([NS]?)\s*[,;\s]\s*{_DEGREES}([EW]?)\s*\)?")


class LatLon(NamedTuple):
    latitude: float
    longitude: float

    @classmethod
    def parse(cls, text: str) -> "LatLon":
        """As a map gives it: `-33.9,151.2`, or `33.9° S, 151.2° E`."""
        match = _LAT_LON.fullmatch(text.strip().upper().replace("−", "-"))
        if not match:
            raise InputError("write the place as latitude and longitude in degrees, such as 39.74,-104.99")
        latitude_text, north_or_south, longitude_text, east_or_west = match.groups()
        latitude = -abs(float(latitude_text)) if north_or_south == "S" else float(latitude_text)
        longitude = -abs(float(longitude_text)) if east_or_west == "W" else float(longitude_text)
        if abs(latitude) > 90 or abs(longitude) > 180:
            raise InputError("the latitude comes first, from -90 to 90, and then the longitude, from -180 to 180")
        return cls(latitude, longitude)

    def km_to(self, others: Sequence["LatLon"]) -> list[float]:
        east, north = Plane.around(np.array([self])).project(np.array(others).reshape(-1, 2)).T
        distances: list[float] = np.hypot(east, north).tolist()
        return distances


@dataclass(frozen=True)
class NearbyStation:
    url: str  # for the settings
    name: str
    operator: str  # whom to credit
    km: float
    place: LatLon  # NaN where it is not given
    targets: tuple[str, ...]
    last_value: Time | None  # its end

    def is_fresh(self, now: Time) -> bool:
        return self.last_value is not None and self.last_value > now - FRESH_WITHIN


async def airnow_stations(
    base: Address, place: LatLon, radius_km: float, now: Time, progress: Callable[[float], None]
) -> list[NearbyStation]:
    files: list[dict[str, AirNowRow]] = []
    for hour in hours_back(now - LATEST_WITHIN, now):
        progress(len(files) / FILES_READ)
        rows = await airnow_hour(base, hour)
        if rows is not None:
            files.append(rows)
        if len(files) == FILES_READ:
            break
    if not files:
        raise OSError(f"it has {NO_LATE_FILE}")

    newest = {key: row for rows in reversed(files) for key, row in rows.items()}
    places = [LatLon(row.latitude, row.longitude) for row in newest.values()]
    found = []
    for (key, row), own_place, km in zip(newest.items(), places, place.km_to(places), strict=True):
        hours = [rows[key] for rows in files if key in rows]
        targets = tuple(target for target in TARGETS if any(target in hour.measured for hour in hours))
        last_value = max((hour.start + HOUR for hour in hours if hour.ugm3), default=None)
        if km <= radius_km and targets and (row.is_active or last_value) and re.fullmatch(r"[A-Za-z0-9]+", row.id):
            url = f"airnow://{row.id}"
            found.append(NearbyStation(url, _plain(row.name), _plain(row.agency), km, own_place, targets, last_value))
    return found


async def openaq_stations(openaq: OpenAQ, place: LatLon, radius_km: float) -> list[NearbyStation]:
    found = map(_from_openaq, await openaq.locations(*place, radius_km))
    return [station for station in found if station.targets]


def _from_openaq(location: OpenAQLocation) -> NearbyStation:
    sensors = [sensor for sensor in location.sensors if sensor.parameter.name in TARGETS]
    place = LatLon(math.nan, math.nan)
    degrees = location.coordinates
    if degrees and degrees.latitude is not None and degrees.longitude is not None:
        place = LatLon(degrees.latitude, degrees.longitude)
    return NearbyStation(
        url="openaq://" + ",".join(str(sensor.id) for sensor in sensors),
        name=_plain(location.name or f"OpenAQ {location.id}"),
        operator=_plain(location.provider.name if location.provider else ""),
        km=location.distance / 1000,
        place=place,
        targets=tuple(target for target in TARGETS if any(sensor.parameter.name == target for sensor in sensors)),
        last_value=location.datetime_last.time if location.datetime_last else None,
    )


def worth_following(stations: Sequence[NearbyStation], now: Time) -> list[NearbyStation]:
    """The nearest live ones for each target that a node can learn."""
    live = [station for station in stations if station.is_fresh(now)]
    distinct = sorted((station for station in live if not _is_also_at_openaq(station, live)), key=lambda each: each.km)
    chosen: set[NearbyStation] = set()
    for target in LEARNT_TARGETS:
        chosen.update([station for station in distinct if target in station.targets][:MOST_SUGGESTED])
    return [station for station in distinct if station in chosen]


def _is_also_at_openaq(station: NearbyStation, stations: Sequence[NearbyStation]) -> bool:
    """OpenAQ passes AirNow's stations on, in far smaller downloads. One station must not count twice."""
    if not station.url.startswith("airnow:"):
        return False
    needed = set(station.targets).intersection(LEARNT_TARGETS)
    others = [other for other in stations if other.url.startswith("openaq:") and needed.issubset(other.targets)]
    apart = station.place.km_to([other.place for other in others])
    return any(km < SAME_PLACE_KM or other.name == station.name for other, km in zip(others, apart, strict=True))


def _plain(text: str) -> str:
    """A server's text goes to a terminal and into comments in the settings, so it must stay one harmless line."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())[:60]
