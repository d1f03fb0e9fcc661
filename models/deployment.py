"""The deployment log, and what follows from it: where a node stood at any time, and which sensors it had."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from firmware_bridge.fields import GASES
from firmware_bridge.sensors import PmSensor
from firmware_bridge.times import EVER, Period, Time

PM_SENSOR = "pm"
WEATHER_SENSOR = "weather"
SENSORS = (PM_SENSOR, *GASES, WEATHER_SENSOR)


@dataclass(frozen=True)
class NodeProfile:
    """What holds for a node at one time: its settings, overridden by its log."""

    site: str | None = None  # nodes with the same one breathe the same air
    pm_sensor: PmSensor | None = None  # where the user has told it
    no2_cell: str | None = None  # names the stock calibration that `constants` complete
    constants: Mapping[str, float] = field(default_factory=dict)  # graphs take them like fields
    beside: str | None = None  # a station, or a calibrated node
    near: tuple[str, ...] = ()  # stations
    moved: Time = -EVER
    replaced: Mapping[str, Time] = field(default_factory=dict)  # by sensor

    @property
    def stations(self) -> tuple[str, ...]:
        return (self.beside,) if self.beside else self.near

    def newest_sensor_since(self, sensors: Iterable[str]) -> Time:
        return max((self.replaced.get(sensor, -EVER) for sensor in sensors), default=-EVER)


@dataclass(frozen=True)
class Move:
    time: Time
    site: str | None = None
    indoors: bool = False
    beside: str | None = None
    near: tuple[str, ...] = ()

    def applied(self, profile: NodeProfile) -> NodeProfile:
        if self.indoors:
            site = self.site and f"{self.site} (indoors)"
            return replace(profile, site=site, beside=None, near=(), moved=self.time)
        return replace(profile, site=self.site, beside=self.beside, near=self.near, moved=self.time)


@dataclass(frozen=True)
class Replacement:
    time: Time
    sensor: str
    no2_cell: str | None = None
    constants: dict[str, float] = field(default_factory=dict)

    def applied(self, profile: NodeProfile) -> NodeProfile:
        profile = replace(profile, replaced={**profile.replaced, self.sensor: self.time})
        if self.sensor == "no2":  # the data sheet in the settings is the old cell's
            return replace(profile, no2_cell=self.no2_cell, constants=self.constants)
        return profile


LogEntry = Move | Replacement


class Stay(NamedTuple):
    """A time that a node spent beside one station, or near one or more."""

    start: Time
    end: Time
    stations: tuple[str, ...]
    is_near: bool = False


def still_hold(former: Sequence[Stay], stays: Sequence[Stay], period: Period) -> bool:
    """Whether `stays` still say all that the `former` ones said of that period."""
    for old in former:
        start = max(old.start, period.start)
        end = min(old.end, period.end)
        alike = [stay for stay in stays if stay.is_near == old.is_near and set(stay.stations) >= set(old.stations)]
        overlap = sum(max(min(stay.end, end) - max(stay.start, start), 0) for stay in alike)
        if overlap < end - start:
            return False
    return True


def sensor_of(field: str) -> str:
    substance = field.partition("_")[0]
    if substance in ("temp", "rh", "pressure"):
        return WEATHER_SENSOR
    return PM_SENSOR if substance in ("pm1", "pm25", "pm10") else substance


def sensors_behind(target: str) -> tuple[str, ...]:
    """Cells answer to one another's gases, so a gas is corrected from all of them."""
    return (PM_SENSOR,) if target.startswith("pm") else GASES


class DeploymentLog:
    def __init__(self, entries: Iterable[tuple[str, LogEntry]] = ()) -> None:
        self.entries: dict[str, list[LogEntry]] = {}
        for node, entry in sorted(entries, key=lambda pair: pair[1].time):
            self.entries.setdefault(node, []).append(entry)
        self.times = sorted({entry.time for entries in self.entries.values() for entry in entries})

    def moves(self, node: str) -> list[Move]:
        return [entry for entry in self.entries.get(node, ()) if isinstance(entry, Move)]

    def profile(self, node: str, settings: NodeProfile, time: Time) -> NodeProfile:
        profile = settings
        for entry in self.entries.get(node, ()):
            if entry.time <= time:
                profile = entry.applied(profile)
        return profile

    def stays(self, node: str, settings: NodeProfile) -> list[Stay]:
        starts = [-EVER, *(move.time for move in self.moves(node))]
        stays = []
        for start, end in zip(starts, [*starts[1:], EVER], strict=True):
            profile = self.profile(node, settings, start)
            if profile.stations and start < end:
                stays.append(Stay(start, end, profile.stations, is_near=not profile.beside))
        return stays

    def begins_at_a_station(self, node: str) -> bool:
        """Then the log says when the node got there. If it begins with a move away, the node was there before."""
        moves = self.moves(node)
        return bool(moves and moves[0].beside and not moves[0].indoors)

    def away(self, node: str, settings: NodeProfile) -> list[Period]:
        """When the log says that the node was not outdoors beside a station."""
        moves = self.moves(node)
        ends = [*(move.time for move in moves[1:]), EVER]
        periods = []
        if self.begins_at_a_station(node) and not settings.beside:
            periods.append(Period(-EVER, moves[0].time))
        for move, end in zip(moves, ends, strict=False):
            if move.indoors or not move.beside:
                periods.append(Period(move.time, end))
        return periods

    def last_replaced(self, node: str, sensors: Iterable[str], time: Time) -> Time:
        """When the newest of these sensors was put in, as of `time`."""
        return self.profile(node, NodeProfile(), time).newest_sensor_since(sensors)
