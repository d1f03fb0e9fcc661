"""How long a time each value covers, where a file says so."""

import re
from collections import Counter

import numpy as np

from firmware_bridge.block import Ints
from firmware_bridge.tables.questions import Answer, Question
from firmware_bridge.times import DAY, HOUR, MINUTE, SECOND, Duration, duration_text

_AS_CLOCK = re.compile(r"(\d\d):(\d\d):(\d\d)")
_IN_WORDS = re.compile(r"(?:(\d{1,4})[ -]?)?(h|hrs?|hours?|hourly|(?<=\d)g|mins?|minutes?|d|days?|daily)\b(?!/).*")
_LENGTHS = {"h": HOUR, "g": HOUR, "m": MINUTE, "d": DAY}  # by first letter; g is the Polish hour
_MOST_STRETCH = 2.5  # a change of the clocks doubles one hour; a period that is longer still is of another kind


def period_named(text: str) -> Duration:
    """Read an averaging time such as "hour", "24-HR BLK AVG" or "01:00:00". Return 0 for any other text."""
    text = text.strip().lower()
    if match := _AS_CLOCK.fullmatch(text):
        return int(match[1]) * HOUR + int(match[2]) * MINUTE + int(match[3]) * SECOND
    match = _IN_WORDS.fullmatch(text)
    return int(match[1] or 1) * _LENGTHS[match[2][0]] if match else 0


def rounded(lengths: Ints) -> Ints:
    """A period that ends at 00:59:59 lasts an hour."""
    step = np.where(lengths > 10 * MINUTE, MINUTE, SECOND)
    whole: Ints = np.maximum((lengths + step // 2) // step * step, 0)
    return whole


class MixedPeriods(Question):
    """Each of `rules`, as a --column option, keeps one of the lengths."""

    def __init__(self, problem: str, answer: Answer, rules: list[str]) -> None:
        super().__init__(problem, answer)
        self.rules = rules


class PeriodCounts:
    """Counts the lengths of one file's periods. `header` is that of a column that states them."""

    def __init__(self, header: str, option_prefix: str) -> None:
        self._header = header
        self._option_prefix = option_prefix
        self._counts: Counter[Duration] = Counter()

    @property
    def usual(self) -> Duration:
        return max(self._counts, key=self._counts.__getitem__, default=0)

    def add(self, lengths: Ints) -> None:
        distinct, counts = np.unique(lengths[lengths > 0], return_counts=True)
        self._counts.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
        if self._counts and max(self._counts) > _MOST_STRETCH * min(self._counts):
            shown = ", ".join(duration_text(length) for length, _ in self._counts.most_common(5))
            rule = f"{self._header}=period:"
            raise MixedPeriods(
                f"it mixes averaging times ({shown}); keep one with {self._option_prefix}column '{rule}PERIOD', "
                f"or ignore them with '{self._header}=skip'",
                Answer("column", rule + "PERIOD", rule + duration_text(self.usual)),
                [rule + duration_text(length) for length in self._counts],
            )
