"""One design's regression, which can be solved under any priors.

    value = unit × floored(Σ b[i] × term[i](x) + Σ h[j] × exp(−|x − centre[j]|² / length_scale²))

The RBF features fade to nothing away from the training data, so that the terms alone extrapolate.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from firmware_bridge.block import Floats
from models.training.data.table import Examples
from models.training.estimators.default.terms import Design, RegressionTerm, Signal, signal_values, term_values
from models.training.estimators.kernels import farthest_points, negative_squared_distance, whitener
from models.training.estimators.robust import robust_fit
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import NumpyBackend, computed

RBF_KIND = "gas: RBF features"
CENTRES = 48  # bounds the cost of serving
LENGTH_SCALE = 1.4  # in units of the axes' joint standard deviation
INCOMPLETE_WEIGHT = 0.5  # of an example in which an input had to be estimated


class RbfFeatures:
    """A squared-exponential kernel at a few of the examples, whitened: a small Gaussian process."""

    def __init__(self, axes: Sequence[Signal]) -> None:
        length_scale = LENGTH_SCALE * np.sqrt(2 * sum(axis.std**2 for axis in axes))
        self._axes = [(axis / length_scale).clipped(axis.low / length_scale, axis.high / length_scale) for axis in axes]
        points = np.column_stack([axis.values for axis in self._axes])
        chosen = farthest_points(points, CENTRES)
        self._centres = points[chosen]
        self.whitener = whitener(computed(self, axes[0].columns[chosen]))

    def __call__(self, columns: Tensor) -> Tensor:
        return negative_squared_distance(signal_values(columns, self._axes), self._centres).op("Exp")


class Regression:
    def __init__(
        self, examples: Examples, scaler: Scaler, design: Design, terms: list[RegressionTerm], is_black: bool
    ) -> None:
        self.terms = terms
        self.unit = design.unit
        self._scaler = scaler
        self._design = design
        self._rbf = RbfFeatures(design.rbf_axes) if is_black and design.rbf_axes else None
        self._x = self.matrix(examples)
        has_gap = np.isnan([examples.x[spec.name] for spec in examples.plain]).any(axis=0)
        self._weight = examples.weight * design.weight * np.where(has_gap, INCOMPLETE_WEIGHT, 1)
        self.floor_width = design.floor_share * max(float(examples.y.mean()) / design.unit, 0.1) if is_black else 0.0

    def matrix(self, examples: Examples) -> Floats:
        """[example, term and then RBF feature]"""
        backend = NumpyBackend(examples.x)
        columns = self._design.columns(self._scaler(backend).z)
        values = backend.value(term_values(columns, self.terms))
        return np.hstack([values, backend.value(self._rbf(columns)) @ self._rbf.whitener]) if self._rbf else values

    def solve(self, y: Floats, prior_stds: Mapping[str, float], narrowing: float = 1.0) -> Floats:
        """The most probable coefficients. One that passes its bound is held there, and the rest are solved again."""
        prior_std = np.full(self._x.shape[1], prior_stds.get(RBF_KIND, 0.0))
        prior_mean = np.zeros(len(prior_std))
        largest = np.full(len(prior_std), np.inf)
        for index, term in enumerate(self.terms):
            prior_std[index] = prior_stds.get(term.kind, 0.0) * (1 if term.is_essential else narrowing)
            prior_mean[index] = term.prior_mean
            largest[index] = term.largest
        while True:
            coefficients = self._most_probable(y / self.unit, prior_mean, prior_std)
            too_large = np.abs(coefficients) > largest
            if not too_large.any():
                return coefficients
            prior_mean[too_large] = np.copysign(largest, coefficients)[too_large]
            prior_std[too_large] = 0

    def value(self, z: Tensor, coefficients: Floats) -> Tensor:
        """In µg/m³."""
        columns = self._design.columns(z)
        count = len(self.terms)
        coefficients = coefficients / self.floor_width if self.floor_width else coefficients * self.unit
        linear = term_values(columns, self.terms) @ coefficients[:count]
        if self._rbf:
            linear = linear + self._rbf(columns) @ (self._rbf.whitener @ coefficients[count:])
        return linear.op("Softplus") * (self.floor_width * self.unit) if self.floor_width else linear

    def _most_probable(self, y: Floats, prior_mean: Floats, prior_std: Floats) -> Floats:
        free = prior_std > 0
        standard_scores = robust_fit(
            self._x[:, free] * prior_std[free],
            y,
            self._weight,
            noise=self._design.noise,
            floor_width=self.floor_width,
            offset=self._x @ prior_mean,
            prior_strength=self._design.prior_strength,
        )
        coefficients = prior_mean.copy()
        coefficients[free] += prior_std[free] * standard_scores
        return coefficients
