"""The past of a signal, as means over clock-aligned bins, so that its size does not depend on the window's length.

A window sees the bins that closed before it, and its own bin up to itself. Nothing later reaches it, and the result
is the same however the windows are cut into blocks.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.means import covered
from firmware_bridge.times import HOUR, MINUTE, Duration
from models.state import State, StateKey

FINE_BIN = 10 * MINUTE


class History:
    """Adds one block of `values` [node, window] to the bins kept under `key`, and answers questions about them.

    `means` [node, keep + closed] holds the closed bins, oldest first. The block closed the last `closed` of them.
    """

    def __init__(self, state: State, key: StateKey, time: Ints, values: Floats, width: Duration, keep: int) -> None:
        self.state = state
        self.key = key
        self.keep = keep
        self._time = time
        self._width = width

        first_bin = state.marks.get(key, int(time[0])) // width
        last_bin = max(int(time[-1]) // width, first_bin)
        state.marks[key] = last_bin * width

        present = ~np.isnan(values)
        self._terms = np.array([np.where(present, values, 0), present])  # [sum or count, node, window]
        open_sums = state.array(key.part("open"), 2).T
        self._carried = np.where(np.isnan(open_sums), 0, open_sums)
        self.means = state.array(key.part("means"), keep, dtype=np.float32)
        self._bin: Ints = np.zeros(len(time), np.intp)  # each window's, counted from the one that was open
        self.closed = 0
        if last_bin == first_bin:
            open_sums[:] = self._carried + np.add.reduce(self._terms, 2)
        else:
            open_sums[:] = self._close_bins(np.maximum(time // width, first_bin) - first_bin)

    def _close_bins(self, bins_since_open: Ints) -> Floats:
        """Returns the sums of the bin that stays open."""
        # A gap longer than the memory is as good as any other such gap.
        self._bin = np.cumsum(np.minimum(np.diff(bins_since_open, prepend=0), self.keep + 1))
        self.closed = int(self._bin[-1])
        first_windows = np.flatnonzero(np.diff(self._bin, prepend=-1))
        sums = np.zeros((2, len(self.means), self.closed + 1))
        sums[:, :, self._bin[first_windows]] = np.add.reduceat(self._terms, first_windows, axis=2)
        sums[:, :, 0] += self._carried
        total, count = sums[:, :, :-1]
        self._set_means(np.hstack([self.means, ratio(total, count)], dtype=np.float32))
        return sums[:, :, -1]

    def _set_means(self, means: Floats) -> None:
        self.means = means
        self.state.arrays[self.key.part("means")] = means[:, -self.keep :].copy()

    @cached_property
    def running(self) -> Floats:
        """The mean of each window's own bin, as far as that window."""
        sums = self._terms.cumsum(axis=2)
        if self.closed:
            first_of_own_bin = np.searchsorted(self._bin, self._bin)
            sums -= (sums - self._terms)[:, :, first_of_own_bin]
        total, count = sums + self._carried[:, :, None] * (self._bin == 0)
        return ratio(total, count)

    def back(self, bins: int) -> Floats:
        """The mean of the closed bin that lies this many before each window's own."""
        return self.means[:, self._bin + (self.keep - bins)]

    def over(self, nearest: int, farthest: int) -> Floats:
        """The mean over the closed bins from `nearest` to `farthest` before each window's own, both included."""
        total, count = self._sums(nearest, farthest)
        return ratio(total, count)

    def trailing(self, bins: int) -> Floats:
        """The mean over the last `bins` bins, each window's own among them, weighted by how much of it has passed."""
        total, count = self._sums(1, bins - 1)
        passed = self._time % self._width / self._width
        weight = ~np.isnan(self.running) * np.where(passed > 0, passed, 1)
        return ratio(total + weight * np.where(weight, self.running, 0), count + weight)

    def recent(self, bins: int) -> Floats:
        """The bins that this block closed, with enough earlier ones that each ends a run of `bins`."""
        return self.means[:, self.keep + 1 - bins :]

    def judged(self, name: str, judge: Callable[[], Floats]) -> Floats:
        """A slow verdict, as each window sees it. `judge` gives [node, closed]: the verdict as each bin closes."""
        key = self.key.part(name)
        verdicts = self.state.array(key)[:, None]
        if self.closed:
            verdicts = np.hstack([verdicts, judge()])
            self.state.arrays[key] = verdicts[:, -1].copy()
        return verdicts.take(self._bin, axis=1)

    def _sums(self, nearest: int, farthest: int) -> Floats:
        means = self.means[:, self.keep - farthest :]
        present = ~np.isnan(means)
        sums = np.zeros((2, len(means), means.shape[1] + 1))
        np.cumsum([np.where(present, means, 0), present], axis=2, dtype=float, out=sums[:, :, 1:])
        return sums[:, :, self._bin + farthest - nearest + 1] - sums[:, :, self._bin]


class CompleteHours(History):
    """Hourly means that count only where their values cover `least_share` of the hour, by the rule in `means`."""

    def __init__(
        self, state: State, key: StateKey, time: Ints, values: Floats, keep: int, duration: Ints, least_share: float
    ) -> None:
        super().__init__(state, key, time, values, HOUR, keep)
        # Which minutes of the open hour had a value. Minutes are counted from that hour's start.
        heard_so_far = state.array(key.part("minutes"), 60)
        minutes = self._bin * 60 + time % HOUR // MINUTE
        present = ~np.isnan(values)
        if self.closed:
            is_complete = self._coverage(heard_so_far == 1, minutes, present, duration) >= least_share * HOUR
            self.means[:, keep:][~is_complete] = np.nan
            self._set_means(self.means)
            heard_so_far[:] = np.nan
        rows, columns = np.nonzero(present & (self._bin == self.closed))
        heard_so_far[rows, minutes[columns] % 60] = 1

    def _coverage(self, heard_so_far: Mask, minutes: Ints, present: Mask, duration: Ints) -> Floats:
        """[node, closed hour]"""
        distinct, column = np.unique(np.concatenate([np.arange(60), minutes]), return_inverse=True)
        heard = np.zeros((len(present), len(distinct)), bool)
        rows, columns = np.nonzero(np.hstack([heard_so_far, present]))
        heard[rows, column[columns]] = True
        hours, first = np.unique(distinct // 60, return_index=True)
        coverage = np.zeros((len(present), self.closed + 1))
        coverage[:, hours] = covered(distinct * MINUTE, np.maximum(duration, MINUTE), heard, first)
        return coverage[:, :-1]
