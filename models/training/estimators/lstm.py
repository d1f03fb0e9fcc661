"""The LSTM calibrator for day-care centres. It reads hourly means, oldest first, and then the current window.

The look-back is chosen on the last fifth of the data. Grubbs's test runs on the residuals of a first fit and not on
the values, so that a true peak stays. A missing hour is filled with the current value and marked as missing.
"""

from collections.abc import Collection, Iterator
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from onnx import TensorProto
from scipy.stats import t as student

from firmware_bridge.block import Floats, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.times import HOUR, Duration
from models.calibration.manifest import Input
from models.training.data.table import Examples
from models.training.estimators.model import Model
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import NumpyBackend

LOOK_BACKS = (3, 12, 36, 76)  # hours; the paper's is 76
HIDDEN = 32  # units
BATCH = 128  # examples a step
LEARNING_RATE = 0.005
WEIGHT_DECAY = 0.1  # strong, since a co-location has few examples
STEPS_A_ROUND = 10  # between two validations
MOST_ROUNDS = 60  # bounds the cost of a fit
PATIENCE = 8  # rounds without a better validation error, after which training stops
COLD_SHARE = 0.1  # of the examples in a batch lose their older hours, as after a start
GRUBBS_ALPHA = 0.05  # the test's usual significance
MOST_OUTLIERS = 0.05  # of the examples; more would be a fault of the model


def extra_inputs(plain: tuple[Input, ...], spare: Collection[str], averaging: Duration) -> Iterator[Input]:
    if averaging != HOUR:
        raise InputError("--black lstm needs at least 48 h of overlap, with values every hour or more often")
    for hours in LOOK_BACKS:
        for spec in plain:
            if not spec.calendar:
                yield Input(name=f"{spec.field}@{hours}x1h", field=spec.field, span_s=3600, steps=hours, optional=True)


class LstmNetwork(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm = torch.nn.LSTM(width, HIDDEN)
        self.out = torch.nn.Linear(HIDDEN, 1)

    def forward(self, steps: torch.Tensor) -> torch.Tensor:
        """[step, N, width] to [N]."""
        states, _ = self.lstm(steps)
        value: torch.Tensor = self.out(states[-1])[:, 0]
        return value

    def express(self, steps: Tensor) -> Tensor:
        """The same as `forward`, as a part of a graph."""
        graph = steps.graph
        if isinstance(graph, NumpyBackend):
            return graph.constant(_run(self, graph.value(steps)))
        weights = {name: value.numpy() for name, value in self.state_dict().items()}

        def gates(name: str) -> Floats:
            """PyTorch's weights, in the order in which ONNX wants the gates."""
            input_gate, forget_gate, cell_gate, output_gate = np.split(weights[f"lstm.{name}_l0"], 4)
            return np.concatenate([input_gate, output_gate, forget_gate, cell_gate])[None]

        biases = np.hstack([gates("bias_ih"), gates("bias_hh")])
        states = steps.op("LSTM", gates("weight_ih"), gates("weight_hh"), biases, hidden_size=HIDDEN)
        last = states.op("Gather", graph.constant(-1, np.int64), axis=0).op("Squeeze", graph.axes(0))
        return last.op("MatMul", weights["out.weight"][0]).op("Add", weights["out.bias"][0])


class TrainedLstm(NamedTuple):
    network: LstmNetwork  # at its best on the validation data or, without any, at the end
    errors: Floats  # the validation RMSE after each round


def fit_lstm(examples: Examples) -> Model:
    torch.set_num_threads(1)
    scaler = Scaler(examples, examples.plain)
    y_mean = examples.y.mean()
    y_std = examples.y.std() or 1
    y = (examples.y - y_mean) / y_std
    earlier, later = examples.forward_split()

    def steps_for(hours: int) -> Floats:
        graph = NumpyBackend(examples.x)
        return graph.value(_steps(scaler(graph).z, scaler, _sequences(examples, hours)))

    longest = max(len(examples) / 4, LOOK_BACKS[0])
    trials = {}
    for hours in LOOK_BACKS:
        if hours <= longest:
            steps = steps_for(hours)
            validation = steps[:, later], y[later]
            trials[hours] = _train(steps[:, earlier], y[earlier], examples.weight[earlier], validation)
    look_back = min(trials, key=lambda hours: trials[hours].errors.min())

    best = trials[look_back]
    steps = steps_for(look_back)
    kept = ~grubbs_outliers(y - _run(best.network, steps))
    rounds = int(best.errors.argmin()) + 1
    network = _train(steps[:, kept], y[kept], examples.weight[kept], rounds=rounds).network
    sequences = _sequences(examples, look_back)

    def head(z: Tensor) -> tuple[Tensor, None]:
        return network.express(_steps(z, scaler, sequences)) * y_std + y_mean, None

    rmse = {f"{hours} h": round(float(trial.errors.min() * y_std), 3) for hours, trial in trials.items()}
    details = {"look_back_hours": look_back, "validation_rmse": rmse, "outliers_removed": int((~kept).sum())}
    return Model(scaler, head, details, sequences)


def grubbs_outliers(residuals: Floats) -> Mask:
    """Grubbs's two-sided test (1969), repeated until it finds none.

    The farthest of n values is an outlier beyond (n - 1) / sqrt(n) * sqrt(t² / (n - 2 + t²)) standard deviations.
    """
    outliers = np.zeros(len(residuals), bool)
    while outliers.sum() < MOST_OUTLIERS * len(residuals):
        rest = residuals[~outliers]
        n = len(rest)
        distance = np.where(outliers, 0, np.abs(residuals - rest.mean()))
        t = student.isf(GRUBBS_ALPHA / (2 * n), n - 2)
        limit = rest.std(ddof=1) * (n - 1) / np.sqrt(n) * np.sqrt(t * t / (n - 2 + t * t))
        if distance.max() <= limit:
            break
        outliers[distance.argmax()] = True
    return outliers


def _sequences(examples: Examples, hours: int) -> tuple[Input, ...]:
    return tuple(spec for spec in examples.extra if spec.steps == hours)


def _steps(z: Tensor, scaler: Scaler, sequences: tuple[Input, ...]) -> Tensor:
    """[step, N, width]: the scaler's columns, then 1 where the key is missing."""
    graph = z.graph
    width = len(scaler.names)
    columns = [scaler.names.index(spec.field) for spec in sequences]
    placement = np.eye(width + 1)  # multiplying by its rows puts values into those columns

    by_field = [graph.input(spec.name, spec.steps or 1).op("Unsqueeze", graph.axes(2)) for spec in sequences]
    standardised = (graph.op("Concat", *by_field, axis=2) - scaler.centre[columns]) / scaler.scale[columns]
    hours = standardised.op("Transpose", perm=[1, 0, 2])
    gaps = hours.op("IsNaN")

    now = z @ np.eye(width, width + 1)
    change = gaps.op("Where", 0, hours - now @ placement[:, columns])
    is_key = np.equal(columns, 0)
    marks = gaps.op("Cast", to=TensorProto.FLOAT) @ np.outer(is_key, placement[width])
    past = now + change @ placement[columns] + marks
    return graph.op("Concat", past, now.op("Unsqueeze", graph.axes(0)), axis=0)


def _train(
    steps: Floats, y: Floats, weight: Floats, validation: tuple[Floats, Floats] | None = None, rounds: int = MOST_ROUNDS
) -> TrainedLstm:
    torch.manual_seed(0)
    x = torch.tensor(steps, dtype=torch.float32)
    target = torch.tensor(y, dtype=torch.float32)
    network = LstmNetwork(x.shape[2])
    optimiser = torch.optim.AdamW(network.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    best = network
    errors = []
    for _ in range(rounds):
        for _ in range(STEPS_A_ROUND):
            batch = torch.multinomial(torch.tensor(weight), BATCH, replacement=True)
            optimiser.zero_grad()
            predicted = network(_with_cold_starts(x[:, batch]))
            loss = torch.nn.functional.huber_loss(predicted, target[batch])
            loss.backward()  # type: ignore[no-untyped-call]
            optimiser.step()
        if validation:
            later_steps, later_y = validation
            errors.append(np.sqrt(np.mean((_run(network, later_steps) - later_y) ** 2)))
            if errors[-1] == min(errors):
                best = deepcopy(network)
            rounds_since_best = len(errors) - 1 - np.argmin(errors)
            if rounds_since_best >= PATIENCE:
                break
    return TrainedLstm(best, np.array(errors))


def _with_cold_starts(steps: torch.Tensor) -> torch.Tensor:
    """The batch, with the oldest hours of some examples marked as missing. About half of those lose them all."""
    count, batch, _ = steps.shape
    hours_lost = torch.randint(1, 2 * count, (batch,)).clamp(max=count - 1)
    is_cold = torch.rand(batch) < COLD_SHARE
    is_lost = (torch.arange(count)[:, None] < hours_lost) & is_cold
    current_values = steps[-1, :, :-1]
    missing_hour = torch.cat([current_values, torch.ones(batch, 1)], dim=1)
    return torch.where(is_lost[:, :, None], missing_hour, steps)


def _run(network: LstmNetwork, steps: Floats) -> Floats:
    with torch.no_grad():
        return np.array(network(torch.tensor(steps, dtype=torch.float32)).numpy(), float)
