"""The online correction of one calibration on one node, from a station beside it or from stations across town.

The work has three paces. Each window is corrected by the coefficients of its hour. Each hour, the reference values that
have become known are screened and learnt from. Each day in UTC, the scales and the interval are brought up to date, and
the screening looks back. One call takes any run of windows within a day, and the cut makes no difference.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from firmware_bridge.arrays import runs
from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.times import HOUR, DayNumber, Duration, HourNumber, Period
from models.repair.online.hourly_log import (
    OPEN_DAYS,
    OPEN_HOURS,
    OWN_HALF_WIDTH,
    PUBLISHED,
    REMEMBERED_HOURS,
    HourlyLog,
    move_on,
    over_lengths,
)
from models.repair.online.intervals import ErrorBound, error_bound
from models.repair.online.kalman import KalmanFilter
from models.repair.online.learner import Learner, Residuals
from models.repair.online.priors import CorrectionModel
from models.repair.online.publishing import Coefficients, Context, Corrected, HourStart, has_learnt_enough, publish
from models.repair.online.review import SILENT_HOURS, Progress, Review, StationFinding, review_hours, with_bias
from models.repair.online.signals import CALIBRATED, Scales, signal_roles
from models.repair.online.terms import TermValues, error_size, relative_level, roughness, term_layout
from models.repair.reference import Observations

NOISE_BESIDE = 0.7  # of an hour's value, against the priors' sizes
BASELINE_DAYS = 2  # screening expects what the coefficients of this long ago give
MATURE_HOURS = 48
STALE_CLOCK_HOURS = 48


class NodeWindows(NamedTuple):
    """One node's, within one day."""

    time: Ints
    duration: Duration
    signals: Floats  # [window, signal]
    half_width: Floats
    is_healthy: Mask  # only these are learnt from


class Situation(NamedTuple):
    observe: Callable[[DayNumber, int], Observations]  # the reference values, from a day on and for so many days
    has_station: bool  # of this corrector's kind, now
    learns: bool
    fades: bool  # see `publishing`
    validated_error: float | None


class CorrectedWindows(NamedTuple):
    corrected: Corrected
    findings: list[StationFinding]  # one for each hour
    hour_index: Ints  # which of them holds for each window


class OnlineCorrector:
    def __init__(
        self, target: str, model: CorrectionModel, log: HourlyLog, progress: Progress, settled: KalmanFilter | None
    ) -> None:
        self.target = target
        self.model = model
        self.log = log
        self.progress = progress
        self._start_from(settled)

    @classmethod
    def start(
        cls, target: str, model: CorrectionModel, hour: HourNumber, age_hours: float = 0, scales: Scales | None = None
    ) -> Self:
        """`age_hours` is how long the calibration has had to drift."""
        log = HourlyLog.blank(hour // 24, scales or Scales.blank(len(signal_roles(target))))
        corrector = cls(target, model, log, Progress(hour - 1), None)
        if model.only_clear_drift:
            live = corrector.learner.live
            live.hour = hour
            live.covariance *= 1 - np.diag(corrector.layout.of_sensor * live.dynamics.kept(age_hours) ** 2)
        return corrector

    @property
    def settled(self) -> KalmanFilter:
        """With the log and the progress, this is all that is needed to carry on."""
        return self.learner.before(self.log.first_day)

    @property
    def is_ready(self) -> bool:
        return has_learnt_enough(self.model, self.learner.live)

    @property
    def mean_change(self) -> float:
        """What it added over the last day, in µg/m³."""
        changes = self.log.outputs[:, PUBLISHED] - np.maximum(self.log.open_signals[:, CALIBRATED], 0)
        changes = changes[~np.isnan(changes)][-24:]
        return float(changes.mean()) if changes.size else 0.0

    def correct(self, windows: NodeWindows, situation: Situation) -> CorrectedWindows:
        self._notice_stale_clock(int(windows.time[0]) // HOUR)
        log, progress = self.log, self.progress
        is_logged = windows.is_healthy & (windows.time // HOUR >= progress.hour)
        hour_of_window = np.maximum(windows.time // HOUR, progress.hour)
        hours, hour_index = np.unique(hour_of_window, return_inverse=True)
        last_hour = int(hours[-1])
        has_new_hours = last_hour > progress.hour
        if last_hour // 24 > log.day:
            self._begin_day(last_hour // 24, windows.duration, situation)

        log.add(windows.time[is_logged], np.column_stack([windows.signals, windows.half_width])[is_logged], 0)
        if has_new_hours:
            log.close_hours(last_hour % 24, windows.duration)
        values = self._terms_of_windows_and_closed_hours(windows.signals, hour_of_window)
        starts = [HourStart.of(self.learner.live, self.model)]
        findings = [progress.finding]
        if has_new_hours:
            review = self._review(hours.tolist(), situation)
            starts = self._learn(review, hours.tolist(), situation)
            findings = review.findings

        is_checked = np.array([situation.has_station and not finding.problem for finding in findings])[hour_index]
        given = Corrected(windows.signals[:, CALIBRATED], windows.half_width, np.zeros(len(hour_index), bool))
        context = Context(self.layout, progress.bound, situation.has_station, situation.fades, is_checked)
        corrected = self._publish(given, values, Coefficients.of(starts, hours, hour_index, context), context)
        log.add(windows.time[is_logged], np.maximum(corrected.value, 0)[is_logged, None], windows.signals.shape[1] + 1)
        if has_new_hours:
            log.close_hours(last_hour % 24, windows.duration)
            if not self.model.is_nearby and situation.has_station:
                findings = with_bias(review, log, hours.tolist(), situation.validated_error)
            progress.hour = last_hour
            progress.finding = findings[-1]
        return CorrectedWindows(corrected, findings, hour_index)

    def forget(self) -> None:
        """Forget all but the open two weeks, which are learnt again at the next hour."""
        self.log.learnt[:] = np.nan
        self._start_from(None)

    def settle(self, forget_gap: bool = False) -> None:
        """Keep what has been learnt for good, so that it no longer needs the reference values that it came from."""
        live = self.learner.live.copy()
        if forget_gap:
            live.reset(~self.layout.of_sensor)
        self.log.learnt[:] = np.nan
        self.progress.learns_from = self.progress.hour + 1
        self.progress.finding = StationFinding()
        self._start_from(live)

    def rejected_periods(self) -> list[Period]:
        first = 24 * (self.log.day + 1) - REMEMBERED_HOURS
        return [Period((first + start) * HOUR, (first + end) * HOUR) for start, end in runs(self.log.rejected)]

    def _publish(self, given: Corrected, values: TermValues, coefficients: Coefficients, context: Context) -> Corrected:
        return publish(given, values, coefficients, context)

    def _start_from(self, settled: KalmanFilter | None) -> None:
        """Lay the terms out for the signals that are known, and learn the open hours again."""
        log = self.log
        self.layout = term_layout(self.target, self.model, log.known_signals)
        dynamics = self.layout.dynamics
        self.learner = Learner(settled.with_dynamics(dynamics) if settled else KalmanFilter.from_prior(dynamics))
        rows = np.arange(OPEN_HOURS)
        self._hourly = self.layout.values(log.moments(log.open_signals, log.first_hour + rows))
        residuals = self._residuals(log.learnt)
        learnt_rows = rows[~np.isnan(residuals.residual)].tolist()
        if learnt_rows:
            self.learner.take(residuals, learnt_rows)
        self._baseline = self.learner.before(log.day - BASELINE_DAYS).copy()

    def _notice_stale_clock(self, hour: HourNumber) -> None:
        """A gateway boots with a stale clock, so nothing changes at first. If it lasts, the former time was wrong."""
        progress = self.progress
        if hour >= progress.hour:
            progress.stale_hours = 0
            return
        if hour != progress.stale_hour:
            progress.stale_hour = hour
            progress.stale_hours += 1
        if progress.stale_hours > STALE_CLOCK_HOURS:
            live = self.learner.live
            live.hour = min(live.hour, hour - 1)
            self.log = HourlyLog.blank(hour // 24, self.log.scales)
            self.progress = Progress(hour - 1)
            self._start_from(live)

    def _begin_day(self, day: DayNumber, duration: Duration, situation: Situation) -> None:
        log, progress = self.log, self.progress
        log.close_hours(24, duration)
        formerly_known, passed_hours = log.known_signals, 24 * (day - log.day)
        # Coefficients are in units of the scales, so these must stand still while nothing is learnt.
        is_learning = situation.has_station and situation.learns and progress.silent_hours < SILENT_HOURS
        log.begin_day(day, keeps_scales=self.is_ready and not is_learning)
        self.learner.settle_before(log.first_day)
        if log.known_signals == formerly_known:
            for part in self._hourly:
                move_on(part, passed_hours, np.nan)
            self._baseline = self.learner.before(day - BASELINE_DAYS).copy()
        else:
            self._start_from(self.settled)

        hourly = np.where(log.lengths == 1, log.accepted, np.nan)[:-24]
        usual = log.scales.centre[CALIBRATED]

        def bound_around(values: Floats) -> ErrorBound:
            return error_bound(np.abs(hourly - values) / error_size(self.target, relative_level(values, usual)))

        progress.bound = bound_around(log.outputs[:-24, PUBLISHED])
        progress.expected_bound = bound_around(log.expected[:-24])

    def _terms_of_windows_and_closed_hours(self, signals: Floats, hour_of_window: Ints) -> TermValues:
        """Returns those of the windows. The hours that have closed since the last call come along, to save a call."""
        log = self.log
        first_row = max(self.progress.hour - log.first_hour, 0)
        closed = slice(first_row, max(int(hour_of_window[-1]) - log.first_hour, first_row))
        closed_hours = log.first_hour + np.arange(closed.start, closed.stop)
        moments = log.moments(np.vstack([log.open_signals[closed], signals]), np.append(closed_hours, hour_of_window))
        values = self.layout.values(moments)
        if closed_hours.size:
            fresh = values.rows(slice(len(closed_hours)))
            for kept, part in zip(self._hourly, fresh, strict=True):
                kept[closed] = part
            self._expect(closed, closed_hours, fresh)
        return values.rows(slice(len(closed_hours), None))

    def _expect(self, rows: slice, hours: Ints, values: TermValues) -> None:
        """What the station should read in these hours, by what was learnt some days before them."""
        log, baseline = self.log, self._baseline
        coefficients = baseline.mean * baseline.dynamics.kept((hours - baseline.hour)[:, None])
        correction = values.unit * np.nansum(values.terms * coefficients, axis=1)
        log.expected[rows] = log.open_signals[rows, CALIBRATED] + correction
        if not self.model.is_nearby:  # there a cell's zero may be far off, and the screening needs its ups and downs
            log.expected[rows] = np.maximum(log.expected[rows], 0)
        size = error_size(self.target, relative_level(log.expected[rows], values.usual_level))
        log.tolerance[rows] = self.progress.expected_bound.blend(size, log.outputs[rows, OWN_HALF_WIDTH]) + 0.1
        log.is_mature[rows] = baseline.hours_learnt >= MATURE_HOURS

    def _review(self, hours: list[HourNumber], situation: Situation) -> Review:
        observations = situation.observe(self.log.first_day, OPEN_DAYS)
        return review_hours(
            self.target, self.model, self.log, self.progress, observations, hours, situation.has_station
        )

    def _learn(self, review: Review, hours: list[HourNumber], situation: Situation) -> list[HourStart]:
        """The filter as each hour begins, after all that is known by then."""
        log, learner = self.log, self.learner
        if not situation.learns:
            return [HourStart.of(learner.live, self.model)] * len(hours)
        residuals = self._residuals(log.accepted)
        wanted = np.where(np.isnan(residuals.residual), np.nan, log.accepted)
        so_far = residuals._replace(residual=np.full(OPEN_HOURS, np.nan))
        starts = []
        taken = 0
        for hour, known in zip(hours, review.known_rows, strict=True):
            if hour > self.progress.hour and (known > taken or not taken):
                so_far.residual[taken:known] = residuals.residual[taken:known]
                changed = list(range(taken, known)) if taken else _differing(log.learnt, wanted, known)
                if changed:
                    learner.take(so_far, changed)
                log.learnt[taken:known] = wanted[taken:known]
                log.learnt[known:] = np.nan
                taken = known
            starts.append(HourStart.of(learner.live, self.model))
        return starts

    def _residuals(self, reference: Floats) -> Residuals:
        log = self.log
        values = TermValues(*(over_lengths(part, log.lengths) for part in self._hourly))
        level = over_lengths(log.open_signals[:, CALIBRATED], log.lengths)
        residual = np.where(np.isnan(values.terms[:, 0]), np.nan, (reference - level) / values.unit)
        noise = NOISE_BESIDE * values.error_size
        if self.model.is_nearby:
            # Hours in which the air changed fast, here or there, say more of the place than of the sensor.
            noise = np.hypot(values.error_size, values.roughness + roughness(log.station_changes, values.unit))
        return Residuals(log.first_hour, values.terms, residual, noise, level, log.lengths)


def _differing(learnt: Floats, wanted: Floats, known_rows: int) -> list[int]:
    wanted = np.where(np.arange(len(wanted)) < known_rows, wanted, np.nan)
    rows: list[int] = np.flatnonzero((learnt != wanted) & ~(np.isnan(learnt) & np.isnan(wanted))).tolist()
    return rows
