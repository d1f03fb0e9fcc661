"""AirNow's public files. Each holds one hour of some 4,400 stations, and needs no key."""

import csv
import io
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from http import HTTPStatus
from math import isfinite, nan

from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import HOUR, SECOND, Time
from firmware_bridge.transports.address import Address
from firmware_bridge.transports.threads import in_thread
from gateway.feeds.download import MIB, get_whole
from gateway.feeds.feed import in_ugm3

LARGEST_FILE = 4 * MIB  # they have about one
LATEST_WITHIN = 6 * HOUR  # a file appears about an hour and a half after its hour began
NO_LATE_FILE = f"no file for the last {LATEST_WITHIN // HOUR} hours; is this machine's clock right?"
COLUMN_OF = {"pm25": "pm25", "no2": "no2", "pm10": "pm10", "o3": "ozone", "co": "co", "so2": "so2"}
_NEEDED_COLUMNS = ("aqsid", "validdate", "validtime")
_UNITED_STATES = "840"  # some ids have it before their nine digits


class BadAirNowFile(OSError):
    """The download worked, so asking again at once is of no use."""


@dataclass
class AirNowRow:
    """One station in one hour."""

    id: str
    name: str
    agency: str
    latitude: float
    longitude: float
    is_active: bool
    start: Time
    ugm3: dict[str, float] = field(default_factory=dict)  # by target; only those that have a value
    measured: set[str] = field(default_factory=set)  # the targets that it has an instrument for
    problem: str = ""

    def values(self, station: str) -> list[ReferenceValue]:
        return [ReferenceValue(station, target, self.start, self.start + HOUR, x) for target, x in self.ugm3.items()]


def site_key(aqsid: str) -> str:
    """One spelling of an id, whether it has dashes, lacks its leading zero, or begins with the country."""
    plain = aqsid.strip().upper().replace("-", "").zfill(9)
    return plain.removeprefix(_UNITED_STATES) if len(plain) == 12 else plain


def hours_back(start: Time, end: Time) -> range:
    """The starts of the whole hours that end within that time, the newest first."""
    return range((end // HOUR - 1) * HOUR, start - HOUR, -HOUR)


async def airnow_hour(base: Address, start: Time, keys: Collection[str] | None = None) -> dict[str, AirNowRow] | None:
    """Return those stations, or all, by their `site_key`; None if the hour has no file. Raises OSError."""
    moment = datetime.fromtimestamp(start // SECOND, UTC)
    path = f"{base.path.rstrip('/')}/airnow/{moment:%Y}/{moment:%Y%m%d}/HourlyAQObs_{moment:%Y%m%d%H}.dat"
    response = await get_whole(replace(base, path=path), LARGEST_FILE)
    if response.status == HTTPStatus.NOT_FOUND:
        return None
    if response.status != HTTPStatus.OK:
        raise OSError(f"HTTP status {response.status}")
    try:
        return await in_thread(partial(_stations_in, response.body, keys))
    except (csv.Error, ValueError) as error:
        raise BadAirNowFile(f"its file of {moment:%Y-%m-%d %H:%M} UTC is not understood: {error}") from None


def _stations_in(content: bytes, keys: Collection[str] | None) -> dict[str, AirNowRow]:
    stations: dict[str, AirNowRow] = {}
    for cells in _lines(content.decode("utf-8-sig", errors="replace"), keys):
        row = stations.setdefault(site_key(cells["aqsid"]), _described(cells))  # a station may have several lines
        for target, column in COLUMN_OF.items():
            if cells.get(f"{column}_measured") == "1":
                row.measured.add(target)
            value = _number(cells.get(column, ""))
            if isfinite(value):
                row.measured.add(target)
                try:
                    row.ugm3.setdefault(target, in_ugm3(value, cells.get(f"{column}_unit", ""), target))
                except ValueError as error:
                    row.problem = str(error)
    return stations


def _lines(text: str, keys: Collection[str] | None) -> Iterator[dict[str, str]]:
    """By the header's names, since the columns' order and letter case have changed."""
    lines = csv.reader(io.StringIO(text, newline=""))
    header = [name.strip().lower() for name in next(lines, [])]
    if not set(header).issuperset(_NEEDED_COLUMNS):
        raise ValueError("its header lacks AQSID, ValidDate or ValidTime")
    id_column = header.index("aqsid")
    for cells in lines:
        is_station = len(cells) == len(header) and cells[id_column].strip()
        if is_station and (keys is None or site_key(cells[id_column]) in keys):
            yield dict(zip(header, map(str.strip, cells), strict=True))


def _described(cells: dict[str, str]) -> AirNowRow:
    return AirNowRow(
        id=cells["aqsid"],
        name=cells.get("sitename", ""),
        agency=cells.get("datasource", ""),
        latitude=_number(cells.get("latitude", "")),
        longitude=_number(cells.get("longitude", "")),
        is_active=cells.get("status", "").lower() != "inactive",
        start=_start(cells["validdate"], cells["validtime"]),
    )


@lru_cache(maxsize=4)
def _start(date: str, clock: str) -> Time:
    year = "%y" if len(date.rpartition("/")[2]) == 2 else "%Y"
    moment = datetime.strptime(f"{date[:10]} {clock[:5]}", f"%m/%d/{year} %H:%M").replace(tzinfo=UTC)
    return int(moment.timestamp()) * SECOND


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return nan
