"""Samples become clock-aligned means. The daemon and the file readers share this one resampler.

A sample stands for the part of its window that is nearer to it than to any other sample of that field, because a
Plantower speaks ten times as often in changing air and a plain mean would overweight peaks. Samples with one stamp
share its weight. Windows do not depend on one another, so whole windows can be passed in any chunking.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Block, Floats, Ints, Mask
from firmware_bridge.fields import LARGEST_VALUE
from firmware_bridge.flags import Cause, Flag
from firmware_bridge.times import Duration
from firmware_bridge.validity import impossible

SIGNIFICANT_DIGITS = 6


def resample(nodes: Sequence[str], node: Ints, time: Ints, fields: Mapping[str, Floats], window: Duration) -> Block:
    """Average samples by node and window. `node` indexes `nodes`; each array has one entry a sample, in any order."""
    starts, column = np.unique(time // window * window, return_inverse=True)
    shape = len(nodes), len(starts)
    size = len(nodes) * len(starts)
    slot = node * len(starts) + column  # a sample's place in the flattened [node, window] result
    offset = time % window
    order = np.argsort(slot * window + offset, kind="stable")
    slot = slot[order]
    offset = offset[order]
    weights_of_all = _weights(slot, offset, window)

    def mean(values: Floats, used: Mask) -> Floats:
        weights = weights_of_all if used.all() else _weights(slot[used], offset[used], window)
        total = np.bincount(slot[used], weights * values[used], size)
        total_weight = np.bincount(slot[used], weights, size)
        return ratio(total, total_weight).reshape(shape)

    means = {}
    flags = {}
    for name, unsorted in fields.items():
        values = unsorted[order]
        present = np.abs(values) <= LARGEST_VALUE
        result = mean(values, present)
        out_of_range = present & impossible(name, values)
        if out_of_range.any():
            # One glitch averaged in would give a wrong mean that looks right.
            mean_in_range = mean(values, present & ~out_of_range)
            result = np.where(np.isnan(mean_in_range), result, mean_in_range)
            flags[Flag.of(Cause.RANGE, name)] = np.bincount(slot[out_of_range], minlength=size).reshape(shape) > 0
        means[name] = _rounded(result)
    samples = np.bincount(slot, minlength=size).reshape(shape)
    return Block(tuple(nodes), starts, np.full(len(nodes), window), samples, means, flags)


def _weights(slot: Ints, offset: Ints, window: Duration) -> Floats:
    """Give each of the sorted samples the time from halfway to the one before until halfway to the one after."""
    _, first, sharers = np.unique(slot * window + offset, return_index=True, return_counts=True)
    slot = slot[first]
    offset = offset[first]
    begin = np.zeros(len(first))
    end = np.full(len(first), float(window))
    has_next = np.flatnonzero(slot[1:] == slot[:-1])
    halfway = (offset[has_next] + offset[has_next + 1]) / 2
    end[has_next] = halfway
    begin[has_next + 1] = halfway
    return np.repeat((end - begin) / sharers, sharers)


def _rounded(values: Floats) -> Floats:
    """The core sees exactly the numbers that are published, so stored readings replay to the same result."""
    magnitude = np.floor(np.log10(np.fmax(np.abs(values), 1e-9)))
    scale = 10.0 ** np.maximum(SIGNIFICANT_DIGITS - 1 - magnitude, 0)
    rounded: Floats = np.rint(values * scale) / scale
    return rounded
