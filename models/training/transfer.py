"""A reference made of other nodes' corrected values: one calibrated node's, or the median of all that stood together.

What is fitted to it can be no surer than those values were, so it inherits their interval.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firmware_bridge.arrays import median
from firmware_bridge.block import Block, Floats, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.flags import Effect
from firmware_bridge.validity import affected
from models.calibration.manifest import Parent
from models.estimates import INTERVAL_STDS, Estimates, anchored
from models.outcome import Outcome
from models.training.options import Inheritance

LEAST_NODES_FOR_MEDIAN = 3  # of two, neither can be called the odd one


class NodesAsReference(NamedTuple):
    reference: Block
    inheritance: Inheritance


def from_golden_node(outcome: Outcome, target: str, node: str) -> NodesAsReference:
    estimates, usable = _usable(outcome, target)
    usable &= anchored(estimates.calibrations, estimates.served) & (np.array(outcome.block.nodes) == node)[:, None]
    if not usable.any():
        raise InputError(
            f"{node} has no values of {target} from a calibration of its own, and a stock curve is no reference; give "
            "its calibration with --models, or use --harmonise to make the nodes agree without one"
        )
    return _as_reference(outcome, target, usable, name=node)


def from_median(outcome: Outcome, target: str) -> NodesAsReference:
    _, usable = _usable(outcome, target)
    usable &= usable.sum(axis=0) >= LEAST_NODES_FOR_MEDIAN
    if not usable.any():
        raise InputError(f"a median needs {LEAST_NODES_FOR_MEDIAN} nodes with values of {target} at the same times")
    return _as_reference(outcome, target, usable, name="/median")


def _usable(outcome: Outcome, target: str) -> tuple[Estimates, Mask]:
    estimates = outcome.estimates.get(target) or Estimates.blank(outcome.block.shape)
    spoilt = affected(replace(outcome.block, flags=outcome.flags), target, Effect.SPOILS_LEARNING)
    return estimates, ~np.isnan(estimates.value) & ~spoilt


def _as_reference(outcome: Outcome, target: str, usable: Mask, name: str) -> NodesAsReference:
    block, estimates = outcome.block, outcome.estimates[target]
    values = median(np.where(usable, estimates.value, np.nan))[None]
    duration = block.duration[usable.any(axis=1)].max(keepdims=True)
    reference = Block((name,), block.time, duration, usable.any(axis=0, keepdims=True).astype(int), {target: values})

    rows, columns = np.nonzero(usable)
    served = dict.fromkeys(zip(rows.tolist(), estimates.served[rows, columns].tolist(), strict=True))
    used = [(block.nodes[row], estimates.calibrations[index]) for row, index in served]
    manifests = [calibration.manifest for _, calibration in used]
    upward = np.array([each.manifest.upward for each in estimates.calibrations])[estimates.served[usable]]
    std = (estimates.high - estimates.value)[usable] / upward / INTERVAL_STDS
    base, share = _line(estimates.value[usable], std)
    inheritance = Inheritance(
        parents=[Parent(node=node, calibration=each.id, basis=each.manifest.basis) for node, each in used],
        base=base,
        share=share,
        upward=max(manifest.upward for manifest in manifests),
        is_validated=all(manifest.is_anchored for manifest in manifests),
        golden=(used[0][1], block) if len(used) == 1 else None,
    )
    return NodesAsReference(reference, inheritance)


def _line(values: Floats, std: Floats) -> tuple[float, float]:
    """The least-squares line through the means, with neither its base nor its slope below zero."""
    centred = values - values.mean()
    share = np.clip(centred @ std / (centred @ centred + 1e-9), 0, std.mean() / (values.mean() + 1e-9))
    return float(std.mean() - share * values.mean()), float(share)
