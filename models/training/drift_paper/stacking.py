"""The paper's stacking ensemble: a line over two calibrations' outputs, written as one calibration."""

import numpy as np
import onnx
from onnx import helper

from firmware_bridge.block import Floats
from firmware_bridge.times import format_time
from models.calibration.folder import Calibration, sha256
from models.calibration.manifest import Box
from models.estimates import INTERVAL_STDS
from models.evaluation import metrics
from models.training.onnx.graph import Graph
from models.training.spread import Spread

RIDGE = 1e-3  # of the predictions' variance; the two are nearly the same series
EARLIER_SHARE = 0.6


def stack(general: Calibration, own: Calibration, predicted: Floats, truth: Floats, until: int) -> Calibration:
    """`predicted` is [white or black, general or own, hour]. What the node has seen stays as in `own`."""
    cut, graphs, boxes = round(EARLIER_SHARE * len(truth)), [], {}
    scores: dict[str, float] = {}
    for side, pair in zip(("white", "black"), predicted, strict=True):
        weights, offset = _line(pair[:, :cut], truth[:cut])
        later = weights @ pair[:, cut:] + offset
        spread, (weights, offset) = Spread.sized(own.manifest.target, truth[cut:], later), _line(pair, truth)
        scores[f"{side}_mae"] = metrics.mae(truth[cut:], later)
        graphs.append(_combined([general.graphs[side], own.graphs[side]], weights, offset, spread))
        details = {"general": float(weights[0]), "weighted": float(weights[1]), "offset": offset}
        boxes[side] = Box.model_validate({"kind": "stacking", "sha256": sha256(graphs[-1]), "details": details})
    inputs = list({spec.name: spec for spec in (*general.manifest.inputs, *own.manifest.inputs)}.values())
    half = len(later) // 2  # the errors that size an interval cannot also test it
    reach = INTERVAL_STDS * Spread.sized(own.manifest.target, truth[cut:][:half], later[:half]).at(later[half:])
    scores |= {"mae": scores["black_mae"], "bias": metrics.bias(truth[cut:], later), "examples": len(later)}
    scores["coverage"] = metrics.coverage(truth[cut + half :], later[half:] - reach, later[half:] + reach) / 100
    limit = own.manifest.residual_limit * max(float(np.abs(weights).sum()), 1)
    changes = {"inputs": inputs, "scores": scores, "trained_until": format_time(until), "residual_limit": limit}
    return Calibration(own.manifest.model_copy(update=changes | boxes), *graphs)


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
