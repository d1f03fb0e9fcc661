"""The paper's way to run repair: every calibration is fitted again, on a schedule or when its inputs shift."""

from dataclasses import dataclass

from firmware_bridge.times import EVER, HourNumber
from models.calibration.folder import Calibration
from models.repair.refit.policy import FIRST_WAIT, RefitPolicy
from models.repair.rules import RepairMode, RepairRules
from models.training.drift_paper.moments import MomentMatcher
from models.training.drift_paper.options import PAPER_METHODS, TRIGGER_DISTANCE

# How far past the alert a method's reference values must reach.
HOURS_AFTER_ALERT = {"last": 0, "mixed": 84, "next": 168, "stacking": 0}


@dataclass(frozen=True)
class RepeatedRefits(RefitPolicy):
    method: str
    trigger_distance: float | None  # None refits on a schedule

    @property
    def watches_shifts(self) -> bool:
        return self.trigger_distance is not None

    def considers(self, champion: Calibration | None) -> bool:
        return True

    def is_due(self, champion: Calibration | None, fresh_hours: int, wait: int, shift_distance: float) -> bool:
        if self.trigger_distance is not None and champion and champion.manifest.is_fitted:
            return fresh_hours >= FIRST_WAIT and shift_distance > self.trigger_distance
        return super().is_due(champion, fresh_hours, wait, shift_distance)

    def needs_reference_until(self, alert: HourNumber) -> HourNumber:
        return alert + HOURS_AFTER_ALERT[self.method] if self.method in HOURS_AFTER_ALERT else -EVER


def rules_for(mode: RepairMode, method: str, trigger: str | None, distance: float | None) -> RepairRules:
    """The default method without a trigger gives the daemon's own rules."""
    if method == "moments":
        return RepairRules("light" if mode == "on" else mode, nearby_corrector=MomentMatcher)
    is_paper = method in PAPER_METHODS
    if not is_paper and not trigger and not distance:
        return RepairRules(mode)
    policy = RepeatedRefits(method, None if trigger == "schedule" else distance or TRIGGER_DISTANCE)
    return RepairRules(mode, policy, learns_online=not is_paper)
