"""Plain moment matching, to compare with: give the value a nearby station's mean and spread on well-mixed days.

corrected = station mean + (value − own mean) × station std / own std
"""

import numpy as np

from firmware_bridge.block import Floats
from models.evaluation.metrics import correlation
from models.repair.online.corrector import OnlineCorrector
from models.repair.online.publishing import LARGEST_DRIFT, Coefficients, Context, Corrected
from models.repair.online.signals import CALIBRATED
from models.repair.online.terms import TermValues

WELL_MIXED = 0.6  # a day's correlation between the two
LEAST_HOURS = 12  # in a day
LEAST_DAYS = 3
MOST_DAYS = 7


class MomentMatcher(OnlineCorrector):
    _matched_day = 0
    _line: tuple[float, float] | None = None  # gain and offset

    def _publish(self, given: Corrected, values: TermValues, coefficients: Coefficients, context: Context) -> Corrected:
        if self._matched_day != self.log.day:
            self._matched_day = self.log.day
            self._line = self._match() or self._line
        if not self._line:
            return given
        gain, offset = self._line
        return Corrected(gain * given.value + offset, given.half_width, np.ones(len(given.value), bool))

    def _match(self) -> tuple[float, float] | None:
        log = self.log
        # Yesterday's last values may still be on their way.
        own = log.open_signals[:-48, CALIBRATED].reshape(-1, 24)
        station = np.where(log.lengths == 1, log.accepted, np.nan)[:-48].reshape(-1, 24)
        days = [_pairs(*day) for day in zip(own, station, strict=True)]
        mixed = [pairs for pairs in days if _is_well_mixed(pairs)][-MOST_DAYS:]
        if len(mixed) < LEAST_DAYS:
            return None
        own, station = np.hstack(mixed)
        gain = float(np.clip(station.std() / own.std(), 1 / LARGEST_DRIFT, LARGEST_DRIFT))
        return gain, float(station.mean() - gain * own.mean())


def _pairs(own: Floats, station: Floats) -> Floats:
    return np.array([own, station])[:, ~np.isnan(own + station)]


def _is_well_mixed(pairs: Floats) -> bool:
    if pairs.shape[1] < LEAST_HOURS or not pairs.std(axis=1).all():
        return False
    return bool(correlation(*pairs) > WELL_MIXED)
