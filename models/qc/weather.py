"""A temperature or humidity that is possible in itself, but cannot have come from the air.

Two faults are caught: a humidity sensor that dies at zero, and a thermometer whose firmware turns to °F. Both show as a
jump that weather never makes. The signal then stays set aside until it jumps back, or becomes plausible again.
"""

import numpy as np

from firmware_bridge.block import Block, Floats, Mask
from firmware_bridge.times import HOUR
from models.state import Owner, State, StateKey

DEAD_HUMIDITY = 0.5  # %; desert afternoons stay above 1
HOTTEST_HOUSING = 65.0  # °C; a closed box in desert sun comes near it
# °F is 1.8 °C + 32. A jump counts if it lands this near to that, and is too large for weather.
FAHRENHEIT_TOLERANCE = 7.0
LEAST_JUMP = 25.0  # a foehn wind can bring 20
LEAST_JUMP_BACK = 15.0
LONGEST_SILENCE = 3 * HOUR  # after a longer one, weather can have made any jump


def implausible(state: State, field: str, kind: str, block: Block, values: Floats) -> Mask:
    if kind == "humidity":
        return values <= DEAD_HUMIDITY
    return (values > HOTTEST_HOUSING) | _turned_to_fahrenheit(state, field, block, values)


def _turned_to_fahrenheit(state: State, field: str, block: Block, values: Floats) -> Mask:
    key = StateKey(Owner.SENSOR, field, "fahrenheit")
    present = ~np.isnan(values)
    previous = state.hold(key.part("previous"), present, values).before
    silence = block.time - state.last_time(key.part("heard"), present, block.time).before
    rise = values - previous
    as_fahrenheit = 1.8 * previous + 32
    turns = (rise > LEAST_JUMP) & (np.abs(values - as_fahrenheit) < FAHRENHEIT_TOLERANCE) & (silence <= LONGEST_SILENCE)
    return state.latch(key, turns, rise < -LEAST_JUMP_BACK) & present
