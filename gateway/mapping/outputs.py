"""A map as CSV and as GeoJSON. Both have a row for each place and hour, in order of time."""

import json
from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.block import Ints
from firmware_bridge.tables.write import quoted, write_header
from firmware_bridge.times import format_time
from gateway.mapping.result import MapResult
from gateway.terminal import show_progress

ROWS_AT_ONCE = 20_000  # bounds the text held in memory


def _columns(result: MapResult, place: Ints, hour: Ints) -> dict[str, NDArray[Any]]:
    """The numbers of the rows that have these places and hours."""
    estimates = result.estimates
    columns: dict[str, NDArray[Any]] = {name: values[place, hour] for name, values in estimates.values.items()}
    columns |= {f"{pollutant}_sources": counts[place, hour] for pollutant, counts in estimates.sources.items()}
    columns["sensor_density"] = estimates.density[place]
    low, high = estimates.intervals(place, hour)
    for pollutant in estimates.values:
        columns[f"{pollutant}_low"] = low[pollutant]
        columns[f"{pollutant}_high"] = high[pollutant]
    return columns


def _column_names(result: MapResult) -> list[str]:
    no_rows = np.empty(0, int)
    return list(_columns(result, no_rows, no_rows))


def _batches(result: MapResult, places: list[str], missing: str) -> Iterator[Iterator[tuple[str, ...]]]:
    """Batches of rows. A row is the stamp, the place's text, and the columns."""
    stamps = np.array([format_time(time) for time in result.time.tolist()], object)
    place_texts = np.array(places, object)
    row_count = len(places) * len(stamps)
    for start in range(0, row_count, ROWS_AT_ONCE):
        show_progress("writing", start / row_count)
        rows = np.arange(start, min(start + ROWS_AT_ONCE, row_count))
        hour, place = np.divmod(rows, len(places))
        numbers = [_tenths(values, missing) for values in _columns(result, place, hour).values()]
        yield zip(stamps[hour], place_texts[place], *numbers, strict=True)


def _tenths(values: NDArray[Any], missing: str) -> NDArray[Any]:
    """As text with one decimal. Each distinct value is formatted once, for speed."""
    distinct, codes = np.unique(values.round(1), return_inverse=True)
    texts = [missing if np.isnan(value) else f"{value:g}" for value in distinct.tolist()]
    return np.array(texts, object)[codes]


def write_csv(out: TextIO, result: MapResult) -> None:
    """Not through `write_rows`, whose six digits would move a place by up to 50 m."""
    places = [f"{lat:.6f},{lon:.6f}" for lat, lon in result.degrees.tolist()]
    place_header = ["lat", "lon"]
    if result.names:
        place_header.insert(0, "id")
        places = [f"{quoted(name)},{place}" for name, place in zip(result.names, places, strict=True)]
    write_header(out, [*place_header, *_column_names(result)])
    for batch in _batches(result, places, ""):
        out.write("\n".join(map(",".join, batch)) + "\n")


def write_geojson(out: TextIO, result: MapResult) -> None:
    """A feature for each place and hour: a point, or a grid's cell. It is written as text, for speed."""
    shapes = _shapes(result)
    ids = [f'"id":{json.dumps(name)},' for name in result.names] if result.names else [""] * len(shapes)
    places = [f'"geometry":{shape},"properties":{{{name}' for shape, name in zip(shapes, ids, strict=True)]
    # The template's {0} is the stamp, {1} the place, and the rest are the columns.
    properties = "".join(f',"{name}":{{{at}}}' for at, name in enumerate(_column_names(result), 2))
    template = '{{"type":"Feature",{1}"time":"{0}"' + properties + "}}}}"
    out.write('{"type":"FeatureCollection","features":[\n')
    for number, batch in enumerate(_batches(result, places, "null")):
        if number:
            out.write(",\n")
        out.write(",\n".join(starmap(template.format, batch)))
    out.write("\n]}\n")


def _shapes(result: MapResult) -> list[str]:
    grid = result.grid
    if not grid:
        return [json.dumps({"type": "Point", "coordinates": [lon, lat]}) for lat, lon in result.degrees.tolist()]
    half_width = (grid.east - grid.west) / grid.columns / 2
    sides = [(f"{lon - half_width:.6f}", f"{lon + half_width:.6f}") for lon in result.degrees[: grid.columns, 1]]
    edges = [f"{lat:.6f}" for lat in np.linspace(grid.north, grid.south, grid.rows + 1)]
    return [
        f'{{"type":"Polygon","coordinates":[[[{w},{s}],[{e},{s}],[{e},{n}],[{w},{n}],[{w},{s}]]]}}'
        for n, s in pairwise(edges)
        for w, e in sides
    ]
