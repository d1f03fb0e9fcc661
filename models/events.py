"""Each change of a node's state becomes one Event, which names the cause and says what to do."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Block, Ints, Mask
from firmware_bridge.flags import Flag
from firmware_bridge.times import HOUR
from models.state import State

QUIET_FOR = 6 * HOUR  # a fault that comes and goes is one fault

ADVICE = {
    "fault_range": "{} gave values that no working sensor can. They are left out. Check the wiring, and the scale in "
    "the node's settings.",
    "fault_stuck": "{} has stopped moving. Power-cycle the node; if it stays stuck, clean or replace the sensor.",
    "fault_cell": "{} is far outside all that this cell has shown, so it has probably failed. Check its seat and "
    "replace it; then record that with `aqgate node`.",
    "fault_channel": "{} disagrees with the other channel, which is used alone. Clean or replace that sensor.",
    "fault_neighbours": "{} has parted from the other nodes at this site. If nothing is burning beside this node, "
    "check its inlet and sensor.",
    "calibration_fallback": "The calibration for {} cannot answer, so the next one in line serves. `aqgate check` "
    "says why.",
    "repair_halted": "{} has stopped following its station, so repair learns nothing until it does again. Check the "
    "feed and the sensor. If the node was moved, record that with `aqgate node place`.",
    "remote_repair": "The response of {} has changed against the nearby station by more than the air explains, and is "
    "being corrected roughly. Check the inlet and the sensor, then recalibrate.",
    "no_calibration": "There is no calibration for {}, so only raw fields go out. Give the cell's constants in the "
    "settings, or run `aqgate train`.",
}


@dataclass(frozen=True)
class Event:
    time: int
    node: str
    kind: str  # drift, fault, calibration or link
    state: str  # for drift: ok, watch or drifted; else raised, cleared or changed
    cause: str
    subject: str  # the target, field or port
    message: str


def changes(
    state: State, key: str, when: Mask, values: Ints | Mask, at_first: float
) -> Iterator[tuple[int, int, float]]:
    """The row, column and former value of each window in which `values` differ from the last that counted."""
    before = state.hold(key, when, values)[0]
    before = np.where(np.isnan(before), at_first, before)
    for row, column in np.argwhere(when & (before != values) & ~np.isnan(before)).tolist():
        yield row, column, before[row, column]


def flag_events(state: State, block: Block, flags: dict[Flag, Mask]) -> Iterator[Event]:
    known = {Flag(key.split("/")[1]) for key in state.arrays if key.startswith("flag/")}
    present = block.samples > 0
    for name in sorted(known.union(flags)):
        cause, _, subject = name.partition(":")
        if cause not in ADVICE:
            continue
        raised = flags.get(name, np.zeros(block.shape, bool))
        active = state.since(f"flag/{name}/raised", raised, block.time) < QUIET_FOR
        kind = "fault" if cause.startswith("fault_") else "calibration"
        for row, column, was_active in changes(state, f"flag/{name}/active", present, active, at_first=False):
            message = f"{subject} is well again. Nothing to do." if was_active else ADVICE[cause].format(subject)
            time, node = int(block.time[column]), block.nodes[row]
            yield Event(time, node, kind, "cleared" if was_active else "raised", cause, subject, message)
