"""The past of a signal, as means over clock-aligned bins, so that its size does not depend on the window's length.

A window sees the bins that closed before it, and its own bin up to itself. Nothing later reaches it, and the result
is the same however the windows are cut into blocks.
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats, Ints
from models.state import State


class History:
    """Adds one block of `values` [node, window] to the bins kept under `key`, and answers questions about them.

    `means` [node, keep + closed] holds closed bins, oldest first; the block closed the last `closed`. A bin
    with fewer than `least` windows has no mean.
    """

    def __init__(
        self, state: State, key: str, time: Ints, values: Floats, width: int, keep: int, least: Floats | float = 1
    ) -> None:
        self.state, self.key, self.keep = state, key, keep
        self._time, self._width = time, width
        open_bin = state.marks.get(key, int(time[0]) // width)
        state.marks[key] = max(int(time[-1]) // width, open_bin)

        present = ~np.isnan(values)
        self._terms = np.array([np.where(present, values, 0), present])  # [sum or count, node, window]
        carried = state.array(f"{key}/open", 2).T
        self._carried = np.where(np.isnan(carried), 0, carried)
        self.means = state.array(f"{key}/means", keep)
        if state.marks[key] == open_bin:
            self._bin: Ints = np.zeros(len(time), np.intp)
            self.closed = 0
            carried[:] = self._carried + np.add.reduce(self._terms, 2)
            return
        # A gap longer than the memory is as good as any other such gap.
        self._bin = np.cumsum(np.minimum(np.diff(np.maximum(time // width, open_bin), prepend=open_bin), keep + 1))
        self.closed = int(self._bin[-1])
        totals = np.zeros((2, len(values), self.closed + 1))
        first = np.flatnonzero(np.diff(self._bin, prepend=-1))
        totals[:, :, self._bin[first]] = np.add.reduceat(self._terms, first, axis=2)
        totals[:, :, 0] += self._carried
        total, count = totals[:, :, :-1]
        self.means = np.hstack([self.means, ratio(total, count * (count >= least))], dtype=np.float32)
        state.arrays[f"{key}/means"] = self.means[:, -keep:].copy()
        carried[:] = totals[:, :, -1]

    @cached_property
    def running(self) -> Floats:
        """The mean of each window's own bin, as far as that window."""
        totals = self._terms.cumsum(axis=2)
        if not self.closed:
            return ratio(*totals + self._carried[:, :, None])
        totals -= (totals - self._terms)[:, :, np.searchsorted(self._bin, self._bin)]
        return ratio(*totals + self._carried[:, :, None] * (self._bin == 0))

    def back(self, bins: int) -> Floats:
        """The mean of the closed bin that lies this many before each window's own."""
        return self.means[:, self._bin + (self.keep - bins)]

    def over(self, nearest: int, farthest: int) -> Floats:
        """The mean over the closed bins from `nearest` to `farthest` before each window's own, both included."""
        return ratio(*self._sums(nearest, farthest))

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
        verdicts = self.state.array(f"{self.key}/{name}")[:, None]
        if self.closed:
            verdicts = np.hstack([verdicts, judge()])
            self.state.arrays[f"{self.key}/{name}"] = verdicts[:, -1].copy()
        return verdicts.take(self._bin, axis=1)

    def _sums(self, nearest: int, farthest: int) -> Floats:
        means = self.means[:, self.keep - farthest :]
        present = ~np.isnan(means)
        sums = np.zeros((2, len(means), means.shape[1] + 1))
        np.cumsum([np.where(present, means, 0), present], axis=2, dtype=float, out=sums[:, :, 1:])
        return sums[:, :, self._bin + farthest - nearest + 1] - sums[:, :, self._bin]
