"""Judges the recent pairs of published and reference values: which can be learnt from, and what they say of the node.

Nothing here can tell a broken feed from a broken or moved node. Either way there is nothing to learn.
"""

import numpy as np

from firmware_bridge.block import Floats, Mask

GROSS_REACHES, GROSS_FACTOR, GROSS_SHARE = 6.0, 5.0, 1 / 3
# Pairs in a run, and how far they must scatter, in half-widths of the interval, for a weak correlation to count.
RUNS = ((12, 3.0), (24, 1.7), (48, 1.1), (72, 0.7))
WEAK, STRONG, CLOSE = 0.3, 0.7, 0.45
RUN = 24
STEP_REACHES, STEP_CAP, STEP_FACTOR, STEP_ENDS, STEP_BELIEVED_AFTER = 1.3, 3.0, 1.55, 1.25, 9 * 24

BIAS_HOURS, LEAST_BIAS_PAIRS, STALE_HOURS = 60, 36, 96
BIAS_ERRORS, BIAS_SHARE, BIAS_CLEARS = 1.8, 0.16, 0.6  # in validated errors, of the level, and of both

COVERAGE, LEAST_ERRORS = 0.91, 48


def untracked(reference: Floats, value: Floats, reach: Floats, former: Mask) -> tuple[Mask, bool]:
    """The pairs not to learn from, and whether the two have parted as of the last one.

    `former` is the last verdict on the same pairs. It stands for the oldest, whose earlier pairs are gone.
    """
    if not len(value):
        return former, False
    error = (reference - value) / reach
    low, high = np.minimum(reference, value), np.maximum(reference, value)
    gross = (np.abs(error) > GROSS_REACHES) & (high > GROSS_FACTOR * low)
    x, y, e = (np.where(gross, 0, series) for series in (reference, value, error))
    moved = np.concatenate([[True], reference[1:] != reference[:-1]])
    sums = np.zeros((10, len(x) + 1))
    np.cumsum([~gross, x, y, e, x * x, y * y, e * e, x * y, moved, np.abs(error)], axis=1, out=sums[:, 1:])

    parted, rejoined, suspect = np.zeros((3, len(x)), bool)
    for run, scattered in RUNS:
        if len(x) < run:
            break
        totals = sums[:, run:] - sums[:, :-run]
        mx, my, me, xx, yy, ee, xy = totals[1:8] / np.maximum(totals[0], 1)
        correlation = (xy - mx * my) / np.sqrt(np.maximum((xx - mx**2) * (yy - my**2), 1e-12))
        scatter, distance = np.sqrt(np.maximum(ee - me**2, 0)), totals[9] / run
        stuck = (totals[8] == 0) & (distance > CLOSE)
        bad = ((correlation < WEAK) & (scatter > scattered)) | (totals[0] < run * (1 - GROSS_SHARE)) | stuck
        parted[run - 1 :] |= bad
        if bad.any():
            suspect |= np.convolve(bad, np.ones(run)) > 0
        if run == RUN:
            moving = sums[8, run:] > sums[8, run // 2 : -run // 2]
            rejoined[run - 1 :] = ~parted[run - 1 :] & moving & ((correlation > STRONG) | (distance < CLOSE))
    parted &= ~rejoined
    if len(x) > RUN and former[: RUN - 1].all():
        parted[0] = True
    lost = _latched(parted, rejoined)
    suspect[:RUN] |= former[:RUN] & (len(x) > 4 * RUN)
    return gross | suspect | lost, bool(lost[-1])


def stepped(reference: Floats, value: Floats, reach: Floats, former: Mask) -> Mask:
    """The pairs after a large, sudden change of scale, until it has lasted over a week.

    A feed in the wrong unit looks just like a sensor that has lost half its gain, but it gets mended sooner.
    """
    held = np.zeros(len(value), bool)
    if len(value) < RUN:
        return held
    sums = np.cumsum([reference, value, ((reference - value) / reach).clip(-STEP_CAP, STEP_CAP)], axis=1)
    x, y, error = (sums[:, RUN - 1 :] - np.hstack([np.zeros((3, 1)), sums[:, :-RUN]])) / RUN
    factor = np.maximum(x, y) / np.maximum(np.minimum(x, y), 1e-9)
    apart = _latched((np.abs(error) > STEP_REACHES) & (factor > STEP_FACTOR), factor < STEP_ENDS)
    for start, end in np.flatnonzero(np.diff(apart, prepend=False, append=False)).reshape(-1, 2).tolist():
        if end - start + RUN < STEP_BELIEVED_AFTER and (start or former[RUN - 1]):
            held[start : end + RUN - 1] = True
    return held


def _latched(rise: Mask, fall: Mask) -> Mask:
    order = np.arange(1, len(rise) + 1)
    latched: Mask = np.maximum.accumulate(rise * order) > np.maximum.accumulate(fall * order)
    return latched


def bias(reference: Floats, value: Floats, validated_error: float, former: int) -> int:
    """1 if the latest hours read too high, -1 if too low, else 0. Both are hourly, with NaN where there is no pair."""
    paired = np.flatnonzero(~np.isnan(reference + value))
    if not paired.size or paired[-1] < len(value) - STALE_HOURS:
        return 0
    latest = paired[paired > paired[-1] - BIAS_HOURS]
    if len(latest) < LEAST_BIAS_PAIRS:
        return former
    level = reference[latest].mean()
    found = value[latest].mean() - level
    limit = max(BIAS_ERRORS * validated_error, BIAS_SHARE * level) * (BIAS_CLEARS if former * found > 0 else 1)
    return int(np.sign(found)) if abs(found) > limit else 0


def conformal_reach(errors: Floats) -> tuple[float, float]:
    """The size that holds nine in ten of these errors, and how far that can be relied on, from 0 to 1.

    The errors are hourly, with NaN where there is none. Recent ones weigh more.
    """
    hours = np.flatnonzero(~np.isnan(errors))
    if len(hours) < LEAST_ERRORS / 2:
        return 0.0, 0.0
    order = hours[np.argsort(errors[hours])]
    weights = np.cumsum(np.exp((order - hours[-1]) / 168))
    size = errors[order[np.searchsorted(weights, COVERAGE * weights[-1])]]
    age = len(errors) - hours[-1]
    return float(size), min(len(hours) / (2 * LEAST_ERRORS), 1) * float(np.clip(2 - age / STALE_HOURS, 0, 1))
