"""Writes ONNX graphs as arithmetic: `2 * graph.input("x") + 1`. Everything is float32 unless an operator says not.

Each node and each constant costs the daemon about 2.5 kB, whatever its size, so work in matrices.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

# Pinned, because onnx's defaults can be newer than the onnxruntime on a gateway.
OPSET = 17
ML_OPSET = 3
IR_VERSION = 8


class Tensor:
    """A named value in a graph. Arithmetic on it adds nodes to that graph."""

    __array_ufunc__ = None  # so that `array * tensor` comes to __rmul__

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph = graph
        self.name = name

    def op(self, kind: str, *others: "Operand", **attributes: Any) -> "Tensor":
        return self.graph.op(kind, self, *others, **attributes)

    def __add__(self, other: "Operand") -> "Tensor":
        return self.op("Add", other)

    def __sub__(self, other: "Operand") -> "Tensor":
        return self.op("Sub", other)

    def __rsub__(self, other: "Operand") -> "Tensor":
        return self.graph.op("Sub", other, self)

    def __mul__(self, other: "Operand") -> "Tensor":
        return self.op("Mul", other)

    def __truediv__(self, other: "Operand") -> "Tensor":
        return self.op("Div", other)

    def __rtruediv__(self, other: "Operand") -> "Tensor":
        return self.graph.op("Div", other, self)

    def __matmul__(self, other: "Operand") -> "Tensor":
        return self.op("MatMul", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def clip(self, low: "Operand", high: "Operand") -> "Tensor":
        return self.op("Max", low).op("Min", high)

    def affine(self, weights: ArrayLike, offset: ArrayLike) -> "Tensor":
        """`self @ weights + offset` for matrices, as one node."""
        return self.op("Gemm", weights, offset)

    def squared_length(self) -> "Tensor":
        """[N, k] to [N]."""
        return self.op("ReduceSumSquare", axes=[1], keepdims=0)

    def if_missing(self, fill: "Operand") -> "Tensor":
        return self.op("IsNaN").op("Where", fill, self)

    def missing(self) -> "Tensor":
        """1 where NaN, else 0."""
        return self.op("IsNaN").op("Cast", to=TensorProto.FLOAT)


Operand = Tensor | ArrayLike


class Graph:
    def __init__(self) -> None:
        self._inputs: dict[str, onnx.ValueInfoProto] = {}
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self._constant_names: dict[object, str] = {}  # constants by content
        self._embedded: onnx.ModelProto | None = None

    def input(self, name: str, *trailing: int) -> Tensor:
        self._inputs[name] = helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", *trailing])
        return Tensor(self, name)

    def constant(self, value: ArrayLike, dtype: type[np.generic] = np.float32) -> Tensor:
        array = np.asarray(value, dtype)
        content = (dtype, array.shape, array.tobytes())
        if content not in self._constant_names:
            self._constant_names[content] = f"/c{len(self._constants)}"
            self._constants.append(numpy_helper.from_array(array, self._constant_names[content]))
        return Tensor(self, self._constant_names[content])

    def axes(self, *axes: int) -> Tensor:
        """Whole numbers, as operators take their axes and shapes."""
        return self.constant(axes, np.int64)

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> Tensor:
        tensors = [operand if isinstance(operand, Tensor) else self.constant(operand) for operand in operands]
        names = [tensor.name for tensor in tensors]
        result = Tensor(self, f"/t{len(self._nodes)}")
        self._nodes.append(helper.make_node(kind, names, [result.name], **attributes))
        return result

    def columns(self, *vectors: Tensor, count: int | None = None) -> Tensor:
        """[N] each, as one [N, count]. A vector may hold several columns, end to end."""
        joined = self.op("Concat", *vectors, axis=0)
        return joined.op("Reshape", self.axes(count or len(vectors), -1)).op("Transpose", perm=[1, 0])

    def embed(self, model: onnx.ModelProto, feed: dict[str, Tensor], outputs: list[str]) -> list[Tensor]:
        """Another model as a part of this one. Its opsets then hold for all, so use only stable operators."""
        self._embedded = onnx.compose.add_prefix(model, "/own/", rename_functions=False)
        self._nodes += [helper.make_node("Identity", [tensor.name], [f"/own/{name}"]) for name, tensor in feed.items()]
        self._nodes += self._embedded.graph.node
        self._constants += self._embedded.graph.initializer
        return [Tensor(self, f"/own/{name}") for name in outputs]

    def export(self, **outputs: Tensor) -> bytes:
        """The finished graph. Each output is [N]."""
        named = [helper.make_node("Identity", [tensor.name], [name]) for name, tensor in outputs.items()]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N"]) for name in outputs]
        graph = helper.make_graph(self._nodes + named, "aqgate", list(self._inputs.values()), results, self._constants)
        versions = {"": OPSET, "ai.onnx.ml": ML_OPSET}
        if self._embedded:
            versions |= {opset.domain: opset.version for opset in self._embedded.opset_import}
        opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="aqgate")
        if self._embedded:
            model.ir_version = max(IR_VERSION, self._embedded.ir_version)
            model.functions.extend(self._embedded.functions)
        onnx.checker.check_model(model)
        data: bytes = model.SerializeToString()
        return data
