"""Each hour, the reference values that have become known are screened, and what they say of the node is found."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firmware_bridge.arrays import mean_of_present
from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.fields import LARGEST_VALUE
from firmware_bridge.times import HourNumber
from models.repair import watching
from models.repair.online.hourly_log import OPEN_HOURS, OWN_HALF_WIDTH, PUBLISHED, HourlyLog, over_lengths
from models.repair.online.intervals import STALE_HOURS, ErrorBound
from models.repair.online.priors import CorrectionModel
from models.repair.online.signals import CALIBRATED, OWN, TEMPERATURE
from models.repair.reference import Observations
from models.repair.screening import ReferencePairs, screen
from models.repair.standing import RepairState

SILENT_HOURS = 72  # daily values, a day late, come every 24
INDOOR_DAYS = 7


class StationFinding(NamedTuple):
    """What the reference values say as of one hour."""

    problem: RepairState | None = None
    bias: int = 0  # 1 if the node reads too high, -1 if too low
    unseen_level: float = 0.0  # the station's, if the sensor is dead


_NO_FINDING = StationFinding()
_NO_BOUND = ErrorBound()


@dataclass
class Progress:
    """What a corrector remembers besides its hourly log and its filter."""

    hour: HourNumber  # the newest that a window fell in
    learns_from: HourNumber = 0  # earlier hours are settled for good
    newest_reference: HourNumber = 0
    silent_hours: int = 0
    hindsight_until: HourNumber = 0  # the reference values before this were known as the day began
    stale_hour: HourNumber = 0
    stale_hours: int = 0
    reviewed_day: int = 0
    is_shifted: bool = False
    seems_indoors: bool = False
    finding: StationFinding = _NO_FINDING
    bound: ErrorBound = _NO_BOUND  # on published values
    expected_bound: ErrorBound = _NO_BOUND


class Review(NamedTuple):
    known_rows: list[int]  # for each hour: the log's rows before this one are known by then
    findings: list[StationFinding]
    related: Floats  # the hourly reference values that belong to the node's air, on its scale or not


def review_hours(
    target: str,
    model: CorrectionModel,
    log: HourlyLog,
    progress: Progress,
    observations: Observations,
    hours: list[HourNumber],
    has_station: bool,
) -> Review:
    """Brings the log's accepted values and the progress up to the last of these hours."""
    row_numbers = np.arange(OPEN_HOURS)
    is_known = (observations.known_at <= hours[-1]) & (row_numbers >= progress.learns_from - log.first_hour)
    reference = np.where(is_known, observations.ugm3, np.nan)
    log.lengths = np.where(np.isnan(reference), 1, observations.hours)
    hourly = np.where(log.lengths == 1, reference, np.nan)
    rows = np.flatnonzero(~np.isnan(reference))
    known_counts = np.searchsorted(np.maximum.accumulate(observations.known_at[rows]), hours, "right")
    known_rows: list[int] = np.append(0, rows + 1)[known_counts].tolist()

    if progress.reviewed_day < log.day:
        _review_day(model, log, progress, np.where(row_numbers < known_rows[0], hourly, np.nan))
        progress.hindsight_until = log.first_hour + known_rows[0]
    if model.is_nearby:
        log.station_changes = _recent_changes(hourly)

    unrelated, held, problems = _screen_rows(model, log, reference, progress.hindsight_until - log.first_hour)
    if target.startswith("pm"):
        unrelated |= (log.open_signals[:, OWN] <= watching.NOTHING) & (reference >= 2 * watching.CLEAN_AIR)
    if progress.seems_indoors:
        unrelated[:] = True
    log.rejected[-OPEN_HOURS:] = unrelated | held
    log.accepted = np.where(unrelated | held, np.nan, reference)

    findings = []
    for hour, known in zip(hours, known_rows, strict=True):
        if hour > progress.hour:
            _count_silence(progress, log.first_hour + known if known else 0, has_station)
        if hour == progress.hour:
            findings.append(progress.finding)
        elif has_station:
            findings.append(_finding(target, log, progress, hourly[:known], problems, hour))
        else:
            findings.append(_NO_FINDING)
    return Review(known_rows, findings, np.where(unrelated, np.nan, hourly))


def with_bias(
    review: Review, log: HourlyLog, hours: list[HourNumber], validated_error: float | None
) -> list[StationFinding]:
    """It takes the published values of the hours that have just closed, so it comes after the correction."""
    if not validated_error:
        validated_error = float(np.fmin.reduce(log.outputs[:-24, OWN_HALF_WIDTH], initial=LARGEST_VALUE)) / 2
    bias = watching.bias(review.related, log.outputs[:, PUBLISHED], validated_error).tolist()
    findings = []
    for hour, known, finding in zip(hours, review.known_rows, review.findings, strict=True):
        is_judged = (
            known and hour - log.first_hour - known < STALE_HOURS and finding.problem is not RepairState.DIVERGED
        )
        findings.append(finding._replace(bias=bias[known - 1] if is_judged else 0))
    return findings


def _review_day(model: CorrectionModel, log: HourlyLog, progress: Progress, hourly: Floats) -> None:
    progress.reviewed_day = log.day
    signals = log.open_signals[:-24]
    if model.is_nearby:  # across town the air itself arrives early or late, so a lag proves nothing
        progress.seems_indoors = watching.seems_indoors(signals[-24 * INDOOR_DAYS :, TEMPERATURE])
    else:
        progress.is_shifted = watching.is_shifted(hourly[:-24], signals[:, CALIBRATED])


def _screen_rows(
    model: CorrectionModel, log: HourlyLog, reference: Floats, hindsight_rows: int
) -> tuple[Mask, Mask, Ints]:
    """By row: what is unrelated, what is held back, and as of that row 1 for diverged, 2 for jumped, else 0."""
    unrelated, held = np.zeros((2, OPEN_HOURS), bool)
    expected = over_lengths(log.expected, log.lengths)
    rows = np.flatnonzero(~np.isnan(reference + expected))
    if not rows.size:
        return unrelated, held, np.zeros(OPEN_HOURS, int)
    tolerance = over_lengths(log.tolerance, log.lengths)
    pairs = ReferencePairs(
        reference[rows], expected[rows], tolerance[rows], log.is_mature[rows], log.was_rejected[rows]
    )
    screened = screen(pairs, model.screening, int(np.searchsorted(rows, hindsight_rows)))
    unrelated[rows] = screened.unrelated
    held[rows] = screened.held
    problems = np.append(0, np.where(screened.diverged, 1, 2 * screened.jumped))
    return unrelated, held, problems[np.searchsorted(rows, np.arange(OPEN_HOURS), "right")]


_SCREENING_PROBLEMS = (None, RepairState.DIVERGED, RepairState.JUMPED)


def _count_silence(progress: Progress, newest_reference: HourNumber, has_station: bool) -> None:
    """Only hours in which the node was heard count, so that a gateway that was switched off does not blame its feed."""
    has_news = newest_reference > progress.newest_reference
    progress.newest_reference = max(progress.newest_reference, newest_reference)
    progress.silent_hours = 0 if has_news or not has_station else progress.silent_hours + 1


def _finding(
    target: str, log: HourlyLog, progress: Progress, known: Floats, problems: Ints, hour: HourNumber
) -> StationFinding:
    """`known` holds the hourly reference values that are known as that hour begins."""
    if progress.seems_indoors:
        return StationFinding(RepairState.INDOORS)
    row = hour - log.first_hour
    if target.startswith("pm") and not log.open_signals[row - 1, OWN] > watching.NOTHING:
        reference = np.append(known, np.full(row - len(known), np.nan))
        if level := watching.unseen_level(log.open_signals[:row, OWN], reference):
            return StationFinding(RepairState.DEAD, unseen_level=level)
    if progress.silent_hours >= SILENT_HOURS and progress.newest_reference:  # else the station may not measure it
        return StationFinding(RepairState.SILENT)
    problem = _SCREENING_PROBLEMS[problems[len(known) - 1]] if len(known) else None
    if not problem and progress.is_shifted:
        return StationFinding(RepairState.SHIFTED)
    return StationFinding(problem)


def _recent_changes(hourly: Floats) -> Floats:
    changes = np.abs(np.diff(hourly, prepend=[np.nan] * 3))
    return mean_of_present(np.array([changes[:-2], changes[1:-1], changes[2:]]))
