"""Each change of a node's state becomes one Event, which names the cause and says what to do."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Block, Ints, Mask
from firmware_bridge.flags import Cause, Flag
from firmware_bridge.times import DAY, HOUR, Time
from models.state import Owner, State, StateKey

QUIET_FOR = 6 * HOUR  # a fault that comes and goes is one fault
DRIFT_QUIET_FOR = 3 * DAY  # a drift takes days to become clear


@dataclass(frozen=True)
class Event:
    time: Time
    node: str
    kind: str  # drift, fault, calibration or link
    state: str  # for drift: ok, watch or drifted; else raised, cleared or changed
    cause: str
    subject: str  # the target, field or port
    message: str


def changes(
    state: State, key: StateKey, when: Mask, values: Ints | Mask, at_first: float
) -> Iterator[tuple[int, int, float]]:
    """The row, column and former value of each window in which `values` differ from the last that counted."""
    before = state.hold(key, when, values).before
    before = np.where(np.isnan(before), at_first, before)
    for row, column in np.argwhere(when & (before != values) & ~np.isnan(before)).tolist():
        yield row, column, before[row, column]


def flag_events(state: State, block: Block, flags: dict[Flag, Mask]) -> Iterator[Event]:
    """For the flags that have advice."""
    known = {Flag(key.subject) for key in state.arrays if key.owner is Owner.FLAG}
    present = block.samples > 0
    for flag in sorted(known.union(flags)):
        if not flag.meaning.advice:
            continue
        raised = flags.get(flag, np.zeros(block.shape, bool))
        quiet_for = DRIFT_QUIET_FOR if flag.cause == Cause.REMOTE_REPAIR else QUIET_FOR
        active = state.since(StateKey(Owner.FLAG, flag, "raised"), raised, block.time) < quiet_for
        key = StateKey(Owner.FLAG, flag, "active")
        kind = "fault" if flag.is_fault else "calibration"
        for row, column, was_active in changes(state, key, present, active, at_first=False):
            if was_active:
                change, message = "cleared", f"{flag.subject} is well again. Nothing to do."
            else:
                change, message = "raised", flag.meaning.advice.format(flag.subject)
            yield Event(int(block.time[column]), block.nodes[row], kind, change, flag.cause, flag.subject, message)
