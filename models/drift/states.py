"""The monitors' verdicts become one drift state a node and target."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from firmware_bridge.block import Block, Ints, Mask
from models.events import Event, changes
from models.state import Owner, State, StateKey


class DriftState(NamedTuple):
    state: Literal["ok", "watch", "drifted"]
    cause: str
    message: str


OK = DriftState("ok", "", "{} is back within its calibration. Nothing to do.")
SHIFTED = DriftState(
    "watch",
    "conditions_shifted",
    "For a day the air has been thicker than nearly all in which {} was calibrated, so its error is larger. "
    "Nothing to do now; a co-location in such air would tighten it.",
)
HANDED_OVER = DriftState(
    "watch",
    "beyond_calibration",
    "The air has left what the black box for {} knows, so the white box serves. Nothing to do; it switches back by "
    "itself.",
)
BEYOND = DriftState(
    "drifted",
    "beyond_calibration",
    "The air is far outside the calibration for {}, as in smoke. If the value is high, trust the warning, though the "
    "number is less exact. Do not recalibrate: this clears by itself when the air returns.",
)
DIVERGED = DriftState(
    "drifted",
    "neighbours",
    "The response of {} has changed against the other nodes at this site. Check its inlet and sensor, then "
    "recalibrate.",
)
_BIASED = (
    "For two days or more {{}} has read clearly {} than the station beside it. Check the inlet and the sensor. "
    "Unless repair is frozen it will follow; else recalibrate."
)
READS_HIGH = DriftState("drifted", "above_reference", _BIASED.format("higher"))
READS_LOW = DriftState("drifted", "below_reference", _BIASED.format("lower"))
# From the mildest to the gravest. Snapshots hold positions in this list, so moving one needs a migration.
STATES = (OK, SHIFTED, HANDED_OVER, READS_HIGH, READS_LOW, BEYOND, DIVERGED)


def gravest(verdicts: dict[DriftState, Mask]) -> Ints:
    worst: Ints = np.max([holds * STATES.index(drift) for drift, holds in verdicts.items()], axis=0)
    return worst


def drift_events(state: State, target: str, block: Block, answered: Mask, drift: Ints) -> Iterator[Event]:
    key = StateKey(Owner.ANNOUNCED, target, "drift")
    for row, column, former in changes(state, key, answered, drift, at_first=STATES.index(OK)):
        now = STATES[drift[row, column]]
        cause = now.cause or STATES[int(former)].cause
        message = now.message.format(target)
        yield Event(int(block.time[column]), block.nodes[row], "drift", now.state, cause, target, message)
