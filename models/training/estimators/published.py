"""The published formulas as white boxes. A co-location sizes their spread."""

import numpy as np

from firmware_bridge.errors import InputError
from models.training.data.inputs import auxiliary
from models.training.data.table import Examples
from models.training.estimators import formulas
from models.training.estimators.linear import least_squares
from models.training.estimators.model import Model
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import NumpyBackend


def fit_epa(table: Examples) -> Model:
    """Nothing is fitted. An unknown channel is taken for the atmospheric one."""
    if table.target != "pm25" or not table.key.startswith("pm25_"):
        raise InputError("--white epa corrects pm25 from a PM2.5 sensor; choose another white box")
    scaler = Scaler(table, [spec for spec in table.plain if spec.field in (table.key, "rh_pct")])
    curve = formulas.epa_cf1 if table.key.endswith("_cf1") else formulas.epa_atmospheric

    def head(z: Tensor) -> tuple[Tensor, None]:
        return curve(z.graph.input(table.key), _or(z, scaler, "rh_pct", formulas.ASSUMED_RH)), None

    return Model(scaler, head, {"coefficients": formulas.epa_in_ordinary_air(table.key)})


def fit_alphasense(table: Examples) -> Model:
    """AAN 803 with the zeros and the sensitivity fitted; the cell's type is the settings' or the one that fits best."""
    needed = ["no2_we_mv", "no2_ae_mv"]
    if table.target == "o3":  # its cell answers to NO₂ too
        needed = ["o3_we_mv", "o3_ae_mv", *needed]
    if table.target not in ("no2", "o3") or not {spec.field for spec in table.plain} >= set(needed):
        raise InputError(f"--white alphasense corrects no2 or o3, and needs {', '.join(needed)}")
    scaler = Scaler(table, [spec for spec in table.plain if spec.field in (*needed, "temp_c")])
    cells = [table.cell] if table.cell else [cell for cell in formulas.CELL_FACTORS if cell.startswith("no2")]
    models = [_alphasense(table, scaler, cell) for cell in cells]
    return min(models, key=lambda model: np.abs(model.predict(table) - table.y).mean())


def _alphasense(table: Examples, scaler: Scaler, no2_cell: str) -> Model:
    cells = {"no2_we_mv": no2_cell} if table.target == "no2" else {"o3_we_mv": "ox-a431", "no2_we_mv": no2_cell}

    def terms(z: Tensor) -> dict[str, Tensor]:
        temperature, named = _or(z, scaler, "temp_c", formulas.ASSUMED_TEMPERATURE), {}
        for working, cell in cells.items():
            factor, name = formulas.cell_factor(cell, temperature), f"factor[{cell}](temp_c)"
            named[f"{working} - {name}*{auxiliary(working)}"] = scaler.column(z, working) - factor * scaler.column(
                z, auxiliary(working)
            )
            named[name] = factor  # carries the auxiliary electrode's zero
        return named

    eager = NumpyBackend(table.x)
    named = terms(eager.constant(scaler.z))
    x = eager.value(eager.columns(*named.values()))
    centre = x.mean(axis=0)
    line = least_squares(x - centre, table.y, table.weight)
    coefficients = {"intercept": line.intercept - line.slopes @ centre} | dict(zip(named, line.slopes, strict=True))
    details = {"cell": no2_cell, "coefficients": {name: float(value) for name, value in coefficients.items()}}
    return Model(scaler, lambda z: line(z.graph.columns(*terms(z).values()) - centre), details)


def _or(z: Tensor, scaler: Scaler, field: str, assumed: float) -> Tensor:
    """The field, or the assumed value for a node that has none."""
    return z.graph.input(field) if field in scaler.names else z.graph.input(scaler.names[0]) * 0 + assumed
