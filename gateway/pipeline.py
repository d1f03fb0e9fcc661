"""The one driver of the core. The daemon, `replay`, `evaluate`, `train` and `check` all send their blocks through it.

They differ only in where blocks and reference values come from, and in who makes the refits.
"""

from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, Duration
from models.calibration.folder import Calibration
from models.calibration.registry import Registry
from models.core import Core
from models.outcome import Outcome
from models.repair.refit.trial import RefitRequest
from models.repair.repairer import FIT_TIME, may_refit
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
        self._reference_targets: set[str] = set()

    def feed(self, block: Block) -> Iterator[Outcome]:
        self.registry.note_pm_sensors(block.pm_sensors)
        self._load(block.nodes)
        while block.time.size:
            self.take_refits()
            piece, block = self._until_next_trial(block)
            outcome = self._core.step(piece)
            if self._refitter:
                for request in outcome.refit_requests:
                    self._refitter.submit(request)
            yield outcome

    def add_reference(self, values: Iterable[ReferenceValue], delay: Duration = 0) -> None:
        values = list(values)
        self._reference_targets.update(value.target for value in values)
        self._core.add_reference(values, delay)

    def take_refits(self) -> list[tuple[RefitRequest, Calibration]]:
        """Put the refits that are finished on trial, and return those."""
        on_trial = []
        for request, calibration in self._refitter.finished() if self._refitter else ():
            if self._core.add_challenger(request, calibration) and calibration:
                on_trial.append((request, calibration))
        return on_trial

    def may_refit(self, block: Block) -> bool:
        self._load(block.nodes)
        return may_refit(self.registry, self.repair_rules, block, self._reference_targets)

    def snapshot(self) -> Snapshot:
        return self._core.snapshot()

    def restore(self, snapshot: Snapshot) -> None:
        self.registry.note_pm_sensors(snapshot.pm_sensors)
        self._load([*snapshot.state.nodes, *(node for node, _ in snapshot.repairs)])
        self._reference_targets |= snapshot.reference.targets
        self._core.restore(snapshot)

    def _load(self, nodes: Iterable[str]) -> None:
        newcomers = [node for node in nodes if node not in self._loaded]
        self.registry.load(newcomers)
        self._loaded.update(newcomers)

    def _until_next_trial(self, block: Block) -> tuple[Block, Block]:
        """The core asks for refits at midnight, and their trials begin FIT_TIME later. A long block pauses there."""
        end = len(block.time)
        if end > 1 and self._refitter:
            # A new sensor may leave a node without its calibration, so the question is asked anew after each entry.
            pauses = [time + FIT_TIME for time in self.registry.log.times if time + FIT_TIME > block.time[0]][:1]
            if self.may_refit(block):
                pauses.append((int(block.time[0]) - FIT_TIME) // DAY * DAY + DAY + FIT_TIME)
            end = int(np.searchsorted(block.time, min(pauses))) if pauses else end
        if end == len(block.time):
            return block, block.windows(slice(0))
        return block.windows(slice(end)), block.windows(slice(end, None))
