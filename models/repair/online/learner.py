"""A Kalman filter that can take back what it has learnt from the last two weeks.

When a reference value comes late, is revised or turns out to be wrong, the filter goes back to its state before that
day and learns again. So the result depends on what is known, and not on the order in which it came.
"""

from math import isnan
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.times import DayNumber, HourNumber
from models.repair.online.kalman import KalmanFilter


class Residuals(NamedTuple):
    """One row for each of the open hours."""

    first_hour: HourNumber
    terms: Floats
    residual: Floats  # the reference less the calibrated value; NaN where there is nothing to learn
    noise: Floats
    level: Floats
    length: Floats


class Learner:
    def __init__(self, settled: KalmanFilter) -> None:
        self.live = settled
        self._before_day: dict[DayNumber, KalmanFilter] = {}

    def before(self, day: DayNumber) -> KalmanFilter:
        """The filter as it was before any value of that day or later."""
        later = [number for number in self._before_day if number >= day]
        return self._before_day[min(later)] if later else self.live

    def settle_before(self, day: DayNumber) -> None:
        self._before_day = {number: state for number, state in self._before_day.items() if number >= day}

    def take(self, residuals: Residuals, changed_rows: list[int]) -> None:
        """These rows, in ascending order, are new or differ from what was learnt before."""
        first_changed = residuals.first_hour + changed_rows[0]
        rows = changed_rows
        if self._before_day and first_changed <= self.live.hour:
            day = first_changed // 24
            self.live = self.before(day).copy()
            self._before_day = {number: state for number, state in self._before_day.items() if number < day}
            first_row = 24 * day - residuals.first_hour
            rows = (first_row + np.flatnonzero(~np.isnan(residuals.residual[first_row:]))).tolist()
        for row in rows:
            residual = float(residuals.residual[row])
            if isnan(residual):
                continue
            hour = residuals.first_hour + row
            if hour // 24 not in self._before_day:
                self._before_day[hour // 24] = self.live.copy()
            noise, level = float(residuals.noise[row]), float(residuals.level[row])
            self.live.update(hour, residuals.terms[row], residual, noise, level, int(residuals.length[row]))
