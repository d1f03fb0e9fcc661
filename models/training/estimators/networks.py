"""Zaidan et al.'s black boxes: one hidden layer, fitted by Levenberg-Marquardt.

The plain network stops when the last fifth of the data stops improving. The Bayesian one has a Gaussian prior whose
strength the evidence sets, and the Laplace posterior of its output layer gives a variance.
"""

from collections.abc import Iterator

import numpy as np

from firmware_bridge.block import Floats
from models.training.data.table import Examples
from models.training.estimators.model import Model
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor

HIDDEN, STEPS, PATIENCE = 8, 60, 6
LEAST_DECAY = 1e-4  # keeps noiseless data from making the curvature singular


def fit_ann(table: Examples) -> Model:
    scaler = Scaler(table, table.plain)
    ((earlier, later),) = table.forward_splits((0.8,))
    y, errors, steps = _standard(table.y), [], []
    for weights, _ in _descend(scaler.z[earlier], y[earlier], table.weight[earlier], bayesian=False):
        steps.append(weights)
        errors.append(np.mean((_forward(weights, scaler.z[later])[0] - y[later]) ** 2))
        if len(errors) - 1 - np.argmin(errors) >= PATIENCE:
            break
    return _model(table, scaler, steps[np.argmin(errors)], None)


def fit_bnn(table: Examples) -> Model:
    scaler = Scaler(table, table.plain)
    *_, (weights, precision) = _descend(scaler.z, _standard(table.y), table.weight, bayesian=True)
    outer = slice(-HIDDEN - 1, None)
    return _model(table, scaler, weights, np.linalg.inv(np.linalg.cholesky(precision[outer, outer])).T)


def _descend(z: Floats, y: Floats, weight: Floats, bayesian: bool) -> Iterator[tuple[Floats, Floats]]:
    """The weights after each step, with their posterior precision."""
    root = np.sqrt(weight / weight.mean())
    weights = np.random.default_rng(0).normal(0, 0.3, (z.shape[1] + 2) * HIDDEN + 1)
    identity, decay, damping = np.eye(len(weights)), 1.0 if bayesian else LEAST_DECAY, 1.0

    def cost(candidate: Floats) -> float:
        return float(np.sum((root * (y - _forward(candidate, z)[0])) ** 2) + decay * candidate @ candidate)

    for step in range(STEPS):
        output, hidden = _forward(weights, z)
        residual, jacobian = root * (y - output), root[:, None] * _jacobian(weights, z, hidden)
        curvature = jacobian.T @ jacobian
        determined = len(weights) - decay * np.trace(np.linalg.inv(curvature + decay * identity))
        noise = residual @ residual / max(len(y) - determined, 1) + 1e-12
        if bayesian and step >= 5:  # the evidence means little far from a minimum
            noise *= _redundancy(residual)
            decay = max(noise * determined / (weights @ weights + 1e-12), LEAST_DECAY)
        gradient, before = jacobian.T @ residual - decay * weights, cost(weights)
        while cost(trial := weights + np.linalg.solve(curvature + (decay + damping) * identity, gradient)) > before:
            if (damping := damping * 5) > 1e9:
                break
        weights, damping = trial, damping / 3
        yield weights, (curvature + decay * identity) / noise
        if damping > 1e8:
            return


def _redundancy(residual: Floats) -> float:
    """How many examples in a row tell as much as an independent one. Without it the evidence fits the weather."""
    likeness = np.clip(residual[1:] @ residual[:-1] / (residual @ residual + 1e-18), 0, 0.8)
    return float((1 + likeness) / (1 - likeness))


def _layers(weights: Floats) -> tuple[Floats, Floats]:
    """Each with its bias last."""
    return weights[: -HIDDEN - 1].reshape(-1, HIDDEN), weights[-HIDDEN - 1 :]


def _forward(weights: Floats, z: Floats) -> tuple[Floats, Floats]:
    inner, outer = _layers(weights)
    hidden = np.tanh(z @ inner[:-1] + inner[-1])
    return hidden @ outer[:-1] + outer[-1], hidden


def _jacobian(weights: Floats, z: Floats, hidden: Floats) -> Floats:
    ones, slopes = np.ones((len(z), 1)), (1 - hidden**2) * _layers(weights)[1][:-1]
    return np.hstack([(np.hstack([z, ones])[:, :, None] * slopes[:, None]).reshape(len(z), -1), hidden, ones])


def _standard(y: Floats) -> Floats:
    standard: Floats = (y - y.mean()) / (y.std() or 1)
    return standard


def _model(table: Examples, scaler: Scaler, weights: Floats, root: Floats | None) -> Model:
    (inner, outer), level, scale = _layers(weights), table.y.mean(), table.y.std() or 1

    def head(z: Tensor) -> tuple[Tensor, Tensor | None]:
        hidden = z.affine(inner[:-1], inner[-1]).op("Tanh")
        variance = None if root is None else hidden.affine(root[:-1] * scale, root[-1] * scale).squared_length()
        return hidden @ (outer[:-1] * scale) + (outer[-1] * scale + level), variance

    return Model(scaler, head, {"hidden_units": HIDDEN})
