"""Air-quality indices from corrected values: the US EPA's (2024) and the European Environment Agency's (2024)."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats
from firmware_bridge.means import COMPLETE_SHARE
from firmware_bridge.times import HOUR
from models.estimates import Outcome
from models.history import History
from models.state import State

NOWCAST_HOURS = 12
NO2_UGM3_PER_PPB = 1.8804  # at 25 °C, the US convention

# Each category's upper bound, and the step to which concentrations are truncated.
US_LEVELS = np.array([50, 100, 150, 200, 300, 500])
US_BOUNDS = {"pm25": ((9.0, 35.4, 55.4, 125.4, 225.4, 325.4), 0.1), "no2": ((53, 100, 360, 649, 1249, 2049), 1.0)}
EUROPEAN_BOUNDS = {"pm25": (5, 15, 50, 90, 140), "no2": (10, 25, 60, 100, 150)}
EUROPEAN_NAMES = ("good", "fair", "moderate", "poor", "very poor", "extremely poor")


def us_aqi(target: str, ugm3: Floats) -> Floats:
    """Above the last bound the last slope goes on, as the EPA's does."""
    bounds, step = US_BOUNDS[target]
    concentration = np.floor((ugm3 / NO2_UGM3_PER_PPB if target == "no2" else ugm3) / step + 1e-4) * step
    tops = np.array(bounds)
    category = np.minimum(np.searchsorted(tops + step / 2, concentration), len(tops) - 1)
    bottom, first = np.append(0, tops + step)[category], np.append(0, US_LEVELS + 1)[category]
    index: Floats = np.floor(
        first + (US_LEVELS[category] - first) * (concentration - bottom) / (tops[category] - bottom) + 0.5
    )
    return index


def european_index(target: str, ugm3: Floats) -> Floats:
    """From 1, good, to 6."""
    return np.where(np.isnan(ugm3), np.nan, 1 + np.searchsorted(EUROPEAN_BOUNDS[target], ugm3))


def nowcast(hourly: Floats) -> Floats:
    """Over the last axis: twelve hourly means, oldest first. Two of the last three are needed."""
    present = ~np.isnan(hourly)
    steadiness = ratio(np.fmin.reduce(hourly, axis=-1), np.fmax.reduce(hourly, axis=-1))
    weights = present * np.fmax(steadiness, 0.5)[..., None] ** np.arange(NOWCAST_HOURS)[::-1]
    enough = present[..., -3:].sum(axis=-1) >= 2
    return ratio(np.nansum(weights * hourly, axis=-1), enough * weights.sum(axis=-1))


def indices(state: State, outcome: Outcome) -> dict[str, Floats]:
    """Each index as [node, window]: the worse of PM2.5 and NO₂. A data-sheet NO₂ is too rough to count."""
    block = outcome.block
    worst: dict[str, Floats] = {}
    for target in US_BOUNDS:
        estimates = outcome.estimates.get(target)
        if not estimates:
            continue
        counts = np.array([*(c.manifest.basis != "datasheet" for c in estimates.calibrations), False])
        value = np.where(counts[estimates.served], estimates.value, np.nan)
        least = COMPLETE_SHARE * HOUR / block.duration[:, None]
        hours = History(state, f"{target}/index", block.time, value, HOUR, NOWCAST_HOURS, least)
        found = {
            "us_aqi_instant": us_aqi(target, value),
            "us_aqi_nowcast": hours.judged("us", partial(_us_aqi_of_hours, target, hours)),
            "european_hourly": european_index(target, hours.back(1)),
        }
        worst = {name: np.fmax(worst.get(name, np.nan), index) for name, index in found.items()}
    return worst


def _us_aqi_of_hours(target: str, hours: History) -> Floats:
    """NowCast is for particles; NO₂ counts by its last hour."""
    runs = sliding_window_view(hours.recent(NOWCAST_HOURS).astype(float), NOWCAST_HOURS, axis=1)
    return us_aqi(target, nowcast(runs) if target == "pm25" else runs[:, :, -1])
