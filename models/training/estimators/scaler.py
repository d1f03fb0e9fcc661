"""The first layer of every box: named inputs become one standardised matrix without gaps.

A current value is a column as it is. A mean from the past becomes the change since then, so that a cold start reads as
"no change". A missing current value is estimated from the others, within the range that it had in training.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Floats, Mask
from firmware_bridge.fields import WEATHER
from models.calibration.manifest import Input
from models.training.data.table import Examples
from models.training.onnx.graph import Graph, Tensor
from models.training.onnx.numpy_backend import NumpyBackend

RIDGE = 0.01  # keeps the estimate of a missing input steady when the others are nearly collinear


@dataclass(frozen=True)
class Scaled:
    z: Tensor  # [N, column]
    gaps: Tensor  # true where z was estimated


class Scaler:
    """z = (column - centre) / scale, fitted on the examples. `z` holds their own matrix."""

    def __init__(self, examples: Examples, inputs: Sequence[Input]) -> None:
        self.inputs = sorted(inputs, key=lambda spec: spec.span_s > 0)
        self.names = [spec.name for spec in self.inputs]
        self.current = np.array([not spec.span_s for spec in self.inputs])

        graph = NumpyBackend(examples.x)
        raw = np.ma.masked_invalid(graph.value(self._columns(graph)))
        self.centre: Floats = np.where(self.current, raw.mean(axis=0).filled(0), 0)
        std = raw.std(axis=0).filled(0)
        varies = std > 1e-6 * np.abs(self.centre)
        self.scale: Floats = np.where(varies, std, 1)

        z = ((raw - self.centre) / self.scale).filled(0)
        self.low, self.high = np.percentile(z, [0.5, 99.5], axis=0)
        required = np.array([not spec.optional for spec in self.inputs])
        # Smoke says nothing of the weather, though in training damp air may have gone with high readings.
        tells = np.array([not name.startswith("pm") for name in self.names])
        self._from_required = self._regressions(z, required, tells)
        self._from_others = self._regressions(z, self.current, tells)
        self.z = self.matrix(examples)

    def __call__(self, graph: Graph) -> Scaled:
        z = (self._columns(graph) - self.centre) / self.scale
        gaps = z.op("IsNaN")
        # Several inputs may be missing at once, so a first estimate rests only on those that never are.
        zero_filled = gaps.op("Where", 0, z)
        roughly_filled = gaps.op("Where", zero_filled @ self._from_required, z)
        estimates = (roughly_filled @ self._from_others).clip(self.low, self.high)
        return Scaled(gaps.op("Where", estimates, z), gaps)

    def matrix(self, examples: Examples) -> Floats:
        graph = NumpyBackend(examples.x)
        return graph.value(self(graph).z)

    def column(self, z: Tensor, name: str) -> Tensor:
        """One input in its own units again, its gaps filled."""
        picked = np.equal(self.names, name)
        return z @ (self.scale * picked) + self.centre @ picked

    def on_inputs(self, intercept: float, slopes: Floats) -> dict[str, float]:
        """The coefficients of a line in z, on the original inputs."""
        slopes = slopes / self.scale
        coefficients = {"intercept": float(intercept - slopes @ self.centre)}
        coefficients.update(zip(self.names, slopes.tolist(), strict=True))
        return coefficients

    def _columns(self, graph: Graph) -> Tensor:
        vectors = [graph.input(spec.name) for spec in self.inputs if not spec.span_s]
        past = [spec for spec in self.inputs if spec.span_s]
        if past:
            now = graph.op("Concat", *(graph.input(spec.field) for spec in past), axis=0)
            then = graph.op("Concat", *(graph.input(spec.name) for spec in past), axis=0)
            vectors.append(now - then)
        return graph.columns(*vectors, count=len(self.inputs))

    def _regressions(self, z: Floats, sources: Mask, tells_of_weather: Mask) -> Floats:
        """Column j estimates input j from the sources other than itself."""
        moments = z.T @ z / len(z)
        weights = np.zeros_like(moments)
        for column in np.flatnonzero(self.current):
            usable = sources & tells_of_weather if self.names[column] in WEATHER else sources
            used = np.setdiff1d(np.flatnonzero(usable), column)
            among_used = moments[np.ix_(used, used)] + RIDGE * np.eye(len(used))
            weights[used, column] = np.linalg.solve(among_used, moments[used, column])
        return weights
