"""The folder `calibrations` in a state folder: every calibration that ever served, under its id, and the journal."""

import re
import shutil
from collections.abc import Collection
from pathlib import Path

from firmware_bridge.atomic import drafted
from gateway.calibrations import journal, node_log
from gateway.config.core_setup import profiles
from gateway.config.settings import Settings
from models.calibration.folder import ID_PATTERN, Calibration, CalibrationError
from models.calibration.registry import Promoted, Registry
from models.deployment import DeploymentLog

FOLDER = "calibrations"
BROUGHT_SUFFIXES = (".learnt", ".light.npz")  # of a moved node's online corrections, in format 2 and in format 1


class Archive:
    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir / FOLDER
        self.on_trial = self.folder / "on-trial"
        self.journal = journal.Journal(self.folder / journal.FILE_NAME)

    def has(self, calibration_id: str) -> bool:
        return (self.folder / calibration_id).exists()

    def keep(self, calibration: Calibration) -> None:
        if not self.has(calibration.id):
            calibration.save(self.folder / calibration.id)

    def find(self, calibration_id: str) -> Calibration:
        if re.fullmatch(ID_PATTERN, calibration_id):
            for folder in (self.folder / calibration_id, self.on_trial / calibration_id):
                if folder.exists():
                    return Calibration.load(folder)
        raise CalibrationError(f"{self.folder} holds no calibration {calibration_id}")

    def clear_trials(self, but: Collection[str]) -> None:
        for folder in self.on_trial.glob("*"):
            if folder.name not in but:
                shutil.rmtree(folder, ignore_errors=True)

    def leave_for_daemon(self, node: str, suffix: str, corrections: bytes) -> None:
        """A moved node's online corrections wait in a file, because only the daemon writes the store."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with drafted(self.folder / f"{node}{suffix}") as draft:
            draft.write_bytes(corrections)

    def put_promotions_into(self, registry: Registry, nodes: Collection[str] | None = None) -> None:
        """Call it before the registry loads those nodes."""
        entries = [entry for entry in self.journal.entries() if entry.action != "served"]
        last_decisions = {(entry.node, entry.target): entry for entry in entries}
        for key, entry in last_decisions.items():
            if entry.calibration and entry.parent is not None and (nodes is None or entry.node in nodes):
                try:
                    registry.promoted[key] = Promoted(self.find(entry.calibration), entry.parent)
                except CalibrationError as error:
                    registry.problems[key] = str(error)


def gateway_registry(settings: Settings, nodes: Collection[str] | None, log: DeploymentLog | None = None) -> Registry:
    """The calibrations that the daemon would serve, after its node log and its promotions. None stands for any node."""
    if log is None:
        log = node_log.read_log(settings.state_dir / node_log.FILE_NAME)
    registry = Registry(settings.models_folder, profiles(settings), log)
    Archive(settings.state_dir).put_promotions_into(registry, nodes)
    registry.load(nodes or ())
    return registry
