"""What `aqgate stations LAT,LON` prints: the stations, and the settings that follow the best of them."""

import asyncio
import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count

from firmware_bridge.errors import InputError
from firmware_bridge.times import DAY, HOUR, Time, format_time
from gateway.config.settings import Settings
from gateway.daemon.clock import Clock
from gateway.feeds.nearby import LatLon, NearbyStation, airnow_stations, openaq_stations, worth_following
from gateway.feeds.openaq import LARGEST_RADIUS_KM, OpenAQ
from gateway.terminal import say, show_progress

LONGEST_NAME = 24


def list_stations(settings: Settings, place: LatLon, radius_km: float, most: int | None) -> None:
    now = Clock().now()
    stations = sorted(asyncio.run(_search(settings, place, radius_km, now)), key=lambda station: station.km)
    suggested = worth_following(stations, now)
    listed = [station for rank, station in enumerate(stations) if not most or rank < most or station in suggested]
    if listed:
        print(*_table(listed, now), sep="\n")
    else:
        print(f"No reference station was found within {radius_km:g} km; --radius looks further.")
    if len(listed) < len(stations):
        print(f"and {len(stations) - len(listed)} more, which --all lists")
    if suggested:
        print("", *_settings_for(suggested, settings), sep="\n")
        print(f"\n# For `train` and `replay`: aqgate stations {suggested[0].url} --out reference.csv")
    elif listed:
        print("\nNone of them has fresh values of PM2.5 or NO2; --radius looks further.")


async def _search(settings: Settings, place: LatLon, radius_km: float, now: Time) -> list[NearbyStation]:
    """One service's failure does not hide the other's stations."""
    progress = partial(show_progress, "reading AirNow's latest files")
    searches = {"AirNow": partial(airnow_stations, settings.airnow_url, place, radius_km, now, progress)}
    if settings.openaq.key:
        searches["OpenAQ"] = partial(openaq_stations, OpenAQ(settings.openaq, say=say), place, radius_km)
    stations = []
    problems = []
    for service, search in searches.items():
        try:
            stations += await search()
        except OSError as error:
            problems.append(f"{service} cannot be read: {error}")
        show_progress("", 1)
    if problems and not stations:
        raise InputError("; ".join(problems))
    for problem in problems:
        say(f"warning: {problem}")
    if not settings.openaq.key:
        say(
            "AirNow has mostly North America. To search OpenAQ too, set AQGATE_OPENAQ_KEY (free at explore.openaq.org)."
        )
    elif radius_km > LARGEST_RADIUS_KM:
        say(f"OpenAQ is searched only within {LARGEST_RADIUS_KM} km.")
    return stations


def _table(stations: Sequence[NearbyStation], now: Time) -> Iterator[str]:
    rows = [("km", "station", "measures", "last value", "URL")]
    rows += [
        (f"{station.km:.1f}", station.name, " ".join(station.targets), _age(station.last_value, now), station.url)
        for station in stations
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for km, *cells in rows:
        padded = [cell.ljust(width) for cell, width in zip(cells, widths[1:], strict=True)]
        yield "  ".join([km.rjust(widths[0]), *padded]).rstrip()


def _age(last_value: Time | None, now: Time) -> str:
    if last_value is None:
        return "none lately"
    if now - last_value >= 2 * DAY:
        return format_time(last_value)[:10]
    return f"{(now - last_value) // HOUR} h ago" if now - last_value >= HOUR else "under 1 h ago"


def _settings_for(stations: Sequence[NearbyStation], settings: Settings) -> Iterator[str]:
    """No line holds the key, and each is valid beside the settings that there are."""
    urls = {name: str(station.url) for name, station in settings.stations.items()}
    names = []
    yield "# Add to the settings, run `aqgate check`, and restart the daemon:"
    for station in stations:
        name = _name_for(station, urls)
        urls[name] = station.url
        names.append(name)
        yield f"# {station.name}, {station.km:.1f} km" + (f"; credit {station.operator}" if station.operator else "")
        yield f"AQGATE_STATIONS__{name.upper()}__URL={station.url}"
    if any(station.url.startswith("openaq:") for station in stations):
        yield "# Credit OpenAQ too. These settings must also have AQGATE_OPENAQ_KEY."
    near = ",".join(names)
    nodes = [name for name in settings.node_names if not settings.nodes[name].beside]
    if nodes:
        yield "# Only for the nodes that are outdoors:"
        yield from (f"AQGATE_NODES__{node.upper()}__NEAR={near}" for node in nodes)
    else:
        yield "# For each node that is outdoors, with its own name:"
        yield f"# AQGATE_NODES__GARDEN__NEAR={near}"


def _name_for(station: NearbyStation, urls: dict[str, str]) -> str:
    """The name that it has already, or else a free one: stored values go by the name."""
    for name, url in urls.items():
        if url == station.url:
            return name
    letters = unicodedata.normalize("NFKD", station.name).encode("ascii", "ignore").decode()
    stem = "_".join(re.findall(r"[a-z0-9]+", letters.lower()))[:LONGEST_NAME].rstrip("_") or "station"
    candidates = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    return next(name for name in candidates if name not in urls)
