"""Air-quality indices from corrected values: the US EPA's (2024) and the European Environment Agency's (2024).

Each index is that of the worst pollutant. The US AQI is linear within each category's bounds. For particles it goes by
the NowCast, Σ wⁱcᵢ / Σ wⁱ over twelve hourly means with w = max(min / max, 0.5); for O₃ by the mean of eight hours; and
for NO₂ by the last hour. The European index goes by the last hour.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firmware_bridge.arrays import mean_of_present, ratio
from firmware_bridge.block import Block, Floats
from firmware_bridge.fields import UGM3_PER_PPB
from firmware_bridge.means import COMPLETE_SHARE
from firmware_bridge.validity import valid_values
from models.estimates import Correction, Estimates
from models.history import CompleteHours
from models.state import Owner, State, StateKey

NOWCAST_HOURS = 12
OZONE_HOURS = 8


class UsScale(NamedTuple):
    tops: tuple[float, ...]  # of each category in US_LEVELS, in the EPA's unit
    step: float  # to which concentrations are truncated


US_LEVELS = np.array([50, 100, 150, 200, 300, 500])
US_SCALES = {
    "pm25": UsScale((9.0, 35.4, 55.4, 125.4, 225.4, 325.4), 0.1),
    "no2": UsScale((53, 100, 360, 649, 1249, 2049), 1),
    "pm10": UsScale((54, 154, 254, 354, 424), 1),
    "o3": UsScale((54, 70, 85, 105, 200), 1),
}
EUROPEAN_TOPS = {
    "pm25": (5, 15, 50, 90, 140),
    "no2": (10, 25, 60, 100, 150),
    "pm10": (15, 45, 120, 195, 270),
    "o3": (60, 100, 120, 160, 180),
}
EUROPEAN_NAMES = ("good", "fair", "moderate", "poor", "very poor", "extremely poor")
POLLUTANTS = tuple(US_SCALES)


class Indices(NamedTuple):
    """[node, window] each, NaN where there is none. A `_pollutant` indexes POLLUTANTS: the one that decides."""

    us_aqi_instant: Floats
    us_aqi_instant_pollutant: Floats
    us_aqi_nowcast: Floats
    us_aqi_nowcast_pollutant: Floats
    european_hourly: Floats
    european_hourly_pollutant: Floats

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "Indices":
        return cls(*np.full((len(cls._fields), *shape), np.nan))


def us_aqi(target: str, ugm3: Floats) -> Floats:
    """Above the last category its slope goes on. ppb come back by the same factor by which they came in."""
    scale = US_SCALES[target]
    tops = np.array(scale.tops)
    steps = np.floor(ugm3 / UGM3_PER_PPB.get(target, 1) / scale.step + 0.5 * _rounding_slack(target))
    concentration = steps * scale.step
    category = np.minimum(np.searchsorted(tops + scale.step / 2, concentration), len(tops) - 1)
    bottom = np.append(0, tops + scale.step)[category]
    first_level = np.append(0, US_LEVELS + 1)[category]
    share = (concentration - bottom) / (tops[category] - bottom)
    index: Floats = np.floor(first_level + (US_LEVELS[category] - first_level) * share + 0.5)
    return index


def european_index(target: str, ugm3: Floats) -> Floats:
    """From 1, good, to 6."""
    return np.where(np.isnan(ugm3), np.nan, 1 + np.searchsorted(EUROPEAN_TOPS[target], ugm3))


def nowcast(hourly: Floats) -> Floats:
    """Over the last axis: twelve hourly means, oldest first. Two of the last three are needed."""
    present = ~np.isnan(hourly)
    steadiness = ratio(np.fmin.reduce(hourly, axis=-1), np.fmax.reduce(hourly, axis=-1))
    age = np.arange(NOWCAST_HOURS)[::-1]
    weights = present * np.fmax(steadiness, 0.5)[..., None] ** age
    has_enough = present[..., -3:].sum(axis=-1) >= 2
    return ratio(np.nansum(weights * hourly, axis=-1), has_enough * weights.sum(axis=-1))


def indices(state: State, block: Block, estimates: Mapping[str, Estimates]) -> Indices:
    """`block` has the raw fields and all the flags."""
    found = Indices.blank(block.shape)
    for number, target in enumerate(POLLUTANTS):
        if target not in estimates:
            continue
        value = valid_values(block, target, _values_that_count(estimates[target]))
        key = StateKey(Owner.MONITOR, target, "index")
        hours = CompleteHours(state, key, block.time, value, NOWCAST_HOURS, block.duration, COMPLETE_SHARE)
        us_hourly = hours.judged("us", partial(_us_aqi_of_hours, target, hours))
        _keep_worse(found.us_aqi_instant, found.us_aqi_instant_pollutant, us_aqi(target, value), number)
        _keep_worse(found.us_aqi_nowcast, found.us_aqi_nowcast_pollutant, us_hourly, number)
        _keep_worse(
            found.european_hourly, found.european_hourly_pollutant, european_index(target, hours.back(1)), number
        )
    return found


def _rounding_slack(target: str) -> float:
    """Values are rounded to 0.1 µg/m³, which must not cost a gas a whole ppb. In steps of its scale."""
    return 0.1 / UGM3_PER_PPB[target] if target in UGM3_PER_PPB else 1e-3


def _values_that_count(estimates: Estimates) -> Floats:
    """A data sheet's NO₂ is too rough, until a station has corrected it."""
    is_rough = np.array([*(each.manifest.basis == "datasheet" for each in estimates.calibrations), True])
    return np.where(is_rough[estimates.served] & (estimates.correction == Correction.NONE), np.nan, estimates.value)


def _keep_worse(worst: Floats, pollutant: Floats, index: Floats, number: int) -> None:
    is_worse = ~np.isnan(index) & ~(index <= worst)
    worst[is_worse] = index[is_worse]
    pollutant[is_worse] = number


def _us_aqi_of_hours(target: str, hours: CompleteHours) -> Floats:
    runs = sliding_window_view(hours.recent(NOWCAST_HOURS).astype(float), NOWCAST_HOURS, axis=1)
    if target.startswith("pm"):
        return us_aqi(target, nowcast(runs))
    if target == "o3":
        last = runs[:, :, -OZONE_HOURS:]
        is_complete = (~np.isnan(last)).mean(axis=2) >= COMPLETE_SHARE
        return us_aqi(target, np.where(is_complete, mean_of_present(last, axis=2), np.nan))
    return us_aqi(target, runs[:, :, -1])
