"""Puts each calibration that serves into the archive, and each change into its journal."""

from typing import Any

from firmware_bridge.times import format_time
from gateway.calibrations.archive import Archive, Record
from gateway.daemon.trying import trying
from models.calibration.folder import Calibration
from models.calibration.registry import NodeTarget, Registry
from models.estimates import Outcome
from models.repair.refit.scheduler import Swap


class Chronicle:
    def __init__(self, archive: Archive, registry: Registry) -> None:
        self.archive, self.registry = archive, registry
        self.added = 0  # bytes, by which the journal's own growth is told from a command's
        self._serving: dict[NodeTarget, str | None] = {}
        self._seen: dict[str, object] = {}
        with trying("the journal of calibrations cannot be read"):
            self._serving = {(record.node, record.target): record.calibration for record in archive.records()}

    def note_swap(self, swap: Swap) -> None:
        key, calibration = (swap.node, swap.target), swap.calibration
        repaired = self.registry.repaired.get(key)
        with trying(f"calibration {calibration.id} cannot be kept, so it serves only until the next reload"):
            self._add(
                key, swap.time, calibration, swap.outcome, parent=repaired and repaired.parent, reason=swap.reason
            )

    def note_served(self, outcome: Outcome) -> None:
        for target, estimates in outcome.estimates.items():
            served = estimates.served.max(axis=1).tolist()
            if self._seen.get(target) == (seen := (served, estimates.calibrations)):
                continue
            self._seen[target] = seen
            with trying("a calibration cannot be archived"):
                for calibration in estimates.calibrations:
                    self.archive.keep(calibration)
                for node, index in zip(outcome.block.nodes, served, strict=True):
                    if index >= 0 and self._is_news((node, target), estimates.calibrations[index]):
                        self._add((node, target), int(outcome.block.time[0]), estimates.calibrations[index], "served")

    def _is_news(self, key: NodeTarget, calibration: Calibration) -> bool:
        """A passing fallback is none, and nor are the stock calibrations taking turns by the node's fields."""
        chain, journalled = self.registry.chains[key], self._serving.get(key)
        if chain[0].manifest.basis == "stock" and not self.registry.installed(*key):
            return journalled not in [each.id for each in chain]
        return calibration is chain[0] and journalled != calibration.id

    def _add(self, key: NodeTarget, time: int, calibration: Calibration, action: Any, **more: Any) -> None:
        former, self._serving[key] = self._serving.get(key), calibration.id
        self.archive.keep(calibration)
        subject: dict[str, Any] = {"node": key[0], "target": key[1], "calibration": calibration.id, "former": former}
        self.added += self.archive.add(Record(time=format_time(time), action=action, **subject, **more))
