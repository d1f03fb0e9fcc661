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


def _chosen_outputs(names: list[str], wanted: str | None) -> list[str]:
    """The output that holds the concentration, followed by `std` if the model has one."""
    if not wanted:
        wanted = names[0] if len(names) == 1 else "mean"
    if wanted not in names:
        raise InputError(f"name the output that holds the concentration with --output: one of {', '.join(names)}")
    return [wanted, "std"] if "std" in names else [wanted]


class OwnModel:
    """It takes one matrix with a column for each field, or one input for each; unnamed, the fields are its inputs'."""

    def __init__(self, model: onnx.ModelProto, fields: Sequence[str] = (), output: str | None = None) -> None:
        if model.ByteSize() > 0.99 * LARGEST_FILE:
            raise InputError(f"the model is over {LARGEST_FILE >> 20} MiB, more than a gateway loads")
        self._model = model
        self._session = open_graph(model.SerializeToString())
        if any(opset.domain == "" and opset.version < OLDEST_OPSET for opset in model.opset_import):
            raise InputError(f"export the model with opset {OLDEST_OPSET} or later")
        taken = {given.name for given in self._session.get_inputs()}
        self._inputs = [given for given in model.graph.input if given.name in taken]
        self.fields = list(fields) or [given.name for given in self._inputs]
        self._check_inputs(bool(fields))
        self._outputs = _chosen_outputs([result.name for result in model.graph.output], output)

    def fit(self, examples: Examples) -> Model:
        """Only the filling of gaps is fitted."""
        scaler = Scaler(examples, examples.plain)
        lost = [field for field in self.fields if field not in scaler.names]
        if lost:
            raise InputError(f"the model takes {', '.join(lost)}: mostly missing, stuck or constant in the overlap")

        def head(z: Tensor) -> tuple[Tensor, Tensor | None]:
            filled = [z.graph.input(name).if_missing(scaler.column(z, name)) for name in self.fields]
            mean, *std = self._apply(filled)
            variance = std[0] * std[0] if std else None
            return mean, variance

        return Model(scaler, head, {"producer": self._model.producer_name, "fields": self.fields})

    def check(self, examples: Examples) -> None:
        """Refuses a model that gives no number, looks at other rows, or does worse than a constant."""
        model = self.fit(examples)
        values = model.predict(examples)
        tail = slice(len(examples) // 2, None)
        if not np.isfinite(values).all():
            raise InputError(
                f"the model gives no number for {np.sum(~np.isfinite(values))} of {len(examples)} examples"
            )
        if not np.allclose(model.predict(examples.rows(tail)), values[tail], rtol=1e-3, atol=1e-3):
            raise InputError("the model's answer for a row depends on the other rows, so it would differ in the daemon")
        error = np.abs(values - examples.y).mean()
        constant_error = np.abs(np.median(examples.y) - examples.y).mean()
        if error >= constant_error:
            raise InputError(
                f"the model is {error:.3g} µg/m³ off on average, and a constant only {constant_error:.3g}; "
                f"check that it takes {', '.join(self.fields)} in this order and unscaled, and that it answers in µg/m³"
            )

    def _check_inputs(self, named: bool) -> None:
        widths = []
        for given in self._inputs:
            tensor = given.type.tensor_type
            shape = [dim.dim_value for dim in tensor.shape.dim]  # 0 where any size will do
            if tensor.elem_type not in NUMBERS or len(shape) not in (1, 2):
                raise InputError(f"the model's input {given.name} must be float or double, shaped [N] or [N, fields]")
            if shape[0] > 0:
                raise InputError(f"the model's input {given.name} takes {shape[0]} rows; export it for any number")
            if len(shape) == 1:
                widths.append(1)
            else:
                widths.append(shape[1] or len(self.fields) // len(self._inputs))
        if sum(widths) != len(self.fields) or (len(widths) > 1 and max(widths) > 1):
            listed = f", not {len(self.fields)}" if named else ""
            raise InputError(f"the model takes {sum(widths)} values{listed}; name their fields in order with --inputs")

    def _apply(self, columns: list[Tensor]) -> list[Tensor]:
        graph = columns[0].graph
        feed = {}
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
