"""A user's ONNX model as the black box. It is checked against the co-location and set inside a graph of ours, which
fills its missing inputs and gives it a spread."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper

from firmware_bridge.block import Floats
from firmware_bridge.errors import InputError
from models.calibration.folder import LARGEST_FILE, open_graph
from models.training.data.table import Examples
from models.training.estimators.model import Model
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import NumpyBackend

OLDEST_OPSET = 11  # the first with the operators that we put round it
NUMBERS = (TensorProto.FLOAT, TensorProto.DOUBLE)


class OwnModel:
    """It takes one matrix with a column for each field, or one input for each; unnamed, the fields are its inputs'."""

    def __init__(self, model: onnx.ModelProto, fields: Sequence[str] = (), output: str | None = None) -> None:
        if model.ByteSize() > 0.99 * LARGEST_FILE:
            raise InputError(f"the model is over {LARGEST_FILE >> 20} MiB, more than a gateway loads")
        self._model, self._session = model, open_graph(model.SerializeToString())
        if any(opset.domain == "" and opset.version < OLDEST_OPSET for opset in model.opset_import):
            raise InputError(f"export the model with opset {OLDEST_OPSET} or later")
        taken = {given.name for given in self._session.get_inputs()}
        self._inputs = [given for given in model.graph.input if given.name in taken]
        self.fields = list(fields) or [given.name for given in self._inputs]
        self._check_inputs(bool(fields))
        names = [result.name for result in model.graph.output]
        if (output and output not in names) or (not output and len(names) > 1 and "mean" not in names):
            raise InputError(f"name the output that holds the concentration with --output: one of {', '.join(names)}")
        self._outputs = [output or ("mean" if "mean" in names else names[0]), *(["std"] if "std" in names else [])]

    def fit(self, table: Examples) -> Model:
        """Only the filling of gaps is fitted."""
        scaler = Scaler(table, table.plain)
        if lost := [field for field in self.fields if field not in scaler.names]:
            raise InputError(f"the model takes {', '.join(lost)}: mostly missing, stuck or constant in the overlap")

        def head(z: Tensor) -> tuple[Tensor, Tensor | None]:
            mean, *std = self._apply([z.graph.input(name).if_missing(scaler.column(z, name)) for name in self.fields])
            return mean, std[0] * std[0] if std else None

        return Model(scaler, head, {"producer": self._model.producer_name, "fields": self.fields})

    def check(self, table: Examples) -> None:
        model = self.fit(table)
        values, tail = model.predict(table), slice(len(table) // 2, None)
        if not np.isfinite(values).all():
            raise InputError(f"the model gives no number for {np.sum(~np.isfinite(values))} of {len(table)} examples")
        if not np.allclose(model.predict(table.rows(tail)), values[tail], rtol=1e-3, atol=1e-3):
            raise InputError("the model's answer for a row depends on the other rows, so it would differ in the daemon")
        error, guess = np.abs(values - table.y).mean(), np.abs(np.median(table.y) - table.y).mean()
        if error >= guess:
            raise InputError(
                f"the model is {error:.3g} µg/m³ off on average, and a constant only {guess:.3g}; check that it takes "
                f"{', '.join(self.fields)} in this order and unscaled, and that it answers in µg/m³"
            )

    def _check_inputs(self, named: bool) -> None:
        widths = []
        for given in self._inputs:
            tensor, shape = given.type.tensor_type, [dim.dim_value for dim in given.type.tensor_type.shape.dim]
            if tensor.elem_type not in NUMBERS or len(shape) not in (1, 2):
                raise InputError(f"the model's input {given.name} must be float or double, shaped [N] or [N, fields]")
            if shape[0] > 0:
                raise InputError(f"the model's input {given.name} takes {shape[0]} rows; export it for any number")
            widths.append(1 if len(shape) == 1 else shape[1] or len(self.fields) // len(self._inputs))
        if sum(widths) != len(self.fields) or (len(widths) > 1 and max(widths) > 1):
            listed = f", not {len(self.fields)}" if named else ""
            raise InputError(f"the model takes {sum(widths)} values{listed}; name their fields in order with --inputs")

    def _apply(self, columns: list[Tensor]) -> list[Tensor]:
        graph, feed = columns[0].graph, {}
        groups = [columns] if len(self._inputs) == 1 else [[column] for column in columns]
        for given, group in zip(self._inputs, groups, strict=True):
            tensor = given.type.tensor_type
            values = group[0] if len(tensor.shape.dim) == 1 else graph.columns(*group)
            feed[given.name] = values.op("Cast", to=tensor.elem_type)
        if isinstance(graph, NumpyBackend):
            return [graph.constant(result) for result in self._run([graph.value(v) for v in feed.values()])]
        results = graph.embed(self._model, feed, self._outputs)
        return [result.op("Reshape", graph.axes(-1)).op("Cast", to=TensorProto.FLOAT) for result in results]

    def _run(self, values: list[Floats]) -> list[Floats]:
        feed = {
            given.name: np.ascontiguousarray(array, helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type))
            for given, array in zip(self._inputs, values, strict=True)
        }
        try:
            results = [np.asarray(result, float).ravel() for result in self._session.run(self._outputs, feed)]
        except Exception as error:  # onnxruntime's exceptions share no narrower base
            raise InputError(f"the model fails on the node's values: {error}") from None
        if any(len(result) != len(values[0]) for result in results):
            raise InputError(f"the model's output {self._outputs[0]} must hold one number for each row")
        return results
