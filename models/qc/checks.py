"""Runs the signal checks: which of a node's fields can be believed, judged from that node alone.

A check raises a flag. Only impossible values are removed for every use. A doubted one is set aside where it is a
secondary input, and still used where it is the sensor itself, because smoke can look like a fault.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from firmware_bridge.block import Block, Floats, Mask
from firmware_bridge.fields import FIELDS, SECOND_CHANNEL, other_channel
from firmware_bridge.flags import Cause, Flag
from firmware_bridge.times import HOUR
from firmware_bridge.validity import impossible
from models.history import History
from models.qc import optical, stuck, weather
from models.qc.cells import failed_cell
from models.qc.channels import merge_channels
from models.qc.warm_up import warming_up
from models.state import Owner, State, StateKey

# A node whose humidity sensor sits in a warm housing may send this beside `rh_pct`.
AMBIENT_HUMIDITY = "rh_ambient_pct"


@dataclass(frozen=True)
class Checked:
    block: Block  # healthy values only, with the checks' flags added
    possible: dict[str, Floats]  # by field: its values with the doubted ones left in
    dismissed: dict[str, Floats] = field(default_factory=dict)  # by field: what a disagreeing channel read

    def raise_flag(self, cause: Cause, subject: str, raised: Mask) -> None:
        if raised.any():
            flag = Flag.of(cause, subject)
            self.block.flags[flag] = self.block.flags.get(flag, False) | raised


def check(state: State, block: Block) -> Checked:
    """A field that the state knows is checked even while it is absent, so that its history moves on."""
    known = [key.subject for key in state.marks if key.owner is Owner.SENSOR]
    absent = {name: np.full(block.shape, np.nan) for name in known if name not in block.fields}
    checked = Checked(replace(block, fields=block.fields | absent, flags=dict(block.flags)), {})
    for name in [name for name in checked.block.fields if name in FIELDS]:
        _check_field(state, checked, name)
    pm_fields = [name for name in checked.possible if FIELDS[name].kind == "pm"]
    for name in pm_fields:
        if name.endswith(SECOND_CHANNEL):
            _merge_with_first_channel(state, checked, name)
    for name in dict.fromkeys(name.removesuffix(SECOND_CHANNEL) for name in pm_fields):
        _check_optics(checked, name)
    return checked


def _check_field(state: State, checked: Checked, name: str) -> None:
    block, kind = checked.block, FIELDS[name].kind
    out_of_range = impossible(name, block.fields[name])
    values = np.where(out_of_range, np.nan, block.fields[name])
    checked.raise_flag(Cause.RANGE, name, out_of_range)

    hours = History(state, StateKey(Owner.SENSOR, name, "checks"), block.time, values, HOUR, stuck.hours_needed(kind))
    faults = {Cause.STUCK: stuck.stuck(kind, hours, values)}
    if name == AMBIENT_HUMIDITY:  # it is worked out from `rh_pct`, and rests at 100 in wet weather
        faults = {}
    if kind == "cell":
        faults[Cause.CELL] = failed_cell(name, block.time, hours, values)
        checked.raise_flag(Cause.WARM_UP, name, warming_up(state, name, block, values))
    if kind in ("temperature", "humidity"):
        faults[Cause.IMPLAUSIBLE] = weather.implausible(state, name, kind, block, values)

    checked.possible[name] = values
    for cause, raised in faults.items():
        checked.raise_flag(cause, name, raised)
        values = np.where(raised, np.nan, values)
    block.fields[name] = values


def _merge_with_first_channel(state: State, checked: Checked, second: str) -> None:
    healthy, possible, first = checked.block.fields, checked.possible, other_channel(second)
    missing = np.full(checked.block.shape, np.nan)
    merged = merge_channels(state, first, checked.block.time, healthy.get(first, missing), healthy[second])
    either = np.fmax(possible.get(first, missing), possible[second])
    healthy[first] = healthy[second] = merged.values
    possible[first] = possible[second] = np.where(np.isnan(merged.values), either, merged.values)
    checked.dismissed[first] = merged.dismissed
    checked.raise_flag(Cause.CHANNEL, first, merged.blames_a)
    checked.raise_flag(Cause.CHANNEL, second, merged.blames_b)


def _check_optics(checked: Checked, name: str) -> None:
    healthy, values = checked.block.fields, checked.possible[name]
    checked.raise_flag(Cause.SATURATED, name, optical.saturated(name, values))
    for humidity in ("rh_pct", AMBIENT_HUMIDITY):
        if humidity in healthy:
            checked.raise_flag(Cause.FOG, "", optical.foggy(healthy[humidity], values))
