"""Tells a failed electrochemical cell from a working one by its own past.

The centre and the mean absolute deviation of the hourly means are followed over about a month. A value is far off when
|value − centre| > DEVIATIONS_ALLOWED × deviation. There is no less gas than none, so far to the clean side is a fault
at once. Far to the polluted side it may be real, and counts as a fault only after days.
"""

from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.times import DAY
from models.history import History

HOURS_TO_LEARN = 72
MEMORY_HOURS = 720
DEVIATIONS_ALLOWED = 18  # healthy cells in the public data reach 14
DEVIATIONS_LEARNT = 4  # capped, or a failing cell's first lurches would teach that lurches are normal
LONGEST_EPISODE = 3 * DAY


class _Usual(NamedTuple):
    """[node, closed hour]"""

    centre: Floats
    deviation: Floats  # NaN while it is being learnt


def failed_cell(field: str, time: Ints, hours: History, values: Floats) -> Mask:
    usual = _follow(hours) if hours.closed else _Usual(np.empty(0), np.empty(0))
    centre = hours.judged("centre", lambda: usual.centre)
    limit = DEVIATIONS_ALLOWED * hours.judged("spread", lambda: usual.deviation)
    # Oxidising gases drive a cell's current negative; the usual boards turn every voltage positive.
    falls_with_gas = field.startswith(("no2_na", "o3_na"))
    excess = centre - values if falls_with_gas else values - centre
    # The hour's mean must agree, since the limits were learnt from hourly means and single minutes are noisier.
    is_far = (np.abs(excess) > limit) & (np.abs(hours.running - centre) > limit)
    since_ordinary = hours.state.since(hours.key.part("ordinary"), ~is_far & ~np.isnan(values), time)
    failed: Mask = is_far & ((excess < 0) | (since_ordinary > LONGEST_EPISODE))
    return failed


def _follow(hours: History) -> _Usual:
    """Hour by hour, learning nothing from hours that are far off."""
    memory = hours.state.array(hours.key.part("memory"), 3)
    count, centre, deviation = np.nan_to_num(memory).T
    fresh = hours.recent(1)
    counts, centres, deviations = np.empty((3, *fresh.shape))
    for index, mean in enumerate(fresh.T):
        scale = np.where((count < HOURS_TO_LEARN) | (deviation == 0), np.inf, deviation)
        gap = mean - centre
        usable = np.abs(gap) <= DEVIATIONS_ALLOWED * scale
        gap = np.minimum(np.maximum(gap, -DEVIATIONS_LEARNT * scale), DEVIATIONS_LEARNT * scale)
        count = np.minimum(count + usable, MEMORY_HOURS)
        step = 1 / np.maximum(count, 1)
        centre = np.where(usable, centre + step * gap, centre)
        deviation = np.where(usable & (count > 1), deviation + step * (np.abs(gap) - deviation), deviation)
        counts[:, index] = count
        centres[:, index] = centre
        deviations[:, index] = deviation
    memory[:] = np.column_stack([count, centre, deviation])
    return _Usual(centres, np.where((counts >= HOURS_TO_LEARN) & (deviations > 0), deviations, np.nan))
