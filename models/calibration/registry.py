"""Finds the calibrations that may serve a node, best first."""

from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.times import EVER, SECOND, parse_time
from models.calibration.folder import Calibration, CalibrationError
from models.deployment import WEATHER_SENSOR, DeploymentLog, NodeProfile, Period, Replacement, Stay, sensor_of

STOCK = Path(__file__).with_name("stock")
STOCK_PM25 = ("pm25-atm", "pm25-cf1", "pm25-raw")
DEFAULT = "default"
_UNSET = NodeProfile()

NodeTarget = tuple[str, str]  # node and target


class Repaired(NamedTuple):
    calibration: Calibration
    parent: str  # the id of the operator's calibration that it took over from; empty if there was none


@cache
def stock(name: str) -> Calibration:
    return Calibration.load(STOCK / name)


def trained_period(calibration: Calibration) -> Period | None:
    start, end = calibration.manifest.trained_from, calibration.manifest.trained_until
    try:
        return (parse_time(start), parse_time(end)) if start and end else None
    except InputError:  # a user's own manifest may say anything
        return None


class Registry:
    """`load` does all the reading, so that the core can look things up without any."""

    def __init__(
        self, folder: Path | None, settings: Mapping[str, NodeProfile] | None = None, log: DeploymentLog | None = None
    ) -> None:
        self.folder, self.log, self.time = folder, log or DeploymentLog(), EVER
        self.settings = dict(settings or {})
        self.chains: dict[NodeTarget, list[Calibration]] = {}
        self.problems: dict[NodeTarget, str] = {}  # why a folder that is there cannot serve
        self.repaired: dict[NodeTarget, Repaired] = {}
        self.trained_targets = {path.name for path in folder.glob("[!.]*/*")} if folder else set()
        self._logged: dict[str, NodeProfile] = {}
        self._found: dict[NodeTarget, dict[str, Calibration]] = {}  # by the folder's name
        self._opened: dict[Path, Calibration] = {}
        self.move_to(EVER)

    def profile(self, node: str) -> NodeProfile:
        return self._logged.get(node) or self.settings.get(node, _UNSET)

    def stints(self, node: str) -> list[Stay]:
        return self.log.stints(node, self.settings.get(node, _UNSET))

    def first(self, node: str, target: str) -> Calibration | None:
        return next(iter(self.chains[node, target]), None)

    def installed(self, node: str, target: str) -> Calibration | None:
        """The operator's: the node's own in the models folder, else the one that all nodes share."""
        return next(iter(self._found.get((node, target), {}).values()), None)

    def parent(self, node: str, target: str) -> str:
        return installed.id if (installed := self.installed(node, target)) else ""

    def is_own(self, node: str, calibration: Calibration) -> bool:
        key = node, calibration.manifest.target
        return calibration is self._found[key].get(node) or calibration in self.repaired.get(key, ())

    def load(self, nodes: Iterable[str]) -> None:
        for node in nodes:
            for target in TARGETS:
                if (node, target) not in self.chains:
                    self._found[node, target] = self._trained(node, target)
                    self._line_up(node, target)
            cells = [entry.no2_cell for entry in self.log.entries.get(node, ()) if isinstance(entry, Replacement)]
            for cell in filter(None, [self.settings.get(node, _UNSET).no2_cell, *cells]):
                stock(cell)

    def move_to(self, time: int) -> None:
        """Have the profiles and chains of that time."""
        self.time = time
        self._logged = {
            node: self.log.profile(node, self.settings.get(node, _UNSET), time) for node in self.log.entries
        }
        for node, target in self._found:
            if node in self._logged:
                self._line_up(node, target)

    def put_first(self, node: str, target: str, calibration: Calibration) -> None:
        """A repair's result goes in front. Any other calibration gets there when that is taken out."""
        self.repaired.pop((node, target), None)
        self._line_up(node, target)
        if calibration.id not in (other.id for other in self.chains[node, target]):
            self.repaired[node, target] = Repaired(calibration, self.parent(node, target))
            self._line_up(node, target)

    def _line_up(self, node: str, target: str) -> None:
        found, repaired = self._found.get((node, target), {}), self.repaired.get((node, target))
        own = [repaired.calibration] if repaired and repaired.parent == self.parent(node, target) else []
        own += [found[node]] if node in found else []
        shared = [found[DEFAULT]] if DEFAULT in found else []
        self.chains[node, target] = (
            [c for c in own if self.has_its_sensors(node, c)] + shared + self._stock(node, target)
        )

    def has_its_sensors(self, node: str, calibration: Calibration) -> bool:
        """Whether the node now has the sensors that it had all through the training. Thermometers are alike enough."""
        if node not in self.log.entries:
            return True
        sensors = {sensor_of(spec.field) for spec in calibration.manifest.inputs} - {WEATHER_SENSOR}
        start, end = trained_period(calibration) or (-EVER, -EVER)
        slack = calibration.manifest.averaging_s * SECOND  # the period's ends are rounded outwards
        return (
            len({self.log.last_replaced(node, sensors, time) for time in (start + slack, end - slack, self.time)}) == 1
        )

    def _trained(self, node: str, target: str) -> dict[str, Calibration]:
        found = {}
        for folder in (self.folder / name / target for name in (node, DEFAULT)) if self.folder else ():
            try:
                if folder.exists():
                    found[DEFAULT if folder.parent.name == DEFAULT else node] = self._open(folder, target)
            except (CalibrationError, OSError) as error:
                self.problems.setdefault((node, target), str(error))
        return found

    def _open(self, folder: Path, target: str) -> Calibration:
        calibration = self._opened.get(folder) or Calibration.load(folder)
        if calibration.manifest.target != target:
            raise CalibrationError(f"{folder}: it is a calibration for {calibration.manifest.target}")
        return self._opened.setdefault(folder, calibration)

    def _stock(self, node: str, target: str) -> list[Calibration]:
        if target == "pm25":
            return [stock(name) for name in STOCK_PM25]
        cell = self.profile(node).no2_cell
        return [stock(cell)] if target == "no2" and cell else []
