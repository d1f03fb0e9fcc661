"""`aqgate map predict`: where, when, and into which file."""

import math
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from firmware_bridge.block import Ints
from firmware_bridge.errors import InputError
from firmware_bridge.times import DAY, HOUR, Period, format_time, parse_period, parse_time
from gateway.mapping.inputs import MapFiles, read_network
from gateway.mapping.outputs import write_csv, write_geojson
from gateway.mapping.page import PageOptions, write_html
from gateway.mapping.result import MapResult
from gateway.mapping.tables import read_points
from gateway.outputs import output_file
from gateway.terminal import say, show_progress
from models.mapping.geometry import Bounds, Grid, bounds_around, km_per_degree
from models.mapping.model import MapModel
from models.mapping.network import Network
from models.mapping.predict import estimate

TABLE_WRITERS = {".csv": write_csv, ".geojson": write_geojson, ".json": write_geojson}
MOST_ESTIMATES = 20_000_000  # places times hours
DEFAULT_CELLS = 300  # along a grid's longer side: about what a screen shows
LARGEST_RADIUS_KM = 1000  # the projection holds this far
MARGIN_IN_RADII = 1.1  # around the network, so that the edge of the estimates shows


@dataclass(frozen=True)
class MapRequest:
    """What to estimate. Times and the grid's size are as the user typed them."""

    model: Path
    out: Path
    points: Path | None
    grid: str | None
    bounds: Bounds | None
    at: str | None
    start: str | None
    until: str | None
    radius_km: float
    page: PageOptions

    @property
    def to_stdout(self) -> bool:
        return str(self.out) == "-"

    @property
    def suffix(self) -> str:
        return ".csv" if self.to_stdout else self.out.suffix.lower()


def predict(files: MapFiles, request: MapRequest) -> None:
    _check_request(request)
    model = MapModel.load(request.model)
    if model.manifest.kind in ("station", "both") and not files.reference.paths:
        raise InputError(f"a model of the kind `{model.manifest.kind}` needs the stations: give --reference")
    input_paths = [*files.paths, request.model]
    if request.points:
        input_paths.append(request.points)
    with output_file(request.out, input_paths) as out:
        result = _estimate(model, files, request)
        if request.suffix == ".html":
            write_html(out, result, request.page)
        else:
            TABLE_WRITERS[request.suffix](out, result)
    show_progress("", 1)
    if not request.to_stdout:
        start = format_time(int(result.time[0]))
        end = format_time(int(result.time[-1]) + HOUR)
        print(f"Wrote {request.out}: {len(result.degrees):,} places, {start} until {end}.")


def _estimate(model: MapModel, files: MapFiles, request: MapRequest) -> MapResult:
    inputs = read_network(files, model.manifest)
    network = inputs.network
    hours = _hours(request, network)
    names = None
    grid = None
    if request.points:
        names, degrees = read_points(request.points, files.table_options)
        _check_size(len(degrees), len(hours))
    else:
        grid = _grid(_bounds(request, network), request.grid or "")
        _check_size(grid.columns * grid.rows, len(hours))
        degrees = grid.centres()
    points = network.plane.project(degrees)
    estimates = estimate(model, network, points, hours, request.radius_km, partial(show_progress, "estimating"))
    if all(np.isnan(values).all() for values in estimates.values.values()):
        say(f"Every estimate is empty: no source that the model can use reported within {request.radius_km:g} km.")
    return MapResult(
        estimates, network, hours, degrees, names, grid, inputs.roads, request.radius_km, model.manifest.kind
    )


def _check_request(request: MapRequest) -> None:
    if request.suffix not in (*TABLE_WRITERS, ".html"):
        raise InputError(f"--out {request.out} must end in .csv, .geojson or .html")
    if request.points and (request.suffix == ".html" or request.bounds):
        raise InputError("an HTML map and --bounds are for a grid; with --points, write .csv or .geojson")
    if request.at and (request.start or request.until):
        raise InputError("give --at, or --from and --until, but not both")
    if not 0 < request.radius_km <= LARGEST_RADIUS_KM:
        raise InputError(f"--reach must be above 0 and at most {LARGEST_RADIUS_KM} km")


def _check_size(places: int, hours: int) -> None:
    if places * hours > MOST_ESTIMATES:
        raise InputError(
            f"{places:,} places for {hours:,} hours is over the limit of {MOST_ESTIMATES:,} estimates; "
            "take fewer places, or a shorter time with --from and --until"
        )


def _hours(request: MapRequest, network: Network) -> Ints:
    """The indices into `network.time` of the hours to estimate."""
    time = network.time
    period = _period(request, network)
    hours = np.flatnonzero((time >= period.start) & (time < period.end))
    if not hours.size:
        extent = f"{format_time(int(time[0]))} until {format_time(int(time[-1]) + HOUR)}"
        raise InputError(f"the files have no data for that time; they run from {extent}")
    return hours


def _period(request: MapRequest, network: Network) -> Period:
    """Unless told, points get all hours, a page the last day, and another grid the last hour."""
    if request.at:
        start = parse_time(request.at) // HOUR * HOUR
        return Period(start, start + HOUR)
    asked = parse_period(request.start, request.until)
    if request.start or request.points:
        return Period(asked.start // HOUR * HOUR, asked.end)
    # A reference often runs on past the nodes, and alone it makes a poor map.
    end_of_nodes = int(network.readings.time[-1]) // HOUR * HOUR + HOUR
    end = asked.end if request.until else end_of_nodes
    length = DAY if request.suffix == ".html" else HOUR
    return Period(end - length, end)


def _bounds(request: MapRequest, network: Network) -> Bounds:
    if request.bounds:
        west, south, east, north = request.bounds
        if east < 0 < west:  # across the antimeridian
            east += 360
    else:
        everywhere = np.concatenate([network.nodes.degrees, network.stations.degrees])
        west, south, east, north = bounds_around(everywhere, request.radius_km * MARGIN_IN_RADII)
    if not (-90 <= south < north <= 90 and -360 <= west < east <= min(west + 180, 360)):
        raise InputError("--bounds are WEST SOUTH EAST NORTH in degrees, such as 19.8 49.97 20.2 50.13")
    return Bounds(west, south, east, north)


def _grid(bounds: Bounds, size: str) -> Grid:
    """`size` is columns and rows, or a cell's side, or empty."""
    text = size.strip().lower()
    counts = re.fullmatch(r"(?P<columns>[1-9]\d{0,8})(?: ?[x×] ?(?P<rows>[1-9]\d{0,8}))?", text)
    if counts:
        return Grid(*bounds, columns=int(counts["columns"]), rows=int(counts["rows"] or counts["columns"]))
    west, south, east, north = bounds
    height, width = km_per_degree((south + north) / 2) * [north - south, east - west]
    cell_km = _cell_side_km(size) if text else max(height, width) / DEFAULT_CELLS
    columns = max(math.floor(width / cell_km + 0.5), 1)
    rows = max(math.floor(height / cell_km + 0.5), 1)
    return Grid(*bounds, columns=columns, rows=rows)


def _cell_side_km(size: str) -> float:
    side = re.fullmatch(r"(?P<length>\d{1,6}(?:\.\d{1,6})?) ?(?P<unit>m|km)", size.strip().lower())
    if not side or not float(side["length"]):
        raise InputError(f"--grid {size!r} is not a size; write it like 500x500, 250m or 1km")
    length = float(side["length"])
    return length / 1000 if side["unit"] == "m" else length
