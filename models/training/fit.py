"""From nodes and a reference to calibrations. No files are touched here."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.fields import FIELDS, SECOND_CHANNEL
from models.calibration.folder import Calibration, sha256
from models.calibration.manifest import Box, Manifest
from models.training.data import overlap
from models.training.data.borrowing import with_borrowed
from models.training.data.cleaning import cleaned
from models.training.data.examples import Chosen, examples, periods_for, truth_for, without
from models.training.data.inputs import plain_inputs
from models.training.data.table import Examples
from models.training.describe import HeldOut, seen_range, training_facts
from models.training.estimators.kinds import WHITE_BOXES, BlackBox, black_box
from models.training.estimators.model import Model
from models.training.options import TrainOptions
from models.training.spread import Spread, export

WEAK_CORRELATION = 0.5


def fit(nodes: Block, reference: Block, target: str, options: TrainOptions | None = None) -> dict[str, Calibration]:
    """One calibration for each node that can have one; InputError if none can.

    Windows without a reference value only warm the history. The reference has one station, or one for each node under
    that node's name.
    """
    options = options or TrainOptions()
    problems: dict[str, str] = {}
    tables = checked_tables(nodes, reference, target, options, problems)
    calibrations = {}
    for table in tables:
        with _noting(problems, table.node):
            calibrations[table.node] = calibrate(with_borrowed(table, tables), options)
    if not calibrations:
        raise InputError(_told(problems))
    if problems:
        options.say(f"left out {_told(problems)}")
    return calibrations


def checked_tables(
    nodes: Block, reference: Block, target: str, options: TrainOptions, problems: dict[str, str]
) -> list[Examples]:
    """The examples of each node that passes the checks. Why another does not goes into `problems`."""
    if not nodes.time.size or not reference.time.size:
        raise InputError(f"the {'reference has' if nodes.time.size else 'nodes have'} no data in that period")
    kept, truth = without(nodes, options.excluded), truth_for(nodes, reference, target)
    periods = periods_for(kept, reference, truth)
    chosen: dict[str, Chosen] = {}
    for row, node in enumerate(nodes.nodes):
        with _noting(problems, node):
            fields = _fields(nodes, row)
            plain = plain_inputs(target, fields, options)
            spare = () if options.inputs else fields
            chosen[node] = plain, tuple(black_box(options).extra_inputs(plain, spare, periods.length))

    wholes = sound = list(examples(kept, truth, target, chosen, periods, options))
    faulty = {t.node: [(start, start + t.averaging) for start in np.setdiff1d(t.time, cleaned(t).time)] for t in wholes}
    if any(faulty.values()):
        sound = list(examples(without(kept, faulty), truth, target, chosen, periods, options))
    tables = []
    for whole, table in zip(wholes, map(cleaned, sound), strict=True):
        with _noting(problems, table.node):
            overlap.check_amount(table, nodes.for_nodes([table.node]), reference)
            for warning in [*(overlap.check_lag(whole) if options.check_lag else ()), *overlap.warnings(whole, table)]:
                options.say(f"{table.node}: {warning}")
            tables.append(table)
    return tables


def calibrate(table: Examples, options: TrainOptions) -> Calibration:
    if options.own_model:
        options.own_model.check(table)
    fit_white, box = WHITE_BOXES[options.white], black_box(options)
    white, black, later = fit_white(table), box.fit(table), _held_out(table, fit_white, box)
    white_spread, black_spread = (Spread.sized(table.target, later.y, values) for values in (later.white, later.black))
    if options.own_model:  # it may have been fitted on these very hours, which would flatter it
        black_spread = black_spread.at_least(white_spread)
    graphs = export(white, white_spread, table), export(black, black_spread, table)
    inputs = list({spec.name: spec for spec in (*white.inputs, *black.inputs)}.values())
    fields = [spec.field for spec in inputs if not spec.span_s and not spec.calendar]
    manifest = Manifest(
        basis=options.basis,
        inputs=inputs,
        white=Box(kind=options.white, sha256=sha256(graphs[0]), details=white.details),
        black=Box(kind=box.kind, sha256=sha256(graphs[1]), details=black.details),
        residual_limit=later.residual_limit,
        scores=later.scores(table.target),
        note="The scores flatter the model if it was fitted on this period." if options.own_model else "",
        **training_facts(table, fields, black.predict(table), box.reach),
    )
    if (r := manifest.scores.get("r", 0)) < WEAK_CORRELATION:
        options.say(f"{table.node}: it hardly follows the reference on held-out time (R {r:.2f}); check the sensor")
    return Calibration(manifest, *graphs)


def _held_out(table: Examples, fit_white: Callable[[Examples], Model], box: BlackBox) -> HeldOut:
    parts = []
    for earlier, later in table.forward_splits(box.cuts):
        past, future = table.rows(earlier), table.rows(later)
        (low, high), key = seen_range(past, box.reach), future.x[table.key]
        predictions = fit_white(past).predict(future), box.fit(past).predict(future)
        parts.append([future.own, future.y, *predictions, (key < low) | (key > high)])
    own, y, white, black, beyond = np.hstack(parts)
    return HeldOut(y, white, black, own > 0, beyond > 0, box.leeway)


def _fields(nodes: Block, row: int) -> list[str]:
    """The checks merge a second PM channel into the first."""
    names = (name for name, values in nodes.fields.items() if not np.isnan(values[row]).all())
    merged = (n.removesuffix(SECOND_CHANNEL) if n in FIELDS and FIELDS[n].kind == "pm" else n for n in names)
    return list(dict.fromkeys(merged))


@contextmanager
def _noting(problems: dict[str, str], node: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        problems[node] = str(error)


def _told(problems: dict[str, str]) -> str:
    """Nodes with the same problem share a line."""
    sharers = {problem: [node for node in problems if problems[node] == problem] for problem in problems.values()}
    return "\n".join(f"{', '.join(nodes)}: {problem}" for problem, nodes in sharers.items())
