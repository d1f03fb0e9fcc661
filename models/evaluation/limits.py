"""The limits on the air itself, and how often a series of means exceeds one.

They come from the European Environment Agency's and AirClim's summaries, not from the legal texts.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats


@dataclass(frozen=True)
class Limits:
    """On means of a year, a day and an hour, in µg/m³."""

    year: float
    day: float | None = None
    hour: float | None = None
    days_allowed: int | None = None  # in a year; given only where we are sure of it


WHO = "WHO guideline"
EU_NOW = "EU limit"
EU_2030 = "EU limit from 2030"
LIMITS = {
    "pm25": {WHO: Limits(5, 15), EU_NOW: Limits(25), EU_2030: Limits(10, 25)},
    "pm10": {WHO: Limits(15, 45), EU_NOW: Limits(40, 50, days_allowed=35), EU_2030: Limits(20, 45)},
    "no2": {WHO: Limits(10, 25), EU_NOW: Limits(40, hour=200), EU_2030: Limits(20, 50, hour=200)},
}


class RangedMeans(NamedTuple):
    """Of the value and of the ends of its interval; NaN where a mean does not count."""

    value: Floats
    low: Floats
    high: Floats


class Exceedances(NamedTuple):
    above: int
    least: int  # the whole interval is above the limit
    most: int  # some of it is
    out_of: int


def exceedances(means: RangedMeans, limit: float) -> Exceedances:
    """Means are compared as they are shown, to a tenth."""

    def count_above(values: Floats) -> int:
        return int(np.count_nonzero(values.round(1) > limit))

    counted = int(np.count_nonzero(~np.isnan(means.value)))
    return Exceedances(count_above(means.value), count_above(means.low), count_above(means.high), counted)
