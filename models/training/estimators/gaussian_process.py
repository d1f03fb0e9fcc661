"""Liu et al.'s PCR-GPR (2025): a Gaussian process on the residuals of principal component regression, or of a constant.

As in the paper, the kernel is searched for, with one length scale or one for each input. The marginal likelihood sets
each candidate's scales and noise; the error on later time chooses among them, because a shuffled cross-validation
rewards remembering the neighbouring hour.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from firmware_bridge.block import Floats
from models.training.data.table import Examples
from models.training.estimators.kernels import KERNELS, nearness, spread_out, whitener
from models.training.estimators.linear import Line, fit_pcr
from models.training.estimators.model import Head, Model
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import computed

CENTRES, SEARCH_EXAMPLES, SEARCH_STEPS = 256, 300, 25


@dataclass(frozen=True)
class Hyperparameters:
    kernel: str
    scales: Floats  # one, or one for each input
    signal: float  # variances, as shares of the residuals'
    noise: float


def fit_gpr(table: Examples) -> Model:
    scaler = Scaler(table, table.plain)
    return _on_residuals(table, Model(scaler, Line(float(table.y.mean()), np.zeros(len(scaler.names)))))


def fit_pcr_gpr(table: Examples) -> Model:
    return _on_residuals(table, fit_pcr(table))


def conditioned(settings: Hyperparameters, z: Floats, y: Floats, weight: Floats) -> Head:
    """The process given all these examples, projected on a few of them."""
    chosen = spread_out(z / settings.scales, CENTRES)

    def kernel(points: Tensor) -> Tensor:
        return KERNELS[settings.kernel](-1 * nearness(points / settings.scales, z[chosen] / settings.scales))

    values = computed(kernel, z)
    white = whitener(values[chosen])
    features = values @ white
    # What the centres cannot express counts as noise.
    unexplained = (1 - np.sum(features**2, axis=1)).clip(0)
    weighted = features.T / (settings.noise / settings.signal * weight.mean() / weight + unexplained)
    covariance = np.linalg.inv(weighted @ features + np.eye(len(chosen)))
    heights = white @ covariance @ weighted @ y
    learnt, axes = np.linalg.eigh(np.eye(len(chosen)) - covariance)
    root = white @ axes * np.sqrt(learnt.clip(0))

    def head(points: Tensor) -> tuple[Tensor, Tensor]:
        near = kernel(points)
        return near @ heights, (1 - (near @ root).squared_length()).op("Max", 0) * settings.signal

    return head


def _on_residuals(table: Examples, base: Model) -> Model:
    z, residuals = base.scaler.z, table.y - base.predict(table)
    scale = float(residuals.std()) or 1.0
    y, ((earlier, later),) = residuals / scale, table.forward_splits((0.8,))

    def later_error(settings: Hyperparameters) -> float:
        process = conditioned(settings, z[earlier], y[earlier], table.weight[earlier])
        return float(np.abs(computed(lambda points: process(points)[0], z[later]) - y[later]).mean())

    sample = np.unique(np.linspace(0, earlier.stop - 1, SEARCH_EXAMPLES).astype(int))
    candidates = [_likeliest(name, z[sample], y[sample], count) for name in KERNELS for count in {1, z.shape[1]}]
    best = min(candidates, key=later_error)
    process = conditioned(best, z, y, table.weight)

    def head(points: Tensor) -> tuple[Tensor, Tensor | None]:
        mean, variance = process(points)
        return base.head(points)[0] + mean * scale, variance and variance * scale**2

    scales = dict(zip(base.scaler.names, (best.scales * base.scaler.scale).tolist(), strict=True))
    return Model(base.scaler, head, base.details | {"kernel": best.kernel, "length_scales": scales})


def _likeliest(kernel: str, z: Floats, y: Floats, scale_count: int) -> Hyperparameters:
    gaps = ((z[:, None] - z) ** 2).reshape(-1, z.shape[1])
    gaps = gaps.sum(axis=1, keepdims=True) if scale_count == 1 else gaps

    def cost(logs: Floats) -> tuple[float, Floats]:
        (signal, noise), stretch = np.exp(logs[:2]), np.exp(-2 * logs[2:])
        squared = gaps @ stretch
        shape = computed(KERNELS[kernel], squared)
        slope = (computed(KERNELS[kernel], squared + 1e-6) - shape) / 1e-6
        covariance = signal * shape.reshape(len(y), -1) + noise * np.eye(len(y))
        inverse = np.linalg.inv(covariance)
        solved = inverse @ y
        pull = (inverse - np.outer(solved, solved)).ravel()
        by_scale = -2 * signal * stretch * ((pull * slope) @ gaps)
        gradient = np.array([signal * pull @ shape, noise * pull[:: len(y) + 1].sum(), *by_scale])
        return float(y @ solved + np.linalg.slogdet(covariance)[1]), gradient

    start = np.log([0.7, 0.3, *[np.sqrt(z.shape[1])] * scale_count])
    bounds = np.log([(1e-3, 30), (1e-3, 3), *[(0.2, 100)] * scale_count])
    found = np.exp(minimize(cost, start, jac=True, bounds=bounds, options={"maxfun": SEARCH_STEPS, "ftol": 1e-4}).x)
    return Hyperparameters(kernel, found[2:], *found[:2])
