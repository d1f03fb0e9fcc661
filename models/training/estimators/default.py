"""The default pair.

The white box is a robust line with physical priors. The black box adds the sensor's curvature, its recent past and a
small Gaussian process, which fades to nothing away from the training data. It is fitted whole and with each group of
terms left out, and the fits are averaged by how well each foretold later periods. They share their terms, so the
average costs no more to serve than one fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Floats
from models.training.data.table import Examples
from models.training.estimators import terms
from models.training.estimators.kernels import nearness, spread_out, whitener
from models.training.estimators.model import Model
from models.training.estimators.priors import priors_for
from models.training.estimators.robust import floored, robust_fit
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import computed

CENTRES, LENGTH_SCALE = 56, 1.4  # the latter in units of the inputs' joint spread
CUTS = (0.5, 0.75)
# A few weeks are weak evidence on other seasons, so a fit that lacks a group must be some 20 % better to take the lead.
HEAD_START, SHARPNESS, LEAST_SHARE = 8.0, 10, 0.05
INCOMPLETE_WEIGHT = 0.5


def fit_robust(table: Examples) -> Model:
    scaler = Scaler(table, table.plain)
    believed = priors_for(table, scaler)
    x = computed(lambda z: terms.design(z, believed.line), scaler.z)
    doubt, expected = np.array([(term.doubt, term.expected) for term in believed.line]).T
    problem = Problem(x, table.y / believed.unit, _weight(table), believed.noise, expected)
    coefficients = problem.solved(doubt) * believed.unit
    details = {"coefficients": terms.on_inputs(believed.line, coefficients)}
    return Model(scaler, lambda z: (terms.design(z, believed.line) @ coefficients, None), details)


def fit_ensemble(table: Examples) -> Model:
    scaler = Scaler(table, (*table.plain, *table.extra))
    believed = priors_for(table, scaler)
    named, bumps = believed.line + believed.more, RbfFeatures(believed.axes, scaler.z)
    x = np.hstack([computed(lambda z: terms.design(z, named), scaler.z), computed(bumps, scaler.z) @ bumps.whitener])
    count = len(bumps.centres)
    groups = np.array([term.group for term in named] + ["process"] * count)
    doubt, expected = np.array([(term.doubt, term.expected) for term in named] + [(believed.bending, 0)] * count).T
    y = table.y / believed.unit
    bend = believed.floor * max(float(y.mean()), 0.1)
    problem = Problem(x, y, _weight(table), believed.noise, expected, bend)

    fits = {"all": doubt} | {f"without {g}": doubt * (groups != g) for g in dict.fromkeys(groups) if g != "line"}
    shares = _shares(problem, fits, table)
    b = np.average([problem.solved(fits[name]) for name in shares], 0, list(shares.values())) / bend
    slopes, heights = b[: len(named)], bumps.whitener @ b[len(named) :]

    def head(z: Tensor) -> tuple[Tensor, None]:
        return (terms.design(z, named) @ slopes + bumps(z) @ heights).op("Softplus") * (bend * believed.unit), None

    return Model(scaler, head, {"shares": {name: round(share, 2) for name, share in shares.items()}})


@dataclass(frozen=True)
class Problem:
    x: Floats
    y: Floats
    weight: Floats
    noise: Floats
    expected: Floats
    bend: float = 0.0

    def solved(self, doubt: Floats, rows: slice = slice(None)) -> Floats:
        """The coefficients under a prior of these widths."""
        x, free = self.x[rows], doubt > 0
        b = self.expected.copy()
        b[free] += doubt[free] * robust_fit(
            x[:, free] * doubt[free], self.y[rows], self.weight[rows], self.noise[rows], self.bend, x @ self.expected
        )
        return b

    def error(self, b: Floats, rows: slice) -> float:
        return float(self.weight[rows] @ np.abs(floored(self.x[rows] @ b, self.bend) - self.y[rows]))


class RbfFeatures:
    """A squared-exponential kernel at a few of the examples."""

    def __init__(self, axes: Sequence[terms.Signal], z: Floats) -> None:
        reach = LENGTH_SCALE * np.sqrt(2 * sum(axis.spread**2 for axis in axes))
        self.weights: Floats = np.column_stack([axis.weights for axis in axes]) / reach
        points = z @ self.weights
        chosen = spread_out(points, CENTRES)
        self.centres = points[chosen]
        self.whitener = whitener(computed(self, z[chosen]))

    def __call__(self, z: Tensor) -> Tensor:
        return nearness(z @ self.weights, self.centres).op("Exp")


def _shares(problem: Problem, fits: dict[str, Floats], table: Examples) -> dict[str, float]:
    splits = table.forward_splits(CUTS)
    errors = 1e-9 + np.array(
        [sum(problem.error(problem.solved(doubt, past), later) for past, later in splits) for doubt in fits.values()]
    )
    merit = (errors.min() / errors) ** SHARPNESS
    merit[0] *= HEAD_START
    merit[merit < LEAST_SHARE * merit.sum()] = 0
    return {name: float(share) for name, share in zip(fits, merit / merit.sum(), strict=True) if share}


def _weight(table: Examples) -> Floats:
    complete = ~np.isnan([table.x[spec.name] for spec in table.plain]).any(axis=0)
    return table.weight * np.where(complete, 1, INCOMPLETE_WEIGHT)
