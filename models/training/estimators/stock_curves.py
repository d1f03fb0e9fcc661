"""The stock curve of each kind of particle sensor, as a piece of a graph. docs/figures.md says how good each is."""

from collections.abc import Callable
from functools import partial

import numpy as np

from firmware_bridge.block import Floats
from models.calibration.stock import Curve, curve_for
from models.training.data.table import Examples
from models.training.estimators import formulas
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import NumpyBackend

# Fitted to the public sites whose files do not name their sensor's channel; scripts/fit_stock.py checks them.
GENERIC_SLOPE = 0.78
GENERIC_PER_RH = 0.0045  # of the value
UNSEEN_FINE = 2.0  # µg/m³ of particles that are too small for an optical sensor to see

# κ-Köhler growth (Crilley et al., 2018): wet mass = dry mass × (1 + κ / density × RH / (100 − RH)).
DENSITY = 1.65  # g/cm³
URBAN_KAPPA = 0.4  # as they found for a sensor that takes the air as it is
WARMED_KAPPA = 0.2  # half of that, for one whose own heat dries the air
REFERENCE_RH = 35.0  # %, at which a reference weighs its particles
HIGHEST_RH = 95.0  # above it the growth has no bound, and the reading is flagged as fog


def generic(pm: Tensor, rh: Tensor) -> Tensor:
    dampness = rh.if_missing(formulas.ASSUMED_RH) - formulas.ASSUMED_RH
    return GENERIC_SLOPE * pm * (1 - GENERIC_PER_RH * dampness) + UNSEEN_FINE


def dried(kappa: float, pm: Tensor, rh: Tensor) -> Tensor:
    rh = rh.if_missing(formulas.ASSUMED_RH).clip(0, HIGHEST_RH)
    growth = 1 + kappa / DENSITY * rh / (100 - rh)
    at_reference = 1 + kappa / DENSITY * REFERENCE_RH / (100 - REFERENCE_RH)
    return pm * at_reference / growth + UNSEEN_FINE


CURVES: dict[Curve, Callable[[Tensor, Tensor], Tensor]] = {
    Curve.ATMOSPHERIC: formulas.epa_atmospheric,
    Curve.CF1: formulas.epa_cf1,
    Curve.GENERIC: generic,
    Curve.SPS30: partial(dried, WARMED_KAPPA),
    Curve.SDS011: partial(dried, URBAN_KAPPA),
    Curve.CORRECTED: lambda pm, _: pm,
}
_SLOPES = {Curve.CF1: formulas.EPA_SLOPE, Curve.SPS30: 1.0, Curve.SDS011: 1.0, Curve.CORRECTED: 1.0}


def stock_values(examples: Examples) -> Floats | None:
    """What the stock curve makes of the examples; None where there is no curve."""
    curve = _curve(examples)
    if not curve:
        return None
    backend = NumpyBackend()
    pm = backend.constant(examples.x[examples.key])
    return backend.value(CURVES[curve](pm, backend.constant(examples.x.get("rh_pct", np.nan))))


def stock_slope(examples: Examples) -> float | None:
    """In polluted air."""
    curve = _curve(examples)
    return _SLOPES.get(curve, GENERIC_SLOPE) if curve else None


def _curve(examples: Examples) -> Curve | None:
    size, _, channel = examples.key.partition("_")
    return curve_for(examples.pm_sensor, channel) if examples.target == size == "pm25" else None
