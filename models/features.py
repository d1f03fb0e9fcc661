"""The one definition of a calibration's inputs, for serving and for training."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from firmware_bridge.block import Block, Floats, Ints
from firmware_bridge.times import HOUR, MINUTE, SECOND, Duration
from models.calibration.manifest import LONGEST_HISTORY_S, Calendar, Input
from models.history import FINE_BIN, History
from models.state import Owner, State, StateKey

# Inputs that look back this far at most move on every ten minutes; longer ones move on the hour.
FINE_LOOK_BACK = 6 * HOUR
KEPT_HOURS = LONGEST_HISTORY_S * SECOND // HOUR + 1
QUARTER_HOUR = 15 * MINUTE  # every zone's midnight falls on one


class Features:
    """A block's fields together with their past."""

    def __init__(self, block: Block, hours: dict[str, History], fine: dict[str, History]) -> None:
        self.block = block
        self.hours = hours
        self._fine = fine
        self._computed: dict[tuple[str, int, int, int | None], Floats] = {}

    @classmethod
    def record(cls, state: State, block: Block, fields: list[str]) -> "Features":
        """Add the block to the history of these fields. Call it once for each block, in order."""
        missing = np.full(block.shape, np.nan)
        hours, fine = {}, {}
        for name in fields:
            values = block.fields.get(name, missing)
            hours[name] = History(state, StateKey(Owner.AIR, name, "hours"), block.time, values, HOUR, KEPT_HOURS)
            fine[name] = History(
                state, StateKey(Owner.AIR, name, "fine"), block.time, values, FINE_BIN, FINE_LOOK_BACK // FINE_BIN
            )
        return cls(block, hours, fine)

    def now(self, field: str) -> Floats:
        if field in self.block.fields:
            return self.block.fields[field]
        return np.full(self.block.shape, np.nan)

    def trailing(self, field: str, span: Duration) -> Floats:
        """The field's mean over that long, up to each window."""
        return self._fine[field].trailing(max(min(span, FINE_LOOK_BACK) // FINE_BIN, 1))

    def values(self, spec: Input) -> Floats:
        """[node, window], or [node, window, step]; NaN where there is no data."""
        if spec.calendar:
            return np.broadcast_to(working_days(spec.calendar, self.block.time), self.block.shape)
        if not spec.span_s:
            return self.now(spec.field)
        key = spec.field, spec.lag_s, spec.span_s, spec.steps
        if key not in self._computed:
            self._computed[key] = self._past(spec)
        return self._computed[key]

    def _past(self, spec: Input) -> Floats:
        if spec.look_back_s * SECOND <= FINE_LOOK_BACK:
            history, width = self._fine[spec.field], FINE_BIN
        else:
            history, width = self.hours[spec.field], HOUR
        nearest = 1 + spec.lag_s * SECOND // width
        bins = max(spec.span_s * SECOND // width, 1)
        starts = [nearest + step * bins for step in range(spec.steps or 1)]
        newest_first = [history.over(start, start + bins - 1) for start in starts]
        return np.stack(newest_first[::-1], axis=2) if spec.steps else newest_first[0]


def working_days(calendar: Calendar, time: Ints) -> Floats:
    quarters, quarter_of_window = np.unique(time // QUARTER_HOUR * QUARTER_HOUR, return_inverse=True)
    zone = ZoneInfo(calendar.zone)
    holidays = set(calendar.holidays)
    days = (datetime.fromtimestamp(start // SECOND, zone).date() for start in quarters.tolist())
    is_working = [day.isoweekday() in calendar.weekdays and day not in holidays for day in days]
    return np.array(is_working, float)[quarter_of_window]
