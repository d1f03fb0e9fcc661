"""Installs calibrations and rolls them back. Nothing is deleted: what stops serving stays in the archive."""

import re
from pathlib import Path
from typing import Any, Self

from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.times import format_time
from gateway.calibrations import node_log
from gateway.calibrations.archive import ID, Archive, Record, hand_over
from gateway.config.settings import Settings
from gateway.daemon.clock import Clock
from gateway.pipeline import serving_core
from models.calibration.folder import FILES, Calibration, set_aside
from models.calibration.registry import DEFAULT, STOCK, Registry, trained_period
from models.deployment import Stay, covered


class Calibrations:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.archive, self.now = settings, Archive(settings.state_dir), Clock().this_second()
        self.has_written = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        state, models = self.settings.state_dir, self.settings.models_folder
        hand_over(state, state / node_log.FILE_NAME)
        if self.has_written:
            hand_over(state, self.archive.folder, *([models] if models.is_relative_to(state) else []))

    @property
    def nodes(self) -> list[str]:
        folders = (path.name for path in self.settings.models_folder.glob("[!.]*/") if path.name != DEFAULT)
        return sorted({*self.settings.node_names, *folders, *(r.node for r in self.archive.records())} - {DEFAULT})

    def registry(self, node: str) -> Registry:
        """As the daemon would have it now."""
        registry = serving_core(self.settings, [node]).registry
        registry.move_to(self.now)
        return registry

    def history(self, node: str, target: str) -> list[Record]:
        return [record for record in self.archive.records() if (record.node, record.target) == (node, target)]

    def serving(self, registry: Registry, node: str, target: str) -> Calibration | None:
        """Which of the stock calibrations serves depends on the node's fields, and only the daemon has seen those."""
        first, history = registry.first(node, target), self.history(node, target)
        if first and first.manifest.basis == "stock":
            if not history and any(record.node == node for record in self.archive.records()):
                return None  # it has served, but has no such sensor
            last_first = [record.calibration for record in reversed(history)]
            stock = {calibration.id: calibration for calibration in registry.chains[node, target]}
            return next((stock[name] for name in last_first if name in stock), first)
        return first

    def check_known(self, node: str) -> None:
        if node != DEFAULT and node not in self.nodes:
            known = f"the nodes are {', '.join(self.nodes)}" if self.nodes else "give the gateway's --env-file"
            raise InputError(f"there is no node {node}; {known}")

    def opened(self, source: str) -> list[tuple[Calibration, str | None]]:
        """Those that an id or a folder names, each with the node that it is for."""
        if re.fullmatch(ID, source) and not Path(source).exists():
            folders = [*self.settings.models_folder.glob("[!.]*/[!.]*/"), *STOCK.iterdir()]
            found = next((c for c in map(_loaded, folders) if c and c.id == source), None) or self.archive.find(source)
            return [(found, found.manifest.node)]
        if (Path(source) / FILES[0]).exists():
            return [(found := Calibration.load(Path(source)), found.manifest.node)]
        inner = [path.parent for depth in ("[!.]*", "[!.]*/[!.]*") for path in Path(source).glob(f"{depth}/{FILES[0]}")]
        if not inner:
            raise InputError(f"{source} is neither a calibration's id nor a folder with calibrations")
        return [(Calibration.load(folder), folder.resolve().parent.name) for folder in sorted(inner)]

    def install_from(self, source: str, node: str | None) -> list[str]:
        found = self.opened(source)
        if node and len({owner for _, owner in found}) > 1:
            found = [(calibration, owner) for calibration, owner in found if owner == node]
        if not found:
            raise InputError(f"{source} has no calibration for {node}")
        pairs = [(calibration, node or owner) for calibration, owner in found]
        for calibration, owner in pairs:
            if not owner:
                raise InputError(f"{calibration.id} does not say which node it is for; name one with --node")
            if owner != DEFAULT:
                self.check_known(owner)
                if not self.registry(owner).has_its_sensors(owner, calibration):
                    raise InputError(f"{calibration.id} was trained before a sensor of {owner} was replaced")
        return [self.install(calibration, str(owner)) for calibration, owner in pairs]

    def install(self, calibration: Calibration, node: str, action: str = "installed") -> str:
        target = calibration.manifest.target
        former = self.serving(self.registry(node), node, target)
        self.has_written = True
        for kept in filter(None, [former, calibration]):
            self.archive.keep(kept)
        calibration.save(self.settings.models_folder / node / target)
        return self._record(node, target, action, calibration, former)

    def roll_back(self, node: str, target: str | None) -> str:
        self.check_known(node)
        registry = self.registry(node)
        own = {name: c for name in TARGETS if (c := registry.first(node, name)) and registry.is_own(node, c)}
        if not (targets := [name for name in own if target in (None, name)]):
            raise InputError(f"{node} has no calibration of its own{f' for {target}' if target else ''} to roll back")
        if len(targets) > 1:
            raise InputError(f"say which with --target: {' or '.join(targets)}")
        return self._roll_back(registry, node, own[targets[0]], "The operator asked for it.")

    def obey_log(self, node: str, former: list[Stay]) -> list[str]:
        """Roll back each repair's result that was fitted during one of the `former` stays which the log now denies."""
        said = []
        for target in TARGETS:
            while True:
                registry = self.registry(node)
                serving = registry.first(node, target)
                period = (
                    trained_period(serving)
                    if serving in registry.repaired.get((node, target), ()) and serving
                    else None
                )
                if not serving or not period or covered(former, registry.stints(node), *period, remote=False):
                    break
                said.append(
                    self._roll_back(registry, node, serving, "It was fitted to a station that the node had left.")
                )
        return said

    def _roll_back(self, registry: Registry, node: str, serving: Calibration, reason: str) -> str:
        target, parent = serving.manifest.target, registry.parent(node, serving.manifest.target)
        history, chain = self.history(node, target), registry.chains[node, target]
        came = next((r for r in history if r.calibration == serving.id and r.action != "rolled_back"), None)
        wanted = came.former if came else next((r.calibration for r in reversed(history)), None)
        self.has_written = True
        self.archive.keep(serving)
        is_repair = any(r.calibration == wanted and r.action == "promoted" for r in history)
        if wanted and is_repair and (serving.id != parent):
            return self._record(node, target, "rolled_back", self.archive.find(wanted), serving, parent, reason)
        behind = [calibration for calibration in chain if calibration is not serving]
        if serving.id == parent:  # the operator's own
            if wanted and wanted not in [calibration.id for calibration in behind]:
                return self.install(self.archive.find(wanted), node, "rolled_back")
            set_aside(self.settings.models_folder / node / target)
        following = next((c for c in behind if c.id == wanted), next(iter(behind), None))
        return self._record(node, target, "rolled_back", following, serving, None, reason)

    def _record(
        self,
        node: str,
        target: str,
        action: Any,
        calibration: Calibration | None,
        former: Calibration | None,
        parent: str | None = None,
        reason: str = "",
    ) -> str:
        name, before = (each.id if each else None for each in (calibration, former))
        fields = {"calibration": name, "former": before, "parent": parent, "reason": reason}
        self.archive.add(
            Record.model_validate(
                {"time": format_time(self.now), "node": node, "target": target, "action": action} | fields
            )
        )
        now = f"{calibration.id} ({calibration.manifest.basis})" if calibration else "nothing"
        return f"{node} {target}: {now} now serves{f' in place of {before}' if before else ''}. {reason}".strip()


def _loaded(folder: Path) -> Calibration | None:
    try:
        return Calibration.load(folder)
    except InputError:
        return None
