"""A robust Kalman filter whose coefficients each wander about zero, at a pace of their own.

It works in units of the terms, so the size of the errors does not matter to it: only their proportions do.
"""

from dataclasses import dataclass, replace
from math import exp

import numpy as np

from firmware_bridge.block import Floats

HUBER, REDESCENDS = 2.5, 4.0  # in typical surprises, and in multiples of HUBER
SURPRISES_REMEMBERED, LEAST_SURPRISES = 200, 6
FRESH_HOURS, FADING_HOURS, LASTING_SHARE = 7 * 24, 14 * 24, 0.7


@dataclass(frozen=True)
class Filter:
    lifetimes: Floats  # hours
    mean: Floats
    covariance: Floats
    hour: int = 0  # of the last value learnt
    count: int = 0
    surprise: float = 0.0  # the typical size of a standardised innovation
    top: float = 0.0  # the highest uncorrected value that it has learnt from

    @classmethod
    def blank(cls, lifetimes: Floats) -> "Filter":
        return cls(lifetimes, np.zeros(len(lifetimes)), np.eye(len(lifetimes)))

    def coefficients(self, hour: int) -> Floats:
        """Weeks after the last reference value a part of the correction did better than all of it."""
        age = max(hour - self.hour - FRESH_HOURS, 0)
        return self.mean * self._kept(hour) * (LASTING_SHARE + (1 - LASTING_SHARE) * exp(-age / FADING_HOURS))

    def learnt(self, hour: int, terms: Floats, residual: float, noise: float, level: float) -> "Filter":
        kept = self._kept(hour)
        mean, covariance = self.mean * kept, self.covariance * np.outer(kept, kept)
        covariance.flat[:: len(kept) + 1] += 1 - kept**2
        shared = covariance @ terms
        error, variance = residual - float(terms @ mean), float(terms @ shared) + noise**2
        surprise = abs(error) / variance**0.5
        if self.count >= LEAST_SURPRISES:
            excess = surprise / (HUBER * self.surprise + 1e-9)
            variance *= max(excess, 1) * max(excess / REDESCENDS, 1)
            surprise = min(surprise, REDESCENDS * self.surprise + 1e-3)
        scaled = shared / variance**0.5
        covariance -= np.outer(scaled, scaled)
        return replace(
            self,
            mean=mean + shared * (error / variance),
            covariance=covariance,
            hour=hour,
            count=self.count + 1,
            surprise=self.surprise + (surprise - self.surprise) / min(self.count + 1, SURPRISES_REMEMBERED),
            top=max(self.top, level),
        )

    def _kept(self, hour: int) -> Floats:
        kept: Floats = np.exp(-max(hour - self.hour, 0) / self.lifetimes)
        return kept
