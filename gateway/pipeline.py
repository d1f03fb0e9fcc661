"""The one driver of the core. The daemon, `replay`, `evaluate`, `train` and `check` all send their blocks through it.

They differ only in where blocks and reference values come from, and in who makes the refits.
"""

from collections.abc import Iterable, Iterator
from typing import Protocol

from firmware_bridge.block import Block
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import Duration
from models.calibration.folder import Calibration
from models.calibration.registry import Registry
from models.core import Core
from models.outcome import Outcome
from models.repair.refit.trial import RefitRequest
from models.repair.rules import RepairRules
from models.snapshot.records import Snapshot
from models.switch import SwitchRules


class Refitter(Protocol):
    def submit(self, request: RefitRequest) -> None: ...

    def finished(self) -> Iterable[tuple[RefitRequest, Calibration | None]]:
        """The results since the last call; None where nothing could be fitted."""


class Pipeline:
    def __init__(
        self,
        registry: Registry,
        switch_rules: SwitchRules | None = None,
        repair_rules: RepairRules | None = None,
        refitter: Refitter | None = None,
    ) -> None:
        self.registry = registry
        self.repair_rules = repair_rules or RepairRules("off")
        self._core = Core(registry, switch_rules, self.repair_rules)
        self._refitter = refitter
        self._loaded: set[str] = set()

    def feed(self, block: Block) -> Iterator[Outcome]:
        self.registry.note_pm_sensors(block.pm_sensors)
        self._load(block.nodes)
        self.take_refits()
        for outcome in self._core.steps(block):
            if self._refitter:
                for request in outcome.refit_requests:
                    self._refitter.submit(request)
            yield outcome
            if outcome.block.time[-1] < block.time[-1]:
                self.take_refits()

    def add_reference(self, values: Iterable[ReferenceValue], delay: Duration = 0) -> None:
        self._core.add_reference(values, delay)

    def take_refits(self) -> list[tuple[RefitRequest, Calibration]]:
        """Put the refits that are finished on trial, and return those."""
        on_trial = []
        for request, calibration in self._refitter.finished() if self._refitter else ():
            if self._core.add_challenger(request, calibration) and calibration:
                on_trial.append((request, calibration))
        return on_trial

    def snapshot(self) -> Snapshot:
        return self._core.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        self.registry.note_pm_sensors(snapshot.pm_sensors)
        self._load([*snapshot.state.nodes, *(node for node, _ in snapshot.repairs)])
        self._core.restore(snapshot)

    def _load(self, nodes: Iterable[str]) -> None:
        newcomers = [node for node in nodes if node not in self._loaded]
        self.registry.load(newcomers)
        self._loaded.update(newcomers)
