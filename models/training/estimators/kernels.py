"""What the Gaussian processes share. Each is served from a fixed number of centres, which bounds its cost.

The kernels are those of Rasmussen and Williams, "Gaussian Processes for Machine Learning" (2006), section 4.2.
"""

from collections.abc import Callable

import numpy as np

from firmware_bridge.block import Floats, Ints
from models.training.onnx.graph import Tensor

JITTER = 1e-3  # makes a kernel matrix invertible, and keeps the weights small enough for single precision

Kernel = Callable[[Tensor], Tensor]  # a function of d², the squared distance in length scales


def negative_squared_distance(points: Tensor, centres: Floats) -> Tensor:
    """[N, centre]: -|p - c|², written as 2 p·c - |c|² - |p|² so that it takes three nodes."""
    squared_lengths = points.op("ReduceSumSquare", axes=[1], keepdims=1)
    return points.affine(2 * centres.T, -np.sum(centres**2, axis=1)) - squared_lengths


def farthest_points(points: Floats, count: int) -> Ints:
    """Up to `count` rows, from the most central on, each the farthest from those before it."""
    from_middle = np.sum((points - points.mean(axis=0)) ** 2, axis=1)
    chosen = [from_middle.argmin()]
    from_chosen = np.full(len(points), np.inf)
    while len(chosen) < count:
        from_newest = np.sum((points - points[chosen[-1]]) ** 2, axis=1)
        from_chosen = np.minimum(from_chosen, from_newest)
        if from_chosen.max() < 1e-9:
            break
        chosen.append(from_chosen.argmax())
    return np.array(chosen)


def whitener(among_centres: Floats) -> Floats:
    """The matrix that turns kernel values into features whose coefficients have a standard normal prior."""
    root = np.linalg.cholesky(among_centres + JITTER * np.eye(len(among_centres)))
    return np.linalg.inv(root).T


def _squared_exponential(squared: Tensor) -> Tensor:
    """exp(-d² / 2)"""
    return (squared * -0.5).op("Exp")


def _rational_quadratic(squared: Tensor) -> Tensor:
    """1 / (1 + d² / 2)"""
    return 1 / (squared.op("Max", 0) * 0.5 + 1)


def _matern(twice_nu: int) -> Kernel:
    """exp(-r) times 1, 1 + r or 1 + r + r²/3, for nu of 1/2, 3/2 or 5/2, where r = sqrt(2 nu) d."""

    def kernel(squared: Tensor) -> Tensor:
        r = (squared.op("Max", 1e-12) * twice_nu).op("Sqrt")
        decay = (r * -1).op("Exp")
        if twice_nu == 1:
            return decay
        if twice_nu == 3:
            return decay * (r + 1)
        return decay * (r * r / 3 + r + 1)

    return kernel


KERNELS: dict[str, Kernel] = {
    "squared exponential": _squared_exponential,
    "rational quadratic": _rational_quadratic,
    "matern 5/2": _matern(5),
    "matern 3/2": _matern(3),
    "exponential": _matern(1),
}
