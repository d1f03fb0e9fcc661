"""Moment matching against a station that is nearby but breathes other air.

Two sites differ by half or more, and the gap moves with the season. So the default leaves the gap alone and corrects
only a step in it that shows in both moments, lasts, and is clearly larger than its wanderings. A day counts by how
well the two followed each other, which marks well-mixed air without a wind vane or a time zone.
"""

from dataclasses import dataclass, field

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats

BEFORE_DAYS, AFTER_DAYS = 150, 42
LEAST_BEFORE, LEAST_AFTER, SETTLED_AFTER = 14, 10, 35
LEAST_STEP, STANDARD_ERRORS, HOLDS_FROM = 0.28, 2.0, 0.7  # the step is a logarithm
LARGEST_GAIN = 4.0
LEAST_HOURS, PLENTY = 12, 20.0  # in a day; µg/m³ above which a day's ratio gets no surer
WELL_MIXED, UNRELATED = 0.6, 0.2  # a day's correlation


@dataclass
class Remote:
    """The correction is `gain × signal + offset`, where the signal is one that is zero in clean air."""

    days: Floats = field(default_factory=lambda: np.zeros((3, BEFORE_DAYS + AFTER_DAYS)))  # weight, two log ratios
    day: int = 0
    settled: float = 0.0  # the logarithm of the steps that are no longer in doubt
    step: float = 0.0
    gain: float = 0.0
    offset: float = 0.0
    halted: bool = False

    def start_afresh(self, keep_step: bool) -> None:
        self.settled, self.step, self.halted = self.settled + self.step * keep_step, 0.0, False
        self.days[:] = 0

    def follow_steps(self, day: int, signal: Floats, value: Floats, station: Floats) -> None:
        """The arrays are [day, hour] for the days just before `day`."""
        (own, own_swing), (other, other_swing), correlation = _daily_moments(signal, station)
        with np.errstate(divide="ignore", invalid="ignore"):
            weight = correlation.clip(0.1) ** 2 * np.sqrt(own.clip(0, PLENTY) * other.clip(0, PLENTY))
            fresh = np.array([weight, np.log(own / other), np.log(own_swing / other_swing)])
        passed = min(max(day - self.day, 0), self.days.shape[1])
        self.days, self.day = np.hstack([self.days[:, passed:], np.zeros((3, passed))]), day
        self.days[:, -len(weight) :] = np.where(np.isfinite(fresh).all(axis=0) & (correlation > 0), fresh, 0)

        week = correlation[~np.isnan(correlation)][-7:]
        self.halted = len(week) >= 5 and bool(np.median(week) < UNRELATED)
        if not self.halted:
            self._find_step()
        factor = np.exp(self.settled + self.step).clip(1 / LARGEST_GAIN, LARGEST_GAIN)
        if (slope := _slope(signal, value)) > 0:
            self.gain = float((factor - 1) * slope)

    def match_moments(self, value: Floats, station: Floats) -> None:
        """The plain method: give the value the station's mean and spread over the last week's well-mixed days."""
        mixed = np.flatnonzero(_daily_moments(value, station)[2] > WELL_MIXED)[-7:]
        if len(mixed) >= 3:
            paired = ~np.isnan(value[mixed] + station[mixed])
            own, other = value[mixed][paired], station[mixed][paired]
            factor = np.clip(other.std() / own.std(), 1 / LARGEST_GAIN, LARGEST_GAIN)
            self.gain, self.offset = float(factor - 1), float(other.mean() - factor * own.mean())

    def _find_step(self) -> None:
        weight, ratios = self.days[0], self.days[1:]
        sums = np.cumsum(np.vstack([weight > 0, weight, weight * ratios, weight * ratios**2]), axis=1)
        sums = np.hstack([np.zeros((6, 1)), sums])
        first = np.arange(BEFORE_DAYS, len(weight))  # each day on which the step may have come
        before, after = sums[:, first] - sums[:, first - BEFORE_DAYS], sums[:, -1:] - sums[:, first]
        enough = (before[0] >= LEAST_BEFORE) & (after[0] >= LEAST_AFTER)
        first, before, after = first[enough], before[:, enough], after[:, enough]
        steps = after[2:4] / after[1] - before[2:4] / before[1]
        squares = sum(side[4:] - side[2:4] ** 2 / side[1] for side in (before, after))
        deviation = np.sqrt(np.maximum(squares, 0) / (before[0] + after[0])).mean(axis=0)
        error = deviation * np.sqrt(1 / before[1] + 1 / after[1]) + 1e-9
        step = steps.mean(axis=0)
        needed = (LEAST_STEP + STANDARD_ERRORS * error) * (HOLDS_FROM if self.step else 1)
        size = np.average(np.sort(steps * np.sign(step), axis=0), axis=0, weights=[3, 1])  # mostly the smaller one
        evidence = np.where(size > needed, np.abs(step) / error, 0)
        self.step = 0.0
        if evidence.any():
            best = evidence.argmax()
            self.step = float(-np.sign(step[best]) * (abs(step[best]) - error[best]))
            if len(weight) - first[best] >= SETTLED_AFTER:
                self.settled, self.step = self.settled + self.step, 0.0
                self.days[:, : first[best]] = 0


def _daily_moments(own: Floats, other: Floats) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats], Floats]:
    """Each one's mean and standard deviation, and their correlation, which is 0 if either stood still."""
    paired = ~np.isnan(own + other)
    count = paired.sum(axis=1)
    count = np.where(count >= LEAST_HOURS, count, 0)

    def mean(values: Floats) -> Floats:
        return ratio(np.where(paired, values, 0).sum(axis=1), count)

    a, b = own - mean(own)[:, None], other - mean(other)[:, None]
    swing_a, swing_b = np.sqrt(mean(a * a)), np.sqrt(mean(b * b))
    return (mean(own), swing_a), (mean(other), swing_b), mean(a * b) / (swing_a * swing_b + 1e-9)


def _slope(signal: Floats, value: Floats) -> float:
    """µg/m³ for each unit of the signal; 0 where that cannot be told."""
    paired = ~np.isnan(signal + value)
    if paired.sum() < 2 * LEAST_HOURS:
        return 0.0
    deviation = signal[paired] - signal[paired].mean()
    return float(deviation @ value[paired] / (deviation @ deviation + 1e-9))
