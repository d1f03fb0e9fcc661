"""What a station's values say of a node, beside teaching its correction. Arrays hold consecutive hours."""

import numpy as np

from firmware_bridge.arrays import median, ratio
from firmware_bridge.block import Floats, Ints
from models.repair.screening import latched

BIAS_HOURS = 60
LEAST_BIAS_PAIRS = 36
BIAS_ERRORS = 1.8  # in validated errors
BIAS_SHARE = 0.16  # of the level
BIAS_CLEARS = 0.6  # of both

NOTHING = 0.3  # µg/m³: a particle sensor's hourly mean below this has counted next to no particles
CLEAN_AIR = 5.0  # µg/m³ at the station, in which a healthy sensor may read nothing
DEAD_EXCESS = 60.0  # µg/m³ × hours above clean air, all unseen
LEAST_DEAD_HOURS = 3
DEAD_HOURS_WITHOUT_PAIRS = 18  # where the station's values come late, those of the day before have to do

LAG_HOURS = 96
LEAST_LAG_PAIRS = 60
LONGEST_LAG = 3
# A lag is believed when it explains this much more of the station's changes than no lag does.
LAG_GAIN = 0.25
LAG_FACTOR = 3.0

ROOM_TEMPERATURES = (15.0, 32.0)  # °C, with a node's own heat
ROOM_DAILY_RANGE = 3.0  # °C; outdoors at such temperatures, even overcast days swing more


def bias(reference: Floats, published: Floats, validated_error: float) -> Ints:
    """As of each hour's pair: 1 if the last BIAS_HOURS read too high, -1 if too low, else 0."""
    paired = ~np.isnan(reference + published)
    sums = np.cumsum([paired, np.where(paired, reference, 0), np.where(paired, published - reference, 0)], axis=1)
    sums[:, BIAS_HOURS:] -= sums[:, :-BIAS_HOURS].copy()
    count, level, error = sums
    is_judged = paired & (count >= LEAST_BIAS_PAIRS)
    excess = ratio(error, np.maximum(BIAS_ERRORS * validated_error * count, BIAS_SHARE * level))
    high = latched(is_judged & (excess > 1), is_judged & (excess < BIAS_CLEARS))
    low = latched(is_judged & (excess < -1), is_judged & (excess > -BIAS_CLEARS))
    return np.where(high, 1, np.where(low, -1, 0))


def unseen_level(signal: Floats, reference: Floats) -> float:
    """If the particle sensor has read nothing up to the last hour while the station saw plenty: the station's level."""
    alive = np.flatnonzero(signal > NOTHING)
    first = alive[-1] + 1 if alive.size else 0
    blind = signal[first:] <= NOTHING
    if blind.sum() < LEAST_DEAD_HOURS:
        return 0.0
    unseen = reference[first:][blind & ~np.isnan(reference[first:])]
    if len(unseen) >= LEAST_DEAD_HOURS and np.maximum(unseen - CLEAN_AIR, 0).sum() >= DEAD_EXCESS:
        return float(unseen[-24:].mean())
    latest = reference[~np.isnan(reference)][-24:]
    if blind.sum() >= DEAD_HOURS_WITHOUT_PAIRS and latest.size and latest.mean() >= 2 * CLEAN_AIR:
        return float(latest.mean())
    return 0.0


def is_shifted(reference: Floats, calibrated: Floats) -> bool:
    """Whether the station's hourly changes follow the node's far better when they are moved by some hours."""
    known = np.flatnonzero(~np.isnan(reference))
    if len(known) < LEAST_LAG_PAIRS:
        return False
    end = min(known[-1] + 1, len(reference) - LONGEST_LAG)
    start = max(end - LAG_HOURS, LONGEST_LAG + 1)
    station = _damped_changes(reference)[start - 1 : end - 1]
    node = _damped_changes(calibrated)
    lagged = np.array([node[start - 1 + lag : end - 1 + lag] for lag in range(-LONGEST_LAG, LONGEST_LAG + 1)])
    if np.count_nonzero(lagged[LONGEST_LAG] * station) < LEAST_LAG_PAIRS:
        return False
    explained = np.maximum(lagged @ station, 0) ** 2 / ((lagged**2).sum(axis=1) * (station @ station))
    unshifted = explained[LONGEST_LAG]
    return bool(explained.max() > max(unshifted + LAG_GAIN, LAG_FACTOR * unshifted))


def seems_indoors(temperature: Floats) -> bool:
    """From whole days of hourly temperatures."""
    days = temperature.reshape(-1, 24)
    days = days[(~np.isnan(days)).sum(axis=1) >= 18]
    if not len(days):
        return False
    highest = np.fmax.reduce(days, axis=1)
    daily_range = median(highest - np.fmin.reduce(days, axis=1))
    return bool(daily_range < ROOM_DAILY_RANGE and ROOM_TEMPERATURES[0] < median(highest) < ROOM_TEMPERATURES[1])


def _damped_changes(values: Floats) -> Floats:
    """Their signed roots, or one spike in each series would decide. 0 where an hour is missing."""
    changes = np.diff(values)
    return np.where(np.isnan(changes), 0, np.sign(changes) * np.sqrt(np.abs(changes)))
