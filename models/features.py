"""The one definition of a calibration's inputs, for serving and for training."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from firmware_bridge.block import Block, Floats, Ints
from firmware_bridge.times import HOUR, MINUTE, SECOND
from models.calibration.manifest import LONGEST_HISTORY_S, Calendar, Input
from models.history import History
from models.state import State

# Inputs that reach back this far at most move on every ten minutes; longer ones move on the hour.
FINE_BIN, FINE_REACH = 10 * MINUTE, 6 * HOUR
KEPT_HOURS = LONGEST_HISTORY_S * SECOND // HOUR + 1


class Features:
    """A block's fields together with their past. Make one for each block, in order, and it advances `state`.

    History is kept for every field in `remembered`, used or not, so that a new calibration starts warm.
    """

    def __init__(self, state: State, block: Block, remembered: list[str]) -> None:
        self.block = block
        self._missing = np.full(block.shape, np.nan)
        self.hours = {
            name: History(state, f"hours/{name}", block.time, self.now(name), HOUR, KEPT_HOURS) for name in remembered
        }
        self.fine = {
            name: History(state, f"fine/{name}", block.time, self.now(name), FINE_BIN, FINE_REACH // FINE_BIN)
            for name in remembered
        }
        self._computed: dict[tuple[str, int, int, int | None], Floats] = {}

    def now(self, field: str) -> Floats:
        return self.block.fields.get(field, self._missing)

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
        lag, span = spec.lag_s * SECOND, spec.span_s * SECOND
        fine = spec.reach_s * SECOND <= FINE_REACH
        history, width = (self.fine[spec.field], FINE_BIN) if fine else (self.hours[spec.field], HOUR)
        nearest = 1 + lag // width
        bins = max(span // width, 1)
        steps = [
            history.over(nearest + step * bins, nearest + (step + 1) * bins - 1) for step in range(spec.steps or 1)
        ]
        return np.stack(steps[::-1], axis=2) if spec.steps else steps[0]


def working_days(calendar: Calendar, time: Ints) -> Floats:
    quarters, which = np.unique(time // (15 * MINUTE), return_inverse=True)  # every zone's midnight falls on one
    zone, holidays = ZoneInfo(calendar.zone), set(calendar.holidays)
    days = (datetime.fromtimestamp(900 * quarter, zone).date() for quarter in quarters.tolist())
    return np.array([day.isoweekday() in calendar.weekdays and day not in holidays for day in days], float)[which]
