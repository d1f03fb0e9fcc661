"""Repair in `replay`: a file stands in for the feed, and refits run inline."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from importlib.util import find_spec

import numpy as np

from firmware_bridge.block import Block, join
from firmware_bridge.errors import InputError
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import EVER, WEEK, format_time
from models.calibration.folder import Calibration
from models.calibration.registry import trained_period
from models.core import Core
from models.deployment import NodeProfile
from models.repair.refit.scheduler import LOOKS_BACK, Refit
from models.repair.rules import RepairRules
from models.training.options import BLACK_KINDS, WHITE_KINDS, TrainOptions


def values_of(reference: Block, names: Iterable[str]) -> Iterator[ReferenceValue]:
    """`names` are what to call its stations."""
    for row, (station, length) in enumerate(zip(names, reference.duration.tolist(), strict=True)):
        for target, values in reference.fields.items():
            present = ~np.isnan(values[row])
            for start, ugm3 in zip(reference.time[present].tolist(), values[row, present].tolist(), strict=True):
                yield ReferenceValue(station, target, start, start + length, ugm3)


@dataclass
class FileFeed:
    reference: Block
    delay: int
    remote: bool
    rules: RepairRules


class Repairing:
    def __init__(self, core: Core, feed: FileFeed) -> None:
        self.core, self.feed, registry = core, feed, core.registry
        named = {
            stint.station for node in {*registry.settings, *registry.log.entries} for stint in registry.stints(node)
        }
        self.stations = list(feed.reference.nodes)
        if named and named.isdisjoint(self.stations):
            if len(named) > 1 or len(self.stations) > 1:
                raise InputError(
                    f"the settings and node log name the stations {', '.join(sorted(named))}, but the reference has "
                    f"{', '.join(self.stations)}; give it a `node` column with those names"
                )
            self.stations = list(named)
        self.values = list(values_of(feed.reference, self.stations))
        core.repairer.stations.schedule(self.values, feed.delay)
        self._is_placed_by_settings = any(profile.station for profile in registry.settings.values())
        self._past: list[Block] = []
        self._has_overlapped = False
        if feed.rules.refits and not find_spec("onnx"):
            print("without the `train` extra there are no refits; only light corrections run", file=sys.stderr)
            core.repairer.rules = replace(feed.rules, mode="light")

    def place(self, node: str) -> None:
        """The reference is for every node, unless the settings say which or its log says from when."""
        if self._is_placed_by_settings or self.core.registry.log.begins_at_a_station(node):
            return
        if node not in self.stations and len(self.stations) > 1:
            if node in self.core.registry.log.entries:
                return
            raise InputError(
                f"the reference has several stations ({', '.join(self.stations)}); choose one with --station"
            )
        settings, station = self.core.registry.settings, node if node in self.stations else self.stations[0]
        settings[node] = replace(settings.get(node, NodeProfile()), station=station, remote=self.feed.remote)

    def prepare(self, block: Block) -> None:
        """Call it with each piece before its step."""
        core, time = self.core, self.feed.reference.time
        self._has_overlapped |= bool(block.time[0] <= time[-1] and block.time[-1] >= time[0])
        if not core.repairer.rules.refits:
            return
        core.begin(block)
        while core.trials.refits:
            refit = core.trials.refits.pop(0)
            try:
                core.trials.challenge(refit, self._fitted(refit))
            except InputError as error:
                print(f"{format_time(refit.time)}: no refit of {refit.target}: {error}", file=sys.stderr)
        core.trials.swaps.clear()
        self._past.append(block)
        if self.feed.rules.method == "default":  # the paper's methods go back to the co-location
            self._past = [past for past in self._past if past.time[-1] > block.time[0] - LOOKS_BACK - WEEK]

    def finish(self) -> None:
        targets = {target for _, target in self.core.repairer.tracks}
        if not self._has_overlapped:
            print("warning: nothing was repaired: the nodes and the reference share no time", file=sys.stderr)
        elif targets.isdisjoint(self.feed.reference.fields):
            has = ", ".join(self.feed.reference.fields)
            print(f"warning: nothing was repaired: no node at the station gives {has} hourly or finer", file=sys.stderr)

    def _fitted(self, refit: Refit) -> Calibration:
        from models.training.drift_paper.methods import challenger

        registry, node, method = self.core.registry, refit.node, self.feed.rules.method
        profile, stints = registry.profile(node), registry.stints(node)
        known = (v for v in self.values if v.target == refit.target and v.end + self.feed.delay <= refit.time)
        options, fleet, colocation = (
            TrainOptions(cells={node: profile.no2_cell} if profile.no2_cell else {}),
            [node],
            None,
        )
        first = next((c for c in registry.chains[node, refit.target] if c.manifest.basis == "colocation"), None)
        if method != "default" and first:
            white, black = first.manifest.white.kind, first.manifest.black.kind
            options = replace(options, white=white if white in WHITE_KINDS else options.white)
            options, colocation = (
                replace(options, black=black if black in BLACK_KINDS else options.black),
                trained_period(first),
            )
            fleet = [other for other in self.core.state.nodes if registry.stints(other) == stints]
        nodes = join([past.for_nodes(fleet) for past in self._past])
        return challenger(refit, nodes, known, stints, options, method, colocation or (-EVER, refit.alert - WEEK))
