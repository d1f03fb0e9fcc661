"""The LSTM calibrator for day-care centres. It reads hourly means, oldest first, and then the current window.

The look-back is chosen on the last fifth of the data. Grubbs's test runs on the residuals of a first fit and not on
the values, so that a true peak stays. A missing hour is filled with the current value and marked as missing.
"""

from collections.abc import Collection, Iterator
from copy import deepcopy

import numpy as np
import torch
from onnx import TensorProto
from scipy.stats import t as student

from firmware_bridge.block import Floats, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.times import HOUR
from models.calibration.manifest import Input
from models.training.data.table import Examples
from models.training.estimators.model import Model
from models.training.estimators.scaler import Scaler
from models.training.onnx.graph import Tensor
from models.training.onnx.numpy_backend import NumpyBackend

LOOK_BACKS = (3, 12, 36, 76)  # hours; the paper's is 76
HIDDEN, BATCH, RATE, DECAY = 32, 128, 0.005, 0.1
ROUNDS, STEPS_A_ROUND, PATIENCE = 60, 10, 8
COLD_SHARE = 0.1  # of the examples in a batch lose their older hours, as after a start
GRUBBS_ALPHA, MOST_OUTLIERS = 0.05, 0.05


def extra_inputs(plain: tuple[Input, ...], spare: Collection[str], averaging: int) -> Iterator[Input]:
    if averaging != HOUR:
        raise InputError("--black lstm needs at least 48 h of overlap, with values every hour or more often")
    for hours in LOOK_BACKS:
        for spec in plain:
            if not spec.calendar:
                yield Input(name=f"{spec.field}@{hours}x1h", field=spec.field, span_s=3600, steps=hours, optional=True)


class LstmNetwork(torch.nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lstm, self.out = torch.nn.LSTM(width, HIDDEN), torch.nn.Linear(HIDDEN, 1)

    def forward(self, steps: torch.Tensor) -> torch.Tensor:
        """[step, N, width] to [N]."""
        value: torch.Tensor = self.out(self.lstm(steps)[0][-1])[:, 0]
        return value

    def express(self, steps: Tensor) -> Tensor:
        graph = steps.graph
        if isinstance(graph, NumpyBackend):
            return graph.constant(_run(self, graph.value(steps)))
        weights = {name: value.numpy() for name, value in self.state_dict().items()}

        def gates(name: str) -> Floats:  # PyTorch orders them input, forget, cell, output
            parts = np.split(weights[f"lstm.{name}_l0"], 4)
            return np.concatenate([parts[i] for i in (0, 3, 1, 2)])[None]

        biases = np.hstack([gates("bias_ih"), gates("bias_hh")])
        states = steps.op("LSTM", gates("weight_ih"), gates("weight_hh"), biases, hidden_size=HIDDEN)
        last = states.op("Gather", graph.constant(-1, np.int64), axis=0).op("Squeeze", graph.axes(0))
        return last.op("MatMul", weights["out.weight"][0]).op("Add", weights["out.bias"][0])


def fit_lstm(table: Examples) -> Model:
    torch.set_num_threads(1)
    scaler, level, scale = Scaler(table, table.plain), table.y.mean(), table.y.std() or 1
    y, ((earlier, later),), trials = (table.y - level) / scale, table.forward_splits((0.8,)), {}
    for hours in [hours for hours in LOOK_BACKS if hours <= max(len(table) / 4, LOOK_BACKS[0])]:
        graph = NumpyBackend(table.x)
        steps = graph.value(_steps(scaler(graph).z, scaler, _past(table, hours)))
        trials[hours] = (
            steps,
            *_train(steps[:, earlier], y[earlier], table.weight[earlier], (steps[:, later], y[later])),
        )
    hours = min(trials, key=lambda hours: trials[hours][2].min())
    steps, first, errors = trials[hours]
    kept = ~grubbs_outliers(y - _run(first, steps))
    network = _train(steps[:, kept], y[kept], table.weight[kept], rounds=int(errors.argmin()) + 1)[0]
    past = _past(table, hours)

    def head(z: Tensor) -> tuple[Tensor, None]:
        return network.express(_steps(z, scaler, past)) * scale + level, None

    tried = {f"{hours} h": round(float(trial[2].min() * scale), 3) for hours, trial in trials.items()}
    details = {"look_back_hours": hours, "validation_rmse": tried, "outliers_removed": int((~kept).sum())}
    return Model(scaler, head, details, past)


def grubbs_outliers(residuals: Floats) -> Mask:
    """The two-sided test, repeated until it finds none."""
    outliers = np.zeros(len(residuals), bool)
    while outliers.sum() < MOST_OUTLIERS * len(residuals):
        rest = residuals[~outliers]
        n, distance = len(rest), np.where(outliers, 0, np.abs(residuals - rest.mean()))
        t = student.isf(GRUBBS_ALPHA / (2 * n), n - 2)
        if distance.max() <= rest.std(ddof=1) * (n - 1) / np.sqrt(n) * np.sqrt(t * t / (n - 2 + t * t)):
            break
        outliers[distance.argmax()] = True
    return outliers


def _past(table: Examples, hours: int) -> tuple[Input, ...]:
    return tuple(spec for spec in table.extra if spec.steps == hours)


def _steps(z: Tensor, scaler: Scaler, past: tuple[Input, ...]) -> Tensor:
    """[step, N, width]: the scaler's columns, then 1 where the key is missing."""
    graph, width = z.graph, len(scaler.names)
    columns = [scaler.names.index(spec.field) for spec in past]
    stack = [graph.input(spec.name, spec.steps or 1).op("Unsqueeze", graph.axes(2)) for spec in past]
    hours = ((graph.op("Concat", *stack, axis=2) - scaler.centre[columns]) / scaler.scale[columns]).op(
        "Transpose", perm=[1, 0, 2]
    )
    gaps, place, now = hours.op("IsNaN"), np.eye(width + 1), z @ np.eye(width, width + 1)
    change = gaps.op("Where", 0, hours - now @ place[:, columns])
    marks = gaps.op("Cast", to=TensorProto.FLOAT) @ np.outer(np.equal(columns, 0), place[width])
    return graph.op("Concat", now + change @ place[columns] + marks, now.op("Unsqueeze", graph.axes(0)), axis=0)


def _train(
    steps: Floats, y: Floats, weight: Floats, validation: tuple[Floats, Floats] | None = None, rounds: int = ROUNDS
) -> tuple[LstmNetwork, Floats]:
    """The network at its best on the validation data, or else at the end, and that RMSE after each round."""
    torch.manual_seed(0)
    x, target = torch.tensor(steps, dtype=torch.float32), torch.tensor(y, dtype=torch.float32)
    best = network = LstmNetwork(x.shape[2])
    optimiser, errors = torch.optim.AdamW(network.parameters(), RATE, weight_decay=DECAY), []
    for _ in range(rounds):
        for _ in range(STEPS_A_ROUND):
            batch = torch.multinomial(torch.tensor(weight), BATCH, replacement=True)
            optimiser.zero_grad()
            torch.nn.functional.huber_loss(network(_chilled(x[:, batch])), target[batch]).backward()  # type: ignore[no-untyped-call]
            optimiser.step()
        if validation:
            errors.append(np.sqrt(np.mean((_run(network, validation[0]) - validation[1]) ** 2)))
            if errors[-1] == min(errors):
                best = deepcopy(network)
            if len(errors) - 1 - np.argmin(errors) >= PATIENCE:
                break
    return best, np.array(errors)


def _chilled(steps: torch.Tensor) -> torch.Tensor:
    count, batch, _ = steps.shape
    lost = torch.randint(1, 2 * count, (batch,)).clamp(max=count - 1) * (torch.rand(batch) < COLD_SHARE)
    blank = torch.cat([steps[-1, :, :-1], torch.ones(batch, 1)], dim=1)
    return torch.where((torch.arange(count)[:, None] < lost)[:, :, None], blank, steps)


def _run(network: LstmNetwork, steps: Floats) -> Floats:
    with torch.no_grad():
        return np.array(network(torch.tensor(steps, dtype=torch.float32)).numpy(), float)
