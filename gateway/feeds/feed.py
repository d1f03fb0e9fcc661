"""What the feeds share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from firmware_bridge.fields import UGM3_PER_PPB
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY
from gateway.config.settings import StationSettings
from gateway.daemon.clock import Clock

LOOK_BACK = 14 * DAY  # older values are not passed on
_MASS_UNITS = {"ug/m3": 1.0, "mg/m3": 1000.0}
_PPB_IN = {"ppb": 1.0, "ppm": 1000.0}


@dataclass
class Feed:
    """One station. `take` gets its values, and `changed` is told when a problem begins or ends."""

    name: str
    settings: StationSettings
    clock: Clock
    take: Callable[[list[ReferenceValue]], None]
    changed: Callable[[str, str], None]
    problem: str = ""

    def deliver(self, values: Iterable[ReferenceValue]) -> None:
        self.report("")
        if recent := [value for value in values if value.start >= self.clock.now() - LOOK_BACK]:
            self.take(recent)

    def report(self, problem: str) -> None:
        if bool(problem) != bool(self.problem):
            self.changed(self.name, problem)
        self.problem = problem


def in_ugm3(value: float, unit: str, target: str) -> float:
    unit = unit.lower().replace("µ", "u").replace("μ", "u").replace("³", "3")
    if unit in _MASS_UNITS:
        return value * _MASS_UNITS[unit]
    if unit in _PPB_IN and target in UGM3_PER_PPB:
        return value * _PPB_IN[unit] * UGM3_PER_PPB[target]
    raise ValueError(f"{target} cannot be taken in {unit[:20]!r}")
