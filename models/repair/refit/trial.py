"""One target of one node under repair: the lane that serves, and at most one rival that runs unseen beside it.

A rival is a challenger on trial, or after a swap the former calibration, which comes back if it then does better.
Both are judged as they would be published, on hours later than all that either was fitted to.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.times import HOUR
from models.deployment import Period, Stay, covered
from models.repair.online.corrector import GIVEN, REFERENCE, REMEMBERED_HOURS, SIGNAL, VALUE, Lane
from models.repair.reference import KEPT_HOURS, Stations

TRIAL_HOURS, FIRST_TRIAL_HOURS, LONGEST_TRIAL = 144, 48, 12 * 24
WINS_AT, RETURNS_AT = 0.95, 0.95  # the rival's error over the serving one's
PROBATION_HOURS = 72
STALE_CLOCK_HOURS = 48
BEATS_A_CONSTANT = 0.8
FIRST_WAIT, WAIT, LONGEST_WAIT = 72, 7 * 24, 28 * 24  # hours with a reference value before a refit


class Verdict(NamedTuple):
    outcome: Literal["promoted", "rolled_back", "dropped"]
    hours: int = 0
    rival_error: float = np.nan
    serving_error: float = np.nan  # without a calibration, that of the best constant


@dataclass
class Track:
    target: str
    hour: int
    first_hour: int
    sensors_since: int
    stints: list[Stay] = field(default_factory=list)
    serving: Lane | None = None
    rival: Lane | None = None
    rival_since: int = 0
    on_probation: bool = False
    best_seen: str | None = None  # the foremost calibration that answered in the open hour
    fitted_until: int = 0  # the hour after which reference values count towards the next refit
    fresh_hours: int = 0
    wait: int = WAIT
    alert: int | None = None  # when the trigger fired, for a method that waits for more data
    day: int = 0
    behind: list[int] = field(default_factory=lambda: [0, 0])  # the last hour seen before `hour`, and how many were
    news: list[str] = field(default_factory=list)  # the cause and reason of a swap that is yet to be announced

    @property
    def lanes(self) -> list[Lane]:
        return [lane for lane in (self.serving, self.rival) if lane]

    def serve(self, calibration: str) -> None:
        """Something other than a trial has changed the calibration."""
        returning = self.rival if self.rival and self.rival.calibration == calibration else None
        self.serving, self.rival = returning or Lane.start(self.target, calibration, self.hour), None
        self.fresh_hours = 0

    def challenge(self, calibration: str) -> None:
        self.rival = Lane.start(self.target, calibration, self.hour, self.serving)
        self.rival_since, self.on_probation = self.hour + 1, False

    def packed(self) -> "Track":
        """For another gateway, which has neither this one's reference values nor its stations."""
        if lane := self.serving:
            lane.settled = lane.live
            lane.hours[:], lane.halted = np.nan, False
        return Track(self.target, self.hour, self.hour, self.sensors_since, serving=lane)

    def fall_behind(self, hour: int) -> None:
        """A gateway boots with a stale clock, so nothing changes at first. If it lasts, the former time was wrong."""
        if hour != self.behind[0]:
            self.behind = [hour, self.behind[1] + 1]
        if self.behind[1] > STALE_CLOCK_HOURS:
            for lane in self.lanes:
                lane.reopen(hour)
            self.hour, self.day, self.rival, self.alert = hour, hour // 24, None, None
            self.first_hour, self.fitted_until = min(self.first_hour, hour), min(self.fitted_until, hour)

    def follow(self, stints: list[Stay]) -> None:
        """Take in a changed log. What was learnt from a stay that it no longer holds is forgotten."""
        former, self.stints = self.stints, stints
        past = self.first_hour * HOUR, self.hour * HOUR
        if not self.on_probation and not covered(former, stints, *past, remote=False):
            self.rival = None
        for lane in self.lanes:
            if not covered(former, stints, past[0], past[1] - KEPT_HOURS * HOUR, remote=False):
                lane.forget()
            if not covered(former, stints, *past, remote=True):
                lane.remote.start_afresh(keep_step=False)

    def follow_remote(self, stations: Stations, plain: bool) -> None:
        here = [s for s in self.stints if s.remote and s.start <= self.hour * HOUR < s.end]
        if not (lane := self.serving):
            return
        if not here or here[0].start > (lane.remote.day * 24 - 24) * HOUR:
            lane.remote.start_afresh(keep_step=True)
        if here:
            station, lengths = stations.seen_from(here, self.target, self.hour, remote=True)
            days = slice(24 - self.hour % 24, KEPT_HOURS - self.hour % 24)
            station = np.where(lengths == 1, station, np.nan)[days].reshape(-1, 24)
            signal, value = (lane.hours[days, column].reshape(-1, 24) for column in (SIGNAL, GIVEN))
            if plain:
                lane.remote.day = self.hour // 24
                lane.remote.match_moments(signal, station)
            else:
                lane.remote.follow_steps(self.hour // 24, signal, value, station)

    def count_fresh(self, stations: Stations) -> None:
        reference, lengths = stations.seen_from(self.stints, self.target, self.hour, remote=False)
        starts = np.arange(self.hour - KEPT_HOURS, self.hour)
        fresh = ~np.isnan(reference) & (starts >= max(self.fitted_until, self.first_hour))
        if fresh.any():
            self.fresh_hours += int(lengths[fresh].sum())
            self.fitted_until = int(starts[fresh][-1]) + 1

    def rejected_periods(self) -> list[Period]:
        if not self.serving:
            return []
        edges = np.flatnonzero(np.diff(self.serving.rejected, prepend=False, append=False))
        times = ((self.hour - REMEMBERED_HOURS + edges) * HOUR).tolist()
        return list(zip(times[::2], times[1::2], strict=True))

    def judge(self, stations: Stations) -> Verdict | None:
        """End the trial or the probation, if there is enough to go on."""
        if not self.rival:
            return None
        verdict = self._verdict(self.rival, stations.seen_from(self.stints, self.target, self.hour, remote=False)[1])
        if verdict and verdict.outcome != "dropped":
            self.serving, self.rival = self.rival, self.serving if verdict.outcome == "promoted" else None
            self.rival_since, self.on_probation = self.hour, True
            self.wait = WAIT if verdict.outcome == "promoted" else LONGEST_WAIT
        elif verdict:
            self.rival, self.wait = None, min(2 * self.wait, LONGEST_WAIT)
        return verdict

    def _verdict(self, rival: Lane, lengths: Floats) -> Verdict | None:
        # An hour that either lane followed was a real one.
        reference = np.fmax.reduce([lane.hours[:, REFERENCE] for lane in self.lanes])
        values = np.array([Lane.over(lane.hours[:, VALUE], lengths) for lane in self.lanes])
        later = np.arange(self.hour - KEPT_HOURS, self.hour) >= self.rival_since
        used = later & ~np.isnan(reference + values.sum(axis=0))
        hours, reference = int(lengths[used].sum()), reference[used]
        least = PROBATION_HOURS if self.on_probation else TRIAL_HOURS if self.serving else FIRST_TRIAL_HOURS
        if hours >= least and len(reference) >= 5 and not rival.halted:
            errors = np.abs(values[:, used] - reference).mean(axis=1).tolist()
            constant = float(np.abs(reference - np.median(reference)).mean())
            if self.on_probation and errors[-1] < RETURNS_AT * errors[0]:
                return Verdict("rolled_back", hours, errors[-1], errors[0])
            to_beat = errors[0] if self.serving else np.inf
            if not self.on_probation and errors[-1] < min(WINS_AT * to_beat, BEATS_A_CONSTANT * constant):
                return Verdict("promoted", hours, errors[-1], to_beat if self.serving else constant)
        return Verdict("dropped") if self.hour - self.rival_since >= LONGEST_TRIAL else None
