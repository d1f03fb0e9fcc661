"""Named terms of a regression, each a product of two clipped linear signals, so that any number take a few nodes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from firmware_bridge.block import Floats
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor

_UNBOUNDED = 1e30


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
        return cls(scaler, np.eye(len(scaler.names))[column] * scaler.scale[column], scaler.centre[column])

    @classmethod
    def one(cls, scaler: Scaler) -> "Signal":
        return cls(scaler, np.zeros(len(scaler.names)), 1.0)

    @property
    def values(self) -> Floats:
        """In training."""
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

    def standard(self) -> "Signal":
        return self.centred() / self.spread

    @property
    def spread(self) -> float:
        spread = float(self.values.std())
        return spread if spread > 1e-9 else 1.0

    def clipped(self, low: float = -_UNBOUNDED, high: float = _UNBOUNDED) -> "Signal":
        return replace(self, low=low, high=high)

    def held(self, margin: float = 0.0) -> "Signal":
        """Kept within `margin` of its range in training."""
        low, high = np.quantile(self.values, [0.005, 0.995])
        return self.clipped(low - margin, high + margin)

    def on_inputs(self) -> dict[str, float]:
        return {name: c for name, c in self.scaler.on_inputs(self.offset, self.weights).items() if c}


@dataclass(frozen=True)
class Term:
    group: str  # validation may leave out any group but "line"
    signal: Signal
    doubt: float  # the prior's standard deviation
    expected: float = 0.0  # and its mean
    times: Signal | None = None

    @property
    def factors(self) -> tuple[Signal, Signal]:
        return self.signal, self.times or Signal.one(self.signal.scaler)


def stacked(z: Tensor, signals: Sequence[Signal]) -> Tensor:
    linear = z.affine(np.column_stack([s.weights for s in signals]), [s.offset for s in signals])
    return linear.clip([s.low for s in signals], [s.high for s in signals])


def design(z: Tensor, terms: Sequence[Term]) -> Tensor:
    firsts, seconds = zip(*(term.factors for term in terms), strict=True)
    return stacked(z, firsts) * stacked(z, seconds) if any(term.times for term in terms) else stacked(z, firsts)


def on_inputs(terms: Sequence[Term], coefficients: Floats) -> dict[str, float]:
    """The sum of the terms multiplied out, as it holds where nothing is clipped."""
    total: Counter[str] = Counter()
    for term, coefficient in zip(terms, coefficients.tolist(), strict=True):
        first, second = (factor.on_inputs() for factor in term.factors)
        for one, a in first.items():
            for other, b in second.items():
                name = "*".join(sorted(name for name in (one, other) if name != "intercept")) or "intercept"
                total.update({name: coefficient * a * b})
    return dict(total)
