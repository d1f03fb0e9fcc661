"""The papers' white boxes: multilinear regression, the Bayesian linear model, and principal component regression."""

from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.fields import FIELDS
from models.training.data.table import Examples
from models.training.estimators.model import Model
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import computed

EXPLAINED_VARIANCE = 0.95
LARGEST_LOG = 13.0  # keeps the log form finite


@dataclass(frozen=True)
class Line:
    intercept: float
    slopes: Floats
    root: Floats | None = None  # of the slopes' posterior covariance

    def __call__(self, z: Tensor) -> tuple[Tensor, Tensor | None]:
        return z @ self.slopes + self.intercept, None if self.root is None else (z @ self.root).squared_length()


def least_squares(x: Floats, y: Floats, weight: Floats) -> Line:
    root = np.sqrt(weight)
    solution = np.linalg.lstsq(np.column_stack([root, x * root[:, None]]), y * root, rcond=1e-9)[0]
    return Line(solution[0], solution[1:])


def bayesian_line(x: Floats, y: Floats, weight: Floats) -> Line:
    """Gaussian prior and noise, with both precisions set by the evidence (MacKay)."""
    weight = weight / weight.mean()
    centre, level = np.average(x, 0, weight), np.average(y, 0, weight)
    x, y = (x - centre) * np.sqrt(weight)[:, None], (y - level) * np.sqrt(weight)
    strengths, axes = np.linalg.eigh(x.T @ x)
    strengths, projected, tiny = strengths.clip(0), axes.T @ x.T @ y, 1e-9 * y.var() + 1e-18
    prior = noise = 1 / (y.var() + tiny)
    for _ in range(30):
        precision = prior + noise * strengths
        slopes = axes @ (noise * projected / precision)
        determined = np.sum(noise * strengths / precision)
        prior = (determined + 1e-9) / (slopes @ slopes + tiny)
        noise = max(len(y) - determined, 1) / (np.sum((y - x @ slopes) ** 2) + tiny)
    return Line(level - centre @ slopes, slopes, axes / np.sqrt(precision))


def fit_mlr(table: Examples) -> Model:
    scaler = Scaler(table, table.plain)
    return _model(scaler, least_squares(scaler.z, table.y, table.weight))


def fit_blr(table: Examples) -> Model:
    scaler = Scaler(table, table.plain)
    return _model(scaler, bayesian_line(scaler.z, table.y, table.weight))


def fit_pcr(table: Examples) -> Model:
    scaler = Scaler(table, table.plain)
    variances, axes = (part[..., ::-1] for part in np.linalg.eigh(scaler.z.T @ scaler.z))
    kept = int(np.searchsorted(np.cumsum(variances), EXPLAINED_VARIANCE * variances.sum())) + 1
    line = least_squares(scaler.z @ axes[:, :kept], table.y, table.weight)
    return _model(scaler, Line(line.intercept, axes[:, :kept] @ line.slopes), components=kept)


def fit_log_blr(table: Examples) -> Model:
    """A power law: log(1 + reference) is linear in log(1 + PM) and in the other inputs, held to their range."""
    scaler = Scaler(table, table.plain)
    logged: Floats = np.array([name in FIELDS and FIELDS[name].kind == "pm" for name in scaler.names], float)

    def design(z: Tensor) -> Tensor:
        logs = ((z * scaler.scale + scaler.centre).op("Max", 0) + 1).op("Log")
        return logs * logged + z.clip(scaler.low - 2, scaler.high + 2) * (1 - logged)

    x = computed(design, scaler.z)
    centre = x.mean(axis=0)
    line = bayesian_line(x - centre, np.log1p(table.y.clip(0)), table.weight)

    def head(z: Tensor) -> tuple[Tensor, Tensor | None]:
        log, variance = line(design(z) - centre)
        level = log.op("Min", LARGEST_LOG).op("Exp")
        return level - 1, variance and variance * level * level

    others = scaler.on_inputs(line.intercept - line.slopes @ centre, line.slopes * (1 - logged))
    coefficients = {"intercept": others["intercept"]}
    for name, is_logged, slope in zip(scaler.names, logged, line.slopes.tolist(), strict=True):
        coefficients |= {f"log(1+{name})": slope} if is_logged else {name: others[name]}
    return Model(scaler, head, {"coefficients": coefficients, "predicts": f"log(1+{table.target})"})


def _model(scaler: Scaler, line: Line, **details: int) -> Model:
    return Model(scaler, line, {"coefficients": scaler.on_inputs(line.intercept, line.slopes), **details})
