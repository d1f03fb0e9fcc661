"""What the Gaussian processes share. Each is served from a fixed number of centres, which bounds its cost."""

from collections.abc import Callable

import numpy as np

from firmware_bridge.block import Floats, Ints
from models.training.onnx.graph import Tensor

JITTER = 1e-3  # also keeps the weights small enough for single precision


def nearness(points: Tensor, centres: Floats) -> Tensor:
    """[N, centre]: minus the squared distance."""
    lengths = points.op("ReduceSumSquare", axes=[1], keepdims=1)
    return points.affine(2 * centres.T, -np.sum(centres**2, axis=1)) - lengths


def spread_out(points: Floats, count: int) -> Ints:
    """Up to `count` rows, from the most central on, each the farthest from those before it."""
    chosen = [np.sum((points - points.mean(axis=0)) ** 2, axis=1).argmin()]
    distance = np.full(len(points), np.inf)
    while len(chosen) < count:
        distance = np.minimum(distance, np.sum((points - points[chosen[-1]]) ** 2, axis=1))
        if distance.max() < 1e-9:
            break
        chosen.append(distance.argmax())
    return np.array(chosen)


def whitener(kernel: Floats) -> Floats:
    """Given the kernel among the centres: what turns kernel values into features with a standard normal prior."""
    return np.linalg.inv(np.linalg.cholesky(kernel + JITTER * np.eye(len(kernel)))).T


def _matern(order: int) -> Callable[[Tensor], Tensor]:
    def kernel(squared: Tensor) -> Tensor:
        r = (squared.op("Max", 1e-12) * order).op("Sqrt")
        decay = (r * -1).op("Exp")
        return decay if order == 1 else decay * (r + 1 if order == 3 else r * r / 3 + r + 1)

    return kernel


# Each as a function of the squared distance, in length scales.
KERNELS: dict[str, Callable[[Tensor], Tensor]] = {
    "squared exponential": lambda squared: (squared * -0.5).op("Exp"),
    "rational quadratic": lambda squared: 1 / (squared.op("Max", 0) * 0.5 + 1),
    "matern 5/2": _matern(5),
    "matern 3/2": _matern(3),
    "exponential": _matern(1),
}
