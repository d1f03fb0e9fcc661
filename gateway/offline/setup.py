"""How a command's options set the pipeline up for files. Nothing here depends on the machine that it runs on."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from firmware_bridge.errors import InputError
from firmware_bridge.times import SECOND, Duration
from gateway.calibrations import node_log
from gateway.calibrations.archive import gateway_registry
from gateway.config.core_setup import profiles
from gateway.config.environment import settings_of_file
from gateway.config.settings import Settings
from models.calibration.folder import MANIFEST_FILE
from models.calibration.registry import Registry
from models.deployment import DeploymentLog


@dataclass(frozen=True)
class FileSetup:
    env_file: Path | None = None  # stands for a gateway: its settings, calibrations and node log
    models: Path | None = None  # in place of that gateway's calibrations
    node_log: Path | None = None  # in place of its node log
    only_stock: bool = False  # in place of its calibrations, too

    @cached_property
    def settings(self) -> Settings:
        return settings_of_file(self.env_file)

    @property
    def window(self) -> Duration:
        return self.settings.window_seconds * SECOND

    def registry(self) -> Registry:
        if self.models:
            _check_models_folder(self.models)
        elif self.env_file and not self.only_stock:
            return gateway_registry(self.settings, None, self._log())
        return Registry(self.models, profiles(self.settings), self._log())

    def _log(self) -> DeploymentLog:
        if self.node_log:
            if not self.node_log.is_file():
                raise InputError(f"--node-log: there is no file {self.node_log}")
            return node_log.read_log(self.node_log)
        return node_log.read_log(self.settings.state_dir / node_log.FILE_NAME) if self.env_file else DeploymentLog()


def _check_models_folder(models: Path) -> None:
    if not models.is_dir():
        raise InputError(f"--models: there is no folder {models}")
    too_shallow = next(chain(models.glob(MANIFEST_FILE), models.glob(f"*/{MANIFEST_FILE}")), None)
    if too_shallow:
        meant = too_shallow.resolve().parents[2]
        raise InputError(f"--models holds <node>/<target>/ folders, so for that calibration give {meant}")
