"""A fitted box, before its spread is sized."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from firmware_bridge.block import Floats
from models.calibration.manifest import Input
from models.training.data.table import Examples
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import NumpyBackend

# From the scaler's matrix to the mean in µg/m³ and, where the model has a posterior, that mean's variance.
Head = Callable[[Tensor], tuple[Tensor, Tensor | None]]


@dataclass(frozen=True)
class Model:
    scaler: Scaler
    head: Head
    details: dict[str, Any] = field(default_factory=dict)  # free-form JSON for the manifest
    sequences: tuple[Input, ...] = ()  # inputs that the head takes from the graph itself

    @property
    def inputs(self) -> list[Input]:
        return [*self.scaler.inputs, *self.sequences]

    def predict(self, examples: Examples) -> Floats:
        graph = NumpyBackend(examples.x)
        mean, _ = self.head(self.scaler(graph).z)
        return graph.value(mean)
