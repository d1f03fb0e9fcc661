"""Scores of values against a reference. Each takes the reference first, skips pairs with a NaN, and is NaN itself
where too little is left. Shares are in percent."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from firmware_bridge.block import Floats


def paired(*series: Floats) -> list[Floats]:
    """The entries at which every series has a value."""
    arrays = np.broadcast_arrays(*(np.asarray(values, float) for values in series))
    present = np.isfinite(arrays).all(axis=0)
    return [values[present] for values in arrays]


def correlation(reference: Floats, values: Floats) -> float:
    """Pearson's R."""
    sums = _centred_sums(*paired(reference, values))
    return sums.xy / math.sqrt(sums.xx * sums.yy) if sums.xx * sums.yy > 0 else math.nan


def mae(reference: Floats, values: Floats) -> float:
    x, y = paired(reference, values)
    return _mean(np.abs(y - x))


def rmse(reference: Floats, values: Floats) -> float:
    x, y = paired(reference, values)
    return math.sqrt(_mean((y - x) ** 2))


def mape(reference: Floats, values: Floats, floor: float = 0.0) -> float:
    """Over the pairs whose reference is above `floor`."""
    x, y = paired(reference, values)
    return 100 * _mean(np.abs(y - x)[x > floor] / x[x > floor])


def bias(reference: Floats, values: Floats) -> float:
    """Positive where the values read too high."""
    x, y = paired(reference, values)
    return _mean(y - x)


def coverage(reference: Floats, low: Floats, high: Floats) -> float:
    x, low, high = paired(reference, low, high)
    return 100 * _mean(((low <= x) & (x <= high)).astype(float))


def least_squares(reference: Floats, values: Floats) -> tuple[float, float]:
    """The slope and intercept of the values on the reference."""
    x, y = paired(reference, values)
    sums = _centred_sums(x, y)
    slope = sums.xy / sums.xx if sums.xx > 0 else math.nan
    return slope, _mean(y) - slope * _mean(x)


@dataclass(frozen=True)
class Uncertainty:
    """The EU's relative expanded uncertainty (REU), as in the Guide to the Demonstration of Equivalence."""

    slope: float
    intercept: float
    variance: float  # the scatter about the line, less the reference's own

    def expanded(self, level: float) -> float:
        """Two standard uncertainties at that concentration, in µg/m³."""
        bias_there = self.intercept + (self.slope - 1) * level
        return 2 * math.sqrt(self.variance + bias_there**2)

    def at(self, level: float) -> float:
        """The REU."""
        return 100 * self.expanded(level) / level

    def within(self, limit: float) -> tuple[float, float] | None:
        """The concentrations between which the REU is at most `limit`; the upper one may be infinite."""
        # REU = limit is a quadratic in 1 / level.
        a = self.variance + self.intercept**2
        half_b = self.intercept * (self.slope - 1)
        c = (self.slope - 1) ** 2 - (limit / 200) ** 2
        if a == 0:
            return (0.0, math.inf) if c <= 0 else None
        discriminant = half_b**2 - a * c
        if math.isnan(discriminant) or discriminant < 0:
            return None
        larger = (-half_b + math.sqrt(discriminant)) / a
        smaller = (-half_b - math.sqrt(discriminant)) / a
        if larger <= 0:
            return None
        return 1 / larger, 1 / smaller if smaller > 0 else math.inf


def fit_uncertainty(
    reference: Floats,
    values: Floats,
    reference_uncertainty: float = 0.0,
    regression: Literal["orthogonal", "ordinary"] = "orthogonal",
) -> Uncertainty:
    """`reference_uncertainty` is the reference's standard uncertainty, in µg/m³."""
    x, y = paired(reference, values)
    sums = _centred_sums(x, y)
    if len(x) < 3 or sums.xy == 0:
        return Uncertainty(math.nan, math.nan, math.nan)
    if regression == "ordinary":
        slope = sums.xy / sums.xx
    else:
        slope = (sums.yy - sums.xx + math.hypot(sums.yy - sums.xx, 2 * sums.xy)) / (2 * sums.xy)
    intercept = _mean(y) - slope * _mean(x)
    scatter = float(np.sum((y - intercept - slope * x) ** 2)) / (len(x) - 2)
    return Uncertainty(slope, intercept, max(scatter - reference_uncertainty**2, 0.0))


class Precision(NamedTuple):
    sd: float
    cv: float
    n: int  # the times at which every unit has a value


def between_units(values: Floats) -> Precision:
    """Of [unit, time], as the US EPA defines it."""
    shared = np.array(paired(*values))
    if len(shared) < 2 or not shared.size:
        return Precision(math.nan, math.nan, 0)
    sd = math.sqrt(np.sum((shared - shared.mean(axis=0)) ** 2) / (shared.size - 1))
    level = _mean(shared)
    return Precision(sd, 100 * sd / level if level > 0 else math.nan, shared.shape[1])


def _mean(values: Floats) -> float:
    return float(values.mean()) if values.size else math.nan


class _CentredSums(NamedTuple):
    xx: float
    yy: float
    xy: float


def _centred_sums(x: Floats, y: Floats) -> _CentredSums:
    dx = _centred(x)
    dy = _centred(y)
    return _CentredSums(float(dx @ dx), float(dy @ dy), float(dx @ dy))


def _centred(values: Floats) -> Floats:
    """A constant series must give exactly zero, which subtracting its rounded mean does not."""
    from_first = values - values[:1]
    return from_first - _mean(from_first)
