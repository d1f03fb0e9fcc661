"""Signal checks: which of a node's fields can be believed, judged from that node alone.

A check raises a flag. Only impossible values are removed for every use; a doubted one is set aside where it is a
secondary input and still used where it is the sensor itself, because smoke can look like a fault.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firmware_bridge.block import Block, Floats, Mask
from firmware_bridge.fields import FIELDS, SECOND_CHANNEL
from firmware_bridge.flags import Cause, Flag
from firmware_bridge.times import HOUR, MINUTE
from models.history import History
from models.qc.cells import failed_cell
from models.qc.channels import merge_channels
from models.state import State

FOG_RH = 95.0
CELL_WARM_UP, SILENCE_LIKE_POWER_OFF = HOUR, 30 * MINUTE
# Plantowers top out from 1,600 µg/m³ at CF=1, which is two thirds of that on the atmospheric channel.
SATURATION, SATURATION_ATMOSPHERIC = 1600.0, 1060.0
SDS011_CEILING = 999.9


@dataclass(frozen=True)
class Flat:
    """No real air holds a signal this still: within `absolute + relative × level` for `hours`."""

    hours: int
    absolute: float = 0.0
    relative: float = 0.0
    from_level: float = -np.inf


_WEATHER = (Flat(12, absolute=0.02),)
FLAT = {
    "pm": (
        Flat(3, relative=0.005, from_level=900),
        Flat(8, relative=0.005, from_level=3),
        Flat(168, absolute=0.3),  # filtered air reads zero for days, but hardly for a week
    ),
    "cell": (Flat(24, absolute=0.005),),
    "temperature": _WEATHER,
    "humidity": (Flat(24, absolute=0.02),),  # a foggy night pins a sound sensor at its top
    "pressure": _WEATHER,
    "co2": (Flat(24, absolute=0.5),),
}


@dataclass(frozen=True)
class Checked:
    block: Block  # believable values only, with the checks' flags added
    doubted: dict[str, Floats]  # by field: its values with the doubted ones left in


def check(state: State, block: Block) -> Checked:
    sound, doubted, flags = dict(block.fields), {}, dict(block.flags)

    def flag(name: Flag, raised: Mask) -> None:
        if raised.any():
            flags[name] = flags[name] | raised if name in flags else raised

    for name, values in block.fields.items():
        if not (field := FIELDS.get(name)):
            continue
        impossible = (values < field.low) | (values > field.high)
        values = doubted[name] = np.where(impossible, np.nan, values)
        hours = History(state, f"checks/{name}", block.time, values, HOUR, max(f.hours for f in FLAT[field.kind]))
        faulty = _stuck(hours, values, FLAT[field.kind])
        flag(Flag.of(Cause.RANGE, name), impossible)
        flag(Flag.of(Cause.STUCK, name), faulty)
        if field.kind == "cell":
            failed = failed_cell(name, block, hours, values)
            faulty = faulty | failed
            flag(Flag.of(Cause.CELL, name), failed)
            flag(Flag.of(Cause.WARM_UP, name), _warming_up(state, name, block, ~np.isnan(values)))
        sound[name] = np.where(faulty, np.nan, values)

    for second in [name for name in doubted if name.endswith(SECOND_CHANNEL) and FIELDS[name].kind == "pm"]:
        first = second.removesuffix(SECOND_CHANNEL)
        missing = np.full(block.shape, np.nan)
        merged, blamed = merge_channels(state, first, sound.get(first, missing), sound[second])
        sound[first] = sound[second] = merged
        either = np.fmax(doubted.get(first, missing), doubted[second])
        doubted[first] = doubted[second] = np.where(np.isnan(merged), either, merged)
        for name, raised in zip((first, second), blamed, strict=True):
            flag(Flag.of(Cause.CHANNEL, name), raised)

    for name, values in doubted.items():
        if FIELDS[name].kind == "pm" and not name.endswith(SECOND_CHANNEL):
            top = SATURATION_ATMOSPHERIC if name.endswith("_atm") else SATURATION
            flag(Flag.of(Cause.SATURATED, name), (values >= top) | (values == SDS011_CEILING))
            if "rh_pct" in sound:
                flag(Flag.of(Cause.FOG), (sound["rh_pct"] >= FOG_RH) & (values >= 0))
    return Checked(replace(block, fields=sound, flags=flags), doubted)


def _stuck(hours: History, values: Floats, rules: tuple[Flat, ...]) -> Mask:
    stuck = np.zeros(values.shape, bool)
    for rule in rules:
        key = f"{hours.key}/flat{rule.hours}"
        level = hours.judged(f"level{rule.hours}", partial(_flat_level, hours, rule))
        if np.isnan(level).all() and not (hours.state.array(key) == 1).any():
            continue
        begins = np.abs(values - level) <= rule.absolute + rule.relative * level
        pinned_at = hours.state.hold(f"{key}/at", begins, level)[1]
        # A pinned sensor still wobbles, so the flag stays until the signal has really moved.
        ends = np.abs(values - pinned_at) > 2 * rule.absolute + 20 * rule.relative * pinned_at
        stuck |= hours.state.latch(key, begins, ends)
    return stuck & ~np.isnan(values)


def _flat_level(hours: History, rule: Flat) -> Floats:
    """The signal's level where the closed hours were flat, else NaN. The current window is the rule's last hour."""
    runs = sliding_window_view(hours.recent(rule.hours - 1), rule.hours - 1, axis=1)
    low, high = runs.min(axis=2), runs.max(axis=2)
    flat = (high - low <= rule.absolute + rule.relative * high) & (low >= rule.from_level)
    return np.where(flat, (low + high) / 2, np.nan)


def _warming_up(state: State, name: str, block: Block, present: Mask) -> Mask:
    """A node does not say when it was switched on, so a long silence stands for that."""
    last_heard = state.hold(f"checks/{name}/heard", present, block.time)[0]
    returned = present & ~(block.time - last_heard - block.duration[:, None] < SILENCE_LIKE_POWER_OFF)
    warming: Mask = present & (state.since(f"checks/{name}/returned", returned, block.time) < CELL_WARM_UP)
    return warming
