"""The stations' recent values as hourly means. Values may come in any order and at any length, and the latest holds."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat
from math import isnan, nan

import numpy as np

from firmware_bridge.block import Block, Floats, Ints, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import HOUR, MINUTE, WEEK
from models.deployment import Period, Stay

KEPT_HOURS = 14 * 24  # a value that is later than this, or a revision, is left to refits
LEAST_MINUTES = 30
LONGEST_VALUE = WEEK
POSSIBLE = (-20.0, 1e5)  # µg/m³; analysers read a little below zero in clean air, but -99 marks a gap


def believed(ugm3: float) -> float:
    return ugm3 if POSSIBLE[0] <= ugm3 <= POSSIBLE[1] else nan


@dataclass
class _Series:
    minutes: dict[int, list[float]] = field(default_factory=dict)  # by hour
    means: dict[int, tuple[float, int]] = field(default_factory=dict)  # by first hour: the mean, and its hours
    touched: set[int] = field(default_factory=set)
    until: int = 0

    def add(self, value: ReferenceValue) -> None:
        ugm3, length = believed(value.ugm3), value.end - value.start
        if length > 1.5 * HOUR:
            self.means[round(value.start / HOUR)] = ugm3, round(length / HOUR)
            return
        first = value.start // MINUTE
        end = max(value.end // MINUTE, first + 1)
        self.until = max(self.until, end)
        for hour in range(first // 60, (end - 1) // 60 + 1):
            low, high = max(first - 60 * hour, 0), min(end - 60 * hour, 60)
            self.minutes.setdefault(hour, [nan] * 60)[low:high] = [ugm3] * (high - low)
            self.touched.add(hour)

    def before(self, now: int) -> Floats:
        self.close_hours()
        for hour in [hour for hour in self.means if hour < now - KEPT_HOURS]:
            del self.means[hour]
            self.minutes.pop(hour, None)
        pairs = map(self.means.get, range(now - KEPT_HOURS, now), repeat((nan, 1)))
        return np.fromiter(chain.from_iterable(pairs), float, 2 * KEPT_HOURS).reshape(-1, 2).T

    def close_hours(self) -> None:
        for hour in [hour for hour in self.touched if 60 * (hour + 1) <= self.until]:  # the feed has passed its end
            self.touched.remove(hour)
            present = [value for value in self.minutes[hour] if not isnan(value)]
            self.means[hour] = sum(present) / len(present) if len(present) >= LEAST_MINUTES else nan, 1


def beside_node(node: str, target: str, values: Iterable[ReferenceValue], stints: Sequence[Stay]) -> Block:
    """A reference for training: what was measured beside this node, at the length that most of the values have."""
    series, stays = _Series(), [stint for stint in stints if not stint.remote]
    for value in values:
        for stay in stays:
            if (value.station, value.target) == (
                stay.station,
                target,
            ) and stay.start <= value.start < value.end <= stay.end:
                series.add(value)
    series.close_hours()
    known = {hour: mean for hour, mean in series.means.items() if not isnan(mean[0]) and hour % mean[1] == 0}
    if not known:
        raise InputError(f"no value of {target} has come from a station beside {node}")
    length = Counter(hours for _, hours in known.values()).most_common(1)[0][0]
    time, means = np.array(sorted((hour, mean) for hour, (mean, hours) in known.items() if hours == length)).T
    return Block(
        (node,), time.astype(int) * HOUR, np.array([length * HOUR]), np.ones((1, len(time)), int), {target: means[None]}
    )


def outside(time: Ints, periods: Iterable[Period], length: int = 1) -> Mask:
    clear = np.ones(len(time), bool)
    for start, end in periods:
        clear &= (time + length <= start) | (time >= end)
    return clear


class Stations:
    def __init__(self) -> None:
        self._series: dict[tuple[str, str], _Series] = {}
        self._coming: dict[str, deque[ReferenceValue]] = {}  # by target
        self._delay = 0
        self._cache: dict[tuple[str, str], tuple[int, Floats]] = {}

    def add(self, values: Iterable[ReferenceValue]) -> None:
        for value in values:
            if 0 < value.end - value.start <= LONGEST_VALUE:
                self._series.setdefault((value.station, value.target), _Series()).add(value)
                self._cache.pop((value.station, value.target), None)

    def schedule(self, values: Iterable[ReferenceValue], delay: int) -> None:
        """For a replay: each value becomes known `delay` after its end."""
        self._delay = delay
        for value in sorted(values, key=lambda value: value.end):
            self._coming.setdefault(value.target, deque()).append(value)

    def forget_before(self, hour: int) -> None:
        """For the series that no node asks for."""
        for series in self._series.values():
            series.before(hour)

    def seen_from(self, stints: Sequence[Stay], target: str, hour: int, remote: bool) -> Floats:
        """[mean or length in hours, KEPT_HOURS before `hour`]: the values that lie wholly within these stays."""
        coming = self._coming.get(target)
        while coming and coming[0].end + self._delay <= hour * HOUR:
            self.add([coming.popleft()])
        result = np.full((2, KEPT_HOURS), [[nan], [1]])
        starts = np.arange(hour - KEPT_HOURS, hour)
        for stint in stints:
            key = stint.station, target
            if stint.remote == remote and stint.end > starts[0] * HOUR and key in self._series:
                if self._cache.get(key, (None,))[0] != hour:
                    self._cache[key] = hour, self._series[key].before(hour)
                values = self._cache[key][1]
                within = (starts * HOUR >= stint.start) & ((starts + values[1]) * HOUR <= min(stint.end, hour * HOUR))
                result = np.where(within, values, result)
        return result
