"""A reference made of other nodes' corrected values: one calibrated node's, or the median of all that stood together.

What is fitted to it can be no surer than those values were, so it inherits their interval.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firmware_bridge.arrays import median
from firmware_bridge.block import Block, Mask, join
from firmware_bridge.errors import InputError
from firmware_bridge.flags import Effect
from firmware_bridge.recording import Windows
from firmware_bridge.validity import affected
from models.calibration.folder import Calibration
from models.calibration.manifest import Parent
from models.estimates import INTERVAL_STDS, Estimates, anchored
from models.outcome import Outcome
from models.training.options import Inheritance

LEAST_NODES_FOR_MEDIAN = 3  # of two, neither can be called the odd one


class NodesAsReference(NamedTuple):
    reference: Block
    inheritance: Inheritance


def from_golden_node(outcomes: Iterable[Outcome], target: str, windows: Windows) -> NodesAsReference:
    """`windows` are that node's, and `outcomes` what the core makes of them."""
    (node,) = windows.nodes
    stand_in = _StandIn(node, target)
    for outcome in outcomes:
        estimates, usable = _usable(outcome, target)
        stand_in.add(outcome.block, estimates, usable & anchored(estimates.calibrations, estimates.served))
    if not stand_in.served:
        raise InputError(
            f"{node} has no values of {target} from a calibration of its own, and a stock curve is no reference; give "
            "its calibration with --models, or use --harmonise to make the nodes agree without one"
        )
    reference, inheritance = stand_in.as_reference()
    calibration, *others = (calibration for _, calibration in stand_in.served)
    return NodesAsReference(reference, replace(inheritance, golden=None if others else (calibration, windows)))


def from_median(outcomes: Iterable[Outcome], target: str) -> NodesAsReference:
    stand_in = _StandIn("/median", target)
    for outcome in outcomes:
        estimates, usable = _usable(outcome, target)
        stand_in.add(outcome.block, estimates, usable & (usable.sum(axis=0) >= LEAST_NODES_FOR_MEDIAN))
    if not stand_in.served:
        raise InputError(f"a median needs {LEAST_NODES_FOR_MEDIAN} nodes with values of {target} at the same times")
    return stand_in.as_reference()


def _usable(outcome: Outcome, target: str) -> tuple[Estimates, Mask]:
    estimates = outcome.estimates.get(target) or Estimates.blank(outcome.block.shape)
    spoilt = affected(replace(outcome.block, flags=outcome.flags), target, Effect.SPOILS_LEARNING)
    return estimates, ~np.isnan(estimates.value) & ~spoilt


class _StandIn:
    """The median of the usable values, and what they rest on, gathered block by block."""

    def __init__(self, name: str, target: str) -> None:
        self.served: dict[tuple[str, Calibration], None] = {}  # each node, with each calibration that it was used with
        self._name = name
        self._target = target
        self._parts: list[Block] = []
        self._duration = 0
        self._products = np.zeros((3, 3))  # summed, of each two of: one, the value, and its standard deviation

    def add(self, block: Block, estimates: Estimates, usable: Mask) -> None:
        values = median(np.where(usable, estimates.value, np.nan))[None]
        samples = usable.any(axis=0, keepdims=True).astype(int)
        self._parts.append(Block((self._name,), block.time, block.duration[:1], samples, {self._target: values}))
        self._duration = int(block.duration[usable.any(axis=1)].max(initial=self._duration))
        for node, served, is_usable in zip(block.nodes, estimates.served, usable, strict=True):
            self.served |= dict.fromkeys((node, estimates.calibrations[at]) for at in np.unique(served[is_usable]))
        upward = np.array([each.manifest.upward for each in estimates.calibrations])[estimates.served[usable]]
        std = (estimates.high - estimates.value)[usable] / upward / INTERVAL_STDS
        series = np.array([np.ones(len(std)), estimates.value[usable], std])
        self._products += series @ series.T

    def as_reference(self) -> NodesAsReference:
        manifests = [calibration.manifest for _, calibration in self.served]
        base, share = self._std_line()
        inheritance = Inheritance(
            parents=[Parent(node=node, calibration=each.id, basis=each.manifest.basis) for node, each in self.served],
            base=base,
            share=share,
            upward=max(manifest.upward for manifest in manifests),
            is_validated=all(manifest.is_anchored for manifest in manifests),
        )
        return NodesAsReference(replace(join(self._parts), duration=np.array([self._duration])), inheritance)

    def _std_line(self) -> tuple[float, float]:
        """Least squares of the standard deviation on the value, with neither its base nor its slope below zero."""
        count = self._products[0, 0]
        (_, mean_value, mean_std), (_, mean_square, mean_product), _ = self._products / count
        slope = (mean_product - mean_value * mean_std) / (mean_square - mean_value**2 + 1e-9)
        share = np.clip(slope, 0, mean_std / (mean_value + 1e-9))
        return float(mean_std - share * mean_value), float(share)
