"""Regression that outliers cannot steer: Student's t noise and a standard normal prior, by reweighted least squares."""

import numpy as np

from firmware_bridge.block import Floats

DEGREES_OF_FREEDOM, STEPS = 6, 5
PRIOR_STRENGTH = 2.0  # one hour's error resembles the next one's, so each counts for less


def robust_scale(residuals: Floats) -> float:
    """The standard deviation, if the residuals were normal."""
    return 1.4826 * float(np.median(np.abs(residuals))) + 1e-9


def robust_fit(
    design: Floats,
    y: Floats,
    weight: Floats,
    noise: Floats | float = 1.0,
    bend: float = 0.0,
    offset: Floats | float = 0.0,
) -> Floats:
    """The most probable b in `y = floored(offset + design @ b, bend)`. `noise` is each example's relative error."""
    weight = weight / weight.mean() / noise**2
    identity = np.eye(design.shape[1])
    weighted = design.T * weight
    b: Floats = np.linalg.solve(weighted @ design + (0.15 * y.var() + 1e-9) * identity, weighted @ (y - offset))
    for _ in range(STEPS):
        fitted = floored(offset + design @ b, bend)
        slope = -np.expm1(-fitted / bend) if bend else 1.0
        scale = max(robust_scale((y - fitted) / noise), 1e-3 * float(np.abs(y).mean()), 1e-4)
        trust = weight * (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + ((y - fitted) / noise / scale) ** 2)
        weighted, decay = design.T * (trust * slope), PRIOR_STRENGTH * scale**2
        b = b + np.linalg.solve((weighted * slope) @ design + decay * identity, weighted @ (y - fitted) - decay * b)
    return b


def floored(linear: Floats, bend: float) -> Floats:
    """Bends towards zero, over about `bend`, where a line would go below it; a bend of 0 leaves the line."""
    return bend * np.logaddexp(0, linear / bend) if bend else linear
