"""Named terms of a regression, each a product of two clipped linear signals, so that any number take a few nodes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor

ALWAYS_KEPT = "line"  # the one group of terms that validation never leaves out
TRAINING_RANGE = (0.005, 0.995)  # quantiles, so that one wild value does not stretch it
_UNBOUNDED = 1e30  # finite in single precision


@dataclass(frozen=True)
class Signal:
    """`z @ weights + offset`, clipped. Arithmetic comes before the clipping."""

    scaler: Scaler
    weights: Floats
    offset: float = 0.0
    low: float = -_UNBOUNDED
    high: float = _UNBOUNDED

    @classmethod
    def of(cls, scaler: Scaler, name: str) -> "Signal":
        """An input in its own units; for one from the past, the change since then."""
        column = scaler.names.index(name)
        weights = np.zeros(len(scaler.names))
        weights[column] = scaler.scale[column]
        return cls(scaler, weights, scaler.centre[column])

    @classmethod
    def one(cls, scaler: Scaler) -> "Signal":
        return cls(scaler, np.zeros(len(scaler.names)), 1.0)

    @property
    def values(self) -> Floats:
        """Its value in each training example."""
        values: Floats = (self.scaler.z @ self.weights + self.offset).clip(self.low, self.high)
        return values

    def __sub__(self, other: "Signal | float") -> "Signal":
        if isinstance(other, Signal):
            return Signal(self.scaler, self.weights - other.weights, self.offset - other.offset)
        return Signal(self.scaler, self.weights, self.offset - other)

    def __mul__(self, factor: float) -> "Signal":
        return Signal(self.scaler, self.weights * factor, self.offset * factor)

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
        """Kept within `margin` of its range in training."""
        low, high = np.quantile(self.values, TRAINING_RANGE)
        return self.clipped(low - margin, high + margin)

    def on_inputs(self) -> dict[str, float]:
        """Its coefficients on the original inputs, without those that are zero."""
        coefficients = self.scaler.on_inputs(self.offset, self.weights)
        return {name: value for name, value in coefficients.items() if value}


class Prior(NamedTuple):
    """A normal prior on one coefficient."""

    group: str  # validation leaves out one group at a time
    prior_std: float
    prior_mean: float = 0.0


@dataclass(frozen=True)
class Term:
    prior: Prior
    signal: Signal
    times: Signal | None = None

    @property
    def factors(self) -> tuple[Signal, Signal]:
        return self.signal, self.times or Signal.one(self.signal.scaler)


def design(z: Tensor, terms: Sequence[Term]) -> Tensor:
    """[N, term]: the value of each term."""
    firsts, seconds = zip(*(term.factors for term in terms), strict=True)
    if any(term.times for term in terms):
        return _columns(z, firsts) * _columns(z, seconds)
    return _columns(z, firsts)


def on_inputs(terms: Sequence[Term], coefficients: Floats) -> dict[str, float]:
    """The sum of the terms multiplied out, as it holds where nothing is clipped."""
    total: dict[str, float] = {}
    for term, coefficient in zip(terms, coefficients.tolist(), strict=True):
        first, second = term.factors
        for first_name, first_slope in first.on_inputs().items():
            for second_name, second_slope in second.on_inputs().items():
                name = _product_name(first_name, second_name)
                total[name] = total.get(name, 0.0) + coefficient * first_slope * second_slope
    return total


def _columns(z: Tensor, signals: Sequence[Signal]) -> Tensor:
    weights = np.column_stack([signal.weights for signal in signals])
    linear = z.affine(weights, [signal.offset for signal in signals])
    return linear.clip([signal.low for signal in signals], [signal.high for signal in signals])


def _product_name(*factors: str) -> str:
    inputs = sorted(name for name in factors if name != "intercept")
    return "*".join(inputs) or "intercept"
