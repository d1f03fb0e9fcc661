"""Repair in `replay`: a file stands in for the stations' feeds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, EVER, WEEK, Duration
from gateway.offline.inline_refits import InlineRefitter
from gateway.pipeline import Pipeline
from gateway.terminal import say
from models.calibration.registry import Registry
from models.deployment import NodeProfile
from models.outcome import Outcome
from models.repair.online.hourly_log import OPEN_DAYS
from models.repair.reference import by_the_hour
from models.repair.rules import RepairRules

LONGEST_BLOCK = 2 * WEEK  # repair is slow enough for the progress to stand still on longer ones


@dataclass(frozen=True)
class FileFeed:
    reference: Block
    delay: Duration  # from a value's end until it is known
    is_remote: bool
    rules: RepairRules
    method: str = "default"  # of refits
    other_parts: Sequence[Block] = ()  # the same stations' targets whose values have other lengths


def values_of(reference: Block, stations: Sequence[str]) -> Iterator[ReferenceValue]:
    """`stations` are what to call its rows."""
    for row, (station, length) in enumerate(zip(stations, reference.duration.tolist(), strict=True)):
        for target, values in reference.fields.items():
            present = ~np.isnan(values[row])
            for start, ugm3 in zip(reference.time[present].tolist(), values[row, present].tolist(), strict=True):
                yield ReferenceValue(station, target, start, start + length, ugm3)


class FileRepair:
    def __init__(self, feed: FileFeed, registry: Registry) -> None:
        self._feed = feed
        self._registry = registry
        self._stations = _station_names(feed.reference, registry)
        registry.station_names = set(self._stations)
        parts = (feed.reference, *feed.other_parts)
        self._targets = list(dict.fromkeys(target for part in parts for target in part.fields))
        self._series = [
            (name, by_the_hour(part.for_nodes([station])))
            for part in parts
            for station, name in zip(part.nodes, self._stations, strict=True)
        ]
        self._is_placed_by_settings = any(profile.stations for profile in registry.settings.values())
        self._delivered_until = -EVER
        self._has_overlapped = False
        self._targets_at_stations: set[str] = set()
        self.rules = feed.rules
        if feed.rules.refits and not feed.is_remote and not find_spec("onnx"):
            say("without the `train` extra there are no refits; only the online correction runs")
            self.rules = replace(feed.rules, mode="light")
        self.refitter = InlineRefitter(registry, feed.method, self._values_between) if self.rules.refits else None

    def place(self, node: str) -> None:
        """The reference is for every node, unless the settings say which or its log says from when."""
        registry, stations = self._registry, self._stations
        if self._is_placed_by_settings or registry.log.begins_at_a_station(node):
            return
        own = [node] if node in stations else stations
        profile = registry.settings.get(node, NodeProfile())
        if self._feed.is_remote:
            registry.settings[node] = replace(profile, near=tuple(own))
        elif len(own) == 1:
            registry.settings[node] = replace(profile, beside=own[0])
        elif node not in registry.log.entries:
            raise InputError(f"the reference has several stations ({', '.join(stations)}); choose one with --station")

    def run(self, pipeline: Pipeline, block: Block) -> Iterator[Outcome]:
        time = self._feed.reference.time
        self._has_overlapped |= bool(block.time[0] <= time[-1] and block.time[-1] >= time[0])
        start = max(self._delivered_until, int(block.time[0]) - (OPEN_DAYS + 1) * DAY)
        self._delivered_until = max(start, int(block.time[-1]) + 1)
        pipeline.add_reference(self._values_between(start, self._delivered_until), self._feed.delay)
        for outcome in pipeline.feed(block):
            if self.refitter:
                self.refitter.remember(outcome.block)
            self._targets_at_stations.update(target for _, target in outcome.repair)
            yield outcome

    def warn_if_idle(self) -> None:
        if not self._has_overlapped:
            say("warning: nothing was repaired: the nodes and the reference share no time")
        elif self._targets_at_stations.isdisjoint(self._targets):
            targets = ", ".join(self._targets)
            say(f"warning: nothing was repaired: no node at the station gives {targets} hourly or finer")

    def _values_between(self, start: int, end: int) -> Iterator[ReferenceValue]:
        for station, series in self._series:
            yield from values_of(series.between(start, end), [station])


def _station_names(reference: Block, registry: Registry) -> list[str]:
    """A file with one station stands for the one that the settings and the node log name, whatever it calls it."""
    nodes = {*registry.settings, *registry.log.entries}
    named = {station for node in nodes for stay in registry.stays(node) for station in stay.stations}
    named -= nodes.difference(reference.nodes)  # calibrated nodes that others stand beside
    if not named or not named.isdisjoint(reference.nodes):
        return list(reference.nodes)
    if len(named) > 1 or len(reference.nodes) > 1:
        raise InputError(
            f"the settings and node log name the stations {', '.join(sorted(named))}, but the reference has "
            f"{', '.join(reference.nodes)}; give it a `node` column with those names"
        )
    return list(named)
