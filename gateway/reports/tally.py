"""One node's stored readings over a period, added up in one pass."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from firmware_bridge.fields import TARGETS
from firmware_bridge.times import DAY, SECOND
from gateway.store.queries import Content


@dataclass
class Spell:
    first: int
    last: int = 0
    length: int = 0


@dataclass
class Tally:
    """Every count is a length of time, since the window's length may have changed."""

    whole: Spell | None = None
    longest_gap: tuple[int, int] = (0, 0)  # its length and start
    heard: Counter[int] = field(default_factory=Counter)  # by day
    flags: dict[str, Spell] = field(default_factory=dict)
    calibrations: dict[tuple[str, str, str], Spell] = field(default_factory=dict)  # by target, id and basis
    states: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # by target
    # By target and day: the time with a value, and the time-weighted sums of the value and of its interval's ends.
    days: dict[str, dict[int, list[float]]] = field(default_factory=lambda: defaultdict(dict))

    def add(self, time: int, reading: Content) -> None:
        length = reading["seconds"] * SECOND

        def longer(spell: Spell | None) -> Spell:
            spell = spell or Spell(time)
            spell.last, spell.length = time + length, spell.length + length
            return spell

        if self.whole:
            self.longest_gap = max(self.longest_gap, (time - self.whole.last, self.whole.last))
        self.whole = longer(self.whole)
        self.heard[time // DAY] += length
        for flag in reading["flags"]:
            self.flags[flag] = longer(self.flags.get(flag))
        for target in TARGETS:
            if not (estimate := reading.get(target)):
                continue
            self.states[target][estimate["drift"] or "no value"] += length
            if estimate["value"] is not None:
                key = target, estimate["calibration"], estimate["basis"]
                self.calibrations[key] = longer(self.calibrations.get(key))
                sums = self.days[target].setdefault(time // DAY, [0.0] * 4)
                for index, number in enumerate((1, estimate["value"], estimate["low"], estimate["high"])):
                    sums[index] += number * length
