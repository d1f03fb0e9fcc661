"""Installs calibrations and rolls them back. Nothing is deleted: what stops serving stays in the archive."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.sensors import PmSensor
from firmware_bridge.times import format_time
from gateway.calibrations.archive import Archive, gateway_registry
from gateway.calibrations.journal import Action, JournalEntry
from gateway.calibrations.saved_learning import last_saved
from gateway.config.settings import Settings
from gateway.daemon.clock import Clock
from gateway.ownership import hand_back
from models.calibration.folder import ID_PATTERN, MANIFEST_FILE, Calibration, set_aside
from models.calibration.registry import DEFAULT, Registry
from models.calibration.stock import all_stock
from models.deployment import Stay, still_hold


class Owned(NamedTuple):
    calibration: Calibration
    node: str | None  # that it is for


class Calibrations:
    """Those of one gateway."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.archive = Archive(settings.state_dir)
        self.now = Clock().this_second()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        hand_back(self.settings.state_dir)

    @property
    def nodes(self) -> list[str]:
        with_folder = {path.name for path in self.settings.models_folder.glob("[!.]*/")}
        journalled = {entry.node for entry in self.archive.journal.entries()}
        return sorted({*self.settings.node_names, *with_folder, *journalled} - {DEFAULT})

    @cached_property
    def _named_pm_sensors(self) -> dict[str, PmSensor]:
        return last_saved(self.settings.state_dir).snapshot.pm_sensors

    def registry(self, node: str) -> Registry:
        """As the daemon would have it now."""
        registry = gateway_registry(self.settings, [node])
        registry.note_pm_sensors(self._named_pm_sensors)
        registry.move_to(self.now)
        return registry

    def history(self, node: str, target: str | None = None) -> list[JournalEntry]:
        entries = self.archive.journal.entries()
        return [entry for entry in entries if entry.node == node and target in (None, entry.target)]

    def serving(self, registry: Registry, node: str, target: str) -> Calibration | None:
        """Which of the stock calibrations serves depends on the node's fields, and only the daemon has seen those."""
        first = registry.first(node, target)
        if not first or first.manifest.basis != "stock":
            return first
        for entry in reversed(self.history(node, target)):
            if entry.calibration and self.archive.has(entry.calibration):
                served = self.archive.find(entry.calibration)
                if served.manifest.basis == "stock":
                    return served
        has_no_such_sensor = self.history(node) and not self.history(node, target)
        return None if has_no_such_sensor else first

    def check_known(self, node: str) -> None:
        if node != DEFAULT and node not in self.nodes:
            known = f"the nodes are {', '.join(self.nodes)}" if self.nodes else "give the gateway's --env-file"
            raise InputError(f"there is no node {node}; {known}")

    def opened(self, source: str) -> list[Owned]:
        """Those that an id or a folder names."""
        path = Path(source)
        if re.fullmatch(ID_PATTERN, source) and not path.exists():
            calibration = self._with_id(source)
            return [Owned(calibration, calibration.manifest.node)]
        if (path / MANIFEST_FILE).exists():
            calibration = Calibration.load(path)
            return [Owned(calibration, calibration.manifest.node)]
        manifests = [*path.glob(f"[!.]*/{MANIFEST_FILE}"), *path.glob(f"[!.]*/[!.]*/{MANIFEST_FILE}")]
        if not manifests:
            raise InputError(f"{source} is neither a calibration's id nor a folder with calibrations")
        folders = sorted(manifest.parent for manifest in manifests)
        return [Owned(Calibration.load(folder), folder.resolve().parent.name) for folder in folders]

    def install_from(self, source: str, node: str | None) -> list[str]:
        found = self.opened(source)
        if node and len({owned.node for owned in found}) > 1:
            found = [owned for owned in found if owned.node == node]
        if not found:
            raise InputError(f"{source} has no calibration for {node}")
        checked = [(owned.calibration, self._checked_owner(owned.calibration, node or owned.node)) for owned in found]
        return [self.install(calibration, owner) for calibration, owner in checked]

    def install(self, calibration: Calibration, node: str, action: Action = "installed") -> str:
        target = calibration.manifest.target
        former = self.serving(self.registry(node), node, target)
        for kept in filter(None, [former, calibration]):
            self.archive.keep(kept)
        calibration.save(self.settings.models_folder / node / target)
        return self._journal(node, target, action, calibration, former)

    def roll_back(self, node: str, target: str | None) -> str:
        self.check_known(node)
        registry = self.registry(node)
        firsts = filter(None, (registry.first(node, name) for name in TARGETS if target in (None, name)))
        own = [calibration for calibration in firsts if registry.is_own(node, calibration)]
        if not own:
            raise InputError(f"{node} has no calibration of its own{f' for {target}' if target else ''} to roll back")
        if len(own) > 1:
            raise InputError(f"say which with --target: {' or '.join(each.manifest.target for each in own)}")
        return self._roll_back(registry, node, own[0], "The operator asked for it.")

    def obey_log(self, node: str, former_stays: list[Stay]) -> list[str]:
        """Roll back each refit that was made during one of the former stays which the log now denies."""
        former_stays = [stay for stay in former_stays if not stay.is_near]
        said = []
        for target in TARGETS:
            while True:
                registry = self.registry(node)
                serving = registry.first(node, target)
                if not serving or not registry.is_promoted(node, serving):
                    break
                period = serving.manifest.trained_period
                if not period or still_hold(former_stays, registry.stays(node), period):
                    break
                reason = "It was fitted to a station that the node had left."
                said.append(self._roll_back(registry, node, serving, reason))
        return said

    def _with_id(self, calibration_id: str) -> Calibration:
        known = list(all_stock())
        for folder in self.settings.models_folder.glob("[!.]*/[!.]*/"):
            with suppress(InputError):
                known.append(Calibration.load(folder))
        return next((each for each in known if each.id == calibration_id), None) or self.archive.find(calibration_id)

    def _checked_owner(self, calibration: Calibration, node: str | None) -> str:
        if not node:
            raise InputError(f"{calibration.id} does not say which node it is for; name one with --node")
        if node != DEFAULT:
            self.check_known(node)
            if not self.registry(node).has_its_sensors(node, calibration):
                raise InputError(f"{calibration.id} was trained before a sensor of {node} was replaced")
        return node

    def _roll_back(self, registry: Registry, node: str, serving: Calibration, reason: str) -> str:
        target = serving.manifest.target
        parent = registry.parent(node, target)
        history = self.history(node, target)
        wanted = _predecessor(history, serving)
        self.archive.keep(serving)

        is_installed = serving.id == parent
        was_promoted = any(entry.calibration == wanted and entry.action == "promoted" for entry in history)
        if wanted and was_promoted and not is_installed:
            return self._journal(node, target, "rolled_back", self.archive.find(wanted), serving, parent, reason)
        behind = {each.id: each for each in registry.fallbacks[node, target] if each is not serving}
        if is_installed:
            former = self.archive.find(wanted) if wanted and wanted not in behind else None
            if former and former.manifest.basis != "stock":
                return self.install(former, node, "rolled_back")
            set_aside(self.settings.models_folder / node / target)
        following = behind.get(wanted or "") or next(iter(behind.values()), None)
        return self._journal(node, target, "rolled_back", following, serving, None, reason)

    def _journal(
        self,
        node: str,
        target: str,
        action: Action,
        calibration: Calibration | None,
        former: Calibration | None,
        parent: str | None = None,
        reason: str = "",
    ) -> str:
        entry = JournalEntry(
            time=format_time(self.now),
            node=node,
            target=target,
            action=action,
            calibration=calibration.id if calibration else None,
            former=former.id if former else None,
            parent=parent,
            reason=reason,
        )
        self.archive.journal.add(entry)
        serving = f"{calibration.id} ({calibration.manifest.basis})" if calibration else "nothing"
        replaced = f" in place of {former.id}" if former else ""
        return f"{node} {target}: {serving} now serves{replaced}. {reason}".strip()


def _predecessor(history: list[JournalEntry], serving: Calibration) -> str | None:
    """The id of the calibration that served before it first came."""
    for entry in history:
        if entry.calibration == serving.id and entry.action != "rolled_back":
            return entry.former
    return history[-1].calibration if history else None
