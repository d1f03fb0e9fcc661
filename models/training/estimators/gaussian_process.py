"""Liu et al.'s PCR-GPR (2025): a Gaussian process on the residuals of principal component regression, or of a constant.

    y = base(z) + f(z) + noise,    f ~ GP(0, signal * kernel(|z - z'|² / length_scales²))

As in the paper, the kernel is searched for, with one length scale or one for each input. The marginal likelihood sets
each candidate's scales and noise; the error on later time chooses among them, because a shuffled cross-validation
rewards remembering the neighbouring hour.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from firmware_bridge.block import Floats
from models.training.data.table import Examples
from models.training.estimators.kernels import KERNELS, farthest_points, negative_squared_distance, whitener
from models.training.estimators.linear import Line, fit_pcr
from models.training.estimators.model import Head, Model
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import computed

CENTRES = 256  # bounds the cost of serving
SEARCH_EXAMPLES = 300  # the likelihood's cost grows with the cube of their number
SEARCH_STEPS = 25  # evaluations of the likelihood for each candidate
DERIVATIVE_STEP = 1e-6  # in squared distance


class SearchRange(NamedTuple):
    low: float
    high: float


SIGNAL_RANGE = SearchRange(1e-3, 30)
NOISE_RANGE = SearchRange(1e-3, 3)
LENGTH_SCALE_RANGE = SearchRange(0.2, 100)  # in standard deviations of an input


@dataclass(frozen=True)
class Hyperparameters:
    kernel: str
    length_scales: Floats  # one, or one for each input
    signal: float  # a variance, as a share of the residuals'
    noise: float  # likewise


def fit_gpr(examples: Examples) -> Model:
    scaler = Scaler(examples, examples.plain)
    constant = Line(float(examples.y.mean()), np.zeros(len(scaler.names)))
    return _on_residuals(examples, Model(scaler, constant))


def fit_pcr_gpr(examples: Examples) -> Model:
    return _on_residuals(examples, fit_pcr(examples))


def conditioned(settings: Hyperparameters, z: Floats, y: Floats, weight: Floats) -> Head:
    """The process given all these examples, projected on a few of them (FITC; Snelson and Ghahramani, 2006)."""
    chosen = farthest_points(z / settings.length_scales, CENTRES)
    centres = z[chosen] / settings.length_scales
    identity = np.eye(len(chosen))

    def kernel(points: Tensor) -> Tensor:
        squared = -1 * negative_squared_distance(points / settings.length_scales, centres)
        return KERNELS[settings.kernel](squared)

    kernel_values = computed(kernel, z)
    whitening = whitener(kernel_values[chosen])
    features = kernel_values @ whitening

    # What the centres cannot express counts as noise.
    unexplained = (1 - np.sum(features**2, axis=1)).clip(0)
    noise = settings.noise / settings.signal * weight.mean() / weight + unexplained
    weighted = features.T / noise
    covariance = np.linalg.inv(weighted @ features + identity)
    heights = whitening @ covariance @ weighted @ y

    # The data takes this much off the prior's variance along each axis.
    reductions, axes = np.linalg.eigh(identity - covariance)
    reduction_root = whitening @ axes * np.sqrt(reductions.clip(0))

    def head(points: Tensor) -> tuple[Tensor, Tensor]:
        at_centres = kernel(points)
        mean = at_centres @ heights
        share_left = 1 - (at_centres @ reduction_root).squared_length()
        return mean, share_left.op("Max", 0) * settings.signal

    return head


def _on_residuals(examples: Examples, base: Model) -> Model:
    residuals = examples.y - base.predict(examples)
    scale = float(residuals.std()) or 1.0
    y = residuals / scale
    best = _best_on_later_time(examples, base.scaler.z, y)
    process = conditioned(best, base.scaler.z, y, examples.weight)

    def head(points: Tensor) -> tuple[Tensor, Tensor | None]:
        mean, variance = process(points)
        base_mean, _ = base.head(points)
        return base_mean + mean * scale, variance and variance * scale**2

    in_own_units = (best.length_scales * base.scaler.scale).tolist()
    length_scales = dict(zip(base.scaler.names, in_own_units, strict=True))
    return Model(base.scaler, head, base.details | {"kernel": best.kernel, "length_scales": length_scales})


def _best_on_later_time(examples: Examples, z: Floats, y: Floats) -> Hyperparameters:
    earlier, later = examples.forward_split()

    def later_error(settings: Hyperparameters) -> float:
        process = conditioned(settings, z[earlier], y[earlier], examples.weight[earlier])
        predicted = computed(lambda points: process(points)[0], z[later])
        return float(np.abs(predicted - y[later]).mean())

    sample = np.unique(np.linspace(0, earlier.stop - 1, SEARCH_EXAMPLES).astype(int))
    scale_counts = {1, z.shape[1]}
    candidates = [_likeliest(name, z[sample], y[sample], count) for name in KERNELS for count in scale_counts]
    return min(candidates, key=later_error)


def _likeliest(kernel: str, z: Floats, y: Floats, scale_count: int) -> Hyperparameters:
    """Minimises y' K⁻¹ y + log det K over the logarithms of the signal, the noise and the length scales."""
    squared_gaps = ((z[:, None] - z) ** 2).reshape(-1, z.shape[1])  # [pair, input]
    if scale_count == 1:
        squared_gaps = squared_gaps.sum(axis=1, keepdims=True)

    def cost_and_gradient(logs: Floats) -> tuple[float, Floats]:
        signal, noise = np.exp(logs[:2])
        inverse_squared_scales = np.exp(-2 * logs[2:])
        squared = squared_gaps @ inverse_squared_scales
        correlation = computed(KERNELS[kernel], squared)
        slope = (computed(KERNELS[kernel], squared + DERIVATIVE_STEP) - correlation) / DERIVATIVE_STEP

        covariance = signal * correlation.reshape(len(y), -1) + noise * np.eye(len(y))
        inverse = np.linalg.inv(covariance)
        solved = inverse @ y
        cost = float(y @ solved + np.linalg.slogdet(covariance).logabsdet)

        by_covariance = (inverse - np.outer(solved, solved)).ravel()
        diagonal = by_covariance[:: len(y) + 1]
        by_signal = signal * by_covariance @ correlation
        by_noise = noise * diagonal.sum()
        by_scale = -2 * signal * inverse_squared_scales * ((by_covariance * slope) @ squared_gaps)
        return cost, np.array([by_signal, by_noise, *by_scale])

    first = Hyperparameters(kernel, np.full(scale_count, np.sqrt(z.shape[1])), signal=0.7, noise=0.3)
    result = minimize(
        cost_and_gradient,
        np.log([first.signal, first.noise, *first.length_scales]),
        jac=True,
        bounds=np.log([SIGNAL_RANGE, NOISE_RANGE, *[LENGTH_SCALE_RANGE] * scale_count]),
        options={"maxfun": SEARCH_STEPS, "ftol": 1e-4},
    )
    signal, noise, *length_scales = np.exp(result.x)
    return Hyperparameters(kernel, np.array(length_scales), signal, noise)
