"""Weighted and moving means of [source, hour] arrays, in which NaN means "no value"."""

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.times import HOUR, Duration


def trailing_mean(values: Floats, time: Ints, look_back: Duration, extra_zeros: int = 0) -> Floats:
    """sum / (count + extra_zeros) over the `look_back` that ends with each hour, that hour included.

    The extra zeros shrink a mean of few values towards zero.
    """
    present = ~np.isnan(values)
    first = np.searchsorted(time, time - look_back, side="right")

    def trailing_sum(parts: Floats | Mask) -> Floats:
        running = np.zeros((len(parts), len(time) + 1))
        np.cumsum(parts, axis=1, out=running[:, 1:])
        return running[:, 1:] - running[:, first]

    total = trailing_sum(np.where(present, values, 0))
    count = trailing_sum(present) + extra_zeros
    return ratio(total, count).astype(np.float32)


def an_hour_before(values: Floats, time: Ints) -> Floats:
    """NaN where the time axis lacks that hour."""
    follows_on = np.diff(time, prepend=time[:1]) == HOUR
    return np.where(follows_on, np.roll(values, 1, axis=1), np.nan)


def weighted_mean(weights: Floats, values: Floats) -> Floats:
    """[point, source] and [source, hour] give [point, hour], over the sources that have a value in each hour."""
    present = ~np.isnan(values)
    return ratio(weights @ np.where(present, values, 0), weights @ present.astype(np.float32))
