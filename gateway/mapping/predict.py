"""`aqgate map predict`: where, when, and into which file."""

import argparse
import math
import re

import numpy as np

from firmware_bridge.block import Ints
from firmware_bridge.errors import InputError
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.times import DAY, HOUR, format_time, parse_period, parse_time
from gateway.mapping.inputs import input_paths, read_network, say
from gateway.mapping.outputs import Result, write_csv, write_geojson, write_html
from gateway.mapping.tables import read_points
from gateway.outputs import output_file
from models.mapping.geometry import Grid, bounds_around, km_a_degree
from models.mapping.model import MapModel
from models.mapping.network import Network
from models.mapping.predict import estimate

WRITERS = {".csv": write_csv, ".geojson": write_geojson, ".json": write_geojson, ".html": write_html}
MOST_ESTIMATES = 20_000_000  # places times hours
CELLS_ALONG = 300


def predict(args: argparse.Namespace) -> None:
    suffix = ".csv" if str(args.out) == "-" else args.out.suffix.lower()
    _check_options(args, suffix)
    model = MapModel.load(args.model)
    if model.manifest.kind in ("station", "both") and not args.reference:
        raise InputError(f"a model of the kind `{model.manifest.kind}` needs the stations: give --reference")
    with output_file(args.out, [*input_paths(args), args.model, *filter(None, [args.points])]) as out:
        inputs = read_network(args, model.manifest.node_fields)
        network = inputs.network
        hours = _hours(args, network, None if args.points else DAY if suffix == ".html" else HOUR)
        if args.points:
            names, degrees = read_points(args.points, ReadOptions(sheet=args.sheet))
            grid = None
            _check_size(len(degrees), len(hours))
        else:
            names, grid = None, _grid(args, network)
            _check_size(grid.columns * grid.rows, len(hours))
            degrees = grid.centres()
        estimates = estimate(model, network, network.plane.project(degrees), hours, args.reach)
        if all(np.isnan(values).all() for values in estimates.values.values()):
            say(f"Every estimate is empty: no source that the model can use reported within {args.reach:g} km.")
        WRITERS[suffix](out, Result(estimates, network, hours, degrees, names, grid, inputs.roads, args.reach))
    if str(args.out) != "-":
        first, last = network.time[hours[[0, -1]]].tolist()
        print(f"Wrote {args.out}: {len(degrees):,} places, {format_time(first)} until {format_time(last + HOUR)}.")


def _check_options(args: argparse.Namespace, suffix: str) -> None:
    if suffix not in WRITERS:
        raise InputError(f"--out {args.out} must end in .csv, .geojson or .html")
    if args.points and (suffix == ".html" or args.bounds):
        raise InputError("an HTML map and --bounds are for a grid; with --points, write .csv or .geojson")
    if args.at and (args.start or args.until):
        raise InputError("give --at, or --from and --until, but not both")
    if not 0 < args.reach <= 1000:
        raise InputError("--reach must be above 0 and at most 1000 km")


def _check_size(places: int, hours: int) -> None:
    if places * hours > MOST_ESTIMATES:
        raise InputError(
            f"{places:,} places for {hours:,} hours is over the limit of {MOST_ESTIMATES:,} estimates; "
            "take fewer places, or a shorter time with --from and --until"
        )


def _hours(args: argparse.Namespace, network: Network, usual_span: int | None) -> Ints:
    parse_period(args.start, args.until)
    time = network.time
    end = parse_time(args.until) if args.until else int(time[-1]) + HOUR
    if args.at:
        start = parse_time(args.at) // HOUR * HOUR
        end = start + HOUR
    elif args.start:
        start = parse_time(args.start) // HOUR * HOUR
    elif usual_span:
        if not args.until:  # a reference often runs on past the nodes, and alone it makes a poor map
            end = int(network.readings.time[-1]) // HOUR * HOUR + HOUR
        start = end - usual_span
    else:
        start = int(time[0])
    if not (hours := np.flatnonzero((time >= start) & (time < end))).size:
        span = f"{format_time(int(time[0]))} until {format_time(int(time[-1]) + HOUR)}"
        raise InputError(f"the files have no data for that time; they run from {span}")
    return hours


def _grid(args: argparse.Namespace, network: Network) -> Grid:
    everywhere = np.concatenate([network.nodes.degrees, network.stations.degrees])
    west, south, east, north = args.bounds or bounds_around(everywhere, args.reach * 1.1)
    if args.bounds and east < 0 < west:
        east += 360
    if not (-90 <= south < north <= 90 and -360 <= west < east <= min(west + 180, 360)):
        raise InputError("--bounds are WEST SOUTH EAST NORTH in degrees, such as 19.8 49.97 20.2 50.13")
    height, width = km_a_degree((south + north) / 2) * [north - south, east - west]
    size = (args.grid or "").strip().lower()
    if counts := re.fullmatch(r"([1-9]\d{0,8})(?: ?[x×] ?([1-9]\d{0,8}))?", size):
        return Grid(west, south, east, north, int(counts[1]), int(counts[2] or counts[1]))
    cell_km = max(height, width) / CELLS_ALONG
    if size:
        side = re.fullmatch(r"(\d{1,6}(?:\.\d{1,6})?) ?(m|km)", size)
        if not side or not float(side[1]):
            raise InputError(f"--grid {args.grid!r} is not a size; write it like 500x500, 250m or 1km")
        cell_km = float(side[1]) / (1000 if side[2] == "m" else 1)
    columns, rows = (max(math.floor(length / cell_km + 0.5), 1) for length in (width, height))
    return Grid(west, south, east, north, columns, rows)
