"""The light correction of one calibration on one node.

The last two weeks stay open: `settled` has learnt from the hours before them, and `live` is `settled` carried through
them. When a reference value comes late, is revised or turns out to be wrong, `live` is made again, so the result
depends on what is known and not on the order in which it came.
"""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats, Mask
from models.repair import screening as trust
from models.repair.online.kalman import Filter
from models.repair.online.nearby import Remote
from models.repair.online.terms import BASE, OWN, Layout, Scales, layout
from models.repair.reference import KEPT_HOURS

# The columns of `Lane.hours`. GIVEN is the calibration's value, and UNCORRECTED that with a remote station's part.
GIVEN, VALUE, REACH, SIGNAL, UNCORRECTED, REFERENCE, LENGTH, RESIDUAL = range(8)
REMEMBERED_HOURS = 120 * 24  # as far back as a refit looks
LEAST_SHARE = 0.09  # of an hour's windows: some nodes speak only every ten minutes
LEAST_LEARNT = 12


class Corrected(NamedTuple):
    value: Floats
    reach: Floats


@dataclass
class Lane:
    target: str
    calibration: str
    hour: int  # the open one
    scales: Scales
    settled: Filter
    terms: NDArray[np.float16]  # [closed hour, term]
    hours: Floats = field(default_factory=lambda: np.full((KEPT_HOURS, RESIDUAL + 1), np.nan))
    rejected: Mask = field(default_factory=lambda: np.zeros(REMEMBERED_HOURS, bool))
    sums: Floats | None = None  # of the open hour's windows: [total or count, column]
    remote: Remote = field(default_factory=Remote)
    halted: bool = False
    biased: int = 0
    reach: float = 0.0
    reliance: float = 0.0  # on `reach`, rather than on the calibration's own interval
    live: Filter = field(init=False)

    def __post_init__(self) -> None:
        self._relearn(0, self.settled)

    @classmethod
    def start(cls, target: str, calibration: str, hour: int, like: "Lane | None" = None) -> "Lane":
        shape = layout(target)
        scales = deepcopy(like.scales) if like else Scales.blank(len(shape.sources) + 1)
        terms = np.zeros((KEPT_HOURS, len(shape.columns)), np.float16)
        return cls(target, calibration, hour, scales, Filter.blank(shape.lifetimes), terms)

    @property
    def layout(self) -> Layout:
        return layout(self.target)

    @property
    def is_correcting(self) -> bool:
        return self.live.count >= LEAST_LEARNT or bool(self.remote.gain)

    def correct(
        self, signals: Floats, reach: Floats, sound: Mask, share: float, beside: bool, plain: bool
    ) -> Corrected:
        """For windows of the open hour, each `share` of it. Only the `sound` ones are learnt from."""
        given = signals[:, BASE]
        signal = signals[:, OWN] if self.layout.dust and not plain else given
        signals = signals.copy()
        base = signals[:, BASE] = given + self.remote.gain * np.where(np.isnan(signal), 0, signal) + self.remote.offset
        terms, value = self.scales.terms(self.layout, signals, self.hour), base
        if self.live.count >= LEAST_LEARNT:
            correction = terms @ (self.live.coefficients(self.hour) * (beside | self.layout.portable))
            # Above all that it has seen, a correction that lowers the value stops growing: this may be smoke.
            beyond = np.maximum(base / max(1.5 * self.live.top, 1), 1)
            value = base + np.where(correction < 0, correction / beyond, correction)
            measured = self.reach * self.scales.error_shape(self.layout, value)
            reliance = np.where((measured < reach) & (self.halted or not beside), 0, self.reliance / beyond**2)
            reach = reach + reliance * (measured - reach)
        if self.remote.gain:
            reach = np.hypot(reach, 0.4 * (base - given))
        columns = np.column_stack([given, value.clip(0), reach, signal, signals, terms])[sound]
        self._add(columns, share)
        return Corrected(value, reach)

    def advance(self, hour: int) -> None:
        """Close the open hour. The hours that this pushes out of the two weeks are settled."""
        passed = hour - self.hour
        for row in np.flatnonzero(~np.isnan(self.hours[:passed, RESIDUAL])).tolist():
            self.settled = self._learnt(self.settled, row)
        means = np.full(UNCORRECTED + len(self.scales.count) + self.terms.shape[1], np.nan)
        if self.sums is not None:
            means = ratio(self.sums[0], np.where(self.sums[1] >= LEAST_SHARE, self.sums[1], 0))
        signals, terms = means[UNCORRECTED : -self.terms.shape[1]], means[-self.terms.shape[1] :]
        self.scales.learn(signals)
        _push(self.hours, [*means[:REFERENCE], np.nan, 1, np.nan], passed, np.nan)
        _push(self.terms, np.where(np.isnan(terms), 0, terms), passed, 0)
        _push(self.scales.past, signals, passed, np.nan)
        _push(self.rejected, False, passed, False)
        self.hour, self.sums = hour, None

    def compare(self, reference: Floats, lengths: Floats, validated_error: float | None, learn: bool) -> None:
        """With the values of the station beside the node, as far as they are known."""
        base, value, reach = (self.over(self.hours[:, column], lengths) for column in (UNCORRECTED, VALUE, REACH))
        paired, rejected = ~np.isnan(reference + value), self.rejected[-KEPT_HOURS:]
        pairs = reference[paired], value[paired], reach[paired] + 0.1, rejected[paired]
        verdicts, lost = trust.untracked(*pairs)
        rejected[:], self.halted = False, lost and bool(paired[-trust.STALE_HOURS :].any())
        rejected[paired] = verdicts
        reference = np.where(rejected, np.nan, reference)
        hourly = np.where(lengths == 1, reference, np.nan)
        usual = validated_error or float(np.fmin.reduce(reach, initial=np.inf)) / 2
        self.biased = 0 if self.halted else trust.bias(hourly, value, usual, self.biased)
        errors = np.abs(hourly - value) / self.scales.error_shape(self.layout, value)
        self.reach, self.reliance = trust.conformal_reach(errors)
        if self.live.count >= trust.STEP_BELIEVED_AFTER / 2:  # after the verdicts above, which it must not hide
            rejected[paired] |= trust.stepped(*pairs)
        reference = self.hours[:, REFERENCE] = np.where(rejected, np.nan, reference)
        if learn:
            self._learn(np.where(self.terms[:, 0] > 0, reference - base, np.nan), lengths)

    def reopen(self, hour: int) -> None:
        self.hour, self.sums, self.hours[:], self.terms[:] = hour, None, np.nan, 0
        self.live = self.settled = replace(self.settled, hour=min(self.settled.hour, hour - KEPT_HOURS))

    def forget(self) -> None:
        """All but the open two weeks."""
        self.settled = Filter.blank(self.layout.lifetimes)
        self._relearn(0, self.settled)

    @staticmethod
    def over(hourly: Floats, lengths: Floats) -> Floats:
        """The mean over each reference value's hours, at the first of them."""
        means = hourly.copy()
        for row in np.flatnonzero(lengths > 1).tolist():
            run = hourly[row : row + int(lengths[row])]
            run = run[~np.isnan(run)]
            means[row] = run.mean() if len(run) >= 0.75 * lengths[row] else np.nan
        return means

    def _add(self, columns: Floats, share: float) -> None:
        present = ~np.isnan(columns)
        sums = share * np.stack([np.where(present, columns, 0), present], axis=1)
        # One after another, so that the chunking cannot change the last digit.
        self.sums = np.add.reduce(sums if self.sums is None else np.concatenate([self.sums[None], sums]))

    def _learn(self, residuals: Floats, lengths: Floats) -> None:
        former = self.hours[:, RESIDUAL]
        changed = np.flatnonzero((former != residuals) & ~(np.isnan(former) & np.isnan(residuals)))
        if changed.size:
            follows = self.hour - KEPT_HOURS + changed[0] > self.live.hour
            self.hours[:, RESIDUAL], self.hours[:, LENGTH] = residuals, lengths
            self._relearn(*((int(changed[0]), self.live) if follows else (0, self.settled)))

    def _relearn(self, first: int, start: Filter) -> None:
        self.live = start
        for row in np.flatnonzero(~np.isnan(self.hours[first:, RESIDUAL])).tolist():
            self.live = self._learnt(self.live, first + row)

    def _learnt(self, known: Filter, row: int) -> Filter:
        terms = self.terms[row : row + int(self.hours[row, LENGTH])].astype(float)
        mean = terms.sum(axis=0) / np.count_nonzero(terms[:, 0])
        residual, level = self.hours[row, [RESIDUAL, UNCORRECTED]].tolist()
        return known.learnt(self.hour - KEPT_HOURS + row, mean, residual, self.layout.beliefs.noise * mean[0], level)


def _push(rows: NDArray[Any], closed: Any, passed: int, empty: float) -> None:
    """Move on by `passed` hours, the first of which is `closed`."""
    rows[:-passed] = rows[passed:]
    rows[-passed:] = empty
    if passed <= len(rows):
        rows[-passed] = closed
