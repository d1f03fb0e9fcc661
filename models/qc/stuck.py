"""A signal is stuck when its hourly means stay within `absolute + relative × level` for longer than real air allows."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firmware_bridge.block import Floats, Mask
from models.history import History

# A pinned sensor still wobbles, so the flag stays until the signal has moved by this many tolerances.
ABSOLUTE_TOLERANCES_TO_CLEAR = 2
RELATIVE_TOLERANCES_TO_CLEAR = 20
HOURS_A_GAP = 10  # a rule allows one missing hour in so many, or a daily gap would hide a stuck sensor


@dataclass(frozen=True)
class Flatness:
    hours: int
    absolute: float = 0.0
    relative: float = 0.0
    from_level: float = -np.inf


# By the kind of field.
RULES = {
    "pm": (
        Flatness(hours=3, relative=0.005, from_level=900),
        Flatness(hours=8, relative=0.005, from_level=3),
        Flatness(hours=168, absolute=0.3),  # filtered air reads zero for days, but hardly for a week
    ),
    "cell": (Flatness(hours=24, absolute=0.005),),
    "temperature": (Flatness(hours=12, absolute=0.02),),
    "humidity": (Flatness(hours=24, absolute=0.02),),  # a foggy night pins a healthy sensor at its top
    "pressure": (Flatness(hours=12, absolute=0.02),),
    "co2": (Flatness(hours=24, absolute=0.5),),
}


def hours_needed(kind: str) -> int:
    return max(rule.hours for rule in RULES[kind])


def stuck(kind: str, hours: History, values: Floats) -> Mask:
    state = hours.state
    found = np.zeros(values.shape, bool)
    for rule in RULES[kind]:
        key = hours.key.part(f"flat{rule.hours}")
        level = hours.judged(f"level{rule.hours}", partial(_flat_level, hours, rule))
        if np.isnan(level).all() and not (state.array(key) == 1).any():
            continue
        begins = np.abs(values - level) <= rule.absolute + rule.relative * level
        pinned_at = state.hold(key.part("at"), begins, level).after
        wobble = ABSOLUTE_TOLERANCES_TO_CLEAR * rule.absolute + RELATIVE_TOLERANCES_TO_CLEAR * rule.relative * pinned_at
        ends = np.abs(values - pinned_at) > wobble
        found |= state.latch(key, begins, ends)
    return found & ~np.isnan(values)


def _flat_level(hours: History, rule: Flatness) -> Floats:
    """The signal's level where the closed hours were flat, else NaN. The current window is the rule's last hour."""
    runs = sliding_window_view(hours.recent(rule.hours - 1), rule.hours - 1, axis=1)
    low = np.fmin.reduce(runs, axis=2)
    high = np.fmax.reduce(runs, axis=2)
    missing = np.isnan(runs)
    is_heard = ~missing[:, :, 0] & (missing.sum(axis=2) <= rule.hours // HOURS_A_GAP)
    is_flat = is_heard & (high - low <= rule.absolute + rule.relative * high) & (low >= rule.from_level)
    return np.where(is_flat, (low + high) / 2, np.nan)
