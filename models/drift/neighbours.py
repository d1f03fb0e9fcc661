"""Notices that one node's response has grown or shrunk against the nodes that share its site.

A node's gain is the median over 48 hours of log(its signal / the site's median). It has diverged when that gain has
moved from what is usual for it by more than GAIN_LIMIT, less whatever the site's other nodes have moved.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firmware_bridge.arrays import median
from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.fields import SECOND_CHANNEL, senses
from firmware_bridge.times import HOUR
from models.calibration.folder import Calibration
from models.drift.spike import LEAST_NODES
from models.features import Features
from models.history import History
from models.state import Owner, State, StateKey

GAIN_HOURS = 48
LEAST_GAIN_HOURS = 24
GAIN_LIMIT = np.log(1.19)
GAIN_CLEARS = np.log(1.1)
LEAST_LEVEL = 2.0  # µg/m³: below it, ratios are noise
# Healthy nodes wander apart with the seasons, so what is usual for each is followed, slowly, but not without end.
HOURS_TO_LEARN = 24
MEMORY_HOURS = 168
LARGEST_STEP = 0.1
WANDER_LIMIT = np.log(1.5)


def diverged(
    state: State,
    target: str,
    features: Features,
    value: Floats,
    calibrations: Sequence[Calibration | None],
    sites: list[Ints],
) -> Mask:
    """PM is compared raw. Each cell answers to temperature in its own way, so gases are compared once calibrated."""
    ids = np.array([int(calibration.id, 16) if calibration else 0 for calibration in calibrations])
    compared_under = state.array(StateKey(Owner.MONITOR, target, "compared_under"))
    is_recalibrated = ids != compared_under
    compared_under[:] = ids

    if target.startswith("pm"):
        names = [name for name in features.hours if senses(target, name) and not name.endswith(SECOND_CHANNEL)]
        signals = [features.hours[name] for name in names]
    else:
        key = StateKey(Owner.MONITOR, target, "compared")
        state.forget(key.part("means"), is_recalibrated)
        is_fitted = np.array([[bool(calibration and calibration.manifest.is_fitted)] for calibration in calibrations])
        signals = [History(state, key, features.block.time, np.where(is_fitted, value, np.nan), HOUR, GAIN_HOURS)]

    found = np.zeros(value.shape, bool)
    for hours in signals:
        for name in ("gain", "gain_baseline", "gain_changed"):
            state.forget(hours.key.part(name), is_recalibrated)
        change = np.abs(hours.judged("gain", partial(_gain_change, hours, sites)))
        found |= state.latch(hours.key.part("gain_changed"), change > GAIN_LIMIT, change < GAIN_CLEARS)
    return found


def _gain_change(hours: History, sites: list[Ints]) -> Floats:
    change = np.full((len(hours.means), hours.closed), np.nan)
    baseline = hours.state.array(hours.key.part("gain_baseline"), 3)
    for rows in sites:
        gains = _gains(hours.recent(GAIN_HOURS)[rows].astype(float))
        change[rows], baseline[rows] = _against_baseline(gains, baseline[rows])
    return change


def _gains(hourly: Floats) -> Floats:
    """A median over the hours, so that one plume counts for little."""
    typical = median(hourly, LEAST_NODES)
    ratios = np.log(np.maximum(hourly, LEAST_LEVEL / 10) / np.where(typical >= LEAST_LEVEL, typical, np.nan))
    return median(np.moveaxis(sliding_window_view(ratios, GAIN_HOURS, axis=1), 2, 0), LEAST_GAIN_HOURS)


def _against_baseline(gains: Floats, baseline: Floats) -> tuple[Floats, Floats]:
    """How far each gain [node, hour] lies from what is usual for that node, and the baseline afterwards."""
    count, usual, usual_at_first = np.nan_to_num(baseline).T
    leeway = WANDER_LIMIT - GAIN_LIMIT
    moved = np.empty(gains.shape)
    for index, gain in enumerate(gains.T):
        gap = gain - usual
        is_known = count >= HOURS_TO_LEARN
        moved[:, index] = np.where(is_known, gap, np.nan)

        learns = np.abs(gap) < np.where(is_known, GAIN_LIMIT, np.inf)
        count = count + learns
        step = np.where(is_known, np.minimum(np.maximum(gap, -LARGEST_STEP), LARGEST_STEP), gap)
        usual = np.where(learns, usual + step / np.minimum(np.maximum(count, 1), MEMORY_HOURS), usual)
        usual_at_first = np.where(count <= MEMORY_HOURS, usual, usual_at_first)
        usual = np.minimum(np.maximum(usual, usual_at_first - leeway), usual_at_first + leeway)
    return moved - median(moved, LEAST_NODES), np.column_stack([count, usual, usual_at_first])
