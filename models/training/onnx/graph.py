"""Writes ONNX graphs as arithmetic: `2 * graph.input("x") + 1`. Everything is float32 unless an operator says not.

Each node and each constant costs the daemon about 2.5 kB, whatever its size, so work in matrices.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

# Pinned, because onnx's defaults can be newer than the onnxruntime on a gateway.
OPSET, IR_VERSION = 17, 8


class Tensor:
    __array_ufunc__ = None  # so that `array * tensor` comes to __rmul__

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph, self.name = graph, name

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

    __radd__, __rmul__ = __add__, __mul__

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
        self._named: dict[object, str] = {}  # constants by content
        self._guest: onnx.ModelProto | None = None

    def input(self, name: str, *trailing: int) -> Tensor:
        self._inputs[name] = helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", *trailing])
        return Tensor(self, name)

    def constant(self, value: ArrayLike, dtype: type[np.generic] = np.float32) -> Tensor:
        array = np.asarray(value, dtype)
        if (content := (dtype, array.shape, array.tobytes())) not in self._named:
            self._named[content] = f"/c{len(self._constants)}"
            self._constants.append(numpy_helper.from_array(array, self._named[content]))
        return Tensor(self, self._named[content])

    def axes(self, *axes: int) -> Tensor:
        return self.constant(axes, np.int64)

    def op(self, kind: str, *operands: Operand, **attributes: Any) -> Tensor:
        names = [(operand if isinstance(operand, Tensor) else self.constant(operand)).name for operand in operands]
        result = Tensor(self, f"/t{len(self._nodes)}")
        self._nodes.append(helper.make_node(kind, names, [result.name], **attributes))
        return result

    def columns(self, *vectors: Tensor, count: int | None = None) -> Tensor:
        """[N] each, as one [N, count]. A vector may hold several columns, end to end."""
        joined = self.op("Concat", *vectors, axis=0)
        return joined.op("Reshape", self.axes(count or len(vectors), -1)).op("Transpose", perm=[1, 0])

    def embed(self, model: onnx.ModelProto, feed: dict[str, Tensor], outputs: list[str]) -> list[Tensor]:
        """Another model as a part of this one. Its opsets then hold for all, so use only stable operators."""
        self._guest = onnx.compose.add_prefix(model, "/own/", rename_functions=False)
        self._nodes += [helper.make_node("Identity", [tensor.name], [f"/own/{name}"]) for name, tensor in feed.items()]
        self._nodes += self._guest.graph.node
        self._constants += self._guest.graph.initializer
        return [Tensor(self, f"/own/{name}") for name in outputs]

    def export(self, **outputs: Tensor) -> bytes:
        """The finished graph. Each output is [N]."""
        named = [helper.make_node("Identity", [tensor.name], [name]) for name, tensor in outputs.items()]
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N"]) for name in outputs]
        graph = helper.make_graph(self._nodes + named, "aqgate", list(self._inputs.values()), results, self._constants)
        versions = {"": OPSET, "ai.onnx.ml": 3}
        if self._guest:
            versions |= {opset.domain: opset.version for opset in self._guest.opset_import}
        opsets = [helper.make_opsetid(domain, version) for domain, version in versions.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="aqgate")
        if self._guest:
            model.ir_version = max(IR_VERSION, self._guest.ir_version)
            model.functions.extend(self._guest.functions)
        onnx.checker.check_model(model)
        data: bytes = model.SerializeToString()
        return data
