"""Puts each calibration that serves into the archive, and each change into the journal."""

from firmware_bridge.times import Time, format_time
from gateway.calibrations.archive import Archive
from gateway.calibrations.journal import Action, JournalEntry
from gateway.daemon.trying import trying
from models.calibration.folder import Calibration
from models.calibration.registry import NodeTarget, Registry
from models.outcome import Outcome
from models.repair.refit.trial import Promotion


class JournalKeeper:
    def __init__(self, archive: Archive, registry: Registry) -> None:
        self.bytes_added = 0  # by which the journal's own growth is told from a command's
        self._archive = archive
        self._registry = registry
        self._journalled: dict[NodeTarget, str | None] = {}
        self._last_served: dict[str, tuple[list[int], list[Calibration]]] = {}  # by target
        with trying("the journal of calibrations cannot be read"):
            self._journalled = {(entry.node, entry.target): entry.calibration for entry in archive.journal.entries()}

    def note_promotion(self, promotion: Promotion) -> None:
        calibration = promotion.calibration
        promoted = self._registry.promoted.get((promotion.node, calibration.manifest.target))
        parent = promoted.parent if promoted else None
        with trying(f"calibration {calibration.id} cannot be kept, so it serves only until the next reload"):
            self._add(promotion.node, promotion.time, calibration, promotion.action, parent, promotion.reason)

    def note_served(self, outcome: Outcome) -> None:
        for target, estimates in outcome.estimates.items():
            served = estimates.served.max(axis=1).tolist()
            if self._last_served.get(target) == (served, estimates.calibrations):
                continue
            self._last_served[target] = served, estimates.calibrations
            with trying("a calibration cannot be archived"):
                for calibration in estimates.calibrations:
                    self._archive.keep(calibration)
                for node, index in zip(outcome.block.nodes, served, strict=True):
                    if index >= 0 and self._is_news(node, estimates.calibrations[index]):
                        self._add(node, int(outcome.block.time[0]), estimates.calibrations[index], "served")

    def _is_news(self, node: str, calibration: Calibration) -> bool:
        """A passing fallback is none, and nor are the stock calibrations taking turns by the node's fields."""
        key = node, calibration.manifest.target
        fallbacks, journalled = self._registry.fallbacks[key], self._journalled.get(key)
        if fallbacks[0].manifest.basis == "stock" and not self._registry.installed(*key):
            return journalled not in [each.id for each in fallbacks]
        return calibration is fallbacks[0] and journalled != calibration.id

    def _add(
        self,
        node: str,
        time: Time,
        calibration: Calibration,
        action: Action,
        parent: str | None = None,
        reason: str = "",
    ) -> None:
        target = calibration.manifest.target
        entry = JournalEntry(
            time=format_time(time),
            node=node,
            target=target,
            action=action,
            calibration=calibration.id,
            former=self._journalled.get((node, target)),
            parent=parent,
            reason=reason,
        )
        self._journalled[node, target] = calibration.id
        self._archive.keep(calibration)
        self.bytes_added += self._archive.journal.add(entry)
