"""`aqgate map`: train, predict and evaluate."""

import argparse
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firmware_bridge.errors import InputError
from firmware_bridge.tables.options import ReadOptions
from gateway.cli.reading import (
    READING_OPTIONS,
    add_node_arguments,
    add_reference_arguments,
    node_files,
    reference_files,
)
from gateway.outputs import output_file
from gateway.terminal import say, show_progress
from gateway.wording import counted

if TYPE_CHECKING:
    from gateway.mapping.inputs import MapFiles
    from models.mapping.model import MapKind

KINDS: "tuple[MapKind, ...]" = ("default", "station", "sensor", "both")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        command.add_argument("--locations", type=Path, required=True, metavar="FILE", help="a table of id, lat, lon")
        command.add_argument("--roads", type=Path, metavar="FILE", help="GeoJSON lines, to learn from or only to draw")
        _add_traffic_arguments(command)
        add_node_arguments(command)
        add_reference_arguments(command, required=name != "predict")
        return command

    train = action("train", "fit a map model to the stations")
    train.add_argument("--kind", choices=KINDS, default="default", help="all but the default need the `deep` extra")
    train.add_argument("--out", type=Path, required=True, metavar="MODEL", help="the file to write")

    _add_predict_arguments(action("predict", "estimate PM2.5 and PM10 at points or on a grid"))

    evaluate = action("evaluate", "leave out each station in turn, and score the models on it")
    evaluate.add_argument("--kind", choices=KINDS, action="append", help="repeatable (default: all that are installed)")
    evaluate.add_argument("--json", action="store_true", help="print JSON, with each station's scores")


def _add_traffic_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("traffic")
    group.add_argument("--traffic", type=Path, metavar="FILE", help="a table of time, road, jam (0 to 10)")
    for name in ("timezone", "stamps", "date-order", "repeated-hour"):
        described: dict[str, Any] = {**READING_OPTIONS[name], "help": f"as --{name}"}
        group.add_argument(f"--traffic-{name}", **described)


def _add_predict_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", type=Path, required=True, help="from `aqgate map train`")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE", help=".csv, .geojson or .html; - prints CSV")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--points", type=Path, metavar="FILE", help="a table of lat, lon and, optionally, id")
    where.add_argument("--grid", metavar="SIZE", help="columns and rows, as 500x500, or a cell's side, as 250m")
    parser.add_argument(
        "--bounds", nargs=4, type=float, metavar=("WEST", "SOUTH", "EAST", "NORTH"), help="default: the whole network"
    )
    parser.add_argument("--at", metavar="TIME", help="the one hour to estimate")
    parser.add_argument("--from", dest="start", metavar="TIME", help="the first hour to estimate")
    parser.add_argument("--until", metavar="TIME", help="the end of the last")
    parser.add_argument(
        "--reach",
        dest="radius_km",
        type=float,
        default=3.0,
        metavar="KM",
        help="say nothing farther from a reporting source (default 3)",
    )
    page = parser.add_argument_group("the HTML map")
    page.add_argument("--title", default="Air quality map", metavar="TEXT", help="such as the name of the town")
    page.add_argument("--tiles", metavar="URL", help="a street map other than OpenStreetMap's, with {z}, {x} and {y}")
    page.add_argument("--tiles-credit", default="", metavar="TEXT", help="whose street map that is")


def run(args: argparse.Namespace) -> None:
    actions = {"train": _train, "predict": _predict, "evaluate": _evaluate}
    actions[args.action](args)


def _files(args: argparse.Namespace) -> "MapFiles":
    from gateway.mapping.inputs import MapFiles

    traffic_options = ReadOptions(
        prefix="--traffic-",
        sheet=args.sheet,
        timezone=args.traffic_timezone,
        stamps=args.traffic_stamps,
        date_order=args.traffic_date_order,
        repeated_hour=args.traffic_repeated_hour,
    )
    return MapFiles(
        nodes=node_files(args),
        reference=reference_files(args),
        locations=args.locations,
        roads=args.roads,
        traffic=args.traffic,
        table_options=ReadOptions(sheet=args.sheet),
        traffic_options=traffic_options,
    )


def _train(args: argparse.Namespace) -> None:
    from gateway.mapping.inputs import read_network
    from models.mapping.train import train

    if str(args.out) == "-":
        raise InputError("--out must name a file: a model is not text")
    files = _files(args)
    with output_file(args.out, files.paths) as out:
        inputs = read_network(files)
        model = train(inputs.network, args.kind, partial(show_progress, "training"))
        show_progress("", 1)
        model.manifest.node_fields = inputs.node_fields
        model.save(out.buffer)
    for pollutant in model.manifest.pollutants:
        stations = counted(len(inputs.network.stations.measuring(pollutant)), "station")
        nodes = counted(len(inputs.network.nodes.measuring(pollutant)), "node")
        print(f"{pollutant}: learnt from {stations} and {nodes}")
    print(f"Wrote {args.out}. `aqgate map evaluate` tells how far to trust it.")


def _predict(args: argparse.Namespace) -> None:
    from gateway.mapping.page import PageOptions
    from gateway.mapping.predict import MapRequest, predict
    from models.mapping.geometry import Bounds

    request = MapRequest(
        model=args.model,
        out=args.out,
        points=args.points,
        grid=args.grid,
        bounds=Bounds(*args.bounds) if args.bounds else None,
        at=args.at,
        start=args.start,
        until=args.until,
        radius_km=args.radius_km,
        page=PageOptions(args.title, args.tiles, args.tiles_credit),
    )
    predict(_files(args), request)


def _evaluate(args: argparse.Namespace) -> None:
    from gateway.mapping.inputs import read_network
    from gateway.mapping.scores import as_json, as_text
    from models.mapping.evaluate import evaluate

    installed: tuple[MapKind, ...] = KINDS if find_spec("torch") else ("default",)
    kinds = list(dict.fromkeys(args.kind or installed))
    scores = evaluate(read_network(_files(args)).network, kinds, say)
    print(as_json(scores) if args.json else as_text(scores))
