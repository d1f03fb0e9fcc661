"""The black boxes of Zaidan et al. (2023): one hidden layer, fitted by Levenberg-Marquardt.

    y = output_weights · tanh(hidden_weights z + hidden_biases) + output_bias

The plain network stops when the last fifth of the data stops improving. The Bayesian one has a Gaussian prior whose
strength the evidence sets, and the Laplace posterior of its output layer gives a variance.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats
from models.training.data.table import Examples
from models.training.estimators.model import Model
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor

HIDDEN = 8  # units; a few weeks of hours cannot determine many more
MOST_STEPS = 60  # bounds the cost of a fit
PATIENCE = 6  # steps without a better validation error, after which the plain network stops
LEAST_DECAY = 1e-4  # keeps noiseless data from making the curvature singular
STEPS_BEFORE_EVIDENCE = 5  # the evidence means little far from a minimum
MOST_DAMPING = 1e9  # a step damped this much goes nowhere
MOST_AUTOCORRELATION = 0.8  # so that at least every ninth example counts
OUTPUT_LAYER = slice(-HIDDEN - 1, None)  # of the vector of all weights


class DenseLayer(NamedTuple):
    weights: Floats
    bias: Floats


class DescentStep(NamedTuple):
    weights: Floats  # all of the network's, as one vector
    precision: Floats  # of their posterior


def fit_ann(examples: Examples) -> Model:
    scaler = Scaler(examples, examples.plain)
    earlier, later = examples.forward_split()
    y = _standardised(examples.y)
    tried = []
    errors = []
    for step in _descend(scaler.z[earlier], y[earlier], examples.weight[earlier], bayesian=False):
        predicted, _ = _forward(step.weights, scaler.z[later])
        tried.append(step.weights)
        errors.append(np.mean((predicted - y[later]) ** 2))
        steps_since_best = len(errors) - 1 - np.argmin(errors)
        if steps_since_best >= PATIENCE:
            break
    return _model(examples, scaler, tried[np.argmin(errors)], None)


def fit_bnn(examples: Examples) -> Model:
    scaler = Scaler(examples, examples.plain)
    *_, last = _descend(scaler.z, _standardised(examples.y), examples.weight, bayesian=True)
    precision_root = np.linalg.cholesky(last.precision[OUTPUT_LAYER, OUTPUT_LAYER])
    return _model(examples, scaler, last.weights, np.linalg.inv(precision_root).T)


def _descend(z: Floats, y: Floats, weight: Floats, bayesian: bool) -> Iterator[DescentStep]:
    """Minimises |residuals|² + decay |weights|². If `bayesian`, the evidence sets the decay (MacKay, 1992)."""
    root_weight = np.sqrt(weight / weight.mean())
    weights = np.random.default_rng(0).normal(0, 0.3, (z.shape[1] + 2) * HIDDEN + 1)
    identity = np.eye(len(weights))
    decay = 1.0 if bayesian else LEAST_DECAY
    damping = 1.0

    def cost(candidate: Floats) -> float:
        output, _ = _forward(candidate, z)
        return float(np.sum((root_weight * (y - output)) ** 2) + decay * candidate @ candidate)

    for step in range(MOST_STEPS):
        output, hidden = _forward(weights, z)
        residuals = root_weight * (y - output)
        jacobian = root_weight[:, None] * _jacobian(weights, z, hidden)
        curvature = jacobian.T @ jacobian

        determined = len(weights) - decay * np.trace(np.linalg.inv(curvature + decay * identity))
        noise = residuals @ residuals / max(len(y) - determined, 1) + 1e-12
        if bayesian and step >= STEPS_BEFORE_EVIDENCE:
            noise *= _redundancy(residuals)
            decay = max(noise * determined / (weights @ weights + 1e-12), LEAST_DECAY)

        gradient = jacobian.T @ residuals - decay * weights
        cost_before = cost(weights)
        while damping <= MOST_DAMPING:
            trial = weights + np.linalg.solve(curvature + (decay + damping) * identity, gradient)
            if not cost(trial) > cost_before:
                break
            damping *= 5
        weights = trial
        damping /= 3
        yield DescentStep(weights, (curvature + decay * identity) / noise)
        if damping > MOST_DAMPING / 10:
            return


def _redundancy(residuals: Floats) -> float:
    """How many examples in a row tell as much as an independent one. Without it the evidence fits the weather."""
    autocorrelation = residuals[1:] @ residuals[:-1] / (residuals @ residuals + 1e-18)
    autocorrelation = np.clip(autocorrelation, 0, MOST_AUTOCORRELATION)
    return float((1 + autocorrelation) / (1 - autocorrelation))


def _layers(weights: Floats) -> tuple[DenseLayer, DenseLayer]:
    """The hidden layer and the output layer. In the vector, each one's bias follows its weights."""
    inner = weights[: OUTPUT_LAYER.start].reshape(-1, HIDDEN)
    outer = weights[OUTPUT_LAYER]
    return DenseLayer(inner[:-1], inner[-1]), DenseLayer(outer[:-1], outer[-1])


def _forward(weights: Floats, z: Floats) -> tuple[Floats, Floats]:
    """The output, and the hidden units' values."""
    inner, outer = _layers(weights)
    hidden = np.tanh(z @ inner.weights + inner.bias)
    return hidden @ outer.weights + outer.bias, hidden


def _jacobian(weights: Floats, z: Floats, hidden: Floats) -> Floats:
    """[example, weight]: the derivative of the output."""
    _, outer = _layers(weights)
    ones = np.ones((len(z), 1))
    by_activation = (1 - hidden**2) * outer.weights
    by_inner = np.hstack([z, ones])[:, :, None] * by_activation[:, None]
    return np.hstack([by_inner.reshape(len(z), -1), hidden, ones])


def _standardised(y: Floats) -> Floats:
    standardised: Floats = (y - y.mean()) / (y.std() or 1)
    return standardised


def _model(examples: Examples, scaler: Scaler, weights: Floats, covariance_root: Floats | None) -> Model:
    inner, outer = _layers(weights)
    y_mean = examples.y.mean()
    y_std = examples.y.std() or 1

    def head(z: Tensor) -> tuple[Tensor, Tensor | None]:
        hidden = z.affine(inner.weights, inner.bias).op("Tanh")
        variance = None
        if covariance_root is not None:
            root = covariance_root * y_std
            variance = hidden.affine(root[:-1], root[-1]).squared_length()
        mean = hidden @ (outer.weights * y_std) + (outer.bias * y_std + y_mean)
        return mean, variance

    return Model(scaler, head, {"hidden_units": HIDDEN})
