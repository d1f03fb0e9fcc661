"""Answers the core's request for a challenger, the same way for the daemon's child process and for `replay`."""

from collections.abc import Iterable
from typing import NamedTuple

from firmware_bridge.block import Block, join
from firmware_bridge.errors import InputError
from firmware_bridge.means import coarsen
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import EVER, MINUTE, WEEK, Period
from models.calibration.folder import Calibration
from models.repair.reference import beside_node
from models.repair.refit.trial import LOOK_BACK, RefitRequest
from models.training.fit import fit
from models.training.options import TrainOptions


class RefitData(NamedTuple):
    nodes: Block
    reference: Block
    options: TrainOptions


def history_needed(request: RefitRequest) -> Period:
    """With a week before the examples, for the inputs that look back."""
    return Period(request.time - LOOK_BACK - WEEK, request.time)


def fit_challenger(request: RefitRequest, blocks: Iterable[Block], values: Iterable[ReferenceValue]) -> Calibration:
    history = history_needed(request)
    own_blocks = (block.for_nodes([request.node]).between(*history) for block in blocks)
    nodes, reference, options = refit_data(request, own_blocks, values)
    recent = reference.between(request.time - LOOK_BACK, request.time)
    return fit(nodes, recent, request.target, options)[request.node]


def refit_data(request: RefitRequest, blocks: Iterable[Block], values: Iterable[ReferenceValue]) -> RefitData:
    """Only what the core could know when it asked, and nothing from before the node's newest sensor."""
    parts = [block.between(request.since, request.time) for block in blocks]
    parts = [part for part in parts if part.time.size]
    if not parts:
        raise InputError(f"{request.node} has no readings to fit to")
    nodes = join(parts)
    nodes = coarsen(nodes, max(int(nodes.duration.max()), MINUTE))
    known = (value for value in values if value.end <= request.reference_until)
    options = TrainOptions(
        basis="repaired",
        cells={request.node: request.no2_cell} if request.no2_cell else {},
        excluded={request.node: [*request.rejected, Period(request.time, EVER)]},
    )
    return RefitData(nodes, beside_node(request.node, request.target, known, request.stays), options)
