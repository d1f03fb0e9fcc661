"""How much of what has been learnt reaches the published value, and how wide its interval then is."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.times import HourNumber
from models.repair.online.intervals import ErrorBound
from models.repair.online.kalman import KalmanFilter
from models.repair.online.priors import CorrectionModel, Lifetime
from models.repair.online.terms import TermLayout, TermValues, error_size, relative_level

LEAST_VALUES = 5
LEAST_HOURS_BESIDE = 12
LEAST_HOURS_NEARBY = 96  # by then the screening has judged three days of pairs, and looked back

# What a fitted calibration learns beside a station is partly of its season. Once the values stop, it falls towards a
# lasting share. What a formula lacks is mostly the sensor's own, and stays.
FRESH_HOURS = 3 * 24
FADING_HOURS = 7 * 24
LASTING_SHARE = 0.25

# Above this many times the highest value learnt from, a correction that lowers it stops growing: it may be smoke.
FAMILIAR_LEVELS = 1.25

# The gap between two places moves a fitted gain by up to a third, as a logarithm. A drift counts from there on.
DRIFT_BEGINS = 0.3
DRIFT_IS_CLEAR = 0.5
LARGEST_DRIFT = 4.0  # times
DRIFT_UNCERTAINTY = 0.4  # of its correction

# The errors against a distant station do not show the lasting gap between the two places, which the node has learnt.
LASTING_GAP_SHARE = 0.3  # of the value
LASTING_GAP_UG = 2.5


class Corrected(NamedTuple):
    value: Floats
    half_width: Floats
    is_corrected: Mask


class HourStart(NamedTuple):
    """A filter as an hour begins."""

    mean: Floats
    last_hour: HourNumber
    is_ready: bool
    highest_level: float

    @classmethod
    def of(cls, state: KalmanFilter, model: CorrectionModel) -> "HourStart":
        return cls(state.mean, state.hour, has_learnt_enough(model, state), state.highest_level)


class Coefficients(NamedTuple):
    """One row for each window."""

    mean: Floats
    age: Ints  # hours since the last value that was learnt
    is_ready: Mask
    highest_level: Floats

    @classmethod
    def of(cls, starts: Sequence[HourStart], hours: Ints, hour_index: Ints, context: "Context") -> "Coefficients":
        mean, last_hour, is_ready, highest_level = (np.array(part) for part in zip(*starts, strict=True))
        age = hours - last_hour
        dynamics = context.layout.dynamics
        stays = (dynamics.lifetimes >= Lifetime.YEAR) & (not context.fades)
        mean = mean * np.where(stays, 1, dynamics.kept(age[:, None]))
        return cls(mean[hour_index], age[hour_index], is_ready[hour_index], highest_level[hour_index])


class Context(NamedTuple):
    layout: TermLayout
    bound: ErrorBound
    has_station: bool
    fades: bool
    is_checked: Mask  # a station vouches for the window, so its interval may be narrower than the calibration's


def has_learnt_enough(model: CorrectionModel, state: KalmanFilter) -> bool:
    least_hours = LEAST_HOURS_NEARBY if model.is_nearby else LEAST_HOURS_BESIDE
    return state.count >= LEAST_VALUES and state.hours_learnt >= least_hours


def publish(given: Corrected, values: TermValues, coefficients: Coefficients, context: Context) -> Corrected:
    layout = context.layout
    is_ready = coefficients.is_ready & ~np.isnan(values.terms[:, 0])
    if not is_ready.any():
        return given
    is_published = layout.of_sensor | (layout.of_place & context.has_station)
    correction = values.unit * (values.terms * coefficients.mean).dot(is_published)
    correction = np.where(is_ready, correction, 0)
    if layout.model.only_clear_drift:
        return _undo_clear_drift(given, correction, coefficients.mean[:, layout.of_sensor][:, 0])
    if context.fades and not layout.model.is_nearby:
        fading = np.exp(-np.maximum(coefficients.age - FRESH_HOURS, 0) / FADING_HOURS)
        correction *= LASTING_SHARE + (1 - LASTING_SHARE) * fading

    unfamiliar = np.maximum(given.value / np.maximum(FAMILIAR_LEVELS * coefficients.highest_level, 1), 1)
    value = given.value + np.where(correction < 0, correction / unfamiliar, correction)
    size = error_size(layout.target, relative_level(value, values.usual_level))
    half_width = context.bound.blend(size, given.half_width, is_ready / unfamiliar**2)
    if layout.model.is_nearby:
        half_width = np.hypot(half_width, LASTING_GAP_UG + LASTING_GAP_SHARE * np.maximum(value, 0))
    half_width = np.where(context.is_checked, half_width, np.maximum(half_width, given.half_width))
    return Corrected(value, half_width, is_ready)


def _undo_clear_drift(given: Corrected, correction: Floats, gain: Floats) -> Corrected:
    bounded_gain = np.clip(1 + gain, 1 / LARGEST_DRIFT, LARGEST_DRIFT)
    clarity = np.clip((np.abs(np.log(bounded_gain)) - DRIFT_BEGINS) / (DRIFT_IS_CLEAR - DRIFT_BEGINS), 0, 1)
    correction = correction * clarity * (bounded_gain - 1) / np.where(gain == 0, 1, gain)
    half_width = np.hypot(given.half_width, DRIFT_UNCERTAINTY * correction)
    return Corrected(given.value + correction, half_width, (clarity > 0) & (correction != 0))
