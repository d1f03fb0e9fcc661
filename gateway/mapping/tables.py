"""The map's own tables: locations, points and jam factors."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats, Ints
from firmware_bridge.errors import InputError
from firmware_bridge.tables.exports import Export
from firmware_bridge.tables.file import node_name
from firmware_bridge.tables.header import Header
from firmware_bridge.tables.losses import listing
from firmware_bridge.tables.named import named_table, text_chunks
from firmware_bridge.tables.numbers import Numbers
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.sources import Chunk, Table
from firmware_bridge.tables.stamps import StampReader
from firmware_bridge.tables.time_columns import joined, time_columns
from firmware_bridge.times import HOUR
from firmware_bridge.vocabulary.text import key
from models.mapping.roads import Road, Traffic

# Each column's names, best first.
HEADERS = {
    "id": ("id", "node", "nodeid", "sensorid", "stationid", "name", "sensor", "station", "site"),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "lng", "long", "longitude"),
    "road": ("road", "roadid", "segment", "segmentid", "id"),
    "jam": ("jam", "jamfactor", "jf"),
}
MOST_POINTS = 1_000_000  # rows of a table of places, which is held in memory
MOST_JAM_CELLS = 50_000_000  # roads times hours

Position = tuple[float, float]


class _PlaceRow(NamedTuple):
    line: int
    name: str
    place: Position | None


def read_locations(path: Path, options: ReadOptions) -> dict[str, Position]:
    places: dict[str, Position] = {}
    with named_table(path, options, HEADERS, ("id", "lat", "lon")) as (table, header, columns):
        for line, name, place in _places(table, header, columns):
            if place is None:  # as for an indoor node
                continue
            if not node_name(name):
                raise InputError(f"line {line} has no id")
            if place == (0, 0):
                raise InputError(f"line {line}: 0, 0 is open sea; leave an unknown position empty")
            if places.setdefault(node_name(name), place) != place:
                raise InputError(
                    f"line {line} gives {listing([name])} a second position; "
                    "each node and station needs an id of its own, across all gateways"
                )
    return places


def read_points(path: Path, options: ReadOptions) -> tuple[list[str] | None, Floats]:
    """The ids, if there are any, and [point, 2] latitude and longitude."""
    with named_table(path, options, HEADERS, ("lat", "lon")) as (table, header, columns):
        rows = list(_places(table, header, columns))
        for row in rows:
            if row.place is None:
                raise InputError(f"line {row.line} has no position")
    names = [row.name.strip() for row in rows] if "id" in columns else None
    return names, np.array([row.place for row in rows])


def read_traffic(
    path: Path, options: ReadOptions, roads: Sequence[Road], time: Ints, say: Callable[[str], None]
) -> Traffic:
    """Hourly means. In an hour without a row, a road has its mean over the whole table."""
    known = {road.name for road in roads} - {""}
    with named_table(path, options, HEADERS, ("road", "jam")) as (table, header, columns):
        row_of: dict[str, int] = {}
        unknown: set[str] = set()
        parts = []
        for chunk, stamps in _timed(table, header, columns, options):
            codes, texts = chunk.text(columns["road"])
            names = [node_name(text) for text in texts]
            unknown.update(name for name in names if key(name) and name not in known)
            rows = np.array([row_of.setdefault(name, len(row_of)) if name in known else -1 for name in names], int)
            jam = _numbers(chunk, columns["jam"], "jam factor", 0, 10)
            row = rows[codes]
            used = (row >= 0) & ~np.isnan(jam) & (stamps >= 0)
            parts.append((row[used], stamps[used] // HOUR * HOUR, jam[used]))
        if not row_of:
            raise InputError(
                f"it names no `id` of a road in --roads, only: {listing(sorted(unknown)) or 'empty cells'}"
            )
        row, hour, jam = (np.concatenate(part) for part in zip(*parts, strict=True))
        traffic = Traffic(row_of, _hourly(row, hour, jam, len(row_of), time))
    if unknown:
        say(f"{path}: left out roads that --roads lacks: {listing(sorted(unknown))}")
    return traffic


def _hourly(row: Ints, hour: Ints, jam: Floats, roads: int, time: Ints) -> Floats:
    """[road, hour] means of the jam factors, each of which comes with its road's row and its hour."""
    if roads * len(time) > MOST_JAM_CELLS:
        raise InputError(f"{roads:,} roads for {len(time):,} hours is over the limit of {MOST_JAM_CELLS:,} road-hours")
    column = np.searchsorted(time, hour).clip(max=len(time) - 1)
    wanted = time[column] == hour
    if not wanted.any():
        raise InputError("it has no jam factor in any hour that the nodes or stations have")
    usual = np.nan_to_num(ratio(np.bincount(row, jam, roads), np.bincount(row, minlength=roads)))
    means = np.repeat(usual.astype(np.float32)[:, None], len(time), axis=1)
    cells, cell = np.unique((row * len(time) + column)[wanted], return_inverse=True)
    means.flat[cells] = np.bincount(cell, jam[wanted]) / np.bincount(cell)
    return means


def _places(table: Table, header: Header, columns: dict[str, int]) -> Iterator[_PlaceRow]:
    count = 0
    for chunk in text_chunks(table, header, [columns[role] for role in ("lat", "lon", "id") if role in columns]):
        count += len(chunk.lines)
        if count > MOST_POINTS:
            raise InputError(f"it has over {MOST_POINTS:,} rows")
        lat = _numbers(chunk, columns["lat"], "latitude in decimal degrees", -90, 90)
        lon = _numbers(chunk, columns["lon"], "longitude in decimal degrees", -180, 180)
        incomplete = np.isnan(lat) != np.isnan(lon)
        if incomplete.any():
            raise InputError(f"line {chunk.lines[incomplete.argmax()]} has only one of latitude and longitude")
        codes, names = chunk.text(columns.get("id", columns["lat"]))
        for line, code, north, east in zip(*(each.tolist() for each in (chunk.lines, codes, lat, lon)), strict=True):
            place = None if math.isnan(north) else (north, east)
            yield _PlaceRow(line, names[code], place)


def _timed(table: Table, header: Header, columns: dict[str, int], options: ReadOptions) -> Iterator[tuple[Chunk, Ints]]:
    """Chunks with their rows' times; -1 for a row to drop."""
    stamp_columns = time_columns(header, options)
    clock = StampReader(options, Export("", ""), None, None, None)
    for chunk in text_chunks(table, header, [columns["jam"], columns["road"], *stamp_columns]):
        stamps = joined([chunk.text(each) for each in stamp_columns])
        codes, names = chunk.text(columns["road"])
        road_keys = np.array([hash(name) for name in names], int)[codes]
        time, timed, repeated = clock.read(stamps, chunk.lines, road_keys)
        named = np.array([bool(key(name)) for name in names], bool)[codes]  # unlike a row of units or dashes
        invalid = named & ~timed
        if invalid.any():
            first = invalid.argmax()
            raise InputError(f"line {chunk.lines[first]}: {stamps.names[stamps.codes[first]][:40]!r} is not a time")
        if options.stamps == "end":
            time = time - 1  # the last moment of the interval that ends there
        yield chunk, np.where(repeated | ~timed, -1, time)


def _numbers(chunk: Chunk, column: int, what: str, low: float, high: float) -> Floats:
    """None of these reaches a thousand, so a comma can only be a decimal mark."""
    cells = chunk.text(column)
    values, is_text = Numbers(ReadOptions(decimal="point")).read(
        cells._replace(names=[name.replace(",", ".").replace("°", "") for name in cells.names])
    )
    wrong = is_text | (values < low) | (values > high)
    if wrong.any():
        first = wrong.argmax()
        line = chunk.lines[first]
        text = cells.names[cells.codes[first]]
        raise InputError(f"line {line}: {text[:40]!r} is not a {what}, from {low} to {high}")
    return values
