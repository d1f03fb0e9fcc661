"""MapEstimates as CSV, as GeoJSON, and as a page that needs no network."""

import base64
import json
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib.resources import files
from itertools import pairwise, starmap
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.block import Floats, Ints
from firmware_bridge.tables.write import quoted, write_header
from firmware_bridge.times import format_time
from models.mapping.geometry import Grid, wrapped
from models.mapping.network import Network, Sources
from models.mapping.predict import MapEstimates
from models.mapping.roads import Road

ROWS_AT_ONCE = 50_000
MASKED = 65535  # the page holds tenths of a µg/m³ in 16 bits
NODE_DECIMALS = 3  # about 100 m: a page gets shared, and a node marks someone's home


@dataclass(frozen=True)
class Result:
    estimates: MapEstimates
    network: Network
    hours: Ints
    degrees: Floats
    names: list[str] | None
    grid: Grid | None
    roads: list[Road]
    reach_km: float

    @property
    def time(self) -> Ints:
        return self.network.time[self.hours]

    def columns(self) -> dict[str, NDArray[Any]]:
        """[place, hour] each."""
        sources = {f"{name}_sources": counts for name, counts in self.estimates.sources.items()}
        density = np.broadcast_to(self.estimates.density[:, None], (len(self.degrees), len(self.hours)))
        return self.estimates.values | sources | {"sensor_density": density}

    def rows(self, places: list[str], missing: str) -> Iterator[Iterator[tuple[str, ...]]]:
        """Batches of rows in order of time: the stamp, the place's text, and the columns."""
        stamps, texts = np.array([format_time(time) for time in self.time.tolist()], object), np.array(places, object)
        total = len(places) * len(stamps)
        for start in range(0, total, ROWS_AT_ONCE):
            hour, place = np.divmod(np.arange(start, min(start + ROWS_AT_ONCE, total)), len(places))
            numbers = [_tenths(values[place, hour], missing) for values in self.columns().values()]
            yield zip(stamps[hour], texts[place], *numbers, strict=True)


def _tenths(values: NDArray[Any], missing: str) -> NDArray[Any]:
    distinct, codes = np.unique(values.round(1), return_inverse=True)
    return np.array([missing if np.isnan(each) else f"{each:g}" for each in distinct.tolist()], object)[codes]


def write_csv(out: TextIO, result: Result) -> None:
    """Not through `write_rows`, whose six digits would move a place by up to 50 m."""
    places = [f"{lat:.6f},{lon:.6f}" for lat, lon in result.degrees.tolist()]
    if result.names:
        places = [f"{quoted(name)},{place}" for name, place in zip(result.names, places, strict=True)]
    write_header(out, [*(["id"] if result.names else []), "lat", "lon", *result.columns()])
    for batch in result.rows(places, ""):
        out.write("\n".join(map(",".join, batch)) + "\n")


def write_geojson(out: TextIO, result: Result) -> None:
    """A feature for each place and hour: a point, or a grid's cell."""
    shapes = _shapes(result)
    ids = [f'"id":{json.dumps(name)},' for name in result.names] if result.names else [""] * len(shapes)
    places = [f'"geometry":{shape},"properties":{{{name}' for shape, name in zip(shapes, ids, strict=True)]
    properties = "".join(f',"{name}":{{{at}}}' for at, name in enumerate(result.columns(), 2))
    template = '{{"type":"Feature",{1}"time":"{0}"' + properties + "}}}}"
    out.write('{"type":"FeatureCollection","features":[\n')
    for number, batch in enumerate(result.rows(places, "null")):
        out.write(",\n" * bool(number) + ",\n".join(starmap(template.format, batch)))
    out.write("\n]}\n")


def _shapes(result: Result) -> list[str]:
    if not (grid := result.grid):
        return [json.dumps({"type": "Point", "coordinates": [lon, lat]}) for lat, lon in result.degrees.tolist()]
    half = (grid.east - grid.west) / grid.columns / 2
    sides = [(f"{lon - half:.6f}", f"{lon + half:.6f}") for lon in result.degrees[: grid.columns, 1]]
    edges = [f"{lat:.6f}" for lat in np.linspace(grid.north, grid.south, grid.rows + 1)]
    return [
        f'{{"type":"Polygon","coordinates":[[[{w},{s}],[{e},{s}],[{e},{n}],[{w},{n}],[{w},{s}]]]}}'
        for n, s in pairwise(edges)
        for w, e in sides
    ]


def write_html(out: TextIO, result: Result) -> None:
    assert result.grid
    centre = (result.grid.west + result.grid.east) / 2

    def lon_lat(degrees: Floats, decimals: int) -> Any:
        return np.column_stack([wrapped(degrees[:, 1], centre), degrees[:, 0]]).round(decimals).tolist()

    def sources(each: Sources, decimals: int) -> dict[str, Any]:
        values = {name: _packed(np.expm1(each.values[name][:, result.hours])) for name in result.estimates.values}
        return {"names": each.names, "places": lon_lat(each.degrees, decimals), "values": values}

    data = {
        "grid": asdict(result.grid),
        "time": result.time.tolist(),
        "reach": result.reach_km,
        "values": {name: _packed(values) for name, values in result.estimates.values.items()},
        "stations": sources(result.network.stations, 5),
        "nodes": sources(result.network.nodes, NODE_DECIMALS),
        "roads": [[road.functional_class, lon_lat(line, 5)] for road in result.roads for line in road.lines],
    }
    page, script = (files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "js"))
    # With "<" escaped, no name can end the element that holds the data.
    text = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    out.write(page.replace("/*script*/", script).replace("/*data*/", text))


def _packed(values: Floats) -> str:
    """[place, hour] µg/m³, hour by hour."""
    tenths = np.where(np.isnan(values), MASKED, np.minimum(np.rint(values * 10), MASKED - 1)).astype("<u2")
    return base64.b64encode(zlib.compress(tenths.T.tobytes(), 3)).decode()
