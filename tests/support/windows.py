"""Blocks made of a few numbers, and the core with the stock calibrations to take them."""

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.times import DAY, MINUTE
from models.calibration.folder import Calibration, sha256
from models.calibration.registry import Registry
from models.calibration.stock import stock
from models.core import Core
from models.deployment import NodeProfile
from models.drift.states import STATES
from models.training.onnx.graph import Graph

START = 20_000 * DAY


def block_of(step=MINUTE, **fields):
    arrays = dict(
        zip(fields, np.broadcast_arrays(*(np.atleast_2d(v).astype(float) for v in fields.values())), strict=True)
    )
    rows, columns = next(iter(arrays.values())).shape
    samples = np.any([~np.isnan(values) for values in arrays.values()], axis=0).astype(int)
    return Block(tuple("abcdef"[:rows]), START + step * np.arange(columns), np.full(rows, step), samples, arrays)


def core_for(block, first=None, rules=None, **profile):
    registry = Registry(None, dict.fromkeys(block.nodes, NodeProfile(**profile)))
    registry.load(block.nodes)
    for node in block.nodes if first else ():
        registry.fallbacks[node, "pm25"].insert(0, first)
    return Core(registry, rules)


def outcome_of(block, **options):
    return core_for(block, **options).step(block)


def states(estimates, row=0):
    return [STATES[drift].state for drift in estimates.drift[row]]


def wavy(count, level=20.0, seed=0):
    return level * (1 + 0.4 * np.sin(np.arange(count) / 7) + np.random.default_rng(seed).normal(0, 0.02, count))


def black_box_reading_low():
    """By `temp_c`, so that a test can steer the residual."""
    graphs = []
    for share in (0, 1):
        graph = Graph()
        mean = graph.input("pm25_atm") - share * graph.input("temp_c")
        graphs.append(graph.export(mean=mean, std=mean * 0 + 1))
    manifest = stock("pm25-atm").manifest
    white, black = (manifest.white.model_copy(update={"sha256": sha256(data)}) for data in graphs)
    inputs = [manifest.inputs[0], manifest.inputs[0].model_copy(update={"name": "temp_c", "field": "temp_c"})]
    changes = {"basis": "colocation", "white": white, "black": black, "inputs": inputs, "residual_limit": 10}
    return Calibration(manifest.model_copy(update=changes), *graphs)
