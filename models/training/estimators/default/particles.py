"""The terms for an optical particle sensor, in units of the mean concentration.

`level` is the signal over its mean in training. Everything else scales it, and by a bounded share, so that no other
input can make or hide an episode.
"""

from collections.abc import Iterator

import numpy as np

from models.training.data.table import Examples
from models.training.estimators.default.roles import Role, change_kind, look_back_of, role_of
from models.training.estimators.default.terms import LEAST_UNIT, Design, RegressionTerm, Signal
from models.training.estimators.scaler import Scaler
from models.training.estimators.stock_curves import stock_slope
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import NumpyBackend

# Above its training, a fit knows less than the stock curve does. A steeper slope moves towards that curve's.
TOP_QUANTILE = 0.95
LEAST_SLOPE_BEYOND = 0.75
CF1_SLOPE_BEYOND = 0.85  # smoke scatters more for its mass; the other channels level off by themselves
CLEAN_LEVEL = 0.1  # keeps ratios steady where the sensor reads next to nothing
LOW_LEVEL = 0.3  # below it the sensor may have another slope
HIGH_PERCENTILE = 85  # and above this another again
ATMOSPHERIC_KNEE = 30.0  # µg/m³: above it a Plantower's atmospheric channel reads less for the same air
HIGH_HUMIDITY = 70.0  # %: particles swell quickly above it
WEATHER_UNITS = {Role.TEMPERATURE: 8.0, Role.HUMIDITY: 25.0}  # usual departures from the mean
WEATHER_CHANGE_UNITS = {Role.TEMPERATURE: 5.0, Role.HUMIDITY: 15.0}  # and from the day's mean
GAIN_PER_WARMTH = 0.03  # in the cold, more of what the sensor sees is water and nitrate that a reference loses
LARGEST_SIZE_SWAY = 1.6  # per cent of the value, for each per cent of another size
# A change against the past counts up to about this logarithm. After a plume the fall is larger, so there is no echo.
RISE_FADES_AT = 3.0
FALL_FADES_AT = 0.75
ROOT_NAME = f"sqrt(level + {CLEAN_LEVEL / 2:g})"
LEVEL, ROOT = range(2)  # the first of the derived columns


def particle_design(examples: Examples, scaler: Scaler) -> Design:
    derived = _DerivedColumns(examples, scaler)
    terms = _ParticleTerms(examples, scaler, derived)
    return Design(
        columns=derived,
        terms=[*terms.shape(), *terms.weather_and_others(), *terms.sizes(), *terms.changes()],
        unit=max(float(np.abs(examples.y).mean()), LEAST_UNIT),
        noise=(0.5 + 0.5 * terms.level.values) ** 0.75,  # errors grow with the concentration, but more slowly
        weight=np.ones(len(examples)),
        prior_strength=1.0,
    )


class _DerivedColumns:
    """The scaler's columns, then: the level, its root, each other size's log ratio to it, and each of its rises."""

    def __init__(self, examples: Examples, scaler: Scaler) -> None:
        self._key = examples.key
        signal = examples.x[examples.key]
        self.mean_signal = max(float(signal.mean()), LEAST_UNIT)
        self.slope_beyond = _slope_beyond(examples)
        self._top = float(np.quantile(signal, TOP_QUANTILE)) / self.mean_signal
        current = [spec.name for spec in scaler.inputs if not spec.span_s]
        self.sizes = [name for name in current if role_of(name, self._key) is Role.OTHER_SIZE]
        self.rises = [spec.name for spec in scaler.inputs if spec.span_s and spec.field == self._key]
        means = [max(float(np.nan_to_num(np.nanmean(examples.x[name]))), LEAST_UNIT) for name in self.sizes]
        self._units = np.array([*means, *[self.mean_signal] * len(self.rises)])

    def __call__(self, z: Tensor) -> Tensor:
        graph = z.graph
        linear = (graph.columns(graph.input(self._key)) / self.mean_signal).op("Max", 0)
        level = linear + (linear - self._top).op("Max", 0) * (self.slope_beyond - 1)
        parts = [z, level, (level + CLEAN_LEVEL / 2).op("Sqrt")]
        if self._units.size:
            others = graph.columns(*map(graph.input, [*self.sizes, *self.rises])) / self._units
            log_ratio = ((linear + CLEAN_LEVEL) / (others.op("Max", 0) + CLEAN_LEVEL)).op("Log").if_missing(0)
            is_rise = np.arange(len(self._units)) >= len(self.sizes)
            scaled = (log_ratio * (is_rise / RISE_FADES_AT)).op("Min", log_ratio * (is_rise / FALL_FADES_AT))
            parts.append(log_ratio * (scaled * scaled * -0.5).op("Exp"))
        return graph.op("Concat", *parts, axis=1)


def _slope_beyond(examples: Examples) -> float:
    """Against the slope within the training."""
    stock = stock_slope(examples)
    signal = examples.x[examples.key] - examples.x[examples.key].mean()
    own = signal @ examples.y / (signal @ signal + 1e-9)
    share = stock / own if stock and own > stock else 1.0
    if examples.key.endswith("_cf1"):
        share = min(share, CF1_SLOPE_BEYOND)
    return float(max(share, LEAST_SLOPE_BEYOND))


class _ParticleTerms:
    def __init__(self, examples: Examples, scaler: Scaler, derived: _DerivedColumns) -> None:
        backend = NumpyBackend(examples.x)
        self._columns = backend.value(derived(backend.constant(scaler.z)))
        self._key = examples.key
        self._scaler = scaler
        self._derived = derived
        self.level = self._derived_column(LEVEL)
        self.root = self._derived_column(ROOT)
        gains = examples.y / max(examples.y.mean(), LEAST_UNIT) / (self.level.values + CLEAN_LEVEL)
        self._low_gain = float(np.clip(np.percentile(gains, 25), 0, 1))  # of the value, for each unit of the level

    def shape(self) -> Iterator[RegressionTerm]:
        level = self.level
        high = float(np.percentile(level.values, HIGH_PERCENTILE))
        yield RegressionTerm("pm: intercept", "intercept", Signal.one(self._columns), is_white=True, is_essential=True)
        yield RegressionTerm("pm: level", "level", level, prior_mean=1, is_white=True, is_essential=True)
        yield RegressionTerm("pm: root", ROOT_NAME, self.root, is_white=True)
        yield RegressionTerm("pm: low", f"min(level, {LOW_LEVEL})", level.clipped(high=LOW_LEVEL), is_white=True)
        yield RegressionTerm("pm: high", f"max(level - {high:.5g}, 0)", (level - high).clipped(low=0), is_white=True)
        if not self._key.endswith("_cf1"):
            knee = ATMOSPHERIC_KNEE / self._derived.mean_signal
            yield RegressionTerm(
                "pm: knee", f"max(level - {knee:.5g}, 0)", (level - knee).clipped(low=0), is_white=True
            )

    def weather_and_others(self) -> Iterator[RegressionTerm]:
        for spec in self._scaler.inputs:
            role = role_of(spec.field, self._key)
            if spec.span_s or role in (Role.OWN, Role.OTHER_SIZE):
                continue
            signal = Signal.of_input(self._columns, self._scaler, spec.name)
            if role is Role.OTHER:  # only the user's --inputs bring one
                bounded = signal.standardised().within_training_range(margin=1)
                name = f"({spec.name} - {signal.values.mean():.5g}) / {signal.std:.5g}"
                yield RegressionTerm("pm: named input", name, bounded, is_white=True)
                continue
            name = f"({spec.name} - {signal.values.mean():.5g}) / {WEATHER_UNITS[role]:g}"
            anomaly = (signal.centred() / WEATHER_UNITS[role]).within_training_range()
            is_humidity = role is Role.HUMIDITY
            gain = 0.0 if is_humidity else GAIN_PER_WARMTH
            yield RegressionTerm(f"pm: {role}", name, anomaly, is_white=is_humidity)
            yield RegressionTerm(
                f"pm: {role} × root", f"{name} * {ROOT_NAME}", anomaly, self.root, is_white=is_humidity
            )
            yield RegressionTerm(
                f"pm: {role} × level", f"{name} * level", anomaly, self.level, gain, is_white=is_humidity
            )
            if is_humidity:
                damp = ((signal - HIGH_HUMIDITY) / WEATHER_UNITS[role]).clipped(0, 1.2)
                name = f"max({spec.name} - {HIGH_HUMIDITY:g}, 0) / {WEATHER_UNITS[role]:g} * level"
                yield RegressionTerm("pm: high humidity × level", name, damp, self.level, is_white=True)

    def sizes(self) -> Iterator[RegressionTerm]:
        largest = LARGEST_SIZE_SWAY * self._low_gain
        for index, name in enumerate(self._derived.sizes, start=ROOT + 1):
            # It is 0 where that size is missing, and so it must be allowed to be.
            ratio = self._derived_column(index).within_training_range()
            ratio = ratio.clipped(min(ratio.low, 0), max(ratio.high, 0))
            yield RegressionTerm("pm: other size", f"log ratio to {name} × level", ratio, self.level, largest=largest)

    def changes(self) -> Iterator[RegressionTerm]:
        first_rise = ROOT + 1 + len(self._derived.sizes)
        for spec in self._scaler.inputs:
            role = role_of(spec.field, self._key)
            kind = change_kind(spec.field, self._key, look_back_of(spec))
            if spec.name in self._derived.rises:
                rise = self._derived_column(first_rise + self._derived.rises.index(spec.name))
                yield RegressionTerm(kind, spec.name, rise, self.level + CLEAN_LEVEL)
            elif spec.span_s and role in WEATHER_CHANGE_UNITS:
                change = Signal.of_input(self._columns, self._scaler, spec.name) / WEATHER_CHANGE_UNITS[role]
                yield RegressionTerm(kind, spec.name, change.within_training_range(margin=1), self.root)

    def _derived_column(self, index: int) -> Signal:
        return Signal.column(self._columns, len(self._scaler.names) + index)
