"""A robust Kalman filter over named coefficients, each of which wanders about zero at a pace of its own.

Each coefficient is an Ornstein-Uhlenbeck process: over t hours it keeps k = exp(-t / lifetime) of its value, and gains
the variance (1 − k²) × prior_std². An observation is `residual = terms · coefficients + noise`. One whose innovation is
far larger than usual has its variance raised, by Huber's rule at first and then so fast that its pull fades again.

While the innovations lean to one side, the sensor is changing faster than was assumed. The coefficients that are marked
`nimble` then gain variance in proportion, and so catch up within days.

Only the proportions of the prior and the noise matter, so the filter works in any unit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import copysign

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.times import HourNumber

REDESCENDS = 4.0  # in multiples of Huber's limit
INNOVATIONS_REMEMBERED = 200
LEAST_INNOVATIONS = 6
LEAN_REMEMBERED = 24  # innovations
USUAL_LEAN = 0.3  # in typical innovations; chance gives about this much
LARGEST_LEAN = 3.0  # of one innovation
NIMBLENESS = 0.3  # of the prior variance, for each observation and unit of lean


@dataclass(frozen=True, eq=False)
class Dynamics:
    """What is assumed of the coefficients."""

    names: tuple[str, ...]
    prior_std: Floats
    lifetimes: Floats  # hours
    huber_limit: float  # in typical innovations
    nimble: Mask | bool = False

    def kept(self, hours: float | Floats | Ints) -> Floats:
        """[coefficient], or [row, coefficient] for a column of hours."""
        share: Floats = np.exp(-np.maximum(hours, 0) / self.lifetimes)
        return share

    def transition(self, hours: int) -> tuple[Floats, Floats, Floats]:
        """What the means and the covariances keep, and the variance that is gained."""
        kept = self.kept(hours)
        return kept, np.outer(kept, kept), np.diag((1 - kept**2) * self.prior_std**2)

    @cached_property
    def hourly_transition(self) -> tuple[Floats, Floats, Floats]:
        return self.transition(1)

    @cached_property
    def gained_by_lean(self) -> Floats:
        return np.diag(NIMBLENESS * self.prior_std**2 * self.nimble)


@dataclass
class KalmanFilter:
    dynamics: Dynamics = field(repr=False)
    mean: Floats
    covariance: Floats
    hour: HourNumber = 0  # of the last observation
    count: int = 0
    hours_learnt: int = 0  # a reference value may last many
    typical_innovation: float = 0.0  # standardised
    highest_level: float = 0.0  # the highest calibrated value that it has learnt from
    lean: float = 0.0  # the running mean of the innovations, in typical ones

    @classmethod
    def from_prior(cls, dynamics: Dynamics) -> "KalmanFilter":
        return cls(dynamics, np.zeros(len(dynamics.names)), np.diag(dynamics.prior_std**2))

    def copy(self) -> "KalmanFilter":
        return replace(self, mean=self.mean.copy(), covariance=self.covariance.copy())

    def with_dynamics(self, dynamics: Dynamics) -> "KalmanFilter":
        """Coefficients carry over by name. New ones start from their prior."""
        fresh = KalmanFilter.from_prior(dynamics)
        shared = [name for name in dynamics.names if name in self.dynamics.names]
        here, there = _positions(self.dynamics.names, shared), _positions(dynamics.names, shared)
        fresh.mean[there] = self.mean[here]
        fresh.covariance[np.ix_(there, there)] = self.covariance[np.ix_(here, here)]
        return replace(self, dynamics=dynamics, mean=fresh.mean, covariance=fresh.covariance)

    def reset(self, which: Mask) -> None:
        """These coefficients go back to their prior."""
        self.mean = np.where(which, 0, self.mean)
        self.covariance = self.covariance * np.outer(~which, ~which) + np.diag(which * self.dynamics.prior_std**2)

    def update(self, hour: HourNumber, terms: Floats, residual: float, noise: float, level: float, length: int) -> None:
        """`mean` is replaced, never changed in place, so callers may keep it."""
        passed = hour - self.hour
        kept, covariance_kept, gained = (
            self.dynamics.hourly_transition if passed == 1 else self.dynamics.transition(passed)
        )
        mean = self.mean * kept
        self.covariance *= covariance_kept
        self.covariance += gained
        if abs(self.lean) > USUAL_LEAN:
            self.covariance += (abs(self.lean) - USUAL_LEAN) * self.dynamics.gained_by_lean

        shared = self.covariance.dot(terms)
        innovation = residual - float(terms.dot(mean))
        variance = float(terms.dot(shared)) + noise**2
        size = abs(innovation) / variance**0.5
        if self.count >= LEAST_INNOVATIONS:
            leaning = copysign(min(size / (self.typical_innovation + 1e-9), LARGEST_LEAN), innovation)
            self.lean += (leaning - self.lean) / LEAN_REMEMBERED
            excess = size / (self.dynamics.huber_limit * self.typical_innovation + 1e-9)
            variance *= max(excess, 1) * max(excess / REDESCENDS, 1)
            size = min(size, REDESCENDS * self.typical_innovation + 1e-3)

        gain = shared / variance
        self.mean = mean + gain * innovation
        self.covariance -= gain[:, None] * shared
        self.hour = hour
        self.count += 1
        self.hours_learnt += length
        self.typical_innovation += (size - self.typical_innovation) / min(self.count, INNOVATIONS_REMEMBERED)
        self.highest_level = max(self.highest_level, level)


def _positions(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    return [names.index(name) for name in wanted]
