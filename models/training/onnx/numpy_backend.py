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


class _Computed(Tensor):
    """It holds its own value, so that a step's result is freed once the next step is done."""

    def __init__(self, graph: Graph, value: NDArray[Any]) -> None:
        super().__init__(graph, "")
        self.value = value


class NumpyBackend(Graph):
    def __init__(self, inputs: Mapping[str, Floats] | None = None) -> None:
        super().__init__()
        self._given = inputs or {}

    def input(self, name: str, *trailing: int) -> Tensor:
        return _Computed(self, self._given[name])

    def constant(self, value: ArrayLike, dtype: type[np.generic] = np.float64) -> Tensor:
        return _Computed(self, np.asarray(value, dtype))

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> Tensor:
        return _Computed(self, _OPERATORS[kind](*map(self.value, operands), **attributes))

    def value(self, operand: Operand) -> Floats:
        return operand.value if isinstance(operand, _Computed) else np.asarray(operand, float)


def computed(function: Callable[[Tensor], Tensor], values: Floats) -> Floats:
    graph = NumpyBackend()
    return graph.value(function(graph.constant(values)))
