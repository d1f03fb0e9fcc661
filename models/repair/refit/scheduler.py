"""What happens to refits at midnight UTC: challengers are judged, and new ones are asked for."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from firmware_bridge.times import HOUR, Time
from models.calibration.folder import Calibration
from models.calibration.registry import Registry
from models.repair.node_repair import NodeRepair
from models.repair.online.hourly_log import OPEN_DAYS
from models.repair.reference import ReferenceHours
from models.repair.refit.policy import RefitPolicy
from models.repair.refit.trial import LONGEST_WAIT, WAIT, Challenger, Promotion, RefitRequest, judge
from models.repair.standing import RepairState

PROVEN_HOURS = 72  # a formula that has followed its station this long is believed when it stops following


@dataclass(frozen=True)
class Scheduler:
    """For one target of one node."""

    registry: Registry
    node: str
    target: str
    repair: NodeRepair

    @property
    def champion(self) -> Calibration | None:
        """The foremost calibration that has answered."""
        fallbacks = self.registry.fallbacks[self.node, self.target]
        return next((calibration for calibration in fallbacks if calibration.id in self.repair.beside), None)

    def may_decide(self, policy: RefitPolicy, time: Time) -> bool:
        """Whether there could be a verdict or a request by then, if every hour until then had a reference value."""
        trial, champion, hour = self.repair.trial, self.champion, time // HOUR
        if trial.challenger:
            return hour - trial.challenger.since >= trial.challenger.least_hours(is_opposed=champion is not None)
        fresh_hours = trial.fresh_hours + hour - max(trial.counted_until, self.repair.first_hour)
        return policy.considers(champion) and policy.is_due(champion, fresh_hours, trial.wait, shift_distance=1)

    def end_trial(self, time: Time) -> Promotion | None:
        trial, champion, hour = self.repair.trial, self.champion, time // HOUR
        if not (challenger := trial.challenger):
            return None
        champions = self.repair.beside[champion.id] if champion else None
        verdict = judge(challenger, self.repair.beside.get(challenger.calibration.id), champions, hour)
        if not verdict:
            return None
        if not verdict.wins:
            trial.lose()
            return None

        self.registry.promote(self.node, challenger.calibration)
        action: Literal["promoted", "rolled_back"] = "rolled_back" if challenger.is_former_champion else "promoted"
        has_probation = champion and action == "promoted"
        trial.challenger = Challenger(champion, hour, is_former_champion=True) if champion and has_probation else None
        trial.wait = WAIT if action == "promoted" else LONGEST_WAIT
        reason = (
            f"Over {verdict.hours} later hours its mean error was {verdict.error:.2f} µg/m³, against "
            f"{verdict.error_to_beat:.2f} for {champion.id if champion else 'a constant'}."
        )
        trial.unannounced = f"calibration_{action}", reason
        return Promotion(self.node, time, action, challenger.calibration, reason)

    def request(self, policy: RefitPolicy, reference: ReferenceHours, time: Time) -> RefitRequest | None:
        """A request that is never answered, as after a crash, is made again the next day."""
        repair, trial, champion = self.repair, self.repair.trial, self.champion
        self._count_fresh_hours(reference, time)
        corrector = repair.beside[champion.id] if champion else None
        # A data sheet may never follow the station, where a fit would.
        is_fitted = champion is not None and champion.manifest.is_fitted
        is_proven = corrector is not None and (is_fitted or corrector.learner.live.hours_learnt >= PROVEN_HOURS)
        has_diverged = corrector is not None and corrector.progress.finding.problem is RepairState.DIVERGED
        profile = self.registry.profile(self.node)
        if trial.challenger or (has_diverged and is_proven) or not profile.beside or not policy.considers(champion):
            trial.alert = None
            return None

        if trial.alert is None and policy.is_due(champion, trial.fresh_hours, trial.wait, trial.shift_distance):
            trial.alert = time // HOUR
        if trial.alert is None or trial.counted_until < policy.needs_reference_until(trial.alert):
            return None
        return RefitRequest(
            node=self.node,
            target=self.target,
            time=time,
            alert=trial.alert * HOUR,
            since=repair.sensors_since,
            reference_until=trial.counted_until * HOUR,
            rejected=corrector.rejected_periods() if corrector and is_proven else [],
            stays=repair.stays,
            no2_cell=profile.no2_cell,
        )

    def _count_fresh_hours(self, reference: ReferenceHours, time: Time) -> None:
        repair, trial, champion, hour = self.repair, self.repair.trial, self.champion, time // HOUR
        if champion and (trained := champion.manifest.trained_period):
            trial.counted_until = max(trial.counted_until, min(trained.end // HOUR, hour))
        first_day = hour // 24 - OPEN_DAYS + 1
        seen = reference.during([stay for stay in repair.stays if not stay.is_near], self.target, first_day, OPEN_DAYS)
        starts = 24 * first_day + np.arange(len(seen.ugm3))
        is_fresh = (
            ~np.isnan(seen.ugm3) & (seen.known_at <= hour) & (starts >= max(trial.counted_until, repair.first_hour))
        )
        if is_fresh.any():
            trial.fresh_hours += int(seen.hours[is_fresh].sum())
            trial.counted_until = int((starts + seen.hours)[is_fresh][-1])
