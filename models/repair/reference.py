"""The stations' values as hourly means. Values may come in any order and at any length, and the latest holds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import isnan, nan
from typing import NamedTuple

import numpy as np

from firmware_bridge.arrays import median, ratio
from firmware_bridge.block import Block, Floats, Ints, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, HOUR, MINUTE, WEEK, DayNumber, Duration, HourNumber, Period
from models.deployment import Stay

LEAST_MINUTES = 30  # of an hour, for its mean
LONGEST_HOURLY_VALUE = 1.5 * HOUR
LONGEST_VALUE = WEEK
POSSIBLE = (-20.0, 1e5)  # µg/m³; analysers read a little below zero in clean air, but -99 marks a gap


class Observations(NamedTuple):
    """One entry for each hour, which describes the value that begins in it."""

    ugm3: Floats  # NaN where none does
    hours: Floats  # how long it lasts
    known_at: Floats  # the HourNumber from whose start it may be used

    @classmethod
    def blank(cls, count: int) -> "Observations":
        return cls(np.full(count, nan), np.ones(count), np.zeros(count))


class _LongValue(NamedTuple):
    ugm3: float
    hours: int
    known_at: HourNumber


@dataclass
class _Day:
    minutes: Floats = field(default_factory=lambda: np.full((24, 60), nan))
    known_at: Floats = field(default_factory=lambda: np.zeros(24))
    long_values: dict[int, _LongValue] = field(default_factory=dict)  # by the hour in which they begin
    table: Floats | None = None  # the rows of Observations, until another value comes


class _StationSeries:
    """One target at one station."""

    def __init__(self) -> None:
        self.days: dict[DayNumber, _Day] = {}

    def add(self, value: ReferenceValue, delay: Duration) -> None:
        ugm3 = value.ugm3 if POSSIBLE[0] <= value.ugm3 <= POSSIBLE[1] else nan
        known_at = -(-(value.end + delay) // HOUR)
        if value.end - value.start > LONGEST_HOURLY_VALUE:
            number, hour = divmod(round(value.start / HOUR), 24)
            length = round((value.end - value.start) / HOUR)
            self._changing(number).long_values[hour] = _LongValue(ugm3, length, known_at)
            if hour == 23 and number + 1 in self.days:
                self._changing(number + 1)
            return
        first = value.start // MINUTE
        end = max(value.end // MINUTE, first + 1)
        for hour in range(first // 60, (end - 1) // 60 + 1):
            day = self._changing(hour // 24)
            day.minutes[hour % 24, max(first - 60 * hour, 0) : end - 60 * hour] = ugm3
            day.known_at[hour % 24] = max(day.known_at[hour % 24], known_at, hour + 1)

    def observations(self, first_day: DayNumber, day_count: int) -> Observations:
        return Observations(*np.hstack([self._table(day) for day in range(first_day, first_day + day_count)]))

    def _changing(self, number: DayNumber) -> _Day:
        if number not in self.days:
            self.days[number] = _Day()
        self.days[number].table = None
        return self.days[number]

    def _table(self, number: DayNumber) -> Floats:
        day = self.days.get(number)
        if day is None:
            return _EMPTY_DAY
        if day.table is None:
            day.table = np.array([_hourly_means(day.minutes), np.ones(24), day.known_at])
            for hour, value in day.long_values.items():
                if self._adds_news(24 * number + hour, value.hours):
                    day.table[:, hour] = value
        return day.table

    def _adds_news(self, hour: HourNumber, length: int) -> bool:
        """Running means overlap, and would count the same air many times. Of those, only back-to-back ones are used."""
        day, previous = divmod(hour - 1, 24)
        is_running = day in self.days and previous in self.days[day].long_values
        return not is_running or hour % length == 0


_EMPTY_DAY = np.array(Observations.blank(24))


class ReferenceHours:
    def __init__(self) -> None:
        self._series: dict[tuple[str, str], _StationSeries] = {}  # by station and target

    @property
    def targets(self) -> set[str]:
        return {target for _, target in self._series}

    def add(self, values: Iterable[ReferenceValue], delay: Duration = 0) -> None:
        for value in values:
            if 0 < value.end - value.start <= LONGEST_VALUE:
                key = value.station, value.target
                if key not in self._series:
                    self._series[key] = _StationSeries()
                self._series[key].add(value, delay)

    def forget_before(self, first_kept: DayNumber) -> None:
        for series in self._series.values():
            series.days = {number: day for number, day in series.days.items() if number >= first_kept}

    def during(self, stays: Sequence[Stay], target: str, first_day: DayNumber, day_count: int) -> Observations:
        """The values that lie wholly within these stays."""
        starts = (24 * first_day + np.arange(24 * day_count)) * HOUR
        result = Observations.blank(len(starts))
        for stay in stays:
            if stay.end <= starts[0] or stay.start > starts[-1]:
                continue
            known = [self._series[name, target] for name in stay.stations if (name, target) in self._series]
            if known:
                seen = _combined([series.observations(first_day, day_count) for series in known])
                within = (starts >= stay.start) & (starts + seen.hours * HOUR <= stay.end)
                result = Observations(*np.where(within, seen, result))
        return result


def _combined(stations: list[Observations]) -> Observations:
    """The median of several stations, which leaves out a plume at one. Hourly values go before longer ones."""
    if len(stations) == 1:
        return stations[0]
    ugm3, hours, known_at = np.stack(stations, axis=1)
    shortest = np.where(np.isnan(ugm3), np.inf, hours).min(axis=0)
    used = ~np.isnan(ugm3) & (hours == shortest)
    length = np.where(used.any(axis=0), shortest, 1)
    return Observations(median(np.where(used, ugm3, nan)), length, (known_at * used).max(axis=0))


def _hourly_means(minutes: Floats) -> Floats:
    """From [hour, minute]."""
    count = (~np.isnan(minutes)).sum(axis=1)
    return ratio(np.nansum(minutes, axis=1), count * (count >= LEAST_MINUTES))


def by_the_hour(station: Block) -> Block:
    """One station's short values as the hourly means that they would become, which is far quicker than adding each."""
    length = int(station.duration[0])
    if length >= HOUR or length % MINUTE:
        return station
    minutes = station.time[:, None] // MINUTE + np.arange(length // MINUTE)
    hours = np.unique(minutes // 60)
    rows = hours.searchsorted(minutes // 60)
    means = {}
    for target, (ugm3,) in station.fields.items():
        is_possible = (ugm3 >= POSSIBLE[0]) & (ugm3 <= POSSIBLE[1])
        table = np.full((len(hours), 60), nan)
        table[rows[is_possible], minutes[is_possible] % 60] = ugm3[is_possible, None]
        means[target] = _hourly_means(table)[None]
    return Block(station.nodes, hours * HOUR, np.array([HOUR]), np.ones((1, len(hours)), int), means)


def beside_node(node: str, target: str, values: Iterable[ReferenceValue], stays: Sequence[Stay]) -> Block:
    """A reference for training: what was measured beside this node, at the length that most of the values have."""
    stays = [stay for stay in stays if not stay.is_near]
    values = [value for value in values if value.target == target and not isnan(value.ugm3)]
    reference = ReferenceHours()
    reference.add(values)
    first_day = min((value.start for value in values), default=0) // DAY
    last_day = max((value.end for value in values), default=0) // DAY
    seen = reference.during(stays, target, first_day, last_day - first_day + 1)
    present = ~np.isnan(seen.ugm3)
    if not present.any():
        raise InputError(f"no value of {target} has come from a station beside {node}")
    ((length, _),) = Counter(seen.hours[present].tolist()).most_common(1)
    rows = np.flatnonzero(present & (seen.hours == length))
    time = (24 * first_day + rows) * HOUR
    duration = np.array([int(length) * HOUR])
    return Block((node,), time, duration, np.ones((1, len(time)), int), {target: seen.ugm3[None, rows]})


def outside(time: Ints, periods: Iterable[Period], length: Duration = 1) -> Mask:
    """Where the time, and `length` after it, touches none of the periods."""
    clear = np.ones(len(time), bool)
    for start, end in periods:
        clear &= (time + length <= start) | (time >= end)
    return clear
