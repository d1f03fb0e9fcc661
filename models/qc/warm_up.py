"""An electrochemical cell needs half an hour to five hours after power-up, and is far off in the first."""

import numpy as np

from firmware_bridge.block import Block, Floats, Mask
from firmware_bridge.times import HOUR, MINUTE
from models.state import Owner, State, StateKey

WARM_UP = HOUR
SILENCE_LIKE_POWER_OFF = 30 * MINUTE  # a node does not say when it was switched on, so a long silence stands for that


def warming_up(state: State, field: str, block: Block, values: Floats) -> Mask:
    key = StateKey(Owner.SENSOR, field, "checks")
    present = ~np.isnan(values)
    last_heard = state.last_time(key.part("heard"), present, block.time).before
    silence = block.time - last_heard - block.duration[:, None]
    was_on = silence < SILENCE_LIKE_POWER_OFF
    since_power_up = state.since(key.part("returned"), present & ~was_on, block.time)
    warming: Mask = present & (since_power_up < WARM_UP)
    return warming
