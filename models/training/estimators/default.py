"""The default pair of boxes, which is this project's own design.

    white = unit * sum(b[i] * term[i](x))
    black = unit * softplus(sum(b[i] * term[i](x)) + sum(h[j] * exp(-|x - centre[j]|² / length_scale²)))

The white box is a robust line with the physical priors in `priors`. The black box adds the sensor's curvature, its
recent past and RBF features, which fade to nothing away from the training data. It is fitted whole and with each group
of terms left out, and the fits are averaged by how well each foretold later periods. They share their terms, so the
average costs no more to serve than one fit.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Floats
from models.training.data.table import Examples
from models.training.estimators import terms
from models.training.estimators.kernels import farthest_points, negative_squared_distance, whitener
from models.training.estimators.model import Model
from models.training.estimators.priors import priors_for
from models.training.estimators.robust import floored, robust_fit
from models.training.estimators.scaler import Scaler
from models.training.estimators.terms import ALWAYS_KEPT, Prior
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import computed

CENTRES = 56  # bounds the cost of serving
LENGTH_SCALE = 1.4  # in units of the inputs' joint standard deviation
VALIDATION_CUTS = (0.5, 0.75)  # each of the last two quarters is foretold from all that came before it
SHARPNESS = 10  # a fit's share of the average goes as its error to the power of minus this
# A few weeks are weak evidence on other seasons, so a fit that lacks a group must be some 20 % better to take the lead.
HEAD_START = 8.0
LEAST_SHARE = 0.05  # a fit with less is not worth solving
INCOMPLETE_WEIGHT = 0.5  # of an example in which an input had to be estimated


def fit_robust(examples: Examples) -> Model:
    scaler = Scaler(examples, examples.plain)
    priors = priors_for(examples, scaler)
    line = priors.white_terms
    regression = RobustRegression(
        x=computed(lambda z: terms.design(z, line), scaler.z),
        y=examples.y / priors.unit,
        weight=_weights(examples),
        noise=priors.noise,
        prior_mean=np.array([term.prior.prior_mean for term in line], float),
    )
    prior_std = np.array([term.prior.prior_std for term in line], float)
    coefficients = regression.solve(prior_std) * priors.unit

    def head(z: Tensor) -> tuple[Tensor, None]:
        return terms.design(z, line) @ coefficients, None

    return Model(scaler, head, {"coefficients": terms.on_inputs(line, coefficients)})


def fit_ensemble(examples: Examples) -> Model:
    scaler = Scaler(examples, (*examples.plain, *examples.extra))
    priors = priors_for(examples, scaler)
    named_terms = priors.white_terms + priors.further_terms
    rbf = RbfFeatures(priors.rbf_axes, scaler.z)

    term_columns = computed(lambda z: terms.design(z, named_terms), scaler.z)
    rbf_columns = computed(rbf, scaler.z) @ rbf.whitener
    column_priors = [term.prior for term in named_terms]
    column_priors += [Prior(group="process", prior_std=priors.rbf_prior_std)] * len(rbf.centres)

    y = examples.y / priors.unit
    floor_width = priors.floor_share * max(float(y.mean()), 0.1)
    regression = RobustRegression(
        x=np.hstack([term_columns, rbf_columns]),
        y=y,
        weight=_weights(examples),
        noise=priors.noise,
        prior_mean=np.array([prior.prior_mean for prior in column_priors], float),
        floor_width=floor_width,
    )

    candidates = _candidates(column_priors)
    shares = _shares(regression, candidates, examples)
    solutions = [regression.solve(candidates[name]) for name in shares]
    coefficients = np.average(solutions, axis=0, weights=list(shares.values())) / floor_width
    slopes = coefficients[: len(named_terms)]
    heights = rbf.whitener @ coefficients[len(named_terms) :]

    def head(z: Tensor) -> tuple[Tensor, None]:
        linear = terms.design(z, named_terms) @ slopes + rbf(z) @ heights
        return linear.op("Softplus") * (floor_width * priors.unit), None

    return Model(scaler, head, {"shares": {name: round(share, 2) for name, share in shares.items()}})


@dataclass(frozen=True)
class RobustRegression:
    """`y = floored(x @ coefficients, floor_width)`, to be solved under several priors and on several periods."""

    x: Floats
    y: Floats
    weight: Floats
    noise: Floats
    prior_mean: Floats
    floor_width: float = 0.0

    def solve(self, prior_std: Floats, rows: slice = slice(None)) -> Floats:
        """The most probable coefficients. One whose prior_std is 0 stays at its prior mean."""
        x = self.x[rows]
        free = prior_std > 0
        standard_scores = robust_fit(
            x[:, free] * prior_std[free],
            self.y[rows],
            self.weight[rows],
            noise=self.noise[rows],
            floor_width=self.floor_width,
            offset=x @ self.prior_mean,
        )
        coefficients = self.prior_mean.copy()
        coefficients[free] += prior_std[free] * standard_scores
        return coefficients

    def absolute_error(self, coefficients: Floats, rows: slice) -> float:
        predicted = floored(self.x[rows] @ coefficients, self.floor_width)
        return float(self.weight[rows] @ np.abs(predicted - self.y[rows]))


class RbfFeatures:
    """A squared-exponential kernel at a few of the examples. With its whitener, it is a small Gaussian process."""

    def __init__(self, axes: Sequence[terms.Signal], z: Floats) -> None:
        length_scale = LENGTH_SCALE * np.sqrt(2 * sum(axis.std**2 for axis in axes))
        self.projection: Floats = np.column_stack([axis.weights for axis in axes]) / length_scale
        points = z @ self.projection
        chosen = farthest_points(points, CENTRES)
        self.centres = points[chosen]
        self.whitener = whitener(computed(self, z[chosen]))

    def __call__(self, z: Tensor) -> Tensor:
        return negative_squared_distance(z @ self.projection, self.centres).op("Exp")


def _candidates(column_priors: list[Prior]) -> dict[str, Floats]:
    """Each column's prior_std in the whole model, and in each model that leaves out one group."""
    prior_std = np.array([prior.prior_std for prior in column_priors], float)
    groups = np.array([prior.group for prior in column_priors])
    candidates = {"all": prior_std}
    for group in dict.fromkeys(groups):
        if group != ALWAYS_KEPT:
            candidates[f"without {group}"] = np.where(groups == group, 0, prior_std)
    return candidates


def _shares(regression: RobustRegression, candidates: dict[str, Floats], examples: Examples) -> dict[str, float]:
    """The weight in the average of each candidate that earns one. The whole model comes first."""
    splits = examples.forward_splits(VALIDATION_CUTS)

    def later_error(prior_std: Floats) -> float:
        return sum(regression.absolute_error(regression.solve(prior_std, earlier), later) for earlier, later in splits)

    errors = 1e-9 + np.array([later_error(prior_std) for prior_std in candidates.values()])
    merit = (errors.min() / errors) ** SHARPNESS
    merit[0] *= HEAD_START
    merit[merit < LEAST_SHARE * merit.sum()] = 0
    shares = merit / merit.sum()
    return {name: float(share) for name, share in zip(candidates, shares, strict=True) if share}


def _weights(examples: Examples) -> Floats:
    has_gap = np.isnan([examples.x[spec.name] for spec in examples.plain]).any(axis=0)
    return examples.weight * np.where(has_gap, INCOMPLETE_WEIGHT, 1)
