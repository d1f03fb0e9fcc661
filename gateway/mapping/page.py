"""A map as one HTML page, which loads nothing until its viewer asks for the street map."""

import base64
import re
import zlib
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import TextIO

import numpy as np

from firmware_bridge.block import Floats, Ints
from firmware_bridge.errors import InputError
from gateway.mapping.result import MapResult
from gateway.reports.rendering import render
from gateway.wording import AIR_COLOURS, LABELS
from models.indices import EUROPEAN_NAMES, EUROPEAN_TOPS
from models.mapping.geometry import wrapped
from models.mapping.sources import Sources

MASKED = 65535  # the page holds its numbers in 16 bits
DECIMALS = 5  # of a degree: about a metre
NODE_DECIMALS = 3  # about 100 m: a page gets shared, and a node marks someone's home
OPENSTREETMAP_TILES = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
_ORIGIN = re.compile(r"https?://[a-zA-Z0-9.-]+(:\d+)?(?=/)")


class NodeState(IntEnum):
    """What the screen of the default model made of a node in one hour."""

    TRUSTED = 0
    UNCONFIRMED = 1
    BROKEN = 2


@dataclass(frozen=True)
class PageOptions:
    title: str
    tiles: str | None = None  # the address of a street map's tiles
    tiles_credit: str = ""

    def __post_init__(self) -> None:
        if self.tiles and not (_ORIGIN.match(self.tiles) and all(part in self.tiles for part in ("{z}", "{x}", "{y}"))):
            raise InputError(f"--tiles must be an address with {{z}}, {{x}} and {{y}}, such as {OPENSTREETMAP_TILES}")


def write_html(out: TextIO, result: MapResult, options: PageOptions) -> None:
    assert result.grid
    tiles = options.tiles or OPENSTREETMAP_TILES
    origin = _ORIGIN.match(tiles)
    assert origin
    data = {
        "grid": asdict(result.grid),
        "time": result.time.tolist(),
        "categories": {"names": EUROPEAN_NAMES, "colours": AIR_COLOURS},
        "pollutants": {
            pollutant: {"label": LABELS[pollutant], "tops": EUROPEAN_TOPS[pollutant]}
            for pollutant in result.estimates.values
        },
        "layers": _layers(result),
        "stations": _markers(result, result.network.stations, DECIMALS),
        "nodes": _markers(result, result.network.nodes, NODE_DECIMALS),
        "screens": result.kind == "default",
        "roads": [
            {"grade": road.functional_class, "street": road.street, "line": _lon_lat(result, line, DECIMALS)}
            for road in result.roads
            for line in road.lines
        ],
        "tiles": tiles,
    }
    out.write(render("map/map.html", data=data, options=options, tile_origin=origin[0], radius_km=result.radius_km))


def _layers(result: MapResult) -> dict[str, dict[str, str]]:
    """By pollutant. Values are in tenths of a µg/m³, and the ends of intervals in whole ones, which pack better."""
    estimates = result.estimates
    places = np.arange(len(result.degrees))
    words = {
        pollutant: {name: np.empty((len(result.hours), len(places)), "<u2") for name in ("low", "high")}
        for pollutant in estimates.values
    }
    for hour in range(len(result.hours)):
        low, high = estimates.intervals(places, np.array([hour]))
        for pollutant, ends in words.items():
            ends["low"][hour] = _words(np.floor(low[pollutant]))
            ends["high"][hour] = _words(np.ceil(high[pollutant]))
    return {
        pollutant: {
            "estimate": _packed(_words(values.T * 10)),
            "low": _packed(words[pollutant]["low"]),
            "high": _packed(words[pollutant]["high"]),
            "stations": _packed(_readings(result, result.network.stations, pollutant)),
            "nodes": _packed(_readings(result, result.network.nodes, pollutant)),
            "nodeStates": _packed(_node_states(result, pollutant)),
        }
        for pollutant, values in estimates.values.items()
    }


def _readings(result: MapResult, sources: Sources, pollutant: str) -> Ints:
    return _words(np.expm1(sources.values[pollutant][:, result.hours]).T * 10)


def _node_states(result: MapResult, pollutant: str) -> Ints:
    network = result.network
    states = np.where(network.unconfirmed(pollutant), NodeState.UNCONFIRMED, NodeState.TRUSTED)
    states[network.broken(pollutant)] = NodeState.BROKEN
    return states[:, result.hours].T.astype("<u2")


def _markers(result: MapResult, sources: Sources, decimals: int) -> object:
    places = _lon_lat(result, sources.degrees, decimals)
    return [{"name": name, "place": place} for name, place in zip(sources.names, places, strict=True)]


def _lon_lat(result: MapResult, degrees: Floats, decimals: int) -> list[list[float]]:
    assert result.grid
    lat, lon = degrees.T
    centre = (result.grid.west + result.grid.east) / 2
    places: list[list[float]] = np.column_stack([wrapped(lon, centre), lat]).round(decimals).tolist()
    return places


def _words(values: Floats) -> Ints:
    return np.where(np.isnan(values), MASKED, np.minimum(np.rint(values), MASKED - 1)).astype("<u2")


def _packed(words: Ints) -> str:
    """[hour, place], as base64 of zlib of each word's step from the one before, since neighbours differ little."""
    steps = np.diff(words.ravel(), prepend=np.uint16(0)).astype("<u2")
    return base64.b64encode(zlib.compress(steps.tobytes(), level=3)).decode()
