"""What the feeds share."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import Duration, Time
from firmware_bridge.vocabulary.units import conversion
from gateway.config.settings import StationSettings
from gateway.daemon.clock import Clock


@dataclass
class Feed:
    """One station. `take` gets its values, and `changed` is told when a problem begins or ends."""

    name: str
    settings: StationSettings
    clock: Clock
    take: Callable[[list[ReferenceValue]], None]
    changed: Callable[[str, str], None]
    history: Duration
    problem: str = ""
    has_answered: bool = False  # with values, with none, or with a problem

    @property
    def since(self) -> Time:
        """Older values are neither asked for nor passed on."""
        return self.clock.now() - self.history

    def deliver(self, values: Iterable[ReferenceValue], problem: str = "") -> None:
        self.report(problem)
        since = self.since
        recent = [value for value in values if value.end > since]
        if recent:
            self.take(recent)

    def report(self, problem: str) -> None:
        if bool(problem) != bool(self.problem):
            self.changed(self.name, problem)
        self.problem = problem
        self.has_answered = True


def in_ugm3(value: float, unit: str, target: str) -> float:
    known = conversion(target, unit)
    if not known:
        raise ValueError(f"{target} cannot be taken in {unit[:20]!r}")
    return value * known.factor
