"""Regression that outliers cannot steer.

    y = floored(offset + design @ b) + noise * scale * t,    t ~ Student's t,    b ~ N(0, 1)

It is solved by iteratively reweighted least squares, in which a residual of r scales has the weight
(dof + 1) / (dof + r²) (Lange, Little and Taylor, "Robust statistical modeling using the t distribution", 1989).
"""

import numpy as np

from firmware_bridge.block import Floats

DEGREES_OF_FREEDOM = 6  # tails heavy enough for outliers, at little cost on normal errors
STEPS = 5  # a fixed number bounds the cost of a fit
FIRST_NOISE_SHARE = 0.15  # of the variance of y, until there are residuals to measure
STDS_PER_MAD = 1.4826  # in a normal distribution


def robust_scale(residuals: Floats) -> float:
    """The standard deviation, if the residuals were normal."""
    return STDS_PER_MAD * float(np.median(np.abs(residuals))) + 1e-9


def robust_fit(
    design: Floats,
    y: Floats,
    weight: Floats,
    noise: Floats | float = 1.0,
    floor_width: float = 0.0,
    offset: Floats | float = 0.0,
    prior_strength: float = 2.0,
) -> Floats:
    """The most probable coefficients. `noise` is each example's error, relative to the usual."""
    weight = weight / weight.mean() / noise**2
    identity = np.eye(design.shape[1])
    least_scale = max(1e-3 * float(np.abs(y).mean()), 1e-4)  # a perfect fit must not switch the prior off

    weighted = design.T * weight
    ridge = FIRST_NOISE_SHARE * y.var() + 1e-9
    coefficients: Floats = np.linalg.solve(weighted @ design + ridge * identity, weighted @ (y - offset))

    for _ in range(STEPS):
        fitted = floored(offset + design @ coefficients, floor_width)
        floor_slope = -np.expm1(-fitted / floor_width) if floor_width else 1.0
        residuals = y - fitted
        scale = max(robust_scale(residuals / noise), least_scale)
        robust_weight = weight * (DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + (residuals / noise / scale) ** 2)
        weighted = design.T * (robust_weight * floor_slope)
        ridge = prior_strength * scale**2
        curvature = (weighted * floor_slope) @ design + ridge * identity
        gradient = weighted @ residuals - ridge * coefficients
        coefficients = coefficients + np.linalg.solve(curvature, gradient)
    return coefficients


def floored(linear: Floats, width: float) -> Floats:
    """Softplus bends towards zero, over about `width`, where a line would go below. A width of 0 leaves the line."""
    if not width:
        return linear
    bent: Floats = width * np.logaddexp(0, linear / width)
    return bent
