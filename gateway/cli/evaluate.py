"""`aqgate evaluate`: scores what the core makes of a file against a reference."""

import argparse
import hashlib
import json
import math
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.times import DAY, MINUTE, parse_duration, parse_period
from gateway.cli import reading
from gateway.outputs import output_file
from gateway.terminal import show_progress

if TYPE_CHECKING:
    from models.evaluation.scoring import Evaluation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_node_arguments(parser)
    reading.add_sensor_argument(parser)
    reading.add_reference_arguments(parser)
    parser.add_argument("--target", required=True, choices=TARGETS)
    parser.add_argument("--models", type=Path, help="a folder of calibrations; without one, the stock ones serve")
    parser.add_argument("--env-file", type=Path, help="the nodes' settings")
    parser.add_argument("--node", action="append", default=[], type=str.lower, help="only this node (repeatable)")
    parser.add_argument("--from", dest="start", metavar="TIME", help="score from this time")
    parser.add_argument("--until", metavar="TIME", help="and up to this one")
    parser.add_argument(
        "--on",
        choices=("held-out", "training", "all"),
        help="the time to score (default: held-out, where there is any)",
    )
    parser.add_argument("--averaging", metavar="DURATION", help="the length of the means (default: 1h)")
    parser.add_argument(
        "--reference-uncertainty",
        type=float,
        default=0.0,
        metavar="UG_M3",
        help="the reference's standard uncertainty, which the EU's method subtracts (default: 0)",
    )
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a report with figures")
    parser.add_argument("--about", default="", metavar="TEXT", help="for the report: the site, instruments and author")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the tables")


def run(args: argparse.Namespace) -> None:
    from gateway.reports.scores import as_json, as_text

    with ExitStack() as stack:
        if args.report:  # a missing extra or folder should show before the long work
            from gateway.reports.evaluation import report

            inputs = [*args.nodes, *args.reference, *filter(None, [args.env_file])]
            out = stack.enter_context(output_file(args.report, inputs))
        evaluation = _evaluate(args)
        if args.report:
            out.write(report(evaluation, dict(_sources(args)), show_progress, args.about))
            show_progress("", 1)
    if str(args.report) != "-":
        with output_file("-") as out:
            print(json.dumps(as_json(evaluation), indent=2) if args.json else as_text(evaluation), file=out)


def _evaluate(args: argparse.Namespace) -> "Evaluation":
    from gateway.offline.replay import replay
    from gateway.offline.setup import FileSetup
    from models.evaluation.pairs import Pairing
    from models.evaluation.scoring import evaluate

    span = parse_period(args.start, args.until)
    period = parse_duration(args.averaging) if args.averaging else None
    if period is not None and (not period or period % MINUTE or DAY % period):
        raise InputError("--averaging must be whole minutes that divide a day, as 10min, 1h and 24h do")
    if not 0 <= args.reference_uncertainty < math.inf:
        raise InputError("--reference-uncertainty must be a number of µg/m³, 0 or more")
    pairing = Pairing(args.target, span, period)
    # Every node goes through the core, and from the file's start: history and neighbours shape the values.
    setup = FileSetup(args.env_file, args.models)
    outcomes = replay(setup, reading.node_files(args).blocks(setup.window), colocated=True)
    pairs = pairing.pair(outcomes, reading.reference_files(args).block(), args.node)
    return evaluate(pairs, args.target, args.on, args.reference_uncertainty, pairing.cautions)


def _sources(args: argparse.Namespace) -> Iterator[tuple[str, str]]:
    """Files are given by name alone: their folders are nobody else's business."""
    from importlib.metadata import version

    for role, paths in (("Nodes' data", args.nodes), ("Reference data", args.reference)):
        yield role, "; ".join(path.name + _fingerprint(path) for path in paths)
    if settled := reading.reading_options(args):
        yield "Read with", settled
    yield "Made", f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, by aqgate {version('aqgate')}"


def _fingerprint(path: Path) -> str:
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return f" (SHA-256 {hashlib.file_digest(file, 'sha256').hexdigest()[:16]}…)"
