"""Sizes a box's spread on its errors in time that it had not seen, and writes the box as a graph.

The spread grows with the concentration, with the distance from the training data and with each missing input. A
model's own posterior variance is added to it.
"""

from dataclasses import dataclass, replace

import numpy as np
from onnx import TensorProto

from firmware_bridge.block import Floats
from models.estimates import INTERVAL_STDS
from models.training.data.table import Examples
from models.training.estimators.model import Model
from models.training.onnx.graph import Graph

COVERAGE = 0.9
# The weeks after a co-location differ from it more than its own weeks do from one another, and cells drift.
LATER_WIDENS_DUST, LATER_WIDENS_GAS = 1.15, 1.35
LEAST_SHARE_OF_VALUE = 0.08
BEYOND_SHARE = 0.4  # of the part of a value that lies above every reference value in training
NOVELTY_WIDENS = 0.08  # in variance, for each unit of a secondary input's z² between these two
USUAL_SIGMAS, MOST_SIGMAS = 2.0, 4.5
MISSING_WIDENS = 0.1  # in variance, besides the measured harm


@dataclass(frozen=True)
class Spread:
    base: float
    share: float

    @classmethod
    def sized(cls, target: str, y: Floats, predicted: Floats) -> "Spread":
        """Of the lines in the value that hold 90 % of these errors, the one with the best interval score."""
        value = predicted.clip(0)
        errors, level = np.abs(value - y), value.mean() + 1e-9
        coverage = min(COVERAGE * (1 + 1 / len(y)), 1)
        choices = []
        for growing in (0.2, 0.4, 0.6, 0.8):
            shape = 1 - growing + growing * value / level
            size = np.quantile(errors / shape, coverage)
            score = np.mean(size * shape + (errors - size * shape).clip(0) / (1 - COVERAGE))
            choices.append((score, size * (1 - growing), size * growing / level))
        later = LATER_WIDENS_DUST if target.startswith("pm") else LATER_WIDENS_GAS
        base, share = later / INTERVAL_STDS * np.array(min(choices)[1:])
        return cls(max(base, 0.01 * level), max(share, LEAST_SHARE_OF_VALUE))

    def at_least(self, other: "Spread") -> "Spread":
        return Spread(max(self.base, other.base), max(self.share, other.share))

    def at(self, predicted: Floats) -> Floats:
        std: Floats = self.base + self.share * predicted.clip(0)
        return std


def export(model: Model, spread: Spread, table: Examples) -> bytes:
    graph, scaler = Graph(), model.scaler
    scaled = scaler(graph)
    mean, variance = model.head(scaled.z)
    # In units of `share`: level below zero, then rising with the value, and more steeply above all that it has seen.
    steeper = BEYOND_SHARE / spread.share
    size = mean.op("Max", 0, mean * (1 + steeper) - steeper * max(table.y.max(), 0)) + spread.base / spread.share
    novelty = NOVELTY_WIDENS * (scaler.current & (np.array(scaler.names) != table.key))
    unit = spread.share**2
    widening = graph.op(
        "Sum",
        (scaled.z * scaled.z).op("Clip", USUAL_SIGMAS**2, MOST_SIGMAS**2) @ (unit * novelty),
        scaled.gaps.op("Cast", to=TensorProto.FLOAT) @ (unit * _harm_of_gaps(model, spread, table)),
        unit * (1 - USUAL_SIGMAS**2 * novelty.sum()),
    )
    std = size * widening.op("Sqrt") if variance is None else (size * size * widening + variance).op("Sqrt")
    return graph.export(mean=mean, std=std)


def _harm_of_gaps(model: Model, spread: Spread, table: Examples) -> Floats:
    """For each column, the variance that its absence adds, as a share of the usual."""
    table = table.rows(slice(None, None, 1 + len(table) // 200))
    whole, harms = model.predict(table), []
    for spec in model.scaler.inputs:
        if spec.optional:
            without = model.predict(replace(table, x=table.x | {spec.name: np.full(len(table), np.nan)}))
            harms.append(np.mean(((without - whole) / spread.at(whole)) ** 2) + MISSING_WIDENS * (not spec.span_s))
        else:
            harms.append(0.0)
    return np.array(harms)
