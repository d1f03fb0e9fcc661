"""Learns from the store what the core lacks: after damage, after a fault, when a node gets a station, or when a
feed has filled in the past.

A spare pipeline goes through the stored readings a slice at a time, between the daemon's windows, so that no job of the
worker grows with the store. When it has caught up, the live pipeline takes what it has learnt.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from time import monotonic

from firmware_bridge.times import DAY, EVER, WEEK, Duration, Period, Time
from gateway.pipeline import Pipeline
from gateway.store import queries, references, windows
from models.calibration.registry import NodeTarget, Registry
from models.repair.node_repair import NodeRepair
from models.snapshot.records import Snapshot

LOOK_BACK = 45 * DAY
READINGS_A_SLICE = 10_000
ASSUMED_DELAY = DAY  # the store does not say when a value came, and a shorter delay would make intervals too narrow


class Relearning:
    def __init__(
        self, state_dir: Path, spare: Pipeline, nodes: list[str], window: Duration, with_monitors: bool
    ) -> None:
        self.nodes = nodes
        self.with_monitors = with_monitors
        self._state_dir = state_dir
        self._spare = spare
        self._slice_length = min(max(READINGS_A_SLICE // len(nodes), 1) * window, WEEK)
        self._done_until = -EVER

    def advance(self, now: Time, seconds: float) -> bool:
        """Work for about that long. Returns whether it has caught up with `now`."""
        deadline = monotonic() + seconds
        for period in self._slices(now):
            with queries.opened(self._state_dir) as database:
                self._spare.add_reference(references.between(database, *period), ASSUMED_DELAY)
                for block in windows.blocks(queries.readings(database, self.nodes, *period)):
                    list(self._spare.feed(block))
            self._done_until = period.end
            if monotonic() > deadline:
                break
        return self._done_until >= now

    def merged_into(self, live: Snapshot) -> Snapshot:
        """Of two correctors for one calibration, the one that has learnt more stays."""
        learnt = self._spare.snapshot()
        for key, repair in learnt.repairs.items():
            kept = live.repairs.setdefault(key, repair)
            for own, relearnt in ((kept.beside, repair.beside), (kept.nearby, repair.nearby)):
                for name, corrector in relearnt.items():
                    if name not in own or own[name].learner.live.count <= corrector.learner.live.count:
                        own[name] = corrector
        return replace(live, state=learnt.state) if self.with_monitors else live

    def _slices(self, now: Time) -> Iterator[Period]:
        """The last weeks, and for a node that has left its station, its last weeks there."""
        last_stays = [stays[-1] for stays in map(self._spare.registry.stays, self.nodes) if stays]
        for end in sorted({now, *(min(stay.end, now) for stay in last_stays)}):
            for start in range(max(end - LOOK_BACK, self._done_until), end, self._slice_length):
                yield Period(start, min(start + self._slice_length, end))


def has_stayed_at(registry: Registry, node: str, stations: set[str]) -> bool:
    return any(not stations.isdisjoint(stay.stations) for stay in registry.stays(node))


def lacks_corrections(registry: Registry, repairs: dict[NodeTarget, NodeRepair], node: str) -> bool:
    """Whether the node has a station, but no corrector of that kind for the calibration that is to serve."""
    profile = registry.profile(node)
    own = {target: repair for (name, target), repair in repairs.items() if name == node}
    for target, repair in own.items():
        correctors = repair.beside if profile.beside else repair.nearby
        fallbacks = registry.fallbacks[node, target]
        # Which of the stock calibrations answers depends on the node's fields.
        serving = fallbacks[:1] if fallbacks and fallbacks[0].manifest.is_fitted else fallbacks
        if profile.stations and serving and not any(calibration.id in correctors for calibration in serving):
            return True
    return not own and bool(registry.stays(node))
