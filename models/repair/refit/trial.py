"""A challenger runs unseen beside the champion, and takes over only if it does better.

After a promotion the former champion runs on unseen for a while, and returns if it then does better. Both are judged as
they would be published, online correction included, on hours later than all that either was fitted to.
"""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from firmware_bridge.times import HOUR, HourNumber, Period, Time
from models.calibration.folder import Calibration
from models.deployment import Stay
from models.repair.online.corrector import OnlineCorrector
from models.repair.online.hourly_log import OPEN_HOURS, PUBLISHED, REMEMBERED_HOURS, over_lengths
from models.repair.standing import RepairState

LOOK_BACK = REMEMBERED_HOURS * HOUR  # of a refit
TRIAL_HOURS = 144
UNOPPOSED_TRIAL_HOURS = 48
PROBATION_HOURS = 72
LONGEST_TRIAL_HOURS = 12 * 24
LEAST_VALUES = 5
WINS_AT = 0.95  # the challenger's error over the champion's
BEATS_A_CONSTANT = 0.8
# Hours with a reference value before a refit. The wait doubles with each challenger that loses.
WAIT = 7 * 24
LONGEST_WAIT = 91 * 24  # a season; until the air is different, another fit would lose as the last one did


@dataclass(frozen=True)
class RefitRequest:
    """All that a fit needs to know, besides the node's readings and the stations' values."""

    node: str
    target: str
    time: Time
    alert: Time  # when the refit became due
    since: Time  # when the newest of the node's sensors was put in
    reference_until: Time  # the core knew no later value
    rejected: list[Period]  # in which the node and its station diverged
    stays: list[Stay]
    no2_cell: str | None


class Promotion(NamedTuple):
    node: str
    time: Time
    action: Literal["promoted", "rolled_back"]
    calibration: Calibration
    reason: str


@dataclass(frozen=True)
class Challenger:
    calibration: Calibration
    since: HourNumber
    is_former_champion: bool = False

    def least_hours(self, is_opposed: bool) -> int:
        """With a reference value, before it can win."""
        if self.is_former_champion:
            return PROBATION_HOURS
        return TRIAL_HOURS if is_opposed else UNOPPOSED_TRIAL_HOURS


class Verdict(NamedTuple):
    wins: bool
    hours: int = 0
    error: float = np.nan
    error_to_beat: float = np.nan  # the champion's or, without one, the best constant's


@dataclass
class Trial:
    challenger: Challenger | None = None
    counted_until: HourNumber = 0  # reference values from this hour on have yet to count towards a refit
    fresh_hours: int = 0
    wait: int = WAIT
    alert: HourNumber | None = None  # when a refit became due that has not been made yet
    shift_distance: float = 0.0  # the Kolmogorov-Smirnov distance of the temperature or the prediction
    unannounced: tuple[str, str] | None = None  # the cause and the reason of a promotion

    def lose(self) -> None:
        self.challenger = None
        self.wait = min(2 * self.wait, LONGEST_WAIT)


def judge(
    challenger: Challenger, its_own: OnlineCorrector | None, champions: OnlineCorrector | None, hour: HourNumber
) -> Verdict | None:
    """None while there is too little to go on."""
    if its_own and its_own.progress.finding.problem is not RepairState.DIVERGED:
        verdict = _compare(challenger, its_own, champions)
        if verdict and verdict.wins:
            return verdict
    return Verdict(wins=False) if hour - challenger.since >= LONGEST_TRIAL_HOURS else None


def _compare(challenger: Challenger, its_own: OnlineCorrector, champions: OnlineCorrector | None) -> Verdict | None:
    log = its_own.log
    logs = [log, champions.log] if champions else [log]
    if logs[-1].day != log.day:
        return None  # one of the two has not been answering
    # An hour that either of them followed was a real one.
    reference = np.fmax.reduce([each.accepted for each in logs])
    values = np.array([over_lengths(each.outputs[:, PUBLISHED], log.lengths) for each in logs])
    is_later = log.first_hour + np.arange(OPEN_HOURS) >= challenger.since
    used = is_later & ~np.isnan(reference + values.sum(axis=0))
    hours = int(log.lengths[used].sum())
    if hours < challenger.least_hours(is_opposed=champions is not None) or used.sum() < LEAST_VALUES:
        return None

    reference = reference[used]
    error, *others = np.abs(values[:, used] - reference).mean(axis=1).tolist()
    of_constant = float(np.abs(reference - np.median(reference)).mean())
    beats_champion = all(error < WINS_AT * other for other in others)
    beats_constant = challenger.is_former_champion or error < BEATS_A_CONSTANT * of_constant
    return Verdict(beats_champion and beats_constant, hours, error, others[0] if others else of_constant)
