"""The paper's stacking ensemble: a line over two calibrations' outputs, written as one calibration."""

from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper
from pydantic import JsonValue

from firmware_bridge.block import Floats
from firmware_bridge.times import Time, format_time
from models.calibration.folder import Calibration, sha256
from models.calibration.manifest import Box
from models.evaluation import metrics
from models.training.describe import later_coverage
from models.training.onnx.graph import Graph
from models.training.spread import Spread

RIDGE = 1e-3  # of the predictions' variance; the two are nearly the same series
EARLIER_SHARE = 0.6


class _StackedBox(NamedTuple):
    box: Box
    graph: bytes
    later: Floats  # its predictions for the later hours, by a line fitted to the earlier ones
    largest_gain: float


def stack(general: Calibration, own: Calibration, predicted: Floats, truth: Floats, until: Time) -> Calibration:
    """`predicted` is [white or black, general or own, hour]. What the node has seen stays as in `own`."""
    white = _stack_side("white", general, own, predicted[0], truth)
    black = _stack_side("black", general, own, predicted[1], truth)
    later_truth = truth[-len(black.later) :]
    scores = {
        "mae": metrics.mae(later_truth, black.later),
        "white_mae": metrics.mae(later_truth, white.later),
        "black_mae": metrics.mae(later_truth, black.later),
        "bias": metrics.bias(later_truth, black.later),
        "coverage": later_coverage(own.manifest.target, later_truth, black.later),
        "examples": len(later_truth),
    }
    changes = {
        "white": white.box,
        "black": black.box,
        "inputs": list({spec.name: spec for spec in (*general.manifest.inputs, *own.manifest.inputs)}.values()),
        "scores": scores,
        "trained_until": format_time(until),
        "residual_limit": own.manifest.residual_limit * max(black.largest_gain, 1),
    }
    return Calibration(own.manifest.model_copy(update=changes), white.graph, black.graph)


def _stack_side(side: str, general: Calibration, own: Calibration, pair: Floats, truth: Floats) -> _StackedBox:
    cut = round(EARLIER_SHARE * len(truth))
    weights, offset = _line(pair[:, :cut], truth[:cut])
    later = weights @ pair[:, cut:] + offset
    spread = Spread.sized(own.manifest.target, truth[cut:], later)

    weights, offset = _line(pair, truth)
    graph = _combined([general.graphs[side], own.graphs[side]], weights, offset, spread)
    details: dict[str, JsonValue] = {"general": float(weights[0]), "weighted": float(weights[1]), "offset": offset}
    box = Box(kind="stacking", sha256=sha256(graph), details=details)
    return _StackedBox(box, graph, later, float(np.abs(weights).sum()))


def _line(predicted: Floats, truth: Floats) -> tuple[Floats, float]:
    centred = predicted - predicted.mean(axis=1, keepdims=True)
    gram = centred @ centred.T
    weights = np.linalg.solve(gram + (RIDGE * np.trace(gram) / 2 + 1e-9) * np.eye(2), centred @ truth)
    return weights, float(truth.mean() - weights @ predicted.mean(axis=1))


def _combined(parts: list[bytes], weights: Floats, offset: float, spread: Spread) -> bytes:
    head = Graph()
    first, second = (head.input(f"{index}/mean").op("Max", 0) * weights[index] for index in range(2))
    mean = first + second + offset
    std = (mean.op("Max", 0) * spread.share + spread.base).op("Max", head.input("1/std"))
    model = onnx.load_from_string(head.export(mean=mean, std=std))
    nodes, constants = [], list(model.graph.initializer)
    inputs: dict[str, onnx.ValueInfoProto] = {}
    for index, data in enumerate(parts):
        part = onnx.load_from_string(data)
        inputs |= {given.name: given for given in part.graph.input}
        nodes += [helper.make_node("Identity", [given.name], [f"{index}/{given.name}"]) for given in part.graph.input]
        renamed = onnx.compose.add_prefix(part, f"{index}/").graph
        nodes += renamed.node
        constants += renamed.initializer
    whole = helper.make_graph(
        [*nodes, *model.graph.node], "aqgate", list(inputs.values()), model.graph.output, constants
    )
    model.graph.CopyFrom(whole)
    result: bytes = model.SerializeToString()
    return result
