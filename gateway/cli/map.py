"""`aqgate map`: train, predict and evaluate."""

import argparse
import json
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firmware_bridge.errors import InputError
from gateway.cli.reading import SETTLING, add_node_arguments, add_reference_arguments
from gateway.outputs import output_file

if TYPE_CHECKING:
    from models.mapping.model import Kind

KINDS: "tuple[Kind, ...]" = ("default", "station", "sensor", "both")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")

    def action(name: str, summary: str) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=summary, description=summary[0].upper() + summary[1:] + ".")
        command.add_argument("--locations", type=Path, required=True, metavar="FILE", help="a table of id, lat, lon")
        command.add_argument("--roads", type=Path, metavar="FILE", help="GeoJSON lines")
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
        described: dict[str, Any] = {**SETTLING[name], "help": f"as --{name}"}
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
        "--reach", type=float, default=3.0, metavar="KM", help="say nothing farther from a reporting source (default 3)"
    )


def run(args: argparse.Namespace) -> None:
    if args.action == "predict":
        from gateway.mapping.predict import predict

        predict(args)
    elif args.action == "train":
        _train(args)
    else:
        _evaluate(args)


def _train(args: argparse.Namespace) -> None:
    from gateway.mapping.inputs import input_paths, read_network
    from models.mapping.model import train

    if str(args.out) == "-":
        raise InputError("--out must name a file: a model is not text")
    with output_file(args.out, input_paths(args)) as out:
        inputs = read_network(args)
        model = train(inputs.network, args.kind)
        model.manifest.node_fields = inputs.node_fields
        model.save(out.buffer)
    for pollutant in model.manifest.pollutants:
        stations, nodes = (len(each.measuring(pollutant)) for each in (inputs.network.stations, inputs.network.nodes))
        print(
            f"{pollutant}: learnt from {stations} station{'s' * (stations != 1)} and {nodes} node{'s' * (nodes != 1)}"
        )
    print(f"Wrote {args.out}. `aqgate map evaluate` tells how far to trust it.")


def _evaluate(args: argparse.Namespace) -> None:
    from gateway.mapping.inputs import read_network, say
    from models.mapping.evaluate import evaluate

    kinds = args.kind or (KINDS if find_spec("torch") else KINDS[:1])
    scores = evaluate(read_network(args).network, list(dict.fromkeys(kinds)), say)
    print(json.dumps(scores, indent=1) if args.json else "\n\n".join(map(score_table, scores, scores.values())))


def score_table(pollutant: str, models: dict[str, dict[str, Any]]) -> str:
    nearest = models["nearest"]
    bands = "".join(f"{band['density']:.1f} ({band['stations']})".rjust(16) for band in nearest["by_density"])
    title = f"{pollutant}, mean over {len(nearest['by_station'])} left-out stations"
    lines = [
        f"{title:<41}MSLE / MAE by sensor density (stations)",
        f"{'model':<9}{'MSLE':>8}{'of nearest':>12}{'MAE':>8}{bands}",
    ]
    for name, score in models.items():
        share = f"{score['msle'] / nearest['msle']:.3f}" if nearest["msle"] else "-"
        cells = "".join(f"{band['msle']:>9.3f} /{band['mae']:>5.1f}" for band in score["by_density"])
        lines.append(f"{name:<9}{score['msle']:>8.4f}{share:>12}{score['mae']:>8.2f}{cells}")
    return "\n".join(lines)
