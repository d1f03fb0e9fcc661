"""New calibrations for a drifting node: the default refit, and the methods of "Concept Drift Mitigation in Low-Cost Air
Quality Monitoring Networks". `train`, `replay` and the daemon's child all come here. Needs the `train` extra."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from firmware_bridge.block import Block, Floats, Ints
from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.means import coarsen
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, EVER, HOUR, WEEK
from models.calibration.folder import Calibration
from models.calibration.registry import Registry
from models.core import Core
from models.deployment import Period, Stay
from models.repair.reference import beside_node, outside
from models.repair.refit.scheduler import LOOKS_BACK, Refit
from models.training.drift_paper.stacking import stack
from models.training.fit import fit
from models.training.options import TrainOptions

HALF_LIFE = 45 * DAY
AROUND_ALERT = {"last": (-WEEK, 0), "mixed": (-WEEK // 2, WEEK // 2), "next": (0, WEEK)}
LARGEST_WEIGHT = 20.0
LEAST_WEEK_HOURS = 48


def challenger(
    refit: Refit,
    nodes: Block,
    values: Iterable[ReferenceValue],
    stints: Sequence[Stay],
    options: TrainOptions,
    method: str = "default",
    colocation: Period = (-EVER, EVER),
) -> Calibration:
    """`nodes` may hold the others that stand beside the same station, for the general model."""
    node, left_out = refit.node, [*refit.rejected, (refit.time, EVER)]
    nodes = nodes.between(refit.since, EVER)  # the checks would take a new cell for a failed one
    reference = beside_node(node, refit.target, values, stints)
    options = replace(options, basis="repaired", excluded={node: left_out})
    if method != "default":
        return Paper(nodes, reference, refit.target, options, refit.alert, colocation).fit(method, [node])[node]
    options = replace(options, weights=lambda _, time: 0.5 ** ((refit.time - time) / HALF_LIFE))
    recent = reference.between(refit.time - LOOKS_BACK, refit.time)
    return fit(nodes.for_nodes([node]), recent, refit.target, options)[node]


@dataclass(frozen=True)
class Paper:
    """`alert` is when drift was declared, and `colocation` what the first calibration was trained on."""

    nodes: Block
    reference: Block
    target: str
    options: TrainOptions
    alert: int
    colocation: Period

    def fit(self, method: str, wanted: Sequence[str]) -> dict[str, Calibration]:
        if method in AROUND_ALERT:
            start, end = (self.alert + offset for offset in AROUND_ALERT[method])
            return fit(self.nodes.for_nodes(wanted), self.reference.between(start, end), self.target, self.options)
        if method == "general":
            return dict.fromkeys(wanted, self._general())
        weighted = self._weighted(wanted)
        if method == "weighted":
            return weighted
        general, week = self._general(), (self.alert - WEEK, self.alert)
        stacked = {}
        for node, own in weighted.items():
            hours, first = self._predicted(node, general, week)
            boxes, truth = np.stack([first, self._predicted(node, own, week)[1]], axis=1)[1:], self._truth(node, hours)
            usable = ~np.isnan(boxes.sum(axis=(0, 1)) + truth)
            if usable.sum() < LEAST_WEEK_HOURS:
                raise InputError(
                    f"{node}: stacking needs {LEAST_WEEK_HOURS} hours of reference in the week before the alert"
                )
            stacked[node] = stack(general, own, boxes[:, :, usable], truth[usable], int(hours[-1]) + HOUR)
        return stacked

    def _colocated(self, nodes: Block, options: TrainOptions) -> dict[str, Calibration]:
        return fit(nodes, self.reference.between(*self.colocation), self.target, options)

    def _general(self) -> Calibration:
        """One model for all, fitted to the median of each field over the fleet."""
        fleet = self.nodes.between(self.colocation[0] - 2 * WEEK, self.colocation[1])
        if len(fleet.nodes) == 1:
            self.options.say("with one node, the general model is that node's own")
        there = np.array([outside(fleet.time, self.options.excluded.get(node, ())) for node in fleet.nodes])
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # windows in which no node has a value
            fields = {
                name: np.nanmedian(np.where(there, values, np.nan), axis=0, keepdims=True)
                for name, values in fleet.fields.items()
            }
        samples = fleet.samples.sum(axis=0, keepdims=True)
        median = Block(("general",), fleet.time, fleet.duration.max(keepdims=True), samples, fields)
        return self._colocated(median, self.options)["general"]

    def _weighted(self, wanted: Sequence[str]) -> dict[str, Calibration]:
        """The co-location again, weighted to look like the week before the alert. That week needs no reference."""
        nodes, weights = self.nodes.for_nodes(wanted), {}
        for node, own in self._colocated(nodes, replace(self.options, say=lambda _: None)).items():
            lately = self._predicted(node, own, (self.alert - WEEK, self.alert))[1][0]
            if np.count_nonzero(~np.isnan(lately)) < LEAST_WEEK_HOURS:
                raise InputError(
                    f"{node}: weighting needs {LEAST_WEEK_HOURS} hours of its data in the week before the alert"
                )
            hours = self._predicted(node, own, self.colocation)[0]
            weights[node] = hours, density_ratio(self._truth(node, hours), lately)
        options = replace(self.options, weights=lambda node, time: _looked_up(weights, node, time))
        return self._colocated(nodes.for_nodes(list(weights)), options)

    def _predicted(self, node: str, calibration: Calibration, period: Period) -> tuple[Ints, Floats]:
        """The hours of the period, and [served, white or black, hour]: the means of the node's values in them."""
        block, registry = self.nodes.for_nodes([node]).between(period[0] - 2 * WEEK, period[1]), Registry(None)
        registry.chains = {(node, target): [calibration] * (target == self.target) for target in TARGETS}
        if not block.time.size or not (estimates := Core(registry).step(block).estimates.get(self.target)):
            raise InputError(f"{node} has no data for {self.target} before the alert")
        fields = {"value": estimates.value, "white": estimates.white, "black": estimates.black}
        hourly = coarsen(replace(block, fields=fields, flags={}), HOUR, 0.5).between(*period)
        return hourly.time, np.vstack(list(hourly.fields.values()))

    def _truth(self, node: str, hours: Ints) -> Floats:
        station = self.reference.for_nodes([node] if node in self.reference.nodes else self.reference.nodes[:1])
        hourly = coarsen(station, HOUR, 0.5)
        known = dict(zip(hourly.time.tolist(), hourly.fields[self.target][0].tolist(), strict=True))
        truth = np.array([known.get(hour, np.nan) for hour in hours.tolist()])
        return np.where(outside(hours, self.options.excluded.get(node, ()), HOUR), truth, np.nan)


def density_ratio(trained: Floats, lately: Floats) -> Floats:
    """At each of `trained`: the density of `lately` over its own, by Gaussian kernels. The mean is 1."""
    known, lately = trained[~np.isnan(trained)], lately[~np.isnan(lately)]
    known = known[:: 1 + len(known) // 2000]
    width = 1.06 * known.std() * len(known) ** -0.2 + 1e-6  # Silverman's rule
    later, former = (np.exp(-0.5 * ((trained[:, None] - s) / width) ** 2).mean(axis=1) for s in (lately, known))
    weights = (later / (former + 1e-12)).clip(1 / LARGEST_WEIGHT, LARGEST_WEIGHT)
    result: Floats = np.nan_to_num(weights / np.nanmean(weights), nan=1.0)
    return result


def _looked_up(weights: Mapping[str, tuple[Ints, Floats]], node: str, time: Ints) -> Floats:
    return np.interp(time, *weights[node])
