"""Each node's examples, checked and cleaned. Only a few nodes' windows are in memory at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.fields import FIELDS, SECOND_CHANNEL
from firmware_bridge.recording import Windows
from firmware_bridge.times import ALWAYS, Period
from models.training.data import overlap
from models.training.data.cleaning import cleaned
from models.training.data.examples import Averaging, Chosen, build_examples, overlaps, periods_for, truth_for, without
from models.training.data.inputs import plain_inputs
from models.training.data.table import Examples
from models.training.estimators.kinds import black_box
from models.training.options import TrainOptions

CELLS_A_GROUP = 500_000  # node-windows: about a year of one node's minutes


def checked_examples(
    nodes: Windows, reference: Block, target: str, options: TrainOptions, problems: dict[str, str]
) -> list[Examples]:
    """The examples of each node that passes the checks. Why another does not goes into `problems`."""
    if not nodes.time.size or not reference.time.size:
        raise InputError(f"the {'reference has' if nodes.time.size else 'nodes have'} no data in that period")
    of_nodes = []
    for group in _groups(nodes, "pairing", options):
        of_nodes += overlaps(without(group, options.excluded), truth_for(group, reference, target))
    periods = periods_for(nodes, reference, of_nodes)
    passed: list[Examples] = []
    for group in _groups(nodes, "averaging", options):
        passed += _of_group(group, reference, target, periods, options, problems)
    return passed


@contextmanager
def noting_refusal(problems: dict[str, str], node: str) -> Iterator[None]:
    """One node's bad data must not cost the others their calibrations."""
    try:
        yield
    except InputError as error:
        problems[node] = str(error)


def _groups(nodes: Windows, task: str, options: TrainOptions) -> Iterator[Block]:
    size = max(CELLS_A_GROUP // len(nodes.time), 1)
    for first in range(0, len(nodes.nodes), size):
        options.progress(task, first / len(nodes.nodes))
        yield nodes.for_nodes(nodes.nodes[first : first + size]).between(*ALWAYS)


def _of_group(
    nodes: Block, reference: Block, target: str, periods: Averaging, options: TrainOptions, problems: dict[str, str]
) -> Iterator[Examples]:
    chosen: dict[str, Chosen] = {}
    for row, node in enumerate(nodes.nodes):
        with noting_refusal(problems, node):
            fields = _fields(nodes, row)
            plain = plain_inputs(target, fields, options)
            spare = () if options.inputs else fields
            chosen[node] = plain, tuple(black_box(options).extra_inputs(plain, spare, periods.length))
    truth = truth_for(nodes, reference, target)
    uncleaned = list(build_examples(without(nodes, options.excluded), truth, target, chosen, periods, options))

    # A faulty period also lingers in the history of later examples, so they are built again without it.
    healthy = [cleaned(examples) for examples in uncleaned]
    faulty = {whole.node: _faulty_periods(whole, kept) for whole, kept in zip(uncleaned, healthy, strict=True)}
    if any(faulty.values()):
        unwanted = {node: [*options.excluded.get(node, ()), *its] for node, its in faulty.items()}
        rebuilt = build_examples(without(nodes, unwanted), truth, target, chosen, periods, options)
        healthy = [cleaned(examples) for examples in rebuilt]

    for whole, examples in zip(uncleaned, healthy, strict=True):
        with noting_refusal(problems, examples.node):
            overlap.check_amount(examples, nodes.for_nodes([examples.node]), reference)
            warnings = list(overlap.check_lag(whole)) if options.check_lag else []
            warnings += overlap.warnings(whole, examples)
            for warning in warnings:
                options.say(f"{examples.node}: {warning}")
            yield examples


def _faulty_periods(whole: Examples, kept: Examples) -> list[Period]:
    starts = np.setdiff1d(whole.time, kept.time)
    return [Period(start, start + whole.averaging) for start in starts]


def _fields(nodes: Block, row: int) -> list[str]:
    """The fields of which that node has values. A second PM channel counts as the first, into which it is merged."""
    fields = []
    for name, values in nodes.fields.items():
        if np.isnan(values[row]).all():
            continue
        is_pm = name in FIELDS and FIELDS[name].kind == "pm"
        fields.append(name.removesuffix(SECOND_CHANNEL) if is_pm else name)
    return list(dict.fromkeys(fields))
