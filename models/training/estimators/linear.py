"""The papers' white boxes, each `y = intercept + slopes · z` on the standardised inputs.

- `mlr`: weighted least squares.
- `blr` and `blr-log`: the Bayesian linear model, after Zaidan et al. (2023).
- `pcr`: least squares on the leading principal components, after Liu et al. (2025).
"""

from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.fields import FIELDS
from models.training.data.table import Examples
from models.training.estimators.model import Model
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import computed

EXPLAINED_VARIANCE = 0.95  # the principal components that are kept hold this share
EVIDENCE_STEPS = 30  # of the fixed-point iteration for the two precisions
LOG_FORM_MARGIN = 2  # standard deviations beyond its range in training, where an input in the exponent is held
LARGEST_LOG = 13.0  # keeps the log form finite


@dataclass(frozen=True)
class Line:
    intercept: float
    slopes: Floats
    covariance_root: Floats | None = None  # of the slopes' posterior

    def __call__(self, z: Tensor) -> tuple[Tensor, Tensor | None]:
        mean = z @ self.slopes + self.intercept
        if self.covariance_root is None:
            return mean, None
        return mean, (z @ self.covariance_root).squared_length()


def least_squares(x: Floats, y: Floats, weight: Floats) -> Line:
    root_weight = np.sqrt(weight)
    design = np.column_stack([root_weight, x * root_weight[:, None]])
    solution = np.linalg.lstsq(design, y * root_weight, rcond=1e-9)[0]
    return Line(intercept=solution[0], slopes=solution[1:])


def bayesian_line(x: Floats, y: Floats, weight: Floats) -> Line:
    """A normal prior and normal noise, with both precisions set by the evidence (MacKay, 1992).

    With g the number of slopes that the data determines, the prior's is g / |slopes|², and the noise's is
    (n - g) / |residuals|².
    """
    weight = weight / weight.mean()
    x_mean = np.average(x, axis=0, weights=weight)
    y_mean = np.average(y, axis=0, weights=weight)
    x = (x - x_mean) * np.sqrt(weight)[:, None]
    y = (y - y_mean) * np.sqrt(weight)

    eigenvalues, axes = np.linalg.eigh(x.T @ x)
    eigenvalues = eigenvalues.clip(0)
    projected = axes.T @ x.T @ y
    tiny = 1e-9 * y.var() + 1e-18
    prior_precision = 1 / (y.var() + tiny)
    noise_precision = prior_precision
    for _ in range(EVIDENCE_STEPS):
        precision = prior_precision + noise_precision * eigenvalues
        slopes = axes @ (noise_precision * projected / precision)
        determined = np.sum(noise_precision * eigenvalues / precision)
        prior_precision = (determined + 1e-9) / (slopes @ slopes + tiny)
        noise_precision = max(len(y) - determined, 1) / (np.sum((y - x @ slopes) ** 2) + tiny)
    return Line(y_mean - x_mean @ slopes, slopes, axes / np.sqrt(precision))


def fit_mlr(examples: Examples) -> Model:
    scaler = Scaler(examples, examples.plain)
    return _model(scaler, least_squares(scaler.z, examples.y, examples.weight))


def fit_blr(examples: Examples) -> Model:
    scaler = Scaler(examples, examples.plain)
    return _model(scaler, bayesian_line(scaler.z, examples.y, examples.weight))


def fit_pcr(examples: Examples) -> Model:
    scaler = Scaler(examples, examples.plain)
    ascending = np.linalg.eigh(scaler.z.T @ scaler.z)
    variances = ascending.eigenvalues[::-1]
    count = int(np.searchsorted(np.cumsum(variances), EXPLAINED_VARIANCE * variances.sum())) + 1
    components = ascending.eigenvectors[:, ::-1][:, :count]
    line = least_squares(scaler.z @ components, examples.y, examples.weight)
    return _model(scaler, Line(line.intercept, components @ line.slopes), components=count)


def fit_log_blr(examples: Examples) -> Model:
    """A power law: log(1 + reference) is linear in log(1 + PM) and in the other inputs, held to their range."""
    scaler = Scaler(examples, examples.plain)
    logged: Floats = np.array([name in FIELDS and FIELDS[name].kind == "pm" for name in scaler.names], float)

    def design(z: Tensor) -> Tensor:
        unscaled = z * scaler.scale + scaler.centre
        logs = (unscaled.op("Max", 0) + 1).op("Log")
        pm_columns = logs * logged
        held = z.clip(scaler.low - LOG_FORM_MARGIN, scaler.high + LOG_FORM_MARGIN)
        return pm_columns + held * (1 - logged)

    x = computed(design, scaler.z)
    centre = x.mean(axis=0)
    line = bayesian_line(x - centre, np.log1p(examples.y.clip(0)), examples.weight)

    def head(z: Tensor) -> tuple[Tensor, Tensor | None]:
        log, variance = line(design(z) - centre)
        level = log.op("Min", LARGEST_LOG).op("Exp")
        return level - 1, variance and variance * level * level

    others = scaler.on_inputs(line.intercept - line.slopes @ centre, line.slopes * (1 - logged))
    coefficients = {"intercept": others["intercept"]}
    for name, is_logged, slope in zip(scaler.names, logged, line.slopes.tolist(), strict=True):
        if is_logged:
            coefficients[f"log(1+{name})"] = slope
        else:
            coefficients[name] = others[name]
    return Model(scaler, head, {"coefficients": coefficients, "predicts": f"log(1+{examples.target})"})


def _model(scaler: Scaler, line: Line, **details: int) -> Model:
    return Model(scaler, line, {"coefficients": scaler.on_inputs(line.intercept, line.slopes), **details})
