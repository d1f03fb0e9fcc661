"""A map as one HTML page that needs no network."""

import base64
import zlib
from dataclasses import asdict
from typing import TextIO

import numpy as np

from firmware_bridge.block import Floats
from gateway.mapping.result import MapResult
from gateway.reports.rendering import render
from models.mapping.geometry import wrapped
from models.mapping.sources import Sources

MASKED = 65535  # the page holds tenths of a µg/m³ in 16 bits
DECIMALS = 5  # of a degree: about a metre
NODE_DECIMALS = 3  # about 100 m: a page gets shared, and a node marks someone's home


def write_html(out: TextIO, result: MapResult) -> None:
    assert result.grid
    centre = (result.grid.west + result.grid.east) / 2

    def lon_lat(degrees: Floats, decimals: int) -> object:
        lat, lon = degrees.T
        return np.column_stack([wrapped(lon, centre), lat]).round(decimals).tolist()

    def markers(sources: Sources, decimals: int) -> object:
        values = {name: _packed(np.expm1(sources.values[name][:, result.hours])) for name in result.estimates.values}
        return {"names": sources.names, "places": lon_lat(sources.degrees, decimals), "values": values}

    data = {
        "grid": asdict(result.grid),
        "time": result.time.tolist(),
        "radius": result.radius_km,
        "values": {name: _packed(values) for name, values in result.estimates.values.items()},
        "stations": markers(result.network.stations, DECIMALS),
        "nodes": markers(result.network.nodes, NODE_DECIMALS),
        "roads": [[road.functional_class, lon_lat(line, DECIMALS)] for road in result.roads for line in road.lines],
    }
    out.write(render("map.html", data=data))


def _packed(values: Floats) -> str:
    """[place, hour] µg/m³, hour by hour, as base64 of zlib of little-endian tenths."""
    tenths = np.minimum(np.rint(values * 10), MASKED - 1)
    words = np.where(np.isnan(values), MASKED, tenths).astype("<u2")
    return base64.b64encode(zlib.compress(words.T.tobytes(), level=3)).decode()
