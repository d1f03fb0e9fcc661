"""Two particle sensors in one box, A and B, become one value.

While they agree it is their mean. They disagree, by the US EPA's test, when |A − B| > 5 µg/m³ and > 70 % of their mean.
The lower one is then believed only as long as it shows that it still sees the air, because a dead or blocked sensor
reads low, and hiding smoke is the worse mistake.
"""

from typing import NamedTuple

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.times import MINUTE
from models.state import Owner, State, StateKey

LEAST_GAP = 5.0  # µg/m³
LEAST_RELATIVE_GAP = 0.7
LEAST_LIVE_READING = 2.0  # µg/m³
LARGEST_FALL = 2.0  # times; a channel that fell further as they parted is the one that failed
LONGEST_STANDSTILL = 10 * MINUTE
# The air moves both channels alike. If the higher one pulls further ahead by this factor, the lower is not following.
LARGEST_RATIO_GROWTH = 2.0
# A channel that leaps from agreement to this many times the other has failed, as when an insect gets in. Its ratio
# then wanders, and says nothing of the lower one.
WILD_RATIO = 5.0


class Merged(NamedTuple):
    values: Floats
    dismissed: Floats  # the other channel's value where they disagree, else NaN
    blames_a: Mask
    blames_b: Mask


def merge_channels(state: State, field: str, time: Ints, a: Floats, b: Floats) -> Merged:
    key = StateKey(Owner.SENSOR, field, "channels")
    mean = (a + b) / 2
    lower = np.fmin(a, b)
    higher = np.fmax(a, b)
    has_both = ~np.isnan(mean)
    disagree = (higher - lower > LEAST_GAP) & (higher - lower > LEAST_RELATIVE_GAP * mean)
    disagreed_before = state.hold(key.part("apart"), has_both, disagree).before == 1
    parting = disagree & ~disagreed_before

    last_agreed = state.hold(key.part("agreed"), has_both & ~disagree, mean).after
    last_a = state.hold(key.part("a"), has_both, a).before
    last_b = state.hold(key.part("b"), has_both, b).before
    lower_moves = np.where(a < b, a != last_a, b != last_b)
    lower_carried_on = lower_moves & ~(lower < last_agreed / LARGEST_FALL)

    higher_by = ratio(higher, np.maximum(lower, LEAST_LIVE_READING))
    higher_by_at_parting = state.hold(key.part("ratio"), parting, higher_by).after
    left_behind = (higher_by > LARGEST_RATIO_GROWTH * higher_by_at_parting) & (higher_by_at_parting < WILD_RATIO)
    stands_still = state.since(key.part("moved"), has_both & lower_moves, time) >= LONGEST_STANDSTILL
    lower_fails = (lower < LEAST_LIVE_READING) | left_behind | stands_still
    believe_lower = state.latch(
        key.part("trust_lower"), parting & lower_carried_on & ~lower_fails, parting | (disagree & lower_fails)
    )

    chosen = np.where(believe_lower, lower, higher)
    dismissed = np.where(disagree, np.where(believe_lower, higher, lower), np.nan)
    values = np.where(has_both & ~disagree, mean, chosen)
    return Merged(values, dismissed, disagree & (a != chosen), disagree & (b != chosen))
