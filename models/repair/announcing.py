"""The events that say when another calibration serves, and when a node begins to correct itself."""

from collections.abc import Iterator, Mapping

import numpy as np

from firmware_bridge.block import Block
from models.calibration.registry import NodeTarget, Registry
from models.estimates import Correction, Estimates
from models.events import Event, changes
from models.repair.node_repair import NodeRepair
from models.state import Owner, State, StateKey

_CAUSES = {Correction.NEARBY: "self_calibrated", Correction.TRANSFER: "transferred"}


def new_calibrations(
    state: State,
    target: str,
    block: Block,
    estimates: Estimates,
    registry: Registry,
    repairs: Mapping[NodeTarget, NodeRepair],
) -> Iterator[Event]:
    """Of changes to the first in line, not to whichever answered: a passing fallback has its own flag and event."""
    firsts = [registry.first(node, target) for node in block.nodes]
    ids = np.broadcast_to([[int(first.id, 16) if first else 0] for first in firsts], block.shape)
    key = StateKey(Owner.ANNOUNCED, target, "calibration")
    for row, column, _ in changes(state, key, estimates.sensed, ids, at_first=np.nan):
        node, first = block.nodes[row], firsts[row]
        if not first:
            continue
        cause, reason = "calibration_changed", ""
        repair = repairs.get((node, target))
        if repair and repair.trial.unannounced:
            cause, reason = repair.trial.unannounced
            repair.trial.unannounced = None
        sentences = [f"Calibration {first.id} ({first.manifest.basis}) now serves {target}.", reason, "Nothing to do."]
        message = " ".join(filter(None, sentences))
        yield Event(int(block.time[column]), node, "calibration", "changed", cause, target, message)


def first_corrections(
    state: State, target: str, block: Block, estimates: Estimates, registry: Registry
) -> Iterator[Event]:
    """A sure calibration is moved from across town only for a drift, which has its own flag and event."""
    key = StateKey(Owner.ANNOUNCED, target, "correction")
    is_corrected = estimates.correction != Correction.NONE
    for row, column, _ in changes(state, key, is_corrected, estimates.correction, at_first=Correction.NONE):
        node, kind = block.nodes[row], Correction(estimates.correction[row, column])
        is_sure = estimates.calibrations[estimates.served[row, column]].manifest.is_anchored
        if kind not in _CAUSES or (is_sure and kind is Correction.NEARBY):
            continue
        time = int(block.time[column])
        teachers = [stay.stations for stay in registry.stays(node) if stay.start <= time][-1:]
        message = (
            f"{target} has learnt its own response from {', '.join(*teachers) if teachers else 'its stations'}, "
            f"which changes the present value by {estimates.repair[row, column]:+.1f} µg/m³. Nothing to do."
        )
        yield Event(time, node, "calibration", "changed", _CAUSES[kind], target, message)
