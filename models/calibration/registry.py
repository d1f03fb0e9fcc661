"""Which calibrations may serve a node, best first.

A node's fallbacks for a target are: a promoted refit, its own installed calibration, the one that all nodes share, and
the stock ones. The pipeline does all the reading beforehand, so that the core can look things up without any.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from firmware_bridge.fields import TARGETS
from firmware_bridge.sensors import PmSensor
from firmware_bridge.times import EVER, SECOND, Period, Time
from models.calibration.folder import Calibration, CalibrationError
from models.calibration.stock import PM_TARGETS, TYPICAL_CELLS, stock, stock_for_particles
from models.deployment import WEATHER_SENSOR, DeploymentLog, NodeProfile, Replacement, Stay, sensor_of

DEFAULT = "default"  # the folder of the calibrations that all nodes share
_UNSET = NodeProfile()

NodeTarget = tuple[str, str]


class Promoted(NamedTuple):
    calibration: Calibration
    parent: str  # it serves while the installed calibration has this id; empty if none is installed


class _Installed(NamedTuple):
    own: Calibration | None = None
    shared: Calibration | None = None


class Registry:
    def __init__(
        self, folder: Path | None, settings: Mapping[str, NodeProfile] | None = None, log: DeploymentLog | None = None
    ) -> None:
        self.folder = folder
        self.settings = dict(settings or {})
        self.log = log or DeploymentLog()
        self.fallbacks: dict[NodeTarget, list[Calibration]] = {}
        self.problems: dict[NodeTarget, str] = {}  # why a folder that is there cannot serve
        self.promoted: dict[NodeTarget, Promoted] = {}
        self.corrected_stock: dict[NodeTarget, Calibration] = {}  # it stays, as a correction was learnt for it
        self.trained_targets = {path.name for path in folder.glob("[!.]*/*")} if folder else set()
        self.station_names: set[str] = set()  # any other name that a node stands beside is a node's
        self.named_pm_sensors: dict[str, PmSensor] = {}
        self.version = 0  # it rises as they are named
        self._installed: dict[NodeTarget, _Installed] = {}
        self._opened: dict[Path, Calibration] = {}
        self._time = EVER
        self._logged_profiles: dict[str, NodeProfile] = {}
        self.move_to(EVER)

    @classmethod
    def serving(cls, calibrations: Mapping[str, Calibration], profile: NodeProfile = _UNSET) -> "Registry":
        """One in which each of these nodes has just that calibration, and no stock one behind it."""
        registry = cls(None, dict.fromkeys(calibrations, profile))
        for node, calibration in calibrations.items():
            registry.fallbacks |= {(node, target): [] for target in TARGETS}
            registry.fallbacks[node, calibration.manifest.target] = [calibration]
            registry._installed[node, calibration.manifest.target] = _Installed(own=calibration)
        return registry

    def load(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            for target in TARGETS:
                if (node, target) not in self.fallbacks:
                    own, shared = self._read(node, node, target), self._read(node, DEFAULT, target)
                    self._installed[node, target] = _Installed(own, shared)
                    self._line_up(node, target)
            replacements = [entry for entry in self.log.entries.get(node, ()) if isinstance(entry, Replacement)]
            for cell in [self.settings.get(node, _UNSET).no2_cell, *(entry.no2_cell for entry in replacements)]:
                if cell:
                    stock(cell)

    def note_pm_sensors(self, named: Mapping[str, PmSensor]) -> None:
        """Take the kinds that the nodes' formats or messages name."""
        news = {node: sensor for node, sensor in named.items() if self.named_pm_sensors.get(node) != sensor}
        self.named_pm_sensors |= news
        self.version += len(news)
        for key in [(node, target) for node in news for target in PM_TARGETS]:
            if key in self._installed:
                self._line_up(*key)

    def pm_sensor(self, node: str) -> PmSensor | None:
        """The user's word counts before the node's."""
        return self.profile(node).pm_sensor or self.named_pm_sensors.get(node)

    def move_to(self, time: Time) -> None:
        """Have the profiles and fallbacks of that time."""
        self._time = time
        self._logged_profiles = {
            node: self.log.profile(node, self.settings.get(node, _UNSET), time) for node in self.log.entries
        }
        for node, target in self._installed:
            if node in self._logged_profiles:
                self._line_up(node, target)

    def profile(self, node: str) -> NodeProfile:
        return self._logged_profiles.get(node) or self.settings.get(node, _UNSET)

    def stays(self, node: str) -> list[Stay]:
        return self.log.stays(node, self.settings.get(node, _UNSET))

    def first(self, node: str, target: str) -> Calibration | None:
        return next(iter(self.fallbacks[node, target]), None)

    def installed(self, node: str, target: str) -> Calibration | None:
        """The operator's: the node's own in the models folder, else the one that all nodes share."""
        installed = self._installed.get((node, target), _Installed())
        return installed.own or installed.shared

    def parent(self, node: str, target: str) -> str:
        installed = self.installed(node, target)
        return installed.id if installed else ""

    def is_promoted(self, node: str, calibration: Calibration) -> bool:
        promoted = self.promoted.get((node, calibration.manifest.target))
        return promoted is not None and promoted.calibration is calibration

    def is_own(self, node: str, calibration: Calibration) -> bool:
        is_installed = calibration is self._installed[node, calibration.manifest.target].own
        return is_installed or self.is_promoted(node, calibration)

    def promote(self, node: str, calibration: Calibration) -> None:
        """Put it first. One that is a fallback already gets there by the promoted one's leaving."""
        target = calibration.manifest.target
        self.promoted.pop((node, target), None)
        self._line_up(node, target)
        if calibration.id not in [other.id for other in self.fallbacks[node, target]]:
            self.promoted[node, target] = Promoted(calibration, self.parent(node, target))
            self._line_up(node, target)

    def has_its_sensors(self, node: str, calibration: Calibration) -> bool:
        """Whether the node now has the sensors that it had all through the training. Thermometers are alike enough."""
        if node not in self.log.entries:
            return True
        manifest = calibration.manifest
        sensors = {sensor_of(spec.field) for spec in manifest.inputs} - {WEATHER_SENSOR}
        trained = manifest.trained_period or Period(-EVER, -EVER)
        slack = manifest.averaging_s * SECOND  # the period's ends are rounded outwards
        times = trained.start + slack, trained.end - slack, self._time
        return len({self.log.last_replaced(node, sensors, time) for time in times}) == 1

    def _line_up(self, node: str, target: str) -> None:
        installed = self._installed.get((node, target), _Installed())
        promoted = self.promoted.get((node, target))
        own = []
        if promoted and promoted.parent == self.parent(node, target):
            own.append(promoted.calibration)
        if installed.own:
            own.append(installed.own)
        fallbacks = [calibration for calibration in own if self.has_its_sensors(node, calibration)]
        if installed.shared:
            fallbacks.append(installed.shared)
        stock_ones = self._stock(node, target)
        corrected = self.corrected_stock.get((node, target))
        if corrected and corrected.id not in [calibration.id for calibration in stock_ones]:
            fallbacks.append(corrected)
        self.fallbacks[node, target] = fallbacks + stock_ones

    def _read(self, node: str, owner: str, target: str) -> Calibration | None:
        if not self.folder:
            return None
        folder = self.folder / owner / target
        try:
            if folder not in self._opened and folder.exists():
                calibration = Calibration.load(folder)
                if calibration.manifest.target != target:
                    raise CalibrationError(f"{folder}: it is a calibration for {calibration.manifest.target}")
                self._opened[folder] = calibration
        except (CalibrationError, OSError) as error:
            self.problems.setdefault((node, target), str(error))
        return self._opened.get(folder)

    def _stock(self, node: str, target: str) -> list[Calibration]:
        if target in PM_TARGETS:
            return stock_for_particles(target, self.pm_sensor(node))
        if target != "no2":
            return []
        if cell := self.profile(node).no2_cell:
            return [stock(cell)]
        return [stock(name) for name in TYPICAL_CELLS] if any(stay.is_near for stay in self.stays(node)) else []
