"""The published formulas as white boxes. A co-location sizes their spread."""

import numpy as np

from firmware_bridge.errors import InputError
from firmware_bridge.fields import auxiliary
from models.training.data.table import Examples
from models.training.estimators import formulas
from models.training.estimators.linear import least_squares
from models.training.estimators.model import Model
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import NumpyBackend


def fit_epa(examples: Examples) -> Model:
    """Nothing is fitted. An unknown channel is taken for the atmospheric one."""
    if examples.target != "pm25" or not examples.key.startswith("pm25_"):
        raise InputError("--white epa corrects pm25 from a PM2.5 sensor; choose another white box")
    scaler = Scaler(examples, [spec for spec in examples.plain if spec.field in (examples.key, "rh_pct")])
    curve = formulas.epa_cf1 if examples.key.endswith("_cf1") else formulas.epa_atmospheric

    def head(z: Tensor) -> tuple[Tensor, None]:
        pm = z.graph.input(examples.key)
        humidity = _input_or(z, scaler, "rh_pct", formulas.ASSUMED_RH)
        return curve(pm, humidity), None

    return Model(scaler, head, {"coefficients": formulas.epa_in_ordinary_air(examples.key)})


def fit_alphasense(examples: Examples) -> Model:
    """AAN 803 with the zeros and the sensitivity fitted; the cell's type is the settings' or the one that fits best."""
    needed = ["no2_we_mv", "no2_ae_mv"]
    if examples.target == "o3":  # its cell answers to NO₂ too
        needed = ["o3_we_mv", "o3_ae_mv", *needed]
    if examples.target not in ("no2", "o3") or not {spec.field for spec in examples.plain} >= set(needed):
        raise InputError(f"--white alphasense corrects no2 or o3, and needs {', '.join(needed)}")
    scaler = Scaler(examples, [spec for spec in examples.plain if spec.field in (*needed, "temp_c")])
    cells = [examples.cell] if examples.cell else [cell for cell in formulas.CELL_FACTORS if cell.startswith("no2")]
    models = [_alphasense(examples, scaler, cell) for cell in cells]
    return min(models, key=lambda model: np.abs(model.predict(examples) - examples.y).mean())


def _alphasense(examples: Examples, scaler: Scaler, no2_cell: str) -> Model:
    """gas = intercept + the sum over cells of a * (working - factor(T) * auxiliary) + b * factor(T)"""
    cells = {"no2_we_mv": no2_cell}
    if examples.target == "o3":
        cells = {"o3_we_mv": "ox-a431"} | cells

    def terms(z: Tensor) -> dict[str, Tensor]:
        temperature = _input_or(z, scaler, "temp_c", formulas.ASSUMED_TEMPERATURE)
        named = {}
        for working, cell in cells.items():
            factor = formulas.cell_factor(cell, temperature)
            factor_name = f"factor[{cell}](temp_c)"
            net = scaler.column(z, working) - factor * scaler.column(z, auxiliary(working))
            named[f"{working} - {factor_name}*{auxiliary(working)}"] = net
            named[factor_name] = factor  # carries the auxiliary electrode's zero
        return named

    backend = NumpyBackend(examples.x)
    named = terms(backend.constant(scaler.z))
    x = backend.value(backend.columns(*named.values()))
    centre = x.mean(axis=0)
    line = least_squares(x - centre, examples.y, examples.weight)

    def head(z: Tensor) -> tuple[Tensor, Tensor | None]:
        return line(z.graph.columns(*terms(z).values()) - centre)

    coefficients = {"intercept": float(line.intercept - line.slopes @ centre)}
    coefficients.update(zip(named, line.slopes.tolist(), strict=True))
    return Model(scaler, head, {"cell": no2_cell, "coefficients": coefficients})


def _input_or(z: Tensor, scaler: Scaler, field: str, assumed: float) -> Tensor:
    """The field, or the assumed value for a node that has none."""
    if field in scaler.names:
        return z.graph.input(field)
    zeros = z.graph.input(scaler.names[0]) * 0
    return zeros + assumed
