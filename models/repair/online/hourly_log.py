"""What a corrector remembers of the last weeks, hour by hour. The last 24 rows are the open day, in UTC."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.means import COMPLETE_SHARE, covered
from firmware_bridge.times import DAY, HOUR, MINUTE, DayNumber, Duration, HourNumber
from models.repair.online.signals import Scales
from models.repair.online.terms import LONGEST_LOOK_BACK, Moments

OPEN_DAYS = 15  # with today. A value that comes later than this, or a revision, is left to refits.
OPEN_HOURS = 24 * OPEN_DAYS
REMEMBERED_HOURS = 120 * 24  # of rejections: as far back as a refit looks
LEAST_SHARE = 0.5  # of an hour, for its means to be learnt from

# The columns of `outputs`.
OWN_HALF_WIDTH, PUBLISHED = range(2)  # the calibration's own half-width, and the corrected value


@dataclass
class HourlyLog:
    """Arrays have a row for each open hour, unless marked otherwise. NaN stands for nothing."""

    day: DayNumber
    scales: Scales
    day_scales: Floats  # [open day, centre or deviation, signal]: as each day began
    signals: Floats  # [LONGEST_LOOK_BACK + open hour, signal]
    outputs: Floats
    expected: Floats  # by the coefficients of some days before; see `screening`
    tolerance: Floats
    is_mature: Mask
    accepted: Floats  # the reference values that passed the screening
    learnt: Floats  # those that the filter has learnt from
    lengths: Floats  # how many hours each reference value lasts
    station_changes: Floats  # the mean absolute change of the reference over the last three hours
    rejected: Mask  # [REMEMBERED_HOURS]
    was_rejected: Mask  # as the day began
    sums: Floats  # [total or count, hour of the open day, signal and then output]
    heard_minutes: Mask  # of the open day

    @classmethod
    def blank(cls, day: DayNumber, scales: Scales) -> "HourlyLog":
        signal_count = len(scales.count)
        expected, tolerance, accepted, learnt, station_changes = np.full((5, OPEN_HOURS), np.nan)
        return cls(
            day=day,
            scales=scales,
            day_scales=np.repeat(scales.known()[None], OPEN_DAYS, axis=0),
            signals=np.full((LONGEST_LOOK_BACK + OPEN_HOURS, signal_count), np.nan),
            outputs=np.full((OPEN_HOURS, 2), np.nan),
            expected=expected,
            tolerance=tolerance,
            is_mature=np.zeros(OPEN_HOURS, bool),
            accepted=accepted,
            learnt=learnt,
            lengths=np.ones(OPEN_HOURS),
            station_changes=station_changes,
            rejected=np.zeros(REMEMBERED_HOURS, bool),
            was_rejected=np.zeros(OPEN_HOURS, bool),
            sums=np.zeros((2, 24, signal_count + 2)),
            heard_minutes=np.zeros(DAY // MINUTE, bool),
        )

    @property
    def first_day(self) -> DayNumber:
        return self.day - OPEN_DAYS + 1

    @property
    def first_hour(self) -> HourNumber:
        return 24 * self.first_day

    @property
    def open_signals(self) -> Floats:
        return self.signals[LONGEST_LOOK_BACK:]

    @property
    def known_signals(self) -> tuple[bool, ...]:
        return tuple((~np.isnan(self.day_scales[-1, 0])).tolist())

    def moments(self, signals: Floats, hours: Ints) -> Moments:
        """Signals from within these open hours, with the scales and the past that go with them."""
        rows = hours - self.first_hour
        scales = self.day_scales[rows // 24]
        return Moments(signals, scales[:, 0], scales[:, 1], hours, rows + LONGEST_LOOK_BACK, self.signals)

    def add(self, time: Ints, values: Floats, first_column: int) -> None:
        """Add windows of the open day to the sums of the columns from `first_column` on."""
        if not time.size:
            return
        hours = time % DAY // HOUR
        starts = np.flatnonzero(np.diff(hours, prepend=-1))
        present = ~np.isnan(values)
        sums = np.add.reduceat([np.where(present, values, 0), present], starts, axis=1)
        self.sums[:, hours[starts], first_column : first_column + values.shape[1]] += sums
        self.heard_minutes[time % DAY // MINUTE] = True

    def close_hours(self, count: int, duration: Duration) -> None:
        """Make the means of the open day's first hours."""
        total, windows = self.sums[:, :count]
        is_complete = windows[:, 0] * duration >= LEAST_SHARE * HOUR
        if (windows[~is_complete, 0] > 1).any():  # the node may speak less often than every window
            minutes = np.arange(60 * count)
            length = np.array([max(duration, MINUTE)])
            coverage = covered(minutes * MINUTE, length, self.heard_minutes[None, minutes], minutes[::60])[0]
            is_complete |= coverage >= LEAST_SHARE * HOUR
        means = ratio(total, windows * is_complete[:, None])
        today = slice(-24, count - 24 or None)
        self.signals[today] = means[:, :-2]
        self.outputs[today] = means[:, -2:]

    def begin_day(self, day: DayNumber, keeps_scales: bool) -> None:
        """Call it once the open day's hours are all closed."""
        passed = day - self.day
        self.day = day
        if not keeps_scales:
            self.scales = self.scales.updated(self.signals[-24:])
        known = self.scales.known()
        move_on(self.day_scales, passed, known)
        self.day_scales[:] = np.where(np.isnan(self.day_scales), known, self.day_scales)  # a new signal's first day
        for array in (self.signals, self.outputs, self.expected, self.tolerance, self.accepted, self.learnt):
            move_on(array, 24 * passed, np.nan)
        move_on(self.station_changes, 24 * passed, np.nan)
        move_on(self.lengths, 24 * passed, 1)
        move_on(self.is_mature, 24 * passed, False)
        move_on(self.rejected, 24 * passed, False)
        self.was_rejected = self.rejected[-OPEN_HOURS:].copy()
        self.sums[:] = 0
        self.heard_minutes[:] = False


def move_on(rows: NDArray[Any], count: int, empty: Any) -> None:
    rows[:-count] = rows[count:]
    rows[-count:] = empty


def over_lengths(hourly: Floats, lengths: Floats) -> Floats:
    """The mean over each reference value's hours, at the first of them. Arrays have a row for each hour."""
    long_rows = np.flatnonzero(lengths > 1).tolist()
    means = hourly.copy() if long_rows else hourly
    for row in long_rows:
        run = hourly[row : row + int(lengths[row])]
        run = run[~np.isnan(run.reshape(len(run), -1)[:, 0])]
        means[row] = run.mean(axis=0) if len(run) >= COMPLETE_SHARE * lengths[row] else np.nan
    return means
