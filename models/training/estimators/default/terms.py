"""Named terms of a regression, each a product of two clipped linear signals, so that any number take a few nodes."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor

# Each kind of term's prior standard deviation; one that is not listed is left out. scripts/choose_priors.py writes it.
PRIOR_STDS_FILE = Path(__file__).with_name("prior_stds.json")
PRIOR_STDS: dict[str, float] = json.loads(PRIOR_STDS_FILE.read_text("utf-8"))

TRAINING_RANGE = (0.005, 0.995)  # quantiles, so that one wild value does not stretch it
LEAST_UNIT = 1e-3  # keeps a signal or a reference of zeros from being divided by
_UNBOUNDED = 1e30  # finite in single precision


@dataclass(frozen=True)
class Signal:
    """`columns @ weights + offset`, clipped. Arithmetic comes before the clipping."""

    columns: Floats  # [example, column]: in training
    weights: Floats
    offset: float = 0.0
    low: float = -_UNBOUNDED
    high: float = _UNBOUNDED

    @classmethod
    def column(cls, columns: Floats, index: int) -> "Signal":
        return cls(columns, np.eye(columns.shape[1])[index])

    @classmethod
    def of_input(cls, columns: Floats, scaler: Scaler, name: str) -> "Signal":
        """In its own units; for an input from the past, the change since then. The scaler's columns come first."""
        index = scaler.names.index(name)
        return cls.column(columns, index) * float(scaler.scale[index]) + float(scaler.centre[index])

    @classmethod
    def one(cls, columns: Floats) -> "Signal":
        return cls(columns, np.zeros(columns.shape[1]), 1.0)

    @property
    def values(self) -> Floats:
        """Its value in each training example."""
        values: Floats = (self.columns @ self.weights + self.offset).clip(self.low, self.high)
        return values

    def __add__(self, constant: float) -> "Signal":
        return Signal(self.columns, self.weights, self.offset + constant)

    def __sub__(self, other: "Signal | float") -> "Signal":
        if isinstance(other, Signal):
            return Signal(self.columns, self.weights - other.weights, self.offset - other.offset)
        return self + -other

    def __mul__(self, factor: float) -> "Signal":
        return Signal(self.columns, self.weights * factor, self.offset * factor)

    def __truediv__(self, divisor: float) -> "Signal":
        return self * (1 / divisor)

    def centred(self) -> "Signal":
        return self - float(self.values.mean())

    def standardised(self) -> "Signal":
        return self.centred() / self.std

    @property
    def std(self) -> float:
        """Its standard deviation in training, or 1 if it is constant, so that it can always be divided by."""
        std = float(self.values.std())
        return std if std > 1e-9 else 1.0

    def clipped(self, low: float = -_UNBOUNDED, high: float = _UNBOUNDED) -> "Signal":
        return replace(self, low=low, high=high)

    def within_training_range(self, margin: float = 0.0) -> "Signal":
        low, high = np.quantile(self.values, TRAINING_RANGE)
        return self.clipped(low - margin, high + margin)


@dataclass(frozen=True)
class RegressionTerm:
    kind: str  # names its prior in PRIOR_STDS
    name: str  # for people
    signal: Signal
    times: Signal | None = None
    prior_mean: float = 0.0
    largest: float = np.inf  # of its coefficient's magnitude
    is_white: bool = False  # the white box has it too
    is_essential: bool = False  # its prior is never narrowed


class Design(NamedTuple):
    """All that one kind of sensor brings to the regression."""

    columns: Callable[[Tensor], Tensor]  # from the scaler's matrix to the one that the signals are taken of
    terms: list[RegressionTerm]
    unit: float  # µg/m³ for one unit of the regression's output
    noise: Floats  # each example's error, relative to the usual
    weight: Floats
    prior_strength: float  # one hour's error resembles the next one's, so each counts for less
    floor_share: float = 0.0  # of the mean concentration, over which the black box levels off towards zero
    rbf_axes: Sequence[Signal] = ()  # they span the space in which the black box may bend


def term_values(columns: Tensor, terms: Sequence[RegressionTerm]) -> Tensor:
    """[N, term]"""
    firsts = signal_values(columns, [term.signal for term in terms])
    if not any(term.times for term in terms):
        return firsts
    return firsts * signal_values(columns, [term.times or Signal.one(term.signal.columns) for term in terms])


def signal_values(columns: Tensor, signals: Sequence[Signal]) -> Tensor:
    weights = np.column_stack([signal.weights for signal in signals])
    linear = columns.affine(weights, [signal.offset for signal in signals])
    return linear.clip([signal.low for signal in signals], [signal.high for signal in signals])
