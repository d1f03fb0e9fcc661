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
from firmware_bridge.validity import impossible

SIGNIFICANT_DIGITS = 6


def resample(nodes: Sequence[str], node: Ints, time: Ints, fields: Mapping[str, Floats], window: int) -> Block:
    """`node` indexes `nodes`; it, `time` and each field hold one entry a sample, in any order."""
    starts, column = np.unique(time // window * window, return_inverse=True)
    shape = len(nodes), len(starts)
    cell, offset = node * len(starts) + column, time % window
    order = np.argsort(cell * window + offset, kind="stable")
    cell, offset = cell[order], offset[order]
    weights_of_all = _weights(cell, offset, window)

    def mean(values: Floats, used: Mask) -> Floats:
        weights = weights_of_all if used.all() else _weights(cell[used], offset[used], window)
        total = np.bincount(cell[used], weights * values[used], shape[0] * shape[1])
        return ratio(total, np.bincount(cell[used], weights, total.size)).reshape(shape)

    means, flags = {}, {}
    for name, unsorted in fields.items():
        values = unsorted[order]
        present = np.abs(values) <= LARGEST_VALUE
        result = mean(values, present)
        wild = present & impossible(name, values)
        if wild.any():
            # One glitch averaged in would give a wrong mean that looks right.
            sound = mean(values, present & ~wild)
            result = np.where(np.isnan(sound), result, sound)
            flags[Flag.of(Cause.RANGE, name)] = np.bincount(cell[wild], minlength=result.size).reshape(shape) > 0
        means[name] = _rounded(result)
    samples = np.bincount(cell, minlength=shape[0] * shape[1]).reshape(shape)
    return Block(tuple(nodes), starts, np.full(len(nodes), window), samples, means, flags)


def _weights(cell: Ints, offset: Ints, window: int) -> Floats:
    _, first, sharers = np.unique(cell * window + offset, return_index=True, return_counts=True)
    cell, offset = cell[first], offset[first]
    begin, end = np.zeros(len(first)), np.full(len(first), float(window))
    neighbours = np.flatnonzero(cell[1:] == cell[:-1])
    end[neighbours] = begin[neighbours + 1] = (offset[neighbours] + offset[neighbours + 1]) / 2
    return np.repeat((end - begin) / sharers, sharers)


def _rounded(values: Floats) -> Floats:
    """The core sees exactly the numbers that are published, so stored readings replay to the same result."""
    magnitude = np.floor(np.log10(np.fmax(np.abs(values), 1e-9)))
    scale = 10.0 ** np.maximum(SIGNIFICANT_DIGITS - 1 - magnitude, 0)
    rounded: Floats = np.rint(values * scale) / scale
    return rounded
