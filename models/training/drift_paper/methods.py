"""The paper's remedies for a drifting node, each of which makes a new calibration. They need the `train` extra."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from firmware_bridge.arrays import median
from firmware_bridge.block import Block, Floats, Ints, join
from firmware_bridge.errors import InputError
from firmware_bridge.means import coarsen, every, whole_periods
from firmware_bridge.progress import counting
from firmware_bridge.recording import Recording, Windows, in_pieces
from firmware_bridge.reference import ReferenceValue, station_of_each
from firmware_bridge.times import EVER, HOUR, WEEK, Period, Time
from models.calibration.folder import Calibration
from models.calibration.registry import Registry
from models.core import Core
from models.evaluation import metrics
from models.repair.reference import outside
from models.repair.refit.trial import RefitRequest
from models.training.drift_paper.stacking import stack
from models.training.fit import fit
from models.training.options import BLACK_KINDS, WHITE_KINDS, TrainOptions
from models.training.refit import refit_data

AROUND_ALERT = {"last": (-WEEK, 0), "mixed": (-WEEK // 2, WEEK // 2), "next": (0, WEEK)}
LARGEST_WEIGHT = 20.0
LEAST_WEEK_HOURS = 48
WARM_UP = 2 * WEEK  # the longest that an input looks back
LEAST_SHARE = 0.5  # of an hour
MOST_KERNELS = 2000


class HourlyPredictions(NamedTuple):
    time: Ints
    value: Floats
    low: Floats
    high: Floats
    white: Floats
    black: Floats


def paper_challenger(
    method: str, request: RefitRequest, past: Recording, values: Iterable[ReferenceValue], registry: Registry
) -> Calibration:
    """It has the kinds of box that the node's co-location had. The general model takes all nodes at its station."""
    node = request.node
    fleet = sorted(other for other in past.nodes if registry.stays(other) == request.stays)
    nodes, reference, options = refit_data(request, in_pieces([past.for_nodes(fleet)]), values)
    colocation = Period(-EVER, request.alert - WEEK)
    manifests = (calibration.manifest for calibration in registry.fallbacks[node, request.target])
    first = next((manifest for manifest in manifests if manifest.basis == "colocation"), None)
    if first:
        colocation = first.trained_period or colocation
        if first.white.kind in WHITE_KINDS:
            options = replace(options, white=first.white.kind)
        if first.black.kind in BLACK_KINDS:
            options = replace(options, black=first.black.kind)
    return Paper(nodes, reference, request.target, options, request.alert, colocation).fit(method, [node])[node]


@dataclass(frozen=True)
class Paper:
    """`alert` is when drift was declared, and `colocation` what the first calibration was trained on."""

    nodes: Windows
    reference: Block
    target: str
    options: TrainOptions
    alert: Time
    colocation: Period

    def fit(self, method: str, wanted: Sequence[str]) -> dict[str, Calibration]:
        if method in AROUND_ALERT:
            start, end = (self.alert + offset for offset in AROUND_ALERT[method])
            return fit(self.nodes.for_nodes(wanted), self.reference.between(start, end), self.target, self.options)
        if method == "general":
            general = self._general()
            return {node: self._scored_on(node, general) for node in self._counting("scoring", wanted)}
        weighted = self._weighted(wanted)
        if method == "weighted":
            return weighted
        general = self._general()
        return {node: self._stacked(node, general, weighted[node]) for node in self._counting("stacking", weighted)}

    @property
    def _last_week(self) -> Period:
        return Period(self.alert - WEEK, self.alert)

    def _counting(self, task: str, nodes: Collection[str]) -> Iterator[str]:
        yield from counting(task, nodes, self.options.progress)
        self.options.progress("", 1)

    def _colocated(self, nodes: Windows, options: TrainOptions) -> dict[str, Calibration]:
        return fit(nodes, self.reference.between(*self.colocation), self.target, options)

    def _general(self) -> Calibration:
        """One model for all, fitted to the median of each field over the fleet."""
        if len(self.nodes.nodes) == 1:
            self.options.say("with one node, the general model is that node's own")
        pieces = in_pieces([self.nodes], self.colocation.start - WARM_UP, self.colocation.end)
        return self._colocated(Recording.of(map(self._median, pieces)), self.options)["general"]

    def _median(self, fleet: Block) -> Block:
        there = np.array([outside(fleet.time, self.options.excluded.get(node, ())) for node in fleet.nodes])
        fields = {name: median(np.where(there, values, np.nan))[None] for name, values in fleet.fields.items()}
        samples = fleet.samples.sum(axis=0, keepdims=True)
        return Block(("general",), fleet.time, fleet.duration.max(keepdims=True), samples, fields)

    def _scored_on(self, node: str, general: Calibration) -> Calibration:
        """The fleet's median is no node, and its scores say nothing of one that reads far from the median."""
        predicted = self._predicted(node, general, self.colocation)
        truth = self._truth(node, predicted.time)
        paired = ~np.isnan(truth + predicted.value)
        if not paired.any():
            raise InputError(f"{node} shares no hour with the reference; choose the other nodes with --node")
        truth, value = truth[paired], predicted.value[paired]
        scores = {
            "mae": metrics.mae(truth, value),
            "bias": metrics.bias(truth, value),
            "white_mae": metrics.mae(truth, predicted.white[paired]),
            "coverage": metrics.coverage(truth, predicted.low[paired], predicted.high[paired]) / 100,
            "examples": len(truth),
        }
        scores = {name: round(score, 3) for name, score in scores.items()}
        note = "The fleet's model, scored on this node's hourly means over the co-location."
        return general.with_manifest(scores=scores, node=node, note=note)

    def _weighted(self, wanted: Sequence[str]) -> dict[str, Calibration]:
        """The co-location again, weighted to look like the week before the alert. That week needs no reference."""
        nodes = self.nodes.for_nodes(wanted)
        weights: dict[str, tuple[Ints, Floats]] = {}
        unweighted = self._colocated(nodes, replace(self.options, say=lambda _: None))
        for node in self._counting("weighting", unweighted):
            own = unweighted[node]
            lately = self._predicted(node, own, self._last_week).value
            if np.count_nonzero(~np.isnan(lately)) < LEAST_WEEK_HOURS:
                raise InputError(
                    f"{node}: weighting needs {LEAST_WEEK_HOURS} hours of its data in the week before the alert"
                )
            hours = self._predicted(node, own, self.colocation).time
            weights[node] = hours, density_ratio(self._truth(node, hours), lately)
        options = replace(self.options, weights=lambda node, time: np.interp(time, *weights[node]))
        return self._colocated(nodes.for_nodes(list(weights)), options)

    def _stacked(self, node: str, general: Calibration, own: Calibration) -> Calibration:
        by_general = self._predicted(node, general, self._last_week)
        by_own = self._predicted(node, own, self._last_week)
        boxes = np.array([[by_general.white, by_own.white], [by_general.black, by_own.black]])
        truth = self._truth(node, by_own.time)
        usable = ~np.isnan(boxes.sum(axis=(0, 1)) + truth)
        if usable.sum() < LEAST_WEEK_HOURS:
            raise InputError(
                f"{node}: stacking needs {LEAST_WEEK_HOURS} hours of reference in the week before the alert"
            )
        return stack(general, own, boxes[:, :, usable], truth[usable], int(by_own.time[-1]) + HOUR)

    def _predicted(self, node: str, calibration: Calibration, period: Period) -> HourlyPredictions:
        core = Core(Registry.serving({node: calibration}))
        names = HourlyPredictions._fields[1:]

        def predicted() -> Iterator[Block]:
            for block in in_pieces([self.nodes.for_nodes([node])], period.start - WARM_UP, period.end):
                if estimates := core.step(block).estimates.get(self.target):
                    yield replace(block, fields={name: getattr(estimates, name) for name in names}, flags={})

        parts = [coarsen(block, HOUR, LEAST_SHARE) for block in whole_periods(predicted(), every(HOUR))]
        if not parts:
            raise InputError(f"{node} has no data for {self.target} before the alert")
        hourly = join(parts).between(*period)
        return HourlyPredictions(hourly.time, *(hourly.fields[name][0] for name in names))

    def _truth(self, node: str, hours: Ints) -> Floats:
        station = station_of_each([node], self.reference, self.target)
        hourly = coarsen(station, HOUR, LEAST_SHARE)
        known = dict(zip(hourly.time.tolist(), hourly.fields[self.target][0].tolist(), strict=True))
        truth = np.array([known.get(hour, np.nan) for hour in hours.tolist()])
        return np.where(outside(hours, self.options.excluded.get(node, ()), HOUR), truth, np.nan)


def density_ratio(trained: Floats, lately: Floats) -> Floats:
    """At each of `trained`: the density of `lately` over its own, by Gaussian kernels. The mean is 1."""
    known = trained[~np.isnan(trained)]
    known = known[:: 1 + len(known) // MOST_KERNELS]
    width = 1.06 * known.std() * len(known) ** -0.2 + 1e-6  # Silverman's rule

    def density(sample: Floats) -> Floats:
        result: Floats = np.exp(-0.5 * ((trained[:, None] - sample) / width) ** 2).mean(axis=1)
        return result

    weights = density(lately[~np.isnan(lately)]) / (density(known) + 1e-12)
    weights = weights.clip(1 / LARGEST_WEIGHT, LARGEST_WEIGHT)
    result: Floats = np.nan_to_num(weights / np.nanmean(weights), nan=1.0)
    return result
