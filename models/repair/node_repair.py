"""All that repair has learnt about one target of one node."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

from firmware_bridge.times import HOUR, DayNumber, HourNumber, Period, Time
from models.deployment import Stay, still_hold
from models.repair.online.corrector import OnlineCorrector
from models.repair.online.hourly_log import OPEN_HOURS
from models.repair.refit.trial import Trial


@dataclass
class NodeRepair:
    """Each calibration that answers has correctors of its own, under its id. The nearby one comes second."""

    first_hour: HourNumber
    sensors_since: Time
    stays: list[Stay]
    day: DayNumber  # the last whose beginning has been dealt with
    moved: Time  # the node's last move that has been heeded
    beside: dict[str, OnlineCorrector] = field(default_factory=dict)
    nearby: dict[str, OnlineCorrector] = field(default_factory=dict)
    trial: Trial = field(default_factory=Trial)
    # If it last stood beside a calibrated node rather than a station: that one's half-width, as a share of the value.
    inherited_share: float | None = None

    @property
    def correctors(self) -> list[OnlineCorrector]:
        return [*self.beside.values(), *self.nearby.values()]

    def keep_only(self, calibration_ids: Collection[str]) -> None:
        self.beside = {name: each for name, each in self.beside.items() if name in calibration_ids}
        self.nearby = {name: each for name, each in self.nearby.items() if name in calibration_ids}

    def follow_log(self, stays: list[Stay], moved: Time) -> None:
        """What was learnt from a stay that the log no longer holds is forgotten."""
        former, self.stays = self.stays, stays
        for corrector in self.correctors:
            of_its_kind = [stay for stay in former if stay.is_near == corrector.model.is_nearby]
            settled = Period(self.first_hour * HOUR, (corrector.progress.hour - OPEN_HOURS + 24) * HOUR)
            if not still_hold(of_its_kind, stays, settled):
                corrector.forget()

        challenger = self.trial.challenger
        if challenger and not challenger.is_former_champion:
            fitted_on = Period(self.first_hour * HOUR, challenger.since * HOUR)
            if not still_hold([stay for stay in former if not stay.is_near], stays, fitted_on):
                self.trial.challenger = None

        if moved > self.moved:
            for corrector in self.nearby.values():
                if corrector.model.only_clear_drift:  # the new place has a gap of its own
                    corrector.settle(forget_gap=True)
        self.moved = moved

    def packed(self) -> "NodeRepair":
        """For another gateway, which has neither this one's reference values nor its stations."""
        if self.trial.challenger:
            self.beside.pop(self.trial.challenger.calibration.id, None)
        for corrector in self.correctors:
            corrector.settle()
        return replace(self, first_hour=24 * self.day, stays=[], trial=Trial())
