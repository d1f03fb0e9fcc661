"""The published correction formulas, as pieces of a graph."""

from itertools import pairwise

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.fields import UGM3_PER_PPB
from firmware_bridge.sensors import PmSensor
from models.training.data.table import Examples
from models.training.onnx.graph import Operand, Tensor
from models.training.onnx.numpy_backend import NumpyBackend

ASSUMED_RH = 50.0  # %, for a node that gives none

# Barkjohn, Gantt and Clements (2021): PM2.5 = slope * sensor + per_rh * RH + intercept.
EPA_SLOPE = 0.524
EPA_PER_RH = -0.0862
EPA_INTERCEPT = 5.75

GENERIC_SLOPE = 0.8
GENERIC_PER_RH = 0.006
GENERIC_INTERCEPT = 2.5

# Alphasense AAN 803: how much of the auxiliary electrode to take off the working one, by temperature.
CELL_TEMPERATURES = (-30, -20, -10, 0, 10, 20, 30, 40, 50)
CELL_FACTORS = {
    "no2-a43f": (0.8, 0.8, 1.0, 1.2, 1.6, 1.8, 1.9, 2.5, 3.6),
    "no2-b43f": (1.3, 1.3, 1.3, 1.3, 1.0, 0.6, 0.4, 0.2, -1.5),
    "ox-a431": (0.1, 0.1, 0.2, 0.3, 0.7, 1.0, 1.7, 3.0, 4.0),
}
ASSUMED_TEMPERATURE = 20.0  # °C, for a node that gives none


def epa_atmospheric(pm: Tensor, rh: Tensor) -> Tensor:
    """Barkjohn's US-wide PM2.5 correction with its smoke curve, for the atmospheric channel."""
    offset = _humidity_offset(rh)
    ordinary = _blend(pm, 30, 50, EPA_SLOPE * pm + offset, 0.786 * pm + offset)
    smoke = 2.966 + 0.69 * pm + 8.84e-4 * pm * pm
    return _blend(pm, 210, 260, ordinary, smoke)


def epa_cf1(pm: Tensor, rh: Tensor) -> Tensor:
    """The same correction for the CF=1 channel."""
    ordinary = EPA_SLOPE * pm + _humidity_offset(rh)
    smoke = 4.21e-4 * pm * pm + 0.392 * pm + 3.44
    return _blend(pm, 570, 611, ordinary, smoke)


def generic_pm(pm: Tensor, rh: Tensor) -> Tensor:
    """For an optical sensor of unknown make, which reads too high in damp air and misses the smallest particles."""
    return GENERIC_SLOPE * pm * (1 - GENERIC_PER_RH * (rh.if_missing(ASSUMED_RH) - ASSUMED_RH)) + GENERIC_INTERCEPT


def stock_values(examples: Examples) -> Floats | None:
    """What the stock curve makes of the examples; None where there is no curve."""
    if not stock_slope(examples):
        return None
    backend = NumpyBackend()
    pm = backend.constant(examples.x[examples.key])
    rh = backend.constant(examples.x.get("rh_pct", np.nan))
    if examples.key.endswith("_cf1"):
        return backend.value(epa_cf1(pm, rh))
    is_plantower = examples.key.endswith("_atm") or examples.pm_sensor is PmSensor.PLANTOWER
    return backend.value(epa_atmospheric(pm, rh) if is_plantower else generic_pm(pm, rh))


def stock_slope(examples: Examples) -> float | None:
    """In polluted air."""
    if examples.target != "pm25" or not examples.key.startswith("pm25_"):
        return None
    return EPA_SLOPE if examples.key.endswith("_cf1") else GENERIC_SLOPE


def epa_in_ordinary_air(field: str) -> dict[str, float]:
    return {"intercept": EPA_INTERCEPT, field: EPA_SLOPE, "rh_pct": EPA_PER_RH}


def cell_factor(cell: str, temperature: Tensor) -> Tensor:
    """AAN 803's table for one cell type, interpolated, and level beyond its ends."""
    temperature = temperature.if_missing(ASSUMED_TEMPERATURE)
    factor = temperature * 0 + CELL_FACTORS[cell][0]
    for (cold, below), (warm, above) in pairwise(zip(CELL_TEMPERATURES, CELL_FACTORS[cell], strict=True)):
        factor = factor + (above - below) * _ramp(temperature, cold, warm)
    return factor


def alphasense_no2(cell: str, working: Tensor, auxiliary: Tensor, temperature: Tensor, mv_per_ppb: Operand) -> Tensor:
    """NO₂ in µg/m³ from the electrodes' mV, each less its electronic zero."""
    return (working - cell_factor(cell, temperature) * auxiliary) / mv_per_ppb * UGM3_PER_PPB["no2"]


def _humidity_offset(rh: Tensor) -> Tensor:
    return EPA_INTERCEPT + EPA_PER_RH * rh.if_missing(ASSUMED_RH)


def _ramp(x: Tensor, start: float, end: float) -> Tensor:
    return ((x - start) / (end - start)).clip(0, 1)


def _blend(x: Tensor, start: float, end: float, below: Tensor, above: Tensor) -> Tensor:
    """`below` up to `start`, `above` from `end`, and a linear mix of the two between."""
    share = _ramp(x, start, end)
    return (1 - share) * below + share * above
