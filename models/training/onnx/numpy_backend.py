"""Runs a graph's arithmetic at once, in numpy and double precision, so that a model is written only once."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from firmware_bridge.block import Floats
from models.training.onnx.graph import Graph, Operand, Tensor

_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mul": np.multiply,
    "Div": np.divide,
    "Max": np.maximum,
    "Min": np.minimum,
    "Pow": np.power,
    "Exp": np.exp,
    "Log": np.log,
    "Sqrt": np.sqrt,
    "Tanh": np.tanh,
    "Softplus": lambda x: np.logaddexp(0, x),
    "IsNaN": np.isnan,
    "Where": np.where,
    "Cast": lambda x, to: x.astype(float),
    "MatMul": np.matmul,
    "Gemm": lambda x, weights, offset: x @ weights + offset,
    "ReduceSumSquare": lambda x, axes, keepdims: np.sum(x * x, tuple(axes), keepdims=bool(keepdims)),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Reshape": np.reshape,
    "Transpose": lambda x, perm: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
}


class NumpyBackend(Graph):
    def __init__(self, inputs: Mapping[str, Floats] | None = None) -> None:
        super().__init__()
        self._values: dict[str, NDArray[Any]] = dict(inputs or {})

    def input(self, name: str, *trailing: int) -> Tensor:
        return Tensor(self, name)

    def constant(self, value: ArrayLike, dtype: type[np.generic] = np.float64) -> Tensor:
        return self._hold(np.asarray(value, dtype))

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> Tensor:
        return self._hold(_OPERATORS[kind](*map(self.value, operands), **attributes))

    def value(self, operand: Operand) -> Floats:
        return self._values[operand.name] if isinstance(operand, Tensor) else np.asarray(operand, float)

    def _hold(self, array: NDArray[Any]) -> Tensor:
        name = f"/t{len(self._values)}"
        self._values[name] = array
        return Tensor(self, name)


def computed(function: Callable[[Tensor], Tensor], values: Floats) -> Floats:
    graph = NumpyBackend()
    return graph.value(function(graph.constant(values)))
