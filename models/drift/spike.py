"""One node's last hour is far from the median of those at its site. It takes three to tell which is wrong."""

import numpy as np

from firmware_bridge.arrays import median
from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.times import HOUR
from models.history import FINE_BIN, History
from models.state import Owner, State, StateKey

LEAST_NODES = 3
LEAST_GAP = 25.0  # µg/m³
LEAST_FACTOR = 3.0


def spiking(state: State, target: str, time: Ints, value: Floats, sites: list[Ints]) -> Mask:
    bins = HOUR // FINE_BIN
    last_hour = History(state, StateKey(Owner.MONITOR, target, "value"), time, value, FINE_BIN, bins).trailing(bins)
    last_hour = np.where(np.isnan(value), np.nan, last_hour)
    typical = np.full(value.shape, np.nan)
    for rows in sites:
        typical[rows] = median(last_hour[rows], LEAST_NODES)
    lower = np.minimum(last_hour, typical)
    higher = np.maximum(last_hour, typical)
    found: Mask = (higher - lower > LEAST_GAP) & (higher > LEAST_FACTOR * lower)
    return found
