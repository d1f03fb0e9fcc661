"""The default calibration's terms for each kind of sensor, with a normal prior on the coefficient of each.

PM terms are in units of the mean concentration, and gas terms in standard deviations. A narrow prior lets a term in
only on strong evidence, which is how a month of summer can serve a winter. The terms and their priors are this
project's own.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.fields import FIELDS, auxiliary
from firmware_bridge.times import DAY, HOUR, MINUTE, SECOND, Duration
from models.calibration.manifest import Input
from models.training.data.inputs import WEATHER, signals_of
from models.training.data.table import Examples
from models.training.estimators.scaler import Scaler
from models.training.estimators.terms import ALWAYS_KEPT, Prior, Signal, Term


class Role(StrEnum):
    """What a field is to the calibration of one target."""

    OWN_PM = "own pm"
    OTHER_SIZE = "other size"
    OWN_CELL = "own cell"
    OXIDANT_CELL = "oxidant cell"  # NO₂ and O₃ cells answer to each other's gas
    OTHER_CELL = "other cell"
    AUXILIARY = "auxiliary"
    TEMPERATURE = "temp_c"
    HUMIDITY = "rh_pct"
    OTHER = "other"


class LookBack(NamedTuple):
    """A mean over `span` that ends `lag` ago."""

    lag: Duration
    span: Duration


# Each means the same whether the rows are hours or minutes. An input is named after it, as in `rh_pct@3h`.
LOOK_BACKS = {
    "1h": LookBack(lag=30 * MINUTE, span=HOUR),
    "3h": LookBack(lag=30 * MINUTE, span=3 * HOUR),
    "1d": LookBack(lag=0, span=DAY),
    "3d": LookBack(lag=0, span=3 * DAY),
    "7d": LookBack(lag=0, span=7 * DAY),
}

PM_PRIORS = {
    "intercept": Prior(group=ALWAYS_KEPT, prior_std=2),
    "pm": Prior(group=ALWAYS_KEPT, prior_std=0.5, prior_mean=1),
    "humidity": Prior(group=ALWAYS_KEPT, prior_std=0.05, prior_mean=-0.03),
    "humidity * pm": Prior(group=ALWAYS_KEPT, prior_std=0.3),
    "high humidity * pm": Prior(group=ALWAYS_KEPT, prior_std=0.2, prior_mean=-0.03),
    "low pm": Prior(group="shape", prior_std=0.2),
    "high pm": Prior(group="shape", prior_std=0.1),
    "pm above the knee": Prior(group="shape", prior_std=0.05, prior_mean=0.1),
    # Temperature stands for the kind of aerosol, which says nothing of another season.
    "temperature": Prior(group="temperature", prior_std=0.06),
    "temperature * pm": Prior(group="temperature", prior_std=0.03),
    "excess of another size": Prior(group="sizes", prior_std=0.2),
    "other input": Prior(group="other inputs", prior_std=0.1),
}
GAS_SLOPE_PRIORS = {
    Role.OWN_CELL: Prior(group=ALWAYS_KEPT, prior_std=2.0),
    Role.OXIDANT_CELL: Prior(group=ALWAYS_KEPT, prior_std=1.0),
    Role.AUXILIARY: Prior(group=ALWAYS_KEPT, prior_std=0.05),
    Role.TEMPERATURE: Prior(group=ALWAYS_KEPT, prior_std=0.7),
    Role.HUMIDITY: Prior(group=ALWAYS_KEPT, prior_std=0.2),
    Role.OTHER_CELL: Prior(group="other inputs", prior_std=0.3),
    Role.OTHER: Prior(group="other inputs", prior_std=0.2),
}
GAS_PRIORS = {
    # Its prior mean is the mean concentration in training.
    "intercept": Prior(group=ALWAYS_KEPT, prior_std=5),
    # A fresh plume raises CO and NO far more than it does the gases made from them.
    "other cell, without plumes": Prior(group="other inputs", prior_std=0.3),
    # A cell's gain rises with temperature.
    "own cell * temperature": Prior(group=ALWAYS_KEPT, prior_std=0.03),
    # Its zero follows the water in the air.
    "humidity * temperature": Prior(group=ALWAYS_KEPT, prior_std=0.1),
}

# By a field's role and a look-back: the prior_std of the field's change since then.
PM_CHANGE_PRIOR_STDS = {
    Role.OWN_PM: {"1h": 0.1, "3h": 0.1, "1d": 0.03, "7d": 0.04},
    Role.TEMPERATURE: {"1d": 0.05},
    Role.HUMIDITY: {"1d": 0.05},
}
GAS_CHANGE_PRIOR_STDS = {
    Role.OWN_CELL: {"1h": 0.1},  # a slow baseline would hide an episode that lasts for days
    Role.OXIDANT_CELL: {"3d": 0.2},
    Role.OTHER_CELL: {"1d": 0.1},
    Role.TEMPERATURE: {"1h": 0.25, "7d": 0.1},
    Role.HUMIDITY: {"1h": 0.2, "3h": 0.2, "3d": 0.1},
}

# How much the RBF features attend to an input. The more, the shorter their length scale along it.
GAS_RELEVANCE = {
    Role.OWN_CELL: 0.7,
    Role.OXIDANT_CELL: 1.0,
    Role.OTHER_CELL: 0.7,
    Role.TEMPERATURE: 1.0,
    Role.HUMIDITY: 0.7,
    Role.OTHER: 0.5,
}
TRANSIENT_RELEVANCE = {"temp_c@1h": 1.0, "rh_pct@1h": 2.0}  # a cell jumps when the weather changes quickly

ATMOSPHERIC_KNEE = 30.0  # µg/m³: above it a Plantower's atmospheric channel reads less for the same air
HIGH_HUMIDITY = 70.0  # %: particles swell quickly above it
HUMIDITY_UNIT = 25  # %: a usual departure from the mean
TEMPERATURE_UNIT = 8  # °C: likewise
WEATHER_CHANGE_UNITS = {Role.TEMPERATURE: 5.0, Role.HUMIDITY: 15.0}  # usual departures from the day's mean
LOW_PM = 0.3  # of the mean signal; below it the sensor may have another slope
HIGH_PM_PERCENTILE = 85  # and above this another again
PLUME_STDS = 0.5  # above its mean, where another gas counts as a plume
LEAST_UNIT = 1e-3  # keeps a signal or a reference of zeros from being divided by


@dataclass(frozen=True)
class Priors:
    unit: float  # µg/m³ for one unit of the regression's output
    white_terms: list[Term]
    further_terms: list[Term]  # the black box has these too
    rbf_axes: list[Signal]  # they span the space in which the black box may bend
    rbf_prior_std: float
    floor_share: float  # of the mean concentration, over which the value levels off towards zero
    noise: Floats  # each example's error, relative to the usual


def role_of(field: str, key: str) -> Role:
    is_for_pm = key.startswith("pm")
    if field == key:
        return Role.OWN_PM if is_for_pm else Role.OWN_CELL
    if field in WEATHER:
        return Role(field)
    kind = FIELDS[field].kind if field in FIELDS else None
    if is_for_pm:
        return Role.OTHER_SIZE if kind == "pm" else Role.OTHER
    if kind != "cell":
        return Role.OTHER
    if field.endswith("_ae_mv"):
        return Role.AUXILIARY
    return Role.OXIDANT_CELL if field.startswith(("no2_", "o3_")) else Role.OTHER_CELL


def extra_inputs(plain: tuple[Input, ...], spare: Collection[str], averaging: Duration) -> Iterator[Input]:
    """What the black box takes besides the plain inputs: the other particle sizes, and means from the past."""
    key = plain[0].field
    if key.startswith("pm"):
        yield from _other_sizes(key, spare)
    if averaging == HOUR:
        yield from _past_means(key, [spec.field for spec in plain])


def priors_for(examples: Examples, scaler: Scaler) -> Priors:
    if examples.key.startswith("pm"):
        return _pm_priors(examples, scaler)
    return _gas_priors(examples, scaler)


def _other_sizes(key: str, spare: Collection[str]) -> Iterator[Input]:
    channel = key.rpartition("_")[2]
    for size in ("pm1", "pm25", "pm10"):
        if key.startswith(f"{size}_"):
            continue
        for name in signals_of(size, spare, channel):
            yield Input(name=name, field=name, optional=True)


def _past_means(key: str, fields: list[str]) -> Iterator[Input]:
    prior_stds = PM_CHANGE_PRIOR_STDS if key.startswith("pm") else GAS_CHANGE_PRIOR_STDS
    for field in fields:
        electrodes = [name for name in (field, auxiliary(field)) if name in fields]
        for label in prior_stds.get(role_of(field, key), ()):
            lag_s = LOOK_BACKS[label].lag // SECOND
            span_s = LOOK_BACKS[label].span // SECOND
            for name in electrodes:
                yield Input(name=f"{name}@{label}", field=name, lag_s=lag_s, span_s=span_s, optional=True)


def _pm_priors(examples: Examples, scaler: Scaler) -> Priors:
    raw = Signal.of(scaler, examples.key)
    mean_raw = max(float(raw.values.mean()), LEAST_UNIT)
    pm = raw / mean_raw
    high_pm = float(np.percentile(pm.values, HIGH_PM_PERCENTILE))

    white = [Term(PM_PRIORS["intercept"], Signal.one(scaler)), Term(PM_PRIORS["pm"], pm)]
    further = [
        Term(PM_PRIORS["low pm"], pm.clipped(high=LOW_PM)),
        Term(PM_PRIORS["high pm"], (pm - high_pm).clipped(low=0)),
    ]
    if not examples.key.endswith("_cf1"):
        above_knee = (raw - ATMOSPHERIC_KNEE) / mean_raw
        further.append(Term(PM_PRIORS["pm above the knee"], above_knee.clipped(low=0)))
    axes = [pm.standardised()]

    for name in _current_inputs(scaler)[1:]:
        signal = Signal.of(scaler, name)
        role = role_of(name, examples.key)
        if role is Role.HUMIDITY:
            humidity = (signal.centred() / HUMIDITY_UNIT).within_training_range(margin=1)
            high_humidity = ((signal - HIGH_HUMIDITY) / HUMIDITY_UNIT).clipped(0, (100 - HIGH_HUMIDITY) / HUMIDITY_UNIT)
            white.append(Term(PM_PRIORS["humidity"], humidity))
            white.append(Term(PM_PRIORS["humidity * pm"], humidity, times=pm))
            further.append(Term(PM_PRIORS["high humidity * pm"], high_humidity, times=pm))
            axes.append(signal.standardised())
        elif role is Role.TEMPERATURE:
            temperature = (signal.centred() / TEMPERATURE_UNIT).within_training_range()
            further.append(Term(PM_PRIORS["temperature"], temperature))
            further.append(Term(PM_PRIORS["temperature * pm"], temperature, times=pm))
            axes.append(signal.standardised() / 2)
        elif role is Role.OTHER_SIZE:
            usual_for_this_pm = pm * float(signal.values.mean())
            excess = (signal - usual_for_this_pm).standardised()
            further.append(Term(PM_PRIORS["excess of another size"], excess.within_training_range(margin=1)))
        else:
            white.append(Term(PM_PRIORS["other input"], signal.standardised().within_training_range(margin=1)))

    change_units = WEATHER_CHANGE_UNITS | {Role.OWN_PM: mean_raw}
    for spec in _past_inputs(scaler):
        role = role_of(spec.field, examples.key)
        change = Signal.of(scaler, spec.name) / change_units[role]
        prior = Prior(group="recent past", prior_std=PM_CHANGE_PRIOR_STDS[role][_look_back_of(spec)])
        further.append(Term(prior, change.within_training_range(margin=1)))

    return Priors(
        unit=max(float(np.abs(examples.y).mean()), LEAST_UNIT),
        white_terms=white,
        further_terms=further,
        rbf_axes=axes,
        rbf_prior_std=0.05,
        floor_share=0.1,
        noise=(0.5 + 0.5 * pm.values.clip(0)) ** 0.75,  # errors grow with the concentration, but more slowly
    )


def _gas_priors(examples: Examples, scaler: Scaler) -> Priors:
    unit = max(float(examples.y.std()), LEAST_UNIT)
    intercept = GAS_PRIORS["intercept"]._replace(prior_mean=float(examples.y.mean()) / unit)
    white = [Term(intercept, Signal.one(scaler))]
    further: list[Term] = []
    axes: list[Signal] = []

    regressors: dict[str, Signal] = {}
    for name in _current_inputs(scaler):
        signal = _net_signal(scaler, name).standardised()
        role = role_of(name, examples.key)
        may_extrapolate = role in (Role.OWN_CELL, Role.OXIDANT_CELL, Role.AUXILIARY)
        regressors[name] = signal if may_extrapolate else signal.within_training_range(margin=1)
        white.append(Term(GAS_SLOPE_PRIORS[role], regressors[name]))
        if role is Role.OTHER_CELL:
            without_plumes = signal.clipped(signal.within_training_range().low, PLUME_STDS)
            further.append(Term(GAS_PRIORS["other cell, without plumes"], without_plumes))
        if role in GAS_RELEVANCE:
            axes.append(signal * GAS_RELEVANCE[role])

    if "temp_c" in regressors:
        temperature = regressors["temp_c"]
        further.append(Term(GAS_PRIORS["own cell * temperature"], regressors[examples.key], times=temperature))
        if "rh_pct" in regressors:
            further.append(Term(GAS_PRIORS["humidity * temperature"], regressors["rh_pct"], times=temperature))

    for spec in _past_inputs(scaler):
        role = role_of(spec.field, examples.key)
        if role is Role.AUXILIARY:
            continue
        look_back = _look_back_of(spec)
        change = _net_signal(scaler, spec.name) / _net_signal(scaler, spec.field).std
        group = "baselines" if LOOK_BACKS[look_back].span >= DAY else "recent past"
        prior = Prior(group=group, prior_std=GAS_CHANGE_PRIOR_STDS[role][look_back])
        further.append(Term(prior, change.within_training_range(margin=1)))
        if spec.name in TRANSIENT_RELEVANCE:
            axes.append(change * TRANSIENT_RELEVANCE[spec.name])

    return Priors(
        unit=unit,
        white_terms=white,
        further_terms=further,
        rbf_axes=axes,
        rbf_prior_std=0.7,
        floor_share=0.3,
        noise=np.ones(len(examples)),
    )


def _net_signal(scaler: Scaler, name: str) -> Signal:
    """A working electrode less its auxiliary, which takes out most of what the two share; any other input as it is."""
    signal = Signal.of(scaler, name)
    field, at, look_back = name.partition("@")
    auxiliary_input = auxiliary(field) + at + look_back
    if auxiliary(field) and auxiliary_input in scaler.names:
        return signal - Signal.of(scaler, auxiliary_input)
    return signal


def _current_inputs(scaler: Scaler) -> list[str]:
    return [spec.name for spec in scaler.inputs if not spec.span_s]


def _past_inputs(scaler: Scaler) -> list[Input]:
    return [spec for spec in scaler.inputs if spec.span_s]


def _look_back_of(spec: Input) -> str:
    return spec.name.partition("@")[2]
