"""From nodes and a reference to calibrations. No files are touched here."""

from collections.abc import Callable
from importlib.metadata import version

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.progress import counting
from firmware_bridge.recording import Windows
from firmware_bridge.times import format_time
from models.calibration.folder import Calibration, sha256
from models.calibration.manifest import Box, Manifest
from models.training.data.borrowing import with_borrowed
from models.training.data.preparing import checked_examples, noting_refusal
from models.training.data.table import Examples
from models.training.describe import HeldOut, seen_range, training_facts
from models.training.estimators.kinds import WHITE_BOXES, BlackBox, black_box
from models.training.estimators.model import Model
from models.training.matching import matched
from models.training.options import Inheritance, TrainOptions
from models.training.spread import GAIN_DRIFT, Spread, export

_NOTHING_INHERITED = Inheritance(parents=(), base=0, share=0, upward=1, is_validated=True)
WEAK_CORRELATION = 0.5  # below it, the calibration explains under a quarter of the reference's variance


def fit(nodes: Windows, reference: Block, target: str, options: TrainOptions | None = None) -> dict[str, Calibration]:
    """One calibration for each node that can have one; InputError if none can.

    Windows without a reference value only warm the history. The reference has one station, or one for each node under
    that node's name.
    """
    options = options or TrainOptions()
    problems: dict[str, str] = {}
    of_all_nodes = checked_examples(nodes, reference, target, options, problems)
    calibrations = {}
    for examples in counting("fitting", of_all_nodes, options.progress):
        with noting_refusal(problems, examples.node):
            calibrations[examples.node] = calibrate(with_borrowed(examples, of_all_nodes), options)
    calibrations |= _matched_to_golden(calibrations, of_all_nodes, reference, options)
    options.progress("", 1)
    if not calibrations:
        raise InputError(_summary(problems))
    if problems:
        options.say(f"left out {_summary(problems)}")
    return calibrations


def calibrate(examples: Examples, options: TrainOptions) -> Calibration:
    """Fit both boxes on all the examples, and size their spreads on refits that had not seen the later ones."""
    if options.own_model:
        options.own_model.check(examples)
    fit_white = WHITE_BOXES[options.white]
    box = black_box(options)
    white = fit_white(examples)
    black = box.fit(examples)

    held_out = _held_out(examples, fit_white, box)
    white_spread = Spread.sized(examples.target, held_out.y, held_out.white)
    black_spread = Spread.sized(examples.target, held_out.y, held_out.black)
    if options.own_model:  # it may have been fitted on these very hours, which would flatter it
        black_spread = black_spread.at_least(white_spread)
    inheritance = options.inheritance or _NOTHING_INHERITED
    inherited = Spread(inheritance.base, inheritance.share)
    white_spread = white_spread.together_with(inherited)
    black_spread = black_spread.together_with(inherited)
    white_graph = export(white, white_spread, examples)
    black_graph = export(black, black_spread, examples)

    inputs = list({spec.name: spec for spec in (*white.inputs, *black.inputs)}.values())
    fields = [spec.field for spec in inputs if not spec.span_s and not spec.calendar]
    manifest = Manifest(
        basis=options.basis,
        inputs=inputs,
        white=Box(kind=options.white, sha256=sha256(white_graph), details=white.details),
        black=Box(kind=box.kind, sha256=sha256(black_graph), details=black.details),
        residual_limit=held_out.residual_limit,
        gain_drift=GAIN_DRIFT,
        upward=inheritance.upward,
        is_validated=inheritance.is_validated,
        parents=tuple(inheritance.parents),
        sources=dict(options.sources),
        made_by=version("aqgate"),
        excluded=tuple((format_time(start), format_time(end)) for start, end in options.held_out),
        scores=held_out.scores(examples.target),
        note=_note(options),
        **training_facts(examples, fields, black.predict(examples), box.margin),
    )
    r = manifest.scores.get("r", 0)
    if r < WEAK_CORRELATION:
        options.say(f"{examples.node}: it hardly follows the reference on held-out time (R {r:.2f}); check the sensor")
    return Calibration(manifest, white_graph, black_graph)


def _matched_to_golden(
    fitted: dict[str, Calibration], of_all_nodes: list[Examples], reference: Block, options: TrainOptions
) -> dict[str, Calibration]:
    """Unless the user has chosen the model."""
    is_default = (options.white, options.black) == (TrainOptions.white, TrainOptions.black)
    if not (options.inheritance and options.inheritance.golden and is_default) or options.inputs or options.own_model:
        return {}
    golden, windows = options.inheritance.golden
    of_golden = checked_examples(windows, reference, golden.manifest.target, TrainOptions(check_lag=False), {})
    pairs = [(its, own) for its in of_golden for own in of_all_nodes if own.node in fitted]
    found = {own.node: matched(golden, its, own, fitted[own.node]) for its, own in pairs}
    return {node: calibration for node, calibration in found.items() if calibration}


def _note(options: TrainOptions) -> str:
    if options.inheritance:
        nodes = ", ".join(dict.fromkeys(parent.node for parent in options.inheritance.parents))
        return f"The scores say how well it agrees with {nodes}, which is no reference. Its interval allows for that."
    return "The scores flatter the model if it was fitted on this period." if options.own_model else ""


def _held_out(examples: Examples, fit_white: Callable[[Examples], Model], box: BlackBox) -> HeldOut:
    parts = []
    for earlier, later in examples.forward_splits(box.cuts):
        past = examples.rows(earlier)
        future = examples.rows(later)
        low, high = seen_range(past, box.margin)
        key = future.x[examples.key]
        beyond = (key < low) | (key > high)
        white = fit_white(past).predict(future)
        black = box.fit(past).predict(future)
        parts.append((future.y, white, black, future.own, beyond))
    y, white, black, own, beyond = (np.concatenate(column) for column in zip(*parts, strict=True))
    return HeldOut(y, white, black, own, beyond, box.leeway, examples.averaging)


def _summary(problems: dict[str, str]) -> str:
    """One line for each problem, with the nodes that have it."""
    nodes_with: dict[str, list[str]] = {}
    for node, problem in problems.items():
        nodes_with.setdefault(problem, []).append(node)
    return "\n".join(f"{', '.join(nodes)}: {problem}" for problem, nodes in nodes_with.items())
