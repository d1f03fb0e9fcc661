"""The published correction formulas, as pieces of a graph."""

from itertools import pairwise

from firmware_bridge.fields import UGM3_PER_PPB
from models.training.onnx.graph import Operand, Tensor

ASSUMED_RH = 50.0  # %, for a node that gives none

# Barkjohn, Gantt and Clements (2021): PM2.5 = slope * sensor + per_rh * RH + intercept.
EPA_SLOPE = 0.524
EPA_PER_RH = -0.0862
EPA_INTERCEPT = 5.75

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
