"""Sizes a box's spread on its errors in time that it had not seen, and writes the box as a graph.

The spread grows with the concentration, with the distance from the training data and with each missing input. A
model's own posterior variance is added to it:

    std² = (base + share * value)² * (1 + novelty + harm of missing inputs) + posterior variance
"""

from dataclasses import dataclass, replace
from math import hypot

import numpy as np
from onnx import TensorProto

from firmware_bridge.block import Floats
from firmware_bridge.times import HOUR, Duration
from models.estimates import COVERAGE, INTERVAL_STDS
from models.training.data.table import Examples
from models.training.estimators.model import Model
from models.training.onnx.graph import Graph

GROWING_SHARES = (0.2, 0.4, 0.6, 0.8)  # tried for the part of the spread at the mean that grows with the value
# The weeks after a co-location differ from it more than its own weeks do from one another, and cells drift.
LATER_WIDENS_PM = 1.1
LATER_WIDENS_GAS = 1.25
GAIN_DRIFT = 0.2  # the core adds this to the spread as the calibration ages
HOURS_WIDEN = 1.5  # errors of single hours, against those of the daily means that a daily reference shows
LEAST_SHARE_OF_VALUE = 0.08  # a lucky validation must not promise more than such sensors can give
LEAST_BASE = 0.01  # of the mean value, so that an interval never closes
BEYOND_SHARE = 0.5  # of the part of a value that lies above every reference value in training
NOVELTY_WIDENS = 0.08  # in variance, for each unit of a secondary input's z² between these two
USUAL_SIGMAS = 2.0
MOST_SIGMAS = 4.5
HARM_EXAMPLES = 200  # enough to measure what a missing input costs
MISSING_WIDENS = 0.1  # in variance, besides the measured harm


@dataclass(frozen=True)
class Spread:
    base: float
    share: float

    @classmethod
    def sized(cls, target: str, y: Floats, predicted: Floats) -> "Spread":
        """Of the lines in the value that hold 90 % of these errors, the one with the best interval score."""
        value = predicted.clip(0)
        errors = np.abs(value - y)
        level = value.mean() + 1e-9
        coverage = min(COVERAGE * (1 + 1 / len(y)), 1)  # the conformal allowance for a small sample
        choices = []
        for growing in GROWING_SHARES:
            shape = 1 - growing + growing * value / level
            size = np.quantile(errors / shape, coverage)
            half_width = size * shape
            score = np.mean(half_width + (errors - half_width).clip(0) / (1 - COVERAGE))
            choices.append((score, size * (1 - growing), size * growing / level))
        _, base, share = min(choices)
        later_widens = LATER_WIDENS_PM if target.startswith("pm") else LATER_WIDENS_GAS
        to_std = later_widens / INTERVAL_STDS
        return cls(max(to_std * base, LEAST_BASE * level), max(to_std * share, LEAST_SHARE_OF_VALUE))

    def for_hours(self, averaging: Duration) -> "Spread":
        """Published intervals are for an hour. Between an hour and a day, errors shrink as a power of the time."""
        factor = float(HOURS_WIDEN ** (np.log(max(averaging / HOUR, 1)) / np.log(24)))
        return Spread(factor * self.base, factor * self.share)

    def together_with(self, other: "Spread") -> "Spread":
        """Of two errors that are independent."""
        return Spread(hypot(self.base, other.base), hypot(self.share, other.share))

    def at_least(self, other: "Spread") -> "Spread":
        return Spread(max(self.base, other.base), max(self.share, other.share))

    def at(self, predicted: Floats) -> Floats:
        std: Floats = self.base + self.share * predicted.clip(0)
        return std


def export(model: Model, spread: Spread, examples: Examples) -> bytes:
    """The box as an ONNX graph with the outputs `mean` and `std`."""
    spread = spread.for_hours(examples.averaging)
    graph = Graph()
    scaler = model.scaler
    scaled = scaler(graph)
    mean, variance = model.head(scaled.z)

    # In units of `share`: level below zero, then rising with the value, and more steeply above all that it has seen.
    steeper = BEYOND_SHARE / spread.share
    highest_seen = max(examples.y.max(), 0)
    steep_line = mean * (1 + steeper) - steeper * highest_seen
    size = mean.op("Max", 0, steep_line) + spread.base / spread.share

    # The factor of share² turns `size` back into µg/m³, without a node of its own.
    unit = spread.share**2
    is_secondary = scaler.current & (np.array(scaler.names) != examples.key)
    novelty = np.where(is_secondary, NOVELTY_WIDENS, 0)
    for_novelty = (scaled.z * scaled.z).op("Clip", USUAL_SIGMAS**2, MOST_SIGMAS**2) @ (unit * novelty)
    for_gaps = scaled.gaps.op("Cast", to=TensorProto.FLOAT) @ (unit * _harm_of_gaps(model, spread, examples))
    constant = unit * (1 - USUAL_SIGMAS**2 * novelty.sum())
    widening = graph.op("Sum", for_novelty, for_gaps, constant)

    if variance is None:
        return graph.export(mean=mean, std=size * widening.op("Sqrt"))
    return graph.export(mean=mean, std=(size * size * widening + variance).op("Sqrt"))


def _harm_of_gaps(model: Model, spread: Spread, examples: Examples) -> Floats:
    """For each column, the variance that its absence adds, as a share of the usual."""
    sample = examples.rows(slice(None, None, 1 + len(examples) // HARM_EXAMPLES))
    with_all = model.predict(sample)
    harms = np.zeros(len(model.scaler.inputs))
    for column, spec in enumerate(model.scaler.inputs):
        if not spec.optional:
            continue
        blanked = sample.x | {spec.name: np.full(len(sample), np.nan)}
        without = model.predict(replace(sample, x=blanked))
        harms[column] = np.mean(((without - with_all) / spread.at(with_all)) ** 2)
        if not spec.span_s:
            harms[column] += MISSING_WIDENS
    return harms
