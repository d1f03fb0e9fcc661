"""Trains the paper's networks with PyTorch, and writes them as ONNX."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from firmware_bridge.arrays import mean_of_present
from firmware_bridge.block import Floats, Ints
from firmware_bridge.times import Duration
from models.mapping.model import MapKind
from models.mapping.network import NODE_FIELDS, POLLUTANTS, Network
from models.mapping.paper import CODES, NEAREST, READINGS, NodeHistories, plain_inputs
from models.training.onnx.graph import Graph, Tensor

# The layers and their training follow the paper (see paper.py).
HIDDEN_UNITS = 128
FILTERS = (32, 8)
KERNEL_SIZE = 3
LEARNING_RATE = 1e-3
BATCH_SIZE = 64
EPOCHS = 2
FEWEST_STEPS = 300  # two epochs of a short record would be a handful
MOST_STEPS = 200_000  # as many as the paper took
LARGEST_Z_SCORE = 6.0  # standard deviations; a point beside a source has an inverse distance that no station had


@dataclass(frozen=True)
class Standardiser:
    """Standardises along axis 1. A missing value becomes the mean, and a 1 in a second set of columns says so."""

    mean: Floats
    std: Floats

    @classmethod
    def of(cls, table: Floats, *trailing: int) -> "Standardiser":
        """`trailing` are the lengths of further axes, over which the result broadcasts."""
        mean = np.nan_to_num(mean_of_present(table.astype(float)))
        std = np.sqrt(mean_of_present((table - mean) ** 2))
        # An input that never varied has taught the network nothing, and must not move it later.
        std = np.where(std > 1e-6, std, np.inf)
        return cls(*(each.astype(np.float32).reshape(-1, *trailing) for each in (mean, std)))

    def batch(self, values: Floats) -> torch.Tensor:
        missing = np.isnan(values)
        scaled = np.where(missing, 0, (values - self.mean) / self.std).clip(-LARGEST_Z_SCORE, LARGEST_Z_SCORE)
        return torch.from_numpy(np.concatenate([scaled, missing], axis=1, dtype=np.float32))

    def write(self, values: Tensor) -> Tensor:
        scaled = ((values - self.mean) / self.std).if_missing(0).clip(-LARGEST_Z_SCORE, LARGEST_Z_SCORE)
        return scaled.op("Concat", values.missing(), axis=1)


class PaperNetwork(nn.Module):
    """One hidden layer, fed by the plain inputs and by one convolutional network that all five nodes share."""

    def __init__(self, plain: Floats, truth: Floats, histories: NodeHistories | None) -> None:
        super().__init__()
        self.histories = histories
        self.plain_scaling = Standardiser.of(plain)
        self.centre = Standardiser.of(truth).mean
        input_count = 2 * plain.shape[1]  # each value, and whether it is missing
        if histories:
            input_count += NEAREST * CODES
        self.hidden = nn.Linear(input_count, HIDDEN_UNITS)
        self.output = nn.Linear(HIDDEN_UNITS, len(POLLUTANTS))
        if histories:
            self.history_scaling = Standardiser.of(histories.values.reshape(-1, len(NODE_FIELDS)), 1)
            self.convolutions = nn.ModuleList(
                [nn.Conv1d(2 * len(NODE_FIELDS), FILTERS[0], KERNEL_SIZE), nn.Conv1d(*FILTERS, KERNEL_SIZE)]
            )

    def forward(self, plain: Floats, nodes: Ints, hours: Ints) -> torch.Tensor:
        inputs = self.plain_scaling.batch(plain)
        if self.histories:
            readings = self.histories.of(nodes, hours[:, None]).reshape(-1, len(NODE_FIELDS), READINGS)
            codes = self.history_scaling.batch(readings)
            for convolution in self.convolutions:
                codes = nn.functional.max_pool1d(convolution(codes), 2).relu()
            inputs = torch.cat([inputs, codes.reshape(len(plain), -1)], dim=1)
        estimate: torch.Tensor = self.output(self.hidden(inputs).relu()) + torch.from_numpy(self.centre)
        return estimate

    def graphs(self) -> dict[str, bytes]:
        """The convolutions are a graph of their own: a node's readings pass once an hour, not once a grid cell."""
        graph = Graph()
        inputs = self.plain_scaling.write(graph.input("plain", len(self.plain_scaling.mean)))
        if self.histories:
            inputs = inputs.op("Concat", graph.input("codes", NEAREST * CODES), axis=1)
        hidden = inputs.op("Gemm", *_parameters(self.hidden), transB=1).op("Relu")
        estimate = hidden.op("Gemm", *_parameters(self.output), transB=1) + self.centre
        graphs = {"engine": _export_columns(estimate, POLLUTANTS)}
        if self.histories:
            codes = self.history_scaling.write(Graph().input("readings", len(NODE_FIELDS), READINGS))
            for convolution in self.convolutions:
                codes = codes.op("Conv", *_parameters(convolution))
                codes = codes.op("MaxPool", kernel_shape=[2], strides=[2]).op("Relu")
            graphs["encoder"] = _export_columns(codes.op("Flatten"), tuple(f"code{each}" for each in range(CODES)))
        return graphs


def train_network(network: Network, kind: MapKind, step: Duration) -> PaperNetwork:
    """Adam on the mean squared error of the log values, over the pollutants that each station measures."""
    plain, nodes, hours, truth = _examples(network, kind)
    torch.set_num_threads(1)  # batches this small only wait for threads
    torch.manual_seed(0)
    histories = None if kind == "station" else NodeHistories(network, step)
    model = PaperNetwork(plain, truth, histories)
    optimiser = torch.optim.Adam(model.parameters(), LEARNING_RATE, fused=True)
    for batch in _batches(len(truth)):
        wanted = torch.from_numpy(truth[batch])
        known = ~wanted.isnan()
        estimated = model(plain[batch], nodes[batch], hours[batch])
        loss = (estimated[known] - wanted[known]).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return model


def _batches(example_count: int) -> Iterator[Ints]:
    """The examples of each training step, shuffled anew for each epoch."""
    random = np.random.default_rng(0)
    per_epoch = math.ceil(example_count / BATCH_SIZE)
    steps_left = min(max(EPOCHS * per_epoch, FEWEST_STEPS), MOST_STEPS)
    while steps_left > 0:
        epoch = np.array_split(random.permutation(example_count), per_epoch)
        yield from epoch[:steps_left]
        steps_left -= per_epoch


def _examples(network: Network, kind: MapKind) -> tuple[Floats, Ints, Ints, Floats]:
    """Each station's hours, with inputs from a network that lacks it."""
    stations = network.stations
    parts = []
    for row in range(len(stations.names)):
        hours = np.flatnonzero(~np.isnan(stations.any_value[row]))
        plain, nodes = plain_inputs(network.without_stations([row]), kind, stations.position[[row]], hours)
        truth = np.column_stack([stations.values[pollutant][row, hours] for pollutant in POLLUTANTS])
        parts.append((plain[0], nodes[0], hours, truth))
    plain, nodes, hours, truth = (np.concatenate(part) for part in zip(*parts, strict=True))
    return plain, nodes, hours, truth


def _parameters(layer: nn.Module) -> list[Floats]:
    return [parameter.detach().numpy() for parameter in layer.parameters()]


def _export_columns(table: Tensor, names: tuple[str, ...]) -> bytes:
    graph = table.graph
    return graph.export(
        **{name: table.op("Gather", graph.constant(at, np.int64), axis=1) for at, name in enumerate(names)}
    )
