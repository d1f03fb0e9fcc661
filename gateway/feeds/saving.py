"""What `aqgate stations STATION --out FILE` does and says."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from functools import partial
from math import isnan
from pathlib import Path

from pydantic import ValidationError

from firmware_bridge.errors import InputError, reason_of
from firmware_bridge.times import HOUR, Period, duration_text, format_time
from gateway.config.settings import Settings, StationSettings
from gateway.feeds.history import StationHistory, airnow_history, openaq_history, write_station_history
from gateway.feeds.openaq import OpenAQ
from gateway.outputs import output_file
from gateway.terminal import say, show_progress

SERVICES = {"airnow": "AirNow", "openaq": "OpenAQ"}


def station_named(settings: Settings, typed: str) -> StationSettings:
    """By its name in the settings, or by its URL."""
    station = settings.stations.get(typed.lower())
    if not station and typed.lower().partition("://")[0] in SERVICES:
        try:
            station = StationSettings.model_validate({"url": typed})
        except ValidationError as error:
            raise InputError(reason_of(error.errors()[0])) from None
    if not station or station.url.scheme not in SERVICES:
        raise InputError(
            "--out needs an airnow:// or openaq:// station, as `aqgate stations LAT,LON` lists them, "
            "or the name of one in the settings"
        )
    return station


def save_history(
    settings: Settings, station: StationSettings, period: Period, out: str, inputs: Sequence[Path]
) -> None:
    with output_file(out, inputs) as file:  # first, so that a bad path costs no download
        try:
            values, credit = asyncio.run(_download(settings, station, period))
        except OSError as error:
            raise InputError(f"{SERVICES[station.url.scheme]} cannot be read: {error}") from None
        finally:
            show_progress("", 1)
        values = [value for value in values if not isnan(value.ugm3)]
        if not values:
            raise InputError(f"it has no value from {format_time(period.start)} to {format_time(period.end)}")
        write_station_history(file, values)
    counts = Counter((value.target, value.end - value.start) for value in values)
    for (target, length), count in counts.items():
        say(f"{target}: {count:,} means over {duration_text(length) if length > HOUR else 'an hour'}")
    say(f"The values are preliminary. Credit {credit}.")


async def _download(settings: Settings, station: StationSettings, period: Period) -> StationHistory:
    progress = partial(show_progress, "downloading")
    service = settings.service_of(station)
    if station.url.scheme == "airnow":
        return await airnow_history(service.url, station.url.host, period, say, progress)
    service = service if service.key else settings.openaq
    if not service.key:
        raise InputError("OpenAQ needs a key, which is free at explore.openaq.org; set AQGATE_OPENAQ_KEY")
    sensors = station.url.host.split(",")
    return await openaq_history(OpenAQ(service, say=say), sensors, period, station.covers, progress)
