"""The monitors' verdicts become one drift state a node and target."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from firmware_bridge.block import Block, Ints, Mask
from models.events import Event, changes
from models.state import State


class Drift(NamedTuple):
    state: Literal["ok", "watch", "drifted"]
    cause: str
    message: str


OK = Drift("ok", "", "{} is back within its calibration. Nothing to do.")
SHIFTED = Drift(
    "watch",
    "conditions_shifted",
    "The last week's conditions differ from those in which {} was calibrated, as happens when the season turns. "
    "Nothing to do now; a new co-location would tighten it.",
)
HANDED_OVER = Drift(
    "watch",
    "beyond_calibration",
    "The air has left what the black box for {} knows, so the white box serves. Nothing to do; it switches back by "
    "itself.",
)
BEYOND = Drift(
    "drifted",
    "beyond_calibration",
    "The air is far outside the calibration for {}, as in smoke. If the value is high, trust the warning, though the "
    "number is less exact. Do not recalibrate: this clears by itself when the air returns.",
)
PARTED = Drift(
    "drifted",
    "neighbours",
    "The response of {} has changed against the other nodes at this site. Check its inlet and sensor, then "
    "recalibrate.",
)
_BIASED = (
    "For two days or more {{}} has read clearly {} than the station beside it. Check the inlet and the sensor. "
    "Unless repair is frozen it will follow; else recalibrate."
)
READS_HIGH = Drift("drifted", "above_reference", _BIASED.format("higher"))
READS_LOW = Drift("drifted", "below_reference", _BIASED.format("lower"))
# From the mildest to the gravest. The saved state holds positions in this list.
STATES = (OK, SHIFTED, HANDED_OVER, READS_HIGH, READS_LOW, BEYOND, PARTED)


def gravest(verdicts: dict[Drift, Mask]) -> Ints:
    worst: Ints = np.max([holds * STATES.index(drift) for drift, holds in verdicts.items()], axis=0)
    return worst


def drift_events(state: State, target: str, block: Block, answered: Mask, drift: Ints) -> Iterator[Event]:
    for row, column, former in changes(state, f"{target}/drift", answered, drift, at_first=STATES.index(OK)):
        now = STATES[drift[row, column]]
        cause = now.cause or STATES[int(former)].cause
        yield Event(
            int(block.time[column]), block.nodes[row], "drift", now.state, cause, target, now.message.format(target)
        )
