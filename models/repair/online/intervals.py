"""A corrected value's interval, by weighted conformal prediction: the size that held nine in ten recent errors."""

from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats

AIMED_COVERAGE = 0.91  # a little over, since tomorrow's errors are not quite like yesterday's
MEMORY_HOURS = 168
LEAST_ERRORS = 24
ENOUGH_ERRORS = 96
STALE_HOURS = 96  # from this age of the newest error, the calibration's own interval takes over again


class ErrorBound(NamedTuple):
    half_width: float = 0.0
    reliance: float = 0.0  # from 0 to 1: on this, rather than on the calibration's own interval

    def blend(self, error_size: Floats, own_half_width: Floats, reliance: Floats | float = 1.0) -> Floats:
        return own_half_width + self.reliance * reliance * (self.half_width * error_size - own_half_width)


def error_bound(errors: Floats) -> ErrorBound:
    """From absolute errors by the hour, up to now, with NaN where there is none."""
    hours = np.flatnonzero(~np.isnan(errors))
    if len(hours) < LEAST_ERRORS:
        return ErrorBound()
    ascending = hours[np.argsort(errors[hours])]
    weights = np.cumsum(np.exp((ascending - hours[-1]) / MEMORY_HOURS))
    half_width = errors[ascending[np.searchsorted(weights, AIMED_COVERAGE * weights[-1])]]
    age = len(errors) - int(hours[-1])
    freshness = min(max(2 - age / STALE_HOURS, 0), 1)
    return ErrorBound(float(half_width), min(len(hours) / ENOUGH_ERRORS, 1) * freshness)
