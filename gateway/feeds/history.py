"""A station's past values, downloaded from AirNow or OpenAQ and written as a file that `--reference` reads."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from math import isnan
from typing import NamedTuple, TextIO

from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, HOUR, Duration, Period, Time, format_time
from firmware_bridge.transports.address import Address
from gateway.feeds.airnow import AirNowRow, BadAirNowFile, airnow_hour, hours_back, site_key
from gateway.feeds.openaq import LEAST_ASKED, OpenAQ, length_of, values_of_hours

MOST_AIRNOW_DAYS = 92  # about 2.3 GB
MOST_OPENAQ_DAYS = 3 * 366
GIVEN_UP_AFTER = 2 * 24  # hours at the period's end, none of which lists the station
RETRY_SECONDS = (1, 5, 30)  # so that one hiccup does not cost hundreds of files

ShareDone = Callable[[float], None]


class StationHistory(NamedTuple):
    values: list[ReferenceValue]
    credit: str


async def airnow_history(
    base: Address, aqsid: str, period: Period, say: Callable[[str], None], progress: ShareDone
) -> StationHistory:
    _check_length(period, MOST_AIRNOW_DAYS, "AirNow")
    key = site_key(aqsid)
    hours = hours_back(*period)
    say(f"AirNow has a file of about 1 MB for each hour, so this downloads about {len(hours):,} MB")
    values = []
    agency = None
    for done, hour in enumerate(hours):
        progress(done / len(hours))
        try:
            row = await _airnow_row(base, hour, key)
        except BadAirNowFile as error:
            if agency is None:
                raise
            say(f"warning: an hour is left out: {error}")
            continue
        if row and row.problem:
            raise OSError(row.problem)
        if row:
            values += row.values(aqsid)
            agency = row.agency
        if agency is None and done + 1 == min(GIVEN_UP_AFTER, len(hours)):
            raise InputError(
                f"AirNow lists no station {aqsid} in the {done + 1} hours before {format_time(hours[0] + HOUR)}; "
                "`aqgate stations LAT,LON` finds ids, and --until chooses an earlier time"
            )
    credited = repr(agency[:60]) if agency else "the station's agency"
    return StationHistory(values, f"{credited}, through AirNow")


async def _airnow_row(base: Address, hour: Time, key: str) -> AirNowRow | None:
    for seconds in RETRY_SECONDS:
        try:
            return (await airnow_hour(base, hour, [key]) or {}).get(key)
        except BadAirNowFile:
            raise
        except OSError:
            await asyncio.sleep(seconds)
    return (await airnow_hour(base, hour, [key]) or {}).get(key)


async def openaq_history(
    openaq: OpenAQ, sensors: Sequence[str], period: Period, covers: Duration | None, progress: ShareDone
) -> StationHistory:
    _check_length(period, MOST_OPENAQ_DAYS, "OpenAQ")

    def progress_of_all(sensors_done: int, share: float) -> None:
        progress((sensors_done + share) / len(sensors))

    async def values_of_sensor(sensors_done: int, sensor: str) -> list[ReferenceValue]:
        asked = Period(min(period.start, period.end - LEAST_ASKED), period.end)
        hours = await openaq.hours(sensor, asked, partial(progress_of_all, sensors_done))
        return _back_to_back(values_of_hours(sensor, hours, covers or length_of(hours))) if hours else []

    values = []
    for done, sensor in enumerate(sensors):
        values += [value for value in await values_of_sensor(done, sensor) if value.end > period.start]
    return StationHistory(values, "OpenAQ and the station's owner")


def _back_to_back(values: list[ReferenceValue]) -> list[ReferenceValue]:
    """Running means overlap, and would count the same air many times. Means that stand alone all stay."""
    starts = {value.start for value in values}

    def overlaps(value: ReferenceValue) -> bool:
        return value.end - value.start > HOUR and not starts.isdisjoint((value.start - HOUR, value.start + HOUR))

    return [value for value in values if not overlaps(value) or value.start % (value.end - value.start) < HOUR]


def _check_length(period: Period, most_days: int, service: str) -> None:
    if period.end - period.start > most_days * DAY:
        raise InputError(
            f"one download from {service} covers up to {most_days:,} days; "
            "make several with --from and --until, and give --reference for each"
        )


def write_station_history(out: TextIO, values: Sequence[ReferenceValue]) -> None:
    """One row for each period, with its start and its end."""
    rows: defaultdict[Period, dict[str, float]] = defaultdict(dict)
    for value in values:
        if not isnan(value.ugm3):
            rows[Period(value.start, value.end)][value.target] = value.ugm3
    targets = [target for target in TARGETS if any(target in row for row in rows.values())]
    print("start", "end", *(f"{target} (ug/m3)" for target in targets), sep=",", file=out)
    for period, row in sorted(rows.items()):
        cells = [f"{row[target]:.6g}" if target in row else "" for target in targets]
        print(*map(format_time, period), *cells, sep=",", file=out)
