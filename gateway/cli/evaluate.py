"""`aqgate evaluate`: scores what the core makes of a file against a reference, or compares nodes side by side."""

import argparse
import math
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.times import DAY, MINUTE, parse_duration, parse_period
from gateway.cli import reading
from gateway.outputs import output_file
from gateway.version import version

if TYPE_CHECKING:
    from gateway.offline.evaluating import EvaluationRequest
    from gateway.offline.setup import FileSetup

STOCK = Path("stock")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Without --reference it says how well the nodes agree with one another, and names the odd one out."
    reading.add_node_arguments(parser)
    reading.add_sensor_argument(parser)
    reading.add_reference_arguments(parser, required=False)
    parser.add_argument("--target", required=True, choices=TARGETS)
    parser.add_argument(
        "--models", action="append", type=Path, help="a folder of calibrations, or `stock`; repeat it to compare"
    )
    parser.add_argument("--env-file", type=Path, help="the nodes' settings")
    parser.add_argument("--node", action="append", default=[], type=str.lower, help="only this node (repeatable)")
    parser.add_argument("--from", dest="start", metavar="TIME", help="score from this time")
    parser.add_argument("--until", metavar="TIME", help="and up to this one")
    parser.add_argument("--local-time", metavar="ZONE", help="whose days to count (default: --timezone, else UTC)")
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
    parser.add_argument("--by-length", action="store_true", help="also show the error by the co-location's length")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="also write a report with figures")
    parser.add_argument("--about", default="", metavar="TEXT", help="for the report: the site, instruments and author")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the tables")


def run(args: argparse.Namespace) -> None:
    from gateway.offline.evaluating import evaluate_files
    from gateway.reports.evaluation.as_json import as_json
    from gateway.reports.evaluation.text import as_text

    request = _request(args)
    if args.report:
        # A missing extra or folder should show before the long work, but matplotlib's memory is better taken after it.
        if not find_spec("matplotlib"):
            raise ModuleNotFoundError(name="matplotlib")
        inputs = [*args.nodes, *request.reference_files.paths]
        with output_file(args.report, inputs) as out:
            result = evaluate_files(request)
            from gateway.reports.evaluation.report import report

            out.write(report(result, _sources(args), args.about))
    else:
        result = evaluate_files(request)
    if str(args.report) != "-":
        with output_file("-") as out:
            print(as_json(result) if args.json else as_text(result), file=out)


def _request(args: argparse.Namespace) -> "EvaluationRequest":
    from firmware_bridge.tables.zones import parse_zone
    from gateway.offline.evaluating import EvaluationRequest
    from models.evaluation.pairing import PairingRules

    averaging = parse_duration(args.averaging) if args.averaging else None
    if averaging is not None and (not averaging or averaging % MINUTE or DAY % averaging):
        raise InputError("--averaging must be whole minutes that divide a day, as 10min, 1h and 24h do")
    if not 0 <= args.reference_uncertainty < math.inf:
        raise InputError("--reference-uncertainty must be a number of µg/m³, 0 or more")
    setups = _setups(args)
    asked = {"--by-length": args.by_length, "--on": args.on, "comparing --models": len(setups) > 1}
    for option, is_given in asked.items():
        if is_given and not args.reference:
            raise InputError(f"{option} needs --reference")
    zone = parse_zone(args.local_time or args.timezone or "UTC")
    return EvaluationRequest(
        node_files=reading.node_files(args),
        reference_files=reading.reference_files(args),
        setups=setups,
        rules=PairingRules(args.target, parse_period(args.start, args.until), averaging, zone, args.node),
        on=args.on,
        reference_uncertainty=args.reference_uncertainty,
        by_length=args.by_length,
    )


def _setups(args: argparse.Namespace) -> dict[str, "FileSetup"]:
    """By each folder's own name where those differ, since a report gets shared."""
    from gateway.offline.setup import FileSetup

    folders = list(dict.fromkeys(args.models or ()))
    are_names_distinct = len({folder.resolve().name for folder in folders}) == len(folders)
    setups = {}
    for folder in folders:
        name = folder.resolve().name if are_names_distinct else str(folder)
        if folder == STOCK and not folder.exists():
            setups[name] = FileSetup(args.env_file, only_stock=True)
        else:
            setups[name] = FileSetup(args.env_file, folder)
        setups[name].registry()  # a wrong folder should show before the long work
    return setups or {"": FileSetup(args.env_file)}


def _sources(args: argparse.Namespace) -> dict[str, str]:
    """Files are given by name alone: their folders are nobody else's business."""
    sources = {
        "Nodes' data": "; ".join(map(_described, args.nodes)),
        "Reference data": "; ".join(map(_described, args.reference or ())),
        "Read with": reading.reading_options(args),
        "Made": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC, by aqgate {version()}",
    }
    return {name: text for name, text in sources.items() if text}


def _described(path: Path) -> str:
    from gateway.offline.files import sha256_of

    return f"{path.name} (SHA-256 {sha256_of(path)[:16]}…)" if path.is_file() else path.name
