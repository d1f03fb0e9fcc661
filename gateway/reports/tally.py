"""One node's stored readings over a period, added up in one pass."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.fields import TARGETS
from firmware_bridge.means import coarsen
from firmware_bridge.times import DAY, SECOND, DayNumber, Duration, Time
from gateway.payloads import Reading, estimates_of


@dataclass
class Spell:
    first: int
    last: int = 0
    length: int = 0


class MeanEstimate(NamedTuple):
    """A value and the ends of its interval, over a length of time."""

    length: Duration
    value: float
    low: float
    high: float


NO_ESTIMATE = MeanEstimate(0, np.nan, np.nan, np.nan)


def _daily_mean(windows: dict[Time, MeanEstimate]) -> MeanEstimate:
    """Of one day's windows, each weighted by its length."""
    length, *series = np.array(list(windows.values()), float).T
    weight = length / length.mean()
    fields = {name: (values * weight)[None] for name, values in zip(("value", "low", "high"), series, strict=True)}
    block = Block(
        ("",), np.array(list(windows)), np.array([int(length.min())]), np.ones((1, len(windows)), int), fields
    )
    means = coarsen(block, DAY).fields
    return MeanEstimate(int(length.sum()), means["value"].item(), means["low"].item(), means["high"].item())


@dataclass
class Tally:
    """Every count is a length of time, since the window's length may have changed."""

    whole: Spell | None = None
    longest_gap: tuple[int, int] = (0, 0)  # its length and start
    heard: Counter[int] = field(default_factory=Counter)  # by day
    flags: dict[str, Spell] = field(default_factory=dict)
    calibrations: dict[tuple[str, str, str], Spell] = field(default_factory=dict)  # by target, id and basis
    states: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by target
    days: dict[str, dict[DayNumber, MeanEstimate]] = field(default_factory=lambda: defaultdict(dict))  # by target
    _open_day: dict[str, dict[Time, MeanEstimate]] = field(default_factory=lambda: defaultdict(dict))

    def close_day(self) -> None:
        """Moves the latest day's windows into `days`. Call it after the last reading."""
        for target, windows in self._open_day.items():
            self.days[target][min(windows) // DAY] = _daily_mean(windows)
        self._open_day.clear()

    def add(self, time: int, reading: Reading) -> None:
        length = reading["seconds"] * SECOND

        def longer(spell: Spell | None) -> Spell:
            spell = spell or Spell(time)
            spell.last, spell.length = time + length, spell.length + length
            return spell

        if time // DAY not in self.heard:
            self.close_day()
        if self.whole:
            self.longest_gap = max(self.longest_gap, (time - self.whole.last, self.whole.last))
        self.whole = longer(self.whole)
        self.heard[time // DAY] += length
        for flag in reading["flags"]:
            self.flags[flag] = longer(self.flags.get(flag))
        for target in TARGETS:
            if not (estimate := estimates_of(reading).get(target)):
                continue
            self.states[target][estimate["drift"] or "no value"] += length
            if estimate["value"] is not None:
                key = target, estimate["calibration"] or "", estimate["basis"] or ""
                self.calibrations[key] = longer(self.calibrations.get(key))
                self._open_day[target][time] = MeanEstimate(
                    length, estimate["value"], estimate["low"] or 0, estimate["high"] or 0
                )
