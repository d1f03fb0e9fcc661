"""Small pieces of arithmetic on arrays in which NaN means "no value". None of them warns."""

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask


def ratio(total: Floats | Ints, count: Floats | Ints) -> Floats:
    """NaN where there is nothing to divide by."""
    return total / np.where(count > 0, count, np.nan)


def mean_of_present(values: Floats, axis: int = 0) -> Floats:
    present = ~np.isnan(values)
    return ratio(np.where(present, values, 0).sum(axis=axis), present.sum(axis=axis))


def median(values: Floats, least: int = 1) -> Floats:
    """Over the first axis, where at least that many are not NaN. Quicker than numpy's own."""
    if not len(values):
        return np.full(values.shape[1:], np.nan, np.float32)
    count = (~np.isnan(values)).sum(axis=0)
    middle_ranks = np.array([(count - 1) // 2, count // 2])
    middle = np.take_along_axis(np.sort(values, axis=0), middle_ranks, axis=0)
    return np.where(count >= least, middle.mean(axis=0), np.nan)


def runs(mask: Mask) -> list[tuple[int, int]]:
    """The start and the end of each run of True."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))
