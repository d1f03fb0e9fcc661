"""The online correction's regressors: a node's signals, each against its usual values and its recent past."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats, Ints
from models.repair.online.kalman import Dynamics
from models.repair.online.priors import GAS_NEARBY, Belongs, CorrectionModel, Form
from models.repair.online.signals import CALIBRATED, HUMIDITY, OWN, TEMPERATURE, SignalRole, signal_roles

LONGEST_LOOK_BACK = 96  # hours
FARTHEST = 4.0  # standard deviations; a correction must not run away where it has seen nothing
HIGHEST_LEVEL = 50.0  # times the usual
USUAL_GAS_LEVEL = 25.0  # µg/m³, for a cell whose zero is not known yet
STD_PER_DEVIATION = 1.25  # of a normal distribution
LEAST_STD = (0.3, 0.0, 1.0, 3.0)  # of the first four signals, in their own units
# The other size differs by some 25 % from day to day. A steadier one must not have more sway for that.
SIZE_STD = 0.25
# The share of an hour's noise that grows with the level, and how fast it does.
PM_NOISE_GROWTH = 0.75
GAS_NOISE_GROWTH = 0.2
NOISE_POWER = 0.7
# In typical innovations. Across town, local plumes make outliers common.
HUBER_BESIDE = 2.5
HUBER_NEARBY = 1.5


class Moments(NamedTuple):
    """The rows for which terms are wanted: windows, or whole hours."""

    signals: Floats  # [row, signal]
    centre: Floats
    deviation: Floats
    hour: Ints  # [row]
    past_row: Ints  # how many rows of `past` lie before each
    past: Floats  # [hour, signal]: consecutive hourly means


class TermValues(NamedTuple):
    terms: Floats  # [row, term]; NaN where there is no value, or the scales are not known yet
    unit: Floats  # µg/m³ for one unit of the terms' sum
    usual_level: Floats  # µg/m³
    error_size: Floats  # how large errors are at that level, against the usual level
    roughness: Floats

    def rows(self, which: slice) -> "TermValues":
        return TermValues(*(part[which] for part in self))


class TermLayout:
    """The terms of one model for the signals that a node has."""

    def __init__(self, target: str, model: CorrectionModel, available: tuple[bool, ...]) -> None:
        self.target = target
        self.model = model
        roles = signal_roles(target)
        self._columns: list[tuple[Form, list[int]]] = []
        names, priors = [], []
        for prior in model.priors:
            if prior.roles:
                labels = list(roles)
                columns = [i for i, role in enumerate(roles.values()) if role in prior.roles and available[i]]
            else:
                labels = _labels(prior.form, target)
                columns = list(range(len(labels)))
            if columns:
                self._columns.append((prior.form, columns))
            names += [f"{prior.form}({labels[column]})@{prior.lifetime.name.lower()}" for column in columns]
            priors += [prior] * len(columns)
        self.dynamics = Dynamics(
            tuple(names),
            np.array([prior.prior_std for prior in priors]),
            np.array([prior.lifetime for prior in priors], float),
            HUBER_NEARBY if model.is_nearby else HUBER_BESIDE,
            np.array([prior.is_nimble for prior in priors]),
        )
        self.of_sensor = np.array([prior.belongs is Belongs.SENSOR for prior in priors])
        self.of_place = np.array([prior.belongs is Belongs.PLACE for prior in priors])

    def values(self, moments: Moments) -> TermValues:
        forms = _Forms(self.target, moments, ignores_zero=self.model is GAS_NEARBY)
        terms = np.concatenate([forms.of(form)[:, columns] for form, columns in self._columns], axis=1)
        is_known = ~np.isnan(moments.centre[:, CALIBRATED] + moments.signals[:, CALIBRATED])
        terms[~is_known] = np.nan
        # A gain means the same at any level, so nearby models work in units of the usual level.
        unit = forms.usual_level[:, 0].copy() if self.model.is_nearby else np.ones(len(terms))
        roughness = forms.of(Form.ROUGHNESS)[:, 0] if self.model.is_nearby else np.zeros(len(terms))
        return TermValues(terms, unit, forms.usual_level[:, 0], forms.of(Form.ERROR_SIZE)[:, 0], roughness)


term_layout = cache(TermLayout)


def error_size(target: str, level: Floats) -> Floats:
    growth = PM_NOISE_GROWTH if target.startswith("pm") else GAS_NOISE_GROWTH
    size: Floats = (1 - growth + growth * level) ** NOISE_POWER
    return size


def relative_level(value: Floats, usual: Floats | float) -> Floats:
    return np.fmin(np.fmax(value / np.fmax(usual, 1.0), 0), HIGHEST_LEVEL)


def roughness(hourly_changes: Floats, usual_level: Floats | float) -> Floats:
    """Air that changes fast is not mixed, and so differs from place to place. From mean absolute changes."""
    return 3 * np.fmin(np.where(np.isnan(hourly_changes), 0, hourly_changes / usual_level), 3)


def _labels(form: Form, target: str) -> list[str]:
    if form is Form.BEND and not target.startswith("pm"):
        return ["low", "middle", "high"]
    if form is Form.DAILY:
        return ["sin24", "cos24"]
    if form is Form.DAILY_TIMES_LEVEL:
        return ["sin24", "cos24", "sin12", "cos12"]
    if form is Form.HALF_DAILY:
        return ["sin12", "cos12", "sin8", "cos8"]
    return [""]


# [hour of the day, column]: the sine and cosine of cycles of 24, 12 and 8 hours.
_CYCLES = np.column_stack(
    [wave(2 * np.pi * np.arange(24) / period) for period in (24, 12, 8) for wave in (np.sin, np.cos)]
)


class _Forms:
    """Each form as [row, column]. Those of the signals have one column for each signal."""

    def __init__(self, target: str, moments: Moments, ignores_zero: bool) -> None:
        self.target = target
        self._is_pm = target.startswith("pm")
        self._moments = moments
        self._made: dict[Form, Floats] = {}
        self.usual_level = np.fmax(moments.centre[:, :1], 1.0)
        self.relative = relative_level(moments.signals[:, :1], moments.centre[:, :1])
        if ignores_zero:
            self.usual_level = np.full_like(self.usual_level, USUAL_GAS_LEVEL)
            self.relative = np.ones_like(self.relative)
        self._std = STD_PER_DEVIATION * moments.deviation + 1e-4 * np.abs(moments.centre) + 1e-9
        self._std[:, : len(LEAST_STD)] = np.maximum(self._std[:, : len(LEAST_STD)], LEAST_STD)

    def of(self, form: Form) -> Floats:
        if form not in self._made:
            self._made[form] = _MAKERS[form](self)
        return self._made[form]

    def anomaly(self) -> Floats:
        signals, centre = self._moments.signals, self._moments.centre
        anomaly = (signals - centre) / self._std
        for column, role in enumerate(signal_roles(self.target).values()):
            if role is SignalRole.OTHER_SIZE:  # what it adds is how it departs from this size
                relative = ratio(signals[:, [column, OWN]], centre[:, [column, OWN]])
                anomaly[:, column] = (relative[:, 0] - relative[:, 1]) / SIZE_STD
        return _bounded(anomaly)

    def level(self) -> Floats:
        """A particle sensor's errors are in proportion to its value. A cell's are not."""
        return self.relative if self._is_pm else self.of(Form.ANOMALY)[:, :1]

    def root(self) -> Floats:
        return np.sqrt(self.relative)

    def bend(self) -> Floats:
        if self._is_pm:
            return np.exp(-3 * self.relative)
        steps: Floats = np.minimum(np.maximum(self.of(Form.LEVEL) - [-1, 0, 1], -0.5), 0.5)
        return steps

    def curve(self) -> Floats:
        curve: Floats = self.relative * np.log1p(np.minimum(self.relative, FARTHEST))
        return curve

    def gain(self) -> Floats:
        """The part of the value that comes from the sensor's response, without the calibration's constant."""
        if not self._is_pm:
            return self.relative
        moments = self._moments
        slope = ratio(moments.deviation[:, CALIBRATED], moments.deviation[:, OWN])
        return relative_level(slope * moments.signals[:, OWN], moments.centre[:, CALIBRATED])[:, None]

    def high_anomaly(self) -> Floats:
        high: Floats = np.minimum(np.maximum(self.of(Form.ANOMALY), 0), 3) ** 2 / 2 * self._weather_sway
        return high

    def change(self, hours: int) -> Floats:
        change = _bounded((self._moments.signals - self._past_mean(hours)) / self._std)
        change[:, [TEMPERATURE, HUMIDITY]] *= self._weather_sway
        return change

    def rise(self, hours: int) -> Floats:
        """A modest change against the last hours. It fades for a large one, so a plume stays whole and has no echo."""
        now = self.relative + 0.2
        log_ratio = np.log(now / (np.maximum(self._past_mean(hours)[:, :1], 0) / self.usual_level + 0.2))
        log_ratio = np.where(np.isnan(log_ratio), 0, log_ratio)
        rise: Floats = 1.5 * now * log_ratio * np.exp(-(log_ratio**2) / 2)
        return rise

    def roughness(self) -> Floats:
        moments = self._moments
        last_hours = moments.past[moments.past_row[:, None] + np.arange(-3, 0), CALIBRATED]
        changes = np.abs(np.diff(np.hstack([last_hours, moments.signals[:, :1]]), axis=1))
        present = ~np.isnan(changes)
        mean_change = ratio(np.where(present, changes, 0).sum(axis=1), present.sum(axis=1))
        return roughness(mean_change[:, None], self.usual_level)

    def cycles(self, columns: slice) -> Floats:
        result: Floats = _CYCLES[self._moments.hour % 24, columns]
        return result

    @property
    def _weather_sway(self) -> Floats | float:
        return self.of(Form.ROOT) if self._is_pm else 1.0

    @cached_property
    def _past_sums(self) -> Floats:
        """[sum or count, hour, signal]"""
        past = self._moments.past
        present = ~np.isnan(past)
        sums = np.zeros((2, len(past) + 1, past.shape[1]))
        np.cumsum([np.where(present, past, 0), present], axis=1, out=sums[:, 1:])
        return sums

    def _past_mean(self, hours: int) -> Floats:
        rows = self._moments.past_row
        total, count = self._past_sums[:, rows] - self._past_sums[:, rows - hours]
        return ratio(total, count)


_MAKERS: dict[Form, Callable[[_Forms], Floats]] = {
    Form.ERROR_SIZE: lambda forms: error_size(forms.target, forms.relative),
    Form.CONSTANT: lambda forms: np.ones_like(forms.relative),
    Form.LEVEL: _Forms.level,
    Form.ROOT: _Forms.root,
    Form.CURVE: _Forms.curve,
    Form.BEND: _Forms.bend,
    Form.GAIN: _Forms.gain,
    Form.ROUGHNESS: _Forms.roughness,
    Form.DAILY: lambda forms: forms.cycles(slice(0, 2)),
    Form.DAILY_TIMES_LEVEL: lambda forms: forms.cycles(slice(0, 4)) * forms.of(Form.LEVEL),
    Form.HALF_DAILY: lambda forms: forms.cycles(slice(2, 6)),
    Form.ANOMALY: _Forms.anomaly,
    Form.ANOMALY_TIMES_LEVEL: lambda forms: forms.of(Form.ANOMALY) * forms.of(Form.LEVEL),
    Form.HIGH_ANOMALY: _Forms.high_anomaly,
    Form.CHANGE_1H: lambda forms: forms.change(1),
    Form.CHANGE_3H: lambda forms: forms.change(3),
    Form.CHANGE_24H: lambda forms: forms.change(24),
    Form.CHANGE_96H: lambda forms: forms.change(LONGEST_LOOK_BACK),
    Form.RISE_1H: lambda forms: forms.rise(1),
    Form.RISE_8H: lambda forms: forms.rise(8),
}


def _bounded(anomaly: Floats) -> Floats:
    return np.where(np.isnan(anomaly), 0.0, np.minimum(np.maximum(anomaly, -FARTHEST), FARTHEST))
