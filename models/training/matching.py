"""Transfer between particle sensors of one kind: each input is rescaled to what the golden node would have read, and
the golden node's own graphs take it from there.

A fit to a few days of the golden node's values knows only those days' air. This keeps all that its co-location taught.
Gas cells differ too much from one another for it, and are fitted instead.
"""

from collections.abc import Mapping

import numpy as np
import onnx

from firmware_bridge.block import Floats
from firmware_bridge.fields import WEATHER
from models.calibration.folder import Calibration, sha256
from models.calibration.manifest import Box, Input, Manifest
from models.evaluation import metrics
from models.inference import aged_share
from models.training.data.borrowing import Rescaling, rescaling_between
from models.training.data.table import Examples
from models.training.onnx.graph import Graph

LEAST_CORRELATION = 0.7  # two sensors of one kind are about equally noisy, so matching their spreads has no bias
_UNCHANGED = Rescaling(gain=1.0, offset=0.0)


def matched(golden: Calibration, of_golden: Examples, own: Examples, fitted: Calibration) -> Calibration | None:
    """`fitted` is the node's fit to the same values, which has the period and the lineage. None if they differ."""
    manifest = golden.manifest
    _, golden_rows, own_rows = np.intersect1d(of_golden.time, own.time, return_indices=True)
    rescalings = {}
    for field in {spec.field for spec in manifest.inputs} & of_golden.x.keys() & own.x.keys():
        rescalings[field] = _rescaling(field, of_golden.x[field][golden_rows], own.x[field][own_rows])
    if manifest.key.field != own.key or any(spec.steps or spec.calendar for spec in manifest.inputs):
        return None
    needed = {spec.field for spec in manifest.inputs if not spec.optional}
    if not manifest.target.startswith("pm") or any(rescalings.get(field, _UNCHANGED) is _UNCHANGED for field in needed):
        return None

    key = rescalings[manifest.key.field]
    key_gap = key.apply(own.x[own.key][own_rows]) - of_golden.x[own.key][golden_rows]
    mismatch = float(np.abs(key_gap).mean() / (of_golden.x[own.key].mean() + 1e-9))
    added_share = float(np.hypot(mismatch, aged_share(golden, own.time[-1:])[0]))
    graphs = [_rescaled_graph(data, manifest.inputs, rescalings, added_share) for data in golden.graphs.values()]
    calibration = Calibration(_manifest(manifest, fitted.manifest, rescalings, graphs), *graphs)

    absent = np.full(len(own), np.nan)
    boxes = calibration.predict({spec.name: own.x.get(spec.name, absent) for spec in manifest.inputs})
    scores = {
        "mae": round(metrics.mae(own.y, boxes.black), 3),
        "white_mae": round(metrics.mae(own.y, boxes.white), 3),
        "bias": round(metrics.bias(own.y, boxes.black), 3),
        "examples": len(own),
    }
    return calibration.with_manifest(scores=scores)


def _rescaling(field: str, golden: Floats, own: Floats) -> Rescaling:
    rescaling = rescaling_between(golden, own, LEAST_CORRELATION)
    if rescaling and field in WEATHER:  # these sensors differ by their housings' warmth, not by their gains
        return Rescaling(gain=1.0, offset=float(np.nanmean(golden - own)))
    return rescaling or _UNCHANGED


def _rescaled_graph(data: bytes, inputs: list[Input], rescalings: Mapping[str, Rescaling], added_share: float) -> bytes:
    model = onnx.load_from_string(data)
    taken = {given.name for given in model.graph.input}
    graph = Graph()
    feed = {}
    for spec in (spec for spec in inputs if spec.name in taken):
        gain, offset = rescalings.get(spec.field, _UNCHANGED)
        feed[spec.name] = graph.input(spec.name) * gain + offset
        if not spec.optional:
            feed[spec.name] = feed[spec.name].op("Max", 0)
    mean, std = graph.embed(model, feed, ["mean", "std"])
    more = mean * added_share
    return graph.export(mean=mean, std=(std * std + more * more).op("Sqrt"))


def _manifest(golden: Manifest, fitted: Manifest, rescalings: Mapping[str, Rescaling], graphs: list[bytes]) -> Manifest:
    def on_own_scale(field: str, values: list[float] | tuple[float, ...]) -> list[float]:
        gain, offset = rescalings.get(field, _UNCHANGED)
        unscaled: Floats = (np.array(values) - offset) / gain
        return [float(f"{value:.6g}") for value in unscaled]

    def box(former: Box, graph: bytes) -> Box:
        rescaled = {field: f"{gain:.5g} * {field} + {offset:.5g}" for field, (gain, offset) in rescalings.items()}
        return Box(kind=former.kind, sha256=sha256(graph), details={"inputs become": dict(rescaled), **former.details})

    key = golden.key
    seen, quantiles = tuple(on_own_scale(key.field, key.seen)), on_own_scale(key.field, key.quantiles)
    changes = {
        "inputs": golden.inputs,
        "white": box(golden.white, graphs[0]),
        "black": box(golden.black, graphs[1]),
        "key": key.model_copy(update={"seen": seen, "quantiles": quantiles}),
        "residual_limit": golden.residual_limit,
        "averaging_s": golden.averaging_s,
        "quantiles": {name: on_own_scale(name, values) for name, values in golden.quantiles.items()},
    }
    return fitted.model_copy(update=changes)
