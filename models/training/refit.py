"""Answers the core's request for a challenger, the same way for the daemon's child process and for `replay`."""

from collections.abc import Iterable
from typing import NamedTuple

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.recording import Recording, in_pieces
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import EVER, MINUTE, WEEK, Period
from models.calibration.folder import Calibration
from models.repair.reference import beside_node
from models.repair.refit.trial import LOOK_BACK, RefitRequest
from models.training.fit import fit
from models.training.options import TrainOptions


class RefitData(NamedTuple):
    nodes: Recording
    reference: Block
    options: TrainOptions


def history_needed(request: RefitRequest) -> Period:
    """With a week before the examples, for the inputs that look back."""
    return Period(request.time - LOOK_BACK - WEEK, request.time)


def fit_challenger(request: RefitRequest, blocks: Iterable[Block], values: Iterable[ReferenceValue]) -> Calibration:
    """`blocks` are the node's own, over `history_needed`."""
    nodes, reference, options = refit_data(request, blocks, values)
    recent = reference.between(request.time - LOOK_BACK, request.time)
    return fit(nodes, recent, request.target, options)[request.node]


def refit_data(request: RefitRequest, blocks: Iterable[Block], values: Iterable[ReferenceValue]) -> RefitData:
    """Only what the core could know when it asked, and nothing from before the node's newest sensor."""
    nodes = Recording.of(block.between(request.since, request.time) for block in blocks)
    if not nodes.time.size:
        raise InputError(f"{request.node} has no readings to fit to")
    nodes = Recording.of_means(in_pieces([nodes]), max(int(nodes.duration.max()), MINUTE))
    known = (value for value in values if value.end <= request.reference_until)
    options = TrainOptions(
        basis="repaired",
        cells={request.node: request.no2_cell} if request.no2_cell else {},
        excluded={request.node: [*request.rejected, Period(request.time, EVER)]},
    )
    return RefitData(nodes, beside_node(request.node, request.target, known, request.stays), options)
