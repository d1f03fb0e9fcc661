"""Tells a failed electrochemical cell from a working one by its own past.

There is no less gas than none, so a signal far to the clean side of all that the cell has shown is a fault at once. Far
to the polluted side it may be real, and counts as a fault only after days.
"""

import numpy as np

from firmware_bridge.block import Block, Floats, Mask
from firmware_bridge.times import DAY
from models.history import History

HOURS_TO_LEARN, MEMORY_HOURS = 72, 720
SPREADS_ALLOWED = 18  # in mean absolute deviations; sound cells in the public data reach 14
SPREADS_LEARNT = 4
LONGEST_EPISODE = 3 * DAY


def failed_cell(name: str, block: Block, hours: History, values: Floats) -> Mask:
    learnt = _learn(hours) if hours.closed else ()
    centre = hours.judged("centre", lambda: learnt[0])
    reach = SPREADS_ALLOWED * hours.judged("spread", lambda: learnt[1])
    # Oxidising gases drive a cell's current negative; the usual boards turn every voltage positive.
    falls_with_gas = name.startswith(("no2_na", "o3_na"))
    excess = (centre - values) if falls_with_gas else (values - centre)
    # The hour's mean must agree, since the limits were learnt from hourly means and single minutes are noisier.
    far = (np.abs(excess) > reach) & (np.abs(hours.running - centre) > reach)
    ordinary_ago = hours.state.since(f"{hours.key}/ordinary", ~far & ~np.isnan(values), block.time)
    failed: Mask = far & ((excess < 0) | (ordinary_ago > LONGEST_EPISODE))
    return failed


def _learn(hours: History) -> tuple[Floats, ...]:
    """Follow the signal's centre and spread hour by hour, learning nothing from hours beyond their reach."""
    memory = hours.state.array(f"{hours.key}/memory", 3)
    count, centre, spread = np.nan_to_num(memory).T
    fresh = hours.recent(1)
    track = np.empty((3, *fresh.shape))
    for index, mean in enumerate(fresh.T):
        learning = (count < HOURS_TO_LEARN) | (spread == 0)
        deviation = mean - centre
        usable = np.abs(deviation) <= np.where(learning, np.inf, SPREADS_ALLOWED * spread)
        # Capped, or a failing cell's first lurches would teach that lurches are normal.
        most = np.where(learning, np.inf, SPREADS_LEARNT * spread)
        deviation = np.minimum(np.maximum(deviation, -most), most)
        count = np.minimum(count + usable, MEMORY_HOURS)
        centre = np.where(usable, centre + deviation / np.maximum(count, 1), centre)
        spread = np.where(usable & (count > 1), spread + (np.abs(deviation) - spread) / np.maximum(count, 1), spread)
        track[:, :, index] = count, centre, spread
    memory[:] = track[:, :, -1].T
    return track[1], np.where((track[0] >= HOURS_TO_LEARN) & (track[2] > 0), track[2], np.nan)
