"""What the default calibration believes about each kind of sensor before it sees the data.

Dust terms are in units of the mean concentration; gas terms are in standard deviations. A narrow prior lets a term in
only on strong evidence, which is how a month of summer can serve a winter.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.fields import FIELDS
from firmware_bridge.times import HOUR
from models.calibration.manifest import Input
from models.training.data.inputs import WEATHER, auxiliary, signals_of
from models.training.data.table import Examples
from models.training.estimators.scaler import Scaler
from models.training.estimators.terms import Signal, Term

# Lag and span in seconds. Each means the same whether the rows are hours or minutes.
PAST = {"1h": (1800, 3600), "3h": (1800, 10800), "1d": (0, 86400), "3d": (0, 3 * 86400), "7d": (0, 7 * 86400)}
OXIDANTS = ("no2_", "o3_")

# By a field's role: the prior's width for its change since each part of the past. The target's own cell has no slow
# baseline, which would hide an episode that lasts for days.
DUST_MEMORY = {"dust": {"1h": 0.1, "3h": 0.1, "1d": 0.03, "7d": 0.04}, "temp_c": {"1d": 0.05}, "rh_pct": {"1d": 0.05}}
GAS_MEMORY = {
    "own": {"1h": 0.1},
    "oxidant": {"3d": 0.2},
    "cell": {"1d": 0.1},
    "temp_c": {"1h": 0.25, "7d": 0.1},
    "rh_pct": {"1h": 0.2, "3h": 0.2, "3d": 0.1},
}
# The prior's width for a field's slope, and how much the Gaussian process attends to it.
GAS_DOUBT = {"own": 2.0, "oxidant": 1.0, "auxiliary": 0.05, "cell": 0.3, "temp_c": 0.7, "rh_pct": 0.2, "other": 0.2}
GAS_RELEVANCE = {"own": 0.7, "oxidant": 1.0, "cell": 0.7, "temp_c": 1.0, "rh_pct": 0.7, "other": 0.5}
TRANSIENT_RELEVANCE = {"temp_c@1h": 1.0, "rh_pct@1h": 2.0}  # a cell jumps when the weather changes quickly
ATMOSPHERIC_KNEE = 30.0  # µg/m³: above it a Plantower's atmospheric channel reads less for the same dust
DAMP = 70.0  # %: particles swell quickly above it


def role(field: str, key: str) -> str:
    if field == key:
        return "dust" if key.startswith("pm") else "own"
    if field in WEATHER:
        return field
    if field not in FIELDS or FIELDS[field].kind not in ("pm", "cell"):
        return "other"
    if FIELDS[field].kind == "pm":
        return "size" if key.startswith("pm") else "other"
    if key.startswith("pm"):
        return "other"
    return "auxiliary" if field.endswith("_ae_mv") else "oxidant" if field.startswith(OXIDANTS) else "cell"


@dataclass(frozen=True)
class Priors:
    unit: float  # µg/m³
    line: list[Term]  # the white box
    more: list[Term]
    axes: list[Signal]  # of the space in which the black box may bend; the longer, the more it may
    bending: float  # the prior's width for the Gaussian process
    floor: float  # the share of the mean concentration over which the value levels off towards zero
    noise: Floats  # each example's error, relative to the usual


def extra_inputs(plain: tuple[Input, ...], spare: Collection[str], averaging: int) -> Iterator[Input]:
    key = plain[0].field
    if key.startswith("pm"):
        for size in ("pm1", "pm25", "pm10"):
            for name in signals_of(size, spare, key.rpartition("_")[2]):
                if not key.startswith(f"{size}_"):
                    yield Input(name=name, field=name, optional=True)
    if averaging != HOUR:
        return
    fields, memory = [spec.field for spec in plain], DUST_MEMORY if key.startswith("pm") else GAS_MEMORY
    for field in fields:
        for past in memory.get(role(field, key), ()):
            for name in (field, auxiliary(field)):
                if name in fields:
                    lag_s, span_s = PAST[past]
                    yield Input(name=f"{name}@{past}", field=name, lag_s=lag_s, span_s=span_s, optional=True)


def priors_for(table: Examples, scaler: Scaler) -> Priors:
    return (_dust if table.key.startswith("pm") else _gas)(table, scaler)


def _dust(table: Examples, scaler: Scaler) -> Priors:
    raw = Signal.of(scaler, table.key)
    level = max(float(raw.values.mean()), 1e-3)
    dust = raw / level
    line = [Term("line", Signal.one(scaler), 2), Term("line", dust, 0.5, expected=1)]
    more = [
        Term("shape", dust.clipped(high=0.3), 0.2),
        Term("shape", (dust - float(np.percentile(dust.values, 85))).clipped(low=0), 0.1),
    ]
    if not table.key.endswith("_cf1"):
        more.append(Term("shape", ((raw - ATMOSPHERIC_KNEE) / level).clipped(low=0), 0.05, expected=0.1))
    axes = [dust.standard()]
    for name in _current(scaler)[1:]:
        signal, kind = Signal.of(scaler, name), role(name, table.key)
        if kind == "rh_pct":
            moist = (signal.centred() / 25).held(1)
            line += [Term("line", moist, 0.05, expected=-0.03), Term("line", moist, 0.3, times=dust)]
            more.append(Term("line", ((signal - DAMP) / 25).clipped(0, 1.2), 0.2, expected=-0.03, times=dust))
            axes.append(signal.standard())
        elif kind == "temp_c":  # it stands for the kind of aerosol, which says nothing of another season
            warm = (signal.centred() / 8).held()
            more += [Term("temperature", warm, 0.06), Term("temperature", warm, 0.03, times=dust)]
            axes.append(signal.standard() / 2)
        elif kind == "size":  # more or less of it than usual for this much dust
            excess = signal - dust * float(signal.values.mean())
            more.append(Term("sizes", excess.standard().held(1), 0.2))
        else:
            line.append(Term("other inputs", signal.standard().held(1), 0.1))
    units = {"dust": level, "temp_c": 5.0, "rh_pct": 15.0}
    for name, kind, past in _past(scaler, table.key):
        more.append(Term("recent past", (Signal.of(scaler, name) / units[kind]).held(1), DUST_MEMORY[kind][past]))
    noise = (0.5 + 0.5 * dust.values.clip(0)) ** 0.75
    return Priors(max(float(np.abs(table.y).mean()), 1e-3), line, more, axes, bending=0.05, floor=0.1, noise=noise)


def _gas(table: Examples, scaler: Scaler) -> Priors:
    unit = max(float(table.y.std()), 1e-3)
    line, more, axes, held = [Term("line", Signal.one(scaler), 5, expected=float(table.y.mean()) / unit)], [], [], {}
    for name in _current(scaler):
        signal, kind = _net(scaler, name).standard(), role(name, table.key)
        held[name] = signal if kind in ("own", "oxidant", "auxiliary") else signal.held(1)
        line.append(Term("other inputs" if kind in ("cell", "other") else "line", held[name], GAS_DOUBT[kind]))
        if kind == "cell":  # a fresh plume raises CO and NO far more than it does the gases made from them
            more.append(Term("other inputs", signal.clipped(signal.held().low, 0.5), 0.3))
        if kind in GAS_RELEVANCE:
            axes.append(signal * GAS_RELEVANCE[kind])
    if warm := held.get("temp_c"):
        more.append(Term("line", held[table.key], 0.03, times=warm))  # a cell's gain rises with temperature
        if moist := held.get("rh_pct"):
            more.append(Term("line", moist, 0.1, times=warm))  # and its zero follows the water in the air
    for name, kind, past in _past(scaler, table.key):
        if kind != "auxiliary":
            change = _net(scaler, name) / _net(scaler, name.partition("@")[0]).spread
            more.append(
                Term("baselines" if past.endswith("d") else "recent past", change.held(1), GAS_MEMORY[kind][past])
            )
            if name in TRANSIENT_RELEVANCE:
                axes.append(change * TRANSIENT_RELEVANCE[name])
    return Priors(unit, line, more, axes, bending=0.7, floor=0.3, noise=np.ones(len(table)))


def _net(scaler: Scaler, name: str) -> Signal:
    """A working electrode less its auxiliary, which takes out most of what the two share."""
    field, at, past = name.partition("@")
    twin = auxiliary(field) + at + past
    signal = Signal.of(scaler, name)
    return signal - Signal.of(scaler, twin) if auxiliary(field) and twin in scaler.names else signal


def _current(scaler: Scaler) -> list[str]:
    return [spec.name for spec in scaler.inputs if not spec.span_s]


def _past(scaler: Scaler, key: str) -> Iterator[tuple[str, str, str]]:
    return ((s.name, role(s.field, key), s.name.partition("@")[2]) for s in scaler.inputs if s.span_s)
