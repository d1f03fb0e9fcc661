"""Notices one node parting from the nodes that share its site. It takes three to tell which one is wrong."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firmware_bridge.arrays import median
from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.times import HOUR
from models.features import FINE_BIN
from models.history import History
from models.state import State

LEAST_NODES = 3
SPIKE_GAP, SPIKE_FACTOR = 25.0, 3.0  # µg/m³ and times, both over the last hour

GAIN_HOURS, LEAST_GAIN_HOURS = 48, 24
GAIN_LIMIT, GAIN_CLEARS = np.log(1.19), np.log(1.1)
# Sound nodes wander apart with the seasons, so what is usual for each is followed, slowly, but not without end.
HOURS_TO_LEARN, MEMORY_HOURS, LARGEST_LESSON = 24, 168, 0.1
WANDER_LIMIT = np.log(1.5)
LEAST_LEVEL = 2.0  # µg/m³: below it, ratios are noise


def spiking(state: State, target: str, time: Ints, value: Floats, sites: list[Ints]) -> Mask:
    bins = HOUR // FINE_BIN
    hour = History(state, f"{target}/value", time, value, FINE_BIN, bins).trailing(bins)
    typical = np.full(value.shape, np.nan)
    for rows in sites:
        typical[rows] = median(np.where(np.isnan(value[rows]), np.nan, hour[rows]), LEAST_NODES)
    lower, higher = np.minimum(hour, typical), np.maximum(hour, typical)
    parted: Mask = (higher - lower > SPIKE_GAP) & (higher > SPIKE_FACTOR * lower) & ~np.isnan(value)
    return parted


def gain_changed(hours: History, sites: list[Ints]) -> Mask:
    """Whether a signal's response has grown or shrunk against its neighbours'."""
    change = np.abs(hours.judged("gain", partial(_gain_change, hours, sites)))
    return hours.state.latch(f"{hours.key}/gain_changed", change > GAIN_LIMIT, change < GAIN_CLEARS)


def forget(hours: History, rows: Mask) -> None:
    """What was usual for these nodes no longer is."""
    for name in ("gain", "gain_baseline", "gain_changed"):
        if (array := hours.state.arrays.get(f"{hours.key}/{name}")) is not None:
            array[rows] = np.nan


def _gain_change(hours: History, sites: list[Ints]) -> Floats:
    change = np.full((len(hours.means), hours.closed), np.nan)
    baseline = hours.state.array(f"{hours.key}/gain_baseline", 3)
    for rows in sites:
        hourly = hours.recent(GAIN_HOURS)[rows].astype(float)
        typical = median(hourly, LEAST_NODES)
        change[rows], baseline[rows] = _against_baseline(_gains(hourly, typical), baseline[rows])
    return change


def _gains(hourly: Floats, typical: Floats) -> Floats:
    """The log of each node's gain against its site's. A median, so that one plume counts for little."""
    ratios = np.log(np.maximum(hourly, LEAST_LEVEL / 10) / np.where(typical >= LEAST_LEVEL, typical, np.nan))
    return median(np.moveaxis(sliding_window_view(ratios, GAIN_HOURS, axis=1), 2, 0), LEAST_GAIN_HOURS)


def _against_baseline(gains: Floats, baseline: Floats) -> tuple[Floats, Floats]:
    """How far each gain [node, hour] lies from what is usual for that node, and the baseline afterwards."""
    count, usual, first = np.nan_to_num(baseline).T
    moved = np.empty(gains.shape)
    for index, gain in enumerate(gains.T):
        gap, is_known = gain - usual, count >= HOURS_TO_LEARN
        moved[:, index] = np.where(is_known, gap, np.nan)
        learns = np.abs(gap) < np.where(is_known, GAIN_LIMIT, np.inf)
        count = count + learns
        lesson = np.where(is_known, np.minimum(np.maximum(gap, -LARGEST_LESSON), LARGEST_LESSON), gap)
        usual = np.where(learns, usual + lesson / np.minimum(np.maximum(count, 1), MEMORY_HOURS), usual)
        first = np.where(count <= MEMORY_HOURS, usual, first)
        usual = np.minimum(np.maximum(usual, first - WANDER_LIMIT + GAIN_LIMIT), first + WANDER_LIMIT - GAIN_LIMIT)
    return moved - median(moved, LEAST_NODES), np.stack([count, usual, first], axis=1)
