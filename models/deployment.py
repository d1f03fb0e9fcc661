"""A node's dated log, and what follows from it: where the node stood at any time, and which sensors it had."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from firmware_bridge.fields import GASES
from firmware_bridge.times import EVER

WEATHER_SENSOR, PM_SENSOR = "weather", "pm"
SENSORS = (PM_SENSOR, *GASES, WEATHER_SENSOR)

Period = tuple[int, int]


@dataclass(frozen=True)
class NodeProfile:
    """What holds for a node at one time: its settings, overridden by its log."""

    site: str | None = None  # nodes with the same one breathe the same air
    no2_cell: str | None = None  # names the stock calibration that `constants` complete
    constants: Mapping[str, float] = field(default_factory=dict)  # graphs take them like fields
    station: str | None = None
    remote: bool = False  # the station is nearby, not beside it
    moved: int = -EVER
    replaced: Mapping[str, int] = field(default_factory=dict)  # by sensor


@dataclass(frozen=True)
class Move:
    time: int
    site: str | None = None
    indoors: bool = False
    beside: str | None = None
    near: str | None = None
    note: str = ""

    def applied(self, profile: NodeProfile) -> NodeProfile:
        site = f"{self.site} (indoors)" if self.site and self.indoors else self.site
        station = None if self.indoors else self.beside or self.near
        return replace(profile, site=site, station=station, remote=not self.beside, moved=self.time)


@dataclass(frozen=True)
class Replacement:
    time: int
    sensor: str
    no2_cell: str | None = None
    constants: dict[str, float] = field(default_factory=dict)
    note: str = ""

    def applied(self, profile: NodeProfile) -> NodeProfile:
        profile = replace(profile, replaced={**profile.replaced, self.sensor: self.time})
        # The data sheet in the settings is the old cell's.
        return replace(profile, no2_cell=self.no2_cell, constants=self.constants) if self.sensor == "no2" else profile


LogEntry = Move | Replacement


class Stay(NamedTuple):
    start: int
    end: int
    station: str
    remote: bool


def covered(former: list[Stay], stints: list[Stay], start: int, end: int, remote: bool) -> bool:
    """Whether the former stays of that kind still hold between these times."""
    for old in former:
        low, high = max(old.start, start), min(old.end, end)
        if old.remote == remote and low < high:
            same = (s for s in stints if (s.station, s.remote) == (old.station, remote))
            if sum(max(min(s.end, high) - max(s.start, low), 0) for s in same) < high - low:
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

    def profile(self, node: str, settings: NodeProfile, time: int) -> NodeProfile:
        for entry in self.entries.get(node, ()):
            if entry.time <= time:
                settings = entry.applied(settings)
        return settings

    def stints(self, node: str, settings: NodeProfile) -> list[Stay]:
        """Each stay at a station."""
        starts = [-EVER, *(move.time for move in self.moves(node))]
        profiles = (self.profile(node, settings, start) for start in starts)
        return [
            Stay(start, end, profile.station, profile.remote)
            for start, end, profile in zip(starts, [*starts[1:], EVER], profiles, strict=True)
            if profile.station and start < end
        ]

    def begins_at_a_station(self, node: str) -> bool:
        """Then the log says when the node got there. If it begins with a move away, the node was there before."""
        return any(move.beside and not move.indoors for move in self.moves(node)[:1])

    def away(self, node: str, settings: NodeProfile) -> list[Period]:
        """When the log says that the node was not outdoors beside a station."""
        moves = self.moves(node)
        ends = [*(move.time for move in moves[1:]), EVER]
        periods = [(m.time, end) for m, end in zip(moves, ends, strict=False) if m.indoors or not m.beside]
        if self.begins_at_a_station(node) and (settings.remote or not settings.station):
            periods.insert(0, (-EVER, moves[0].time))
        return periods

    def last_replaced(self, node: str, sensors: Iterable[str], time: int) -> int:
        """When the newest of these sensors was put in, as of `time`."""
        replaced = self.profile(node, NodeProfile(), time).replaced
        return max((replaced.get(sensor, -EVER) for sensor in sensors), default=-EVER)
