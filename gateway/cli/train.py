"""`aqgate train`: fits one calibration for each node in the files, or in a gateway's state folder."""

import argparse
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from firmware_bridge.errors import InputError, reason_of
from firmware_bridge.fields import TARGETS
from firmware_bridge.times import EVER, WEEK, Period, parse_period, parse_time
from gateway.cli import reading
from gateway.terminal import say, show_progress
from models.training.drift_paper.options import PAPER_METHODS, WINDOW_METHODS
from models.training.options import BLACK_KINDS, WHITE_KINDS, TrainOptions

if TYPE_CHECKING:
    from gateway.offline.training_data import TrainingData
    from models.calibration.folder import Calibration
    from models.calibration.manifest import Calendar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_colocation_arguments(parser)
    parser.add_argument("--black", choices=BLACK_KINDS, default=TrainOptions.black, help="default: %(default)s")
    parser.add_argument("--inputs", metavar="FIELD,...", help="the fields to use; default: chosen from the target")
    parser.add_argument("--working-days", metavar="ZONE", help="add an input that is 1 from Monday to Friday there")
    parser.add_argument("--holiday", action="append", default=[], metavar="DATE,...", help="not a working day")
    parser.add_argument("--method", choices=PAPER_METHODS, help="a remedy for drift from the concept-drift paper")
    parser.add_argument("--alert", metavar="TIME", help="for --method: when the drift was declared")


def add_colocation_arguments(parser: argparse.ArgumentParser) -> None:
    reading.add_node_arguments(parser)
    reading.add_sensor_argument(parser)
    reading.add_reference_arguments(parser, required=False)
    parser.add_argument("--target", required=True, choices=TARGETS)
    parser.add_argument("--out", required=True, type=Path, metavar="MODELS", help="gets <node>/<target>/")
    without_reference = parser.add_mutually_exclusive_group()
    without_reference.add_argument(
        "--reference-node", type=str.lower, metavar="NODE", help="a calibrated node that stood beside the others"
    )
    without_reference.add_argument(
        "--harmonise", action="store_true", help="make nodes that stood side by side agree with their median"
    )
    parser.add_argument("--models", type=Path, help="for those two: the calibrations that the nodes have so far")
    parser.add_argument("--white", choices=WHITE_KINDS, default=TrainOptions.white, help="default: %(default)s")
    parser.add_argument("--node", action="append", type=str.lower, help="only this node (repeatable)")
    parser.add_argument("--from", dest="start", metavar="TIME", help="the start of the co-location")
    parser.add_argument("--until", metavar="TIME", help="its end, which is left out")
    parser.add_argument("--exclude", action="append", default=[], metavar="FROM/UNTIL", help="a period to leave out")
    parser.add_argument("--env-file", type=Path, help="the nodes' settings")
    parser.add_argument("--node-log", type=Path, metavar="FILE", help="default: that of the gateway, if one is named")
    parser.add_argument("--ignore-lag", action="store_true", help="fit even if the two clocks seem hours apart")


def run(args: argparse.Namespace) -> None:
    from models.training.drift_paper.methods import Paper
    from models.training.fit import fit

    options = TrainOptions(black=args.black, inputs=listed(args.inputs), calendar=_calendar(args))
    colocation = parse_period(args.start, args.until)
    alert = _alert(args)
    needed = colocation
    if alert is not None:
        colocation = Period(colocation.start, min(colocation.end, alert))
        needed = Period(colocation.start, alert)
        if args.method in WINDOW_METHODS:
            needed = Period(alert - WEEK, alert + WEEK)
    nodes, reference, options = read_colocation(args, needed, options)
    if args.method:
        paper = Paper(nodes, reference, args.target, options, EVER if alert is None else alert, colocation)
        save(paper.fit(args.method, nodes.nodes), args.out)
    else:
        save(fit(nodes, reference, args.target, options), args.out)


def read_colocation(args: argparse.Namespace, period: Period, options: TrainOptions) -> "TrainingData":
    from gateway.offline.setup import FileSetup
    from gateway.offline.training_data import TrainingRequest, read_training_data

    if args.out.exists() and not args.out.is_dir():
        raise InputError(f"{args.out} is a file; --out names a folder")
    if args.models and not (args.reference_node or args.harmonise):
        raise InputError("--models goes with --reference-node or --harmonise; --out names where calibrations go")
    request = TrainingRequest(
        node_files=reading.node_files(args),
        reference_files=reading.reference_files(args),
        setup=FileSetup(args.env_file, args.models, args.node_log),
        target=args.target,
        period=period,
        nodes=args.node or (),
        reference_node=args.reference_node,
        harmonise=args.harmonise,
        excluded=[_period(text) for text in args.exclude],
    )
    options = replace(
        options,
        white=args.white,
        check_lag=not args.ignore_lag,
        say=lambda line: say(f"warning: {line}"),
        progress=show_progress,
    )
    return read_training_data(request, options)


def save(calibrations: dict[str, "Calibration"], models: Path) -> None:
    for node, calibration in calibrations.items():
        manifest = calibration.manifest
        folder = models / node / manifest.target
        calibration.save(folder)
        scores = manifest.scores
        unseen = "" if manifest.note else "held-out "
        held = f", {scores['coverage']:.0%} within the 90 % interval" if "coverage" in scores else ""
        print(
            f"{folder}: {calibration.id}, {manifest.white.kind} + {manifest.black.kind}, "
            f"from {manifest.trained_from} to {manifest.trained_until}\n"
            f"  inputs: {', '.join(dict.fromkeys(spec.field for spec in manifest.inputs))}\n"
            f"  on {scores['examples']:.0f} {unseen}means of {manifest.averaging_s // 60} min: "
            f"MAE {scores['mae']:.2f} µg/m³ (white box {scores['white_mae']:.2f}), bias {scores['bias']:+.2f}{held}"
        )
        if manifest.note:
            print(f"  {manifest.note}")


def listed(text: str | None) -> list[str]:
    return [item.strip() for item in (text or "").split(",") if item.strip()]


def _alert(args: argparse.Namespace) -> int | None:
    if args.alert and not args.method:
        raise InputError("--alert needs --method")
    if not args.alert and args.method not in (None, "general"):
        raise InputError(f"--method {args.method} needs --alert TIME, when the drift was declared")
    if args.method in ("weighted", "stacking") and not args.until:
        raise InputError(f"--method {args.method} needs --until TIME, the end of the co-location")
    return parse_time(args.alert) if args.alert else None


def _period(text: str) -> Period:
    start, slash, end = text.partition("/")
    if not slash or parse_time(start) >= parse_time(end):
        raise InputError(f"--exclude {text}: write it as FROM/UNTIL, the earlier first, like 2027-01-02/2027-01-04")
    return Period(parse_time(start), parse_time(end))


def _calendar(args: argparse.Namespace) -> "Calendar | None":
    from pydantic import ValidationError

    from models.calibration.manifest import Calendar

    if not args.working_days:
        if args.holiday:
            raise InputError("--holiday needs --working-days ZONE")
        return None
    try:
        holidays = tuple(date.fromisoformat(day) for days in args.holiday for day in listed(days))
        return Calendar(zone=args.working_days, holidays=holidays)
    except ValidationError as error:
        raise InputError(f"--working-days: {reason_of(error.errors()[0])}") from None
    except ValueError as error:
        raise InputError(f"--holiday: {error}; write dates like 2027-12-25") from None
