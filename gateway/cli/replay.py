"""`aqgate replay`: a file goes through the same core as the daemon's windows."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from firmware_bridge.errors import InputError
from firmware_bridge.times import EVER, parse_duration
from gateway.cli import reading
from gateway.cli.table import add_table_arguments, table_options
from models.training.drift_paper.options import METHODS, PAPER_METHODS, TRIGGER_DISTANCE, TRIGGERS

if TYPE_CHECKING:
    from gateway.offline.file_feed import FileFeed
    from models.repair.rules import RepairMode

REPAIR_OPTIONS = ("reference_delay", "remote", "repair", "method", "trigger", "trigger_distance")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_node_arguments(parser)
    reading.add_sensor_argument(parser)
    parser.add_argument("--models", type=Path, help="default: those of --env-file's gateway, else the stock ones")
    parser.add_argument("--env-file", type=Path, help="the nodes' settings")
    parser.add_argument("--node-log", type=Path, metavar="FILE", help="default: that of the gateway in --env-file")
    parser.add_argument("--out", required=True, metavar="FILE.csv", help="- for standard output")
    parser.add_argument("--events", metavar="FILE.jsonl", help="also write the events, one JSON object a line")
    add_table_arguments(parser, "window")
    reading.add_reference_arguments(parser, required=False)
    group = parser.add_argument_group("repairing with the reference")
    group.add_argument(
        "--reference-delay", metavar="TIME", help="after its interval ends that a value is seen; default: 1h"
    )
    group.add_argument("--remote", action="store_true", help="the station is nearby, not beside the nodes")
    group.add_argument("--repair", choices=("on", "light", "frozen"), help="as AQGATE_REPAIR")
    group.add_argument("--method", choices=METHODS, help="one of the paper's refits, or plain moment matching")
    group.add_argument("--trigger", choices=TRIGGERS, help="of repeated refits; default: shift, for the paper's")
    group.add_argument("--trigger-distance", type=float, metavar="D", help=f"of a shift; default: {TRIGGER_DISTANCE}")


def run(args: argparse.Namespace) -> None:
    from gateway.offline.file_feed import LONGEST_BLOCK
    from gateway.offline.replay import replay
    from gateway.offline.results import write_results
    from gateway.offline.setup import FileSetup

    outputs = [Path(path).resolve() for path in (args.out, args.events, args.metadata) if path]
    if len(set(outputs)) < len(outputs):
        raise InputError("two of --out, --events and --metadata name the same file")
    setup = FileSetup(args.env_file, args.models, args.node_log)
    feed = _feed(args, args.repair or setup.settings.repair)
    blocks = reading.node_files(args).blocks(setup.window, longest=LONGEST_BLOCK if feed else EVER)
    outcomes = replay(setup, blocks, colocated=bool(feed and not feed.is_remote), feed=feed)
    inputs = [*args.nodes, *(args.reference or ()), *filter(None, [args.node_log, args.env_file])]
    write_results(outcomes, table_options(args), args.events, inputs)


def _feed(args: argparse.Namespace, mode: "RepairMode") -> "FileFeed | None":
    if not args.reference:
        if given := [name for name in REPAIR_OPTIONS if getattr(args, name)]:
            raise InputError(f"--{given[0].replace('_', '-')} needs --reference")
        return None
    from gateway.offline.file_feed import FileFeed
    from models.training.drift_paper.policy import rules_for

    method = args.method or "default"
    if args.remote and method in PAPER_METHODS:
        raise InputError(f"--method {method} fits to the reference, so the station must be beside the node")
    if method == "moments" and not args.remote and not args.env_file:
        raise InputError("--method moments is for a nearby station; add --remote")
    if args.trigger_distance is not None and not 0 < args.trigger_distance < 1:
        raise InputError("--trigger-distance lies between 0 and 1")
    rules = rules_for(mode, method, args.trigger, args.trigger_distance)
    delay = parse_duration(args.reference_delay or "1h")
    reference, *other_parts = reading.reference_files(args).parts()
    return FileFeed(reference, delay, args.remote, rules, method, other_parts)
