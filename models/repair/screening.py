"""Which pairs of a station's value and a node's can be learnt from.

The node's side is what repair expected before it had seen the last days, so a wrong feed cannot vouch for itself.
Nothing here can tell a broken feed from a broken or moved node. Either way there is nothing to learn. Three screens:

- A gross pair differs by GROSS_TOLERANCES tolerances and by GROSS_FACTOR.
- The two have diverged when, over a run of pairs, they hardly correlate and scatter widely, or a third of the pairs is
  gross, or the station stands still. They have rejoined when a day's pairs correlate well or lie close.
- The feed has jumped when the two still correlate, but a day's mean and a day's swing both differ by a large factor,
  and it is mostly the station that has left its usual level. That is how a feed in the wrong unit looks. It may be
  real, so it is believed after nine days. Where the node has left its level, the sensor has changed, and is followed.

Each verdict on a pair rests on that pair and the earlier ones. Only `unrelated` and `held` also use hindsight.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from firmware_bridge.arrays import runs
from firmware_bridge.block import Floats, Mask

GROSS_TOLERANCES = 6.0
GROSS_FACTOR = 5.0
GROSS_SHARE = 1 / 3
DAY_OF_PAIRS = 24
CLOSE = 0.45  # a mean distance, in tolerances

JUMP_FACTOR = 1.55  # ppb and µg/m³ of NO₂ differ by 1.91
JUMP_SWING_FACTOR = 1.3
JUMP_ENDS_BELOW = 1.25
JUMP_CORRELATION = 0.5
STATIONS_SHARE = 0.6  # of the jump, as logarithms
JUMP_TOLERANCES = 0.3  # a day's mean error is far smaller than an hour's
JUMP_BELIEVED_AFTER = 9 * 24  # pairs


class RunTest(NamedTuple):
    pairs: int
    least_scatter: float  # in tolerances. A short run needs more, because calm air correlates weakly too.


@dataclass(frozen=True)
class ScreeningRules:
    run_tests: tuple[RunTest, ...]
    weak_correlation: float
    strong_correlation: float
    holds_jumps: bool
    allows_any_zero: bool = False  # until it has learnt, the node may be off by any amount


BESIDE = ScreeningRules(
    run_tests=(RunTest(12, 3.0), RunTest(24, 1.7), RunTest(48, 1.1), RunTest(72, 0.7)),
    weak_correlation=0.3,
    strong_correlation=0.7,
    holds_jumps=True,
)
# Across town a day's ratio swings widely by itself, and only several days show whether the air is shared.
NEARBY = ScreeningRules(
    run_tests=(RunTest(24, 1.7), RunTest(72, 0.0)), weak_correlation=0.2, strong_correlation=0.6, holds_jumps=False
)
NEARBY_ANY_ZERO = replace(NEARBY, allows_any_zero=True)


class ReferencePairs(NamedTuple):
    """In order of time."""

    reference: Floats
    expected: Floats
    tolerance: Floats  # the half-width of an interval around `expected`
    is_mature: Mask  # repair had learnt enough by then for `expected` to be on the station's scale
    was_rejected: Mask  # yesterday's verdicts, which stand for the oldest pairs, whose own past is gone


class Screened(NamedTuple):
    unrelated: Mask  # gross, or in a run that failed
    held: Mask  # back for a jump
    diverged: Mask  # as of this pair
    jumped: Mask


def screen(pairs: ReferencePairs, rules: ScreeningRules, hindsight: int) -> Screened:
    """Among the first `hindsight` pairs, a later one may condemn or clear an earlier one."""
    count = len(pairs.reference)
    lower = np.minimum(pairs.reference, pairs.expected)
    higher = np.maximum(pairs.reference, pairs.expected)
    gross = (higher - lower > GROSS_TOLERANCES * pairs.tolerance) & (higher > GROSS_FACTOR * lower)
    if rules.allows_any_zero:
        gross &= pairs.is_mature
    diverged, suspect = _diverged(pairs, gross, rules, hindsight)
    jumped = np.zeros(count, bool)
    held = jumped
    if rules.holds_jumps and count >= DAY_OF_PAIRS:
        jumped, held = _jumped(pairs, hindsight)
    return Screened(gross | diverged | suspect, held, diverged, jumped)


def latched(rise: Mask, fall: Mask) -> Mask:
    """True from where `rise` holds until `fall` does."""
    order = np.arange(1, len(rise) + 1)
    result: Mask = np.maximum.accumulate(rise * order) > np.maximum.accumulate(fall * order)
    return result


class _RunningSums:
    def __init__(self, *series: Floats | Mask) -> None:
        self._sums = np.zeros((len(series), len(series[0]) + 1))
        np.cumsum(series, axis=1, out=self._sums[:, 1:])

    def over(self, length: int) -> Floats:
        """[series, run]: the sums over each run of that many pairs."""
        return self._sums[:, length:] - self._sums[:, :-length]


def _diverged(pairs: ReferencePairs, gross: Mask, rules: ScreeningRules, hindsight: int) -> tuple[Mask, Mask]:
    """Where the two have diverged, and the pairs that made up a failed run."""
    count = len(gross)
    error = (pairs.reference - pairs.expected) / pairs.tolerance
    x, y, e = np.where(gross, 0, [pairs.reference, pairs.expected, error])
    station_moves = np.diff(pairs.reference, prepend=np.inf) != 0
    sums = _RunningSums(~gross, station_moves, np.abs(error), x, y, e, x * x, y * y, e * e, x * y)

    fails, rejoins, suspect = np.zeros((3, count), bool)
    for length, least_scatter in rules.run_tests:
        if count < length:
            break
        totals = sums.over(length)
        ordinary, moves, distance = totals[:3]
        mean_x, mean_y, mean_e, mean_xx, mean_yy, mean_ee, mean_xy = totals[3:] / np.maximum(ordinary, 1)
        variances = np.maximum((mean_xx - mean_x**2) * (mean_yy - mean_y**2), 1e-12)
        correlation = (mean_xy - mean_x * mean_y) / np.sqrt(variances)
        scatter = np.sqrt(np.maximum(mean_ee - mean_e**2, 0))
        is_close = distance < CLOSE * length

        failed = (correlation < rules.weak_correlation) & (scatter > least_scatter)
        failed |= (ordinary < length * (1 - GROSS_SHARE)) | ((moves == 0) & ~is_close)
        fails[length - 1 :] |= failed
        for first, last in runs(failed[: max(hindsight - length + 1, 0)]) if failed.any() else ():
            suspect[first : last + length - 1] = True
        if length == DAY_OF_PAIRS:
            moved_lately = sums.over(length // 2)[1, length // 2 :] > 0
            follows = (correlation > rules.strong_correlation) | (is_close & rules.holds_jumps)
            rejoins[length - 1 :] = ~fails[length - 1 :] & moved_lately & follows

    fails &= ~rejoins
    if hindsight > DAY_OF_PAIRS and pairs.was_rejected[: DAY_OF_PAIRS - 1].all():
        fails[0] = True
    if hindsight > 4 * DAY_OF_PAIRS:
        suspect[:DAY_OF_PAIRS] |= pairs.was_rejected[:DAY_OF_PAIRS]
    return latched(fails, rejoins), suspect


def _jumped(pairs: ReferencePairs, hindsight: int) -> tuple[Mask, Mask]:
    """Where the scale has jumped and is not yet believed, and the pairs that are held back for that."""
    x, y = pairs.reference, pairs.expected
    sums = _RunningSums(x, y, x * x, y * y, x * y, pairs.tolerance, pairs.is_mature)
    mean_x, mean_y, mean_xx, mean_yy, mean_xy, tolerance, mature_share = sums.over(DAY_OF_PAIRS) / DAY_OF_PAIRS
    variance_x = np.maximum(mean_xx - mean_x**2, 1e-9)
    variance_y = np.maximum(mean_yy - mean_y**2, 1e-9)
    mean_ratio = _log_ratio(mean_x, mean_y)
    direction = np.sign(mean_ratio)
    usual_x = np.append(x[0], np.cumsum(x) / np.arange(1, len(x) + 1))[: len(mean_x)]  # before each run

    jumps = np.abs(mean_ratio) > np.log(JUMP_FACTOR)
    jumps &= direction * _log_ratio(variance_x, variance_y) / 2 > np.log(JUMP_SWING_FACTOR)
    jumps &= direction * _log_ratio(mean_x, usual_x) > STATIONS_SHARE * np.abs(mean_ratio)
    jumps &= mean_xy - mean_x * mean_y > JUMP_CORRELATION * np.sqrt(variance_x * variance_y)
    jumps &= (np.abs(mean_x - mean_y) > JUMP_TOLERANCES * tolerance) & (mature_share > 0.99)
    apart = latched(jumps, np.abs(mean_ratio) < np.log(JUMP_ENDS_BELOW))

    jumped, held = np.zeros((2, len(x)), bool)
    for first_run, end_run in runs(apart):
        if first_run == 0 and not pairs.was_rejected[DAY_OF_PAIRS - 1]:
            continue  # it began before these pairs, and has been believed
        noticed = first_run + DAY_OF_PAIRS - 1
        believed = first_run + JUMP_BELIEVED_AFTER
        end = min(end_run + DAY_OF_PAIRS - 1, believed)
        jumped[noticed:end] = True
        if end == believed and believed < hindsight:
            continue
        held[first_run if noticed < hindsight else noticed : end] = True
    return jumped, held


def _log_ratio(above: Floats, below: Floats) -> Floats:
    result: Floats = np.log(np.maximum(above, 1e-9) / np.maximum(below, 1e-9))
    return result
