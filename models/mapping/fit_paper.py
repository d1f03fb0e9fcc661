"""Trains the paper's networks with PyTorch, and writes them as ONNX."""

from dataclasses import dataclass
from itertools import chain, islice, repeat

import numpy as np
import torch
from torch import nn

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats, Ints
from models.mapping.network import NODE_FIELDS, POLLUTANTS, Network
from models.mapping.paper import CODES, NEAREST, READINGS, Histories, plain_inputs
from models.training.onnx.graph import Graph, Tensor

HIDDEN, FILTERS, KERNEL = 128, (32, 8), 3
LEARNING_RATE, BATCH, EPOCHS = 1e-3, 64, 2
FEWEST_STEPS, MOST_STEPS = 300, 200_000  # two epochs of a short record would be a handful; the paper's were 200,000
WIDEST = 6.0  # standard deviations; a point beside a source has an inverse distance that no station had


@dataclass(frozen=True)
class Scaling:
    """Standardises along axis 1. A missing value becomes the mean, and a 1 in a second set of columns says so."""

    mean: Floats
    spread: Floats

    @classmethod
    def of(cls, table: Floats, *trailing: int) -> "Scaling":
        count = (~np.isnan(table)).sum(axis=0)
        mean = np.nan_to_num(ratio(np.nansum(table, axis=0, dtype=float), count))
        spread = np.sqrt(ratio(np.nansum((table - mean) ** 2, axis=0), count))
        # An input that never varied has taught the network nothing, and must not move it later.
        spread = np.where(spread > 1e-6, spread, np.inf)
        return cls(*(each.astype(np.float32).reshape(-1, *trailing) for each in (mean, spread)))

    def batch(self, values: Floats) -> torch.Tensor:
        missing = np.isnan(values)
        scaled = np.where(missing, 0, (values - self.mean) / self.spread).clip(-WIDEST, WIDEST)
        return torch.from_numpy(np.concatenate([scaled, missing], axis=1, dtype=np.float32))

    def write(self, values: Tensor) -> Tensor:
        scaled = ((values - self.mean) / self.spread).if_missing(0).clip(-WIDEST, WIDEST)
        return scaled.op("Concat", values.missing(), axis=1)


class Engine(nn.Module):
    """One hidden layer, fed by the plain inputs and by one convolutional network that all five nodes share."""

    def __init__(self, plain: Floats, truth: Floats, histories: Histories | None) -> None:
        super().__init__()
        self.histories, self.plain_scaling = histories, Scaling.of(plain)
        self.centre = Scaling.of(truth).mean
        self.hidden = nn.Linear(2 * plain.shape[1] + (NEAREST * CODES if histories else 0), HIDDEN)
        self.output = nn.Linear(HIDDEN, len(POLLUTANTS))
        if histories:
            self.history_scaling = Scaling.of(histories.values.reshape(-1, len(NODE_FIELDS)), 1)
            self.convolutions = nn.ModuleList(
                [nn.Conv1d(2 * len(NODE_FIELDS), FILTERS[0], KERNEL), nn.Conv1d(*FILTERS, KERNEL)]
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


def train_engine(network: Network, kind: str, step: int) -> Engine:
    plain, nodes, hours, truth = _examples(network, kind)
    torch.set_num_threads(1)  # batches this small only wait for threads
    torch.manual_seed(0)
    engine = Engine(plain, truth, None if kind == "station" else Histories(network, step))
    optimiser = torch.optim.Adam(engine.parameters(), LEARNING_RATE, fused=True)
    shuffle, batches = np.random.default_rng(0), -(-len(truth) // BATCH)
    epochs = (np.array_split(shuffle.permutation(count), batches) for count in repeat(len(truth)))
    for batch in islice(chain.from_iterable(epochs), min(max(EPOCHS * batches, FEWEST_STEPS), MOST_STEPS)):
        wanted = torch.from_numpy(truth[batch])
        known = ~wanted.isnan()
        loss = (engine(plain[batch], nodes[batch], hours[batch])[known] - wanted[known]).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return engine


def _examples(network: Network, kind: str) -> tuple[Floats, Ints, Ints, Floats]:
    """Each station's hours, with inputs from a network that lacks it."""
    parts, stations = [], network.stations
    for row in range(len(stations.names)):
        hours = np.flatnonzero(~np.isnan(stations.any_value[row]))
        plain, nodes = plain_inputs(network.without_station(row), kind, stations.position[[row]], hours)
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
