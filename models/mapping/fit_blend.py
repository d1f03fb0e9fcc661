"""Fits the default model: a ridge regression in which each station is estimated from all the other sources."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Floats
from models.mapping import roads
from models.mapping.blend import DENSITY_KM, Blend, Inputs, Survey, without_stations
from models.mapping.network import Network
from models.training.onnx.graph import Graph

# What is believed before any data, and all that a network with one station has: nodes mostly tell the truth.
PRIOR = {"node_level": 1.0, "swing_near": 0.4, "swing_far": 0.4, "offset_near": 0.25, "offset_far": 0.25}
RIDGE = 1e-3
PRIOR_HOURS = 200  # the prior pulls harder on a record that is short beside this
SURROUNDINGS = (*DENSITY_KM, *roads.FEATURES)
OFFSETS = ("offset_near", "offset_far")
LASTING = (*OFFSETS, *SURROUNDINGS)
FEWEST_STATIONS_FOR_LASTING = 5
EITHER_SIGN = ("one", "level", *DENSITY_KM)


@dataclass(frozen=True)
class Examples:
    """One station's hours."""

    inputs: Floats  # [hour, input]
    excess: Floats  # of the station over the base


def fit_blend(network: Network, pollutants: list[str]) -> dict[str, bytes]:
    """Two graphs for each pollutant; the one without stations only if nodes and stations share hours."""
    surveyed = Survey(network, network.nodes.degrees).at(network.stations.position, np.arange(len(network.time)))
    names: dict[str, list[str]] = {}
    examples: defaultdict[str, list[Examples]] = defaultdict(list)
    for graph, inputs, truth in _each_from_the_rest(network, {name: surveyed[name] for name in pollutants}):
        excess = truth - inputs.pop("base")[0]
        table = np.column_stack([np.broadcast_to(values[0], len(truth)) for values in inputs.values()])
        names[graph], known = list(inputs), ~np.isnan(excess)
        if known.any():
            examples[graph].append(Examples(np.nan_to_num(table[known]).astype(float), excess[known]))
    return {
        graph: _write(inputs, _weights(inputs, examples[graph]), examples[graph])
        for graph, inputs in names.items()
        if examples[graph] or graph in pollutants
    }


def _each_from_the_rest(network: Network, surveyed: dict[str, Inputs]) -> Iterator[tuple[str, Inputs, Floats]]:
    """For each station and graph: the graph's name, its inputs at that station, and what the station measured."""
    stations, hours = network.stations, np.arange(len(network.time))
    for row in range(len(stations.names)):
        rest = network.without_station(row).stations
        for pollutant, survey in surveyed.items():
            if not np.isnan(truth := stations.values[pollutant][row]).all():
                here = {name: values[[row]] for name, values in survey.items()}
                blend = Blend(rest, pollutant, {name: np.delete(values, row, 0) for name, values in survey.items()})
                yield pollutant, blend.inputs(stations.position[[row]], hours, here), truth
                yield f"{pollutant}_without_stations", without_stations(here), truth


def _weights(names: list[str], stations: list[Examples]) -> Floats:
    """Lasting inputs differ only between stations, so a handful of stations is all the evidence on them, however
    long the record. Each choice of them is tried on stations that its fit did not see, and weighted by how it does."""
    prior = np.array([PRIOR.get(name, 0.0) for name in names])
    if not stations:
        return prior
    squares = np.array([each.inputs.T @ each.inputs / len(each.excess) for each in stations])
    products = np.array([each.inputs.T @ each.excess / len(each.excess) for each in stations])
    hours = np.array([len(each.excess) for each in stations])
    say = hours / (hours + PRIOR_HOURS)

    def fit(choice: tuple[str, ...], without: int | None = None) -> Floats:
        share = np.where(np.arange(len(stations)) == without, 0, say) / len(stations)
        square = np.tensordot(share, squares, 1) + RIDGE * np.eye(len(names))
        fixed = {name: PRIOR.get(name, 0.0) for name in LASTING if name not in choice}
        return _solve(square, share @ products + RIDGE * prior, names, fixed)

    def held_out_error(choice: tuple[str, ...]) -> float:
        errors = [np.mean((each.inputs @ fit(choice, row) - each.excess) ** 2) for row, each in enumerate(stations)]
        return float(np.average(errors, weights=say)) + 1e-9

    if len(stations) < FEWEST_STATIONS_FOR_LASTING:
        return fit(())
    densities: list[tuple[str, ...]] = [OFFSETS, *((*OFFSETS, name) for name in DENSITY_KM)]
    choices = densities + ([(*each, *roads.FEATURES) for each in densities] if "roads" in names else [])
    errors = np.array([held_out_error(choice) for choice in choices])
    weights: Floats = np.average([fit(each) for each in choices], 0, (errors.min() / errors) ** (2 * len(stations)))
    return weights


def _solve(square: Floats, product: Floats, names: list[str], fixed: dict[str, float]) -> Floats:
    """Drops inputs until none has the wrong sign: a node that reads low must not get a hot spot drawn around it."""
    free, weights = np.array([name not in fixed for name in names]), np.array([fixed.get(name, 0.0) for name in names])
    weights[free] = np.linalg.solve(square[np.ix_(free, free)], (product - square @ weights)[free])
    weight, name = min((weight, name) for weight, name in zip(weights, names, strict=True) if name not in EITHER_SIGN)
    return weights if weight >= 0 else _solve(square, product, names, fixed | {name: 0.0})


def _write(names: list[str], weights: Floats, stations: list[Examples]) -> bytes:
    """Surroundings are held within the range seen at the stations. Readings are not, so that smoke shows."""
    seen = np.concatenate([each.inputs for each in stations] or [np.zeros((1, len(names)))])
    graph = Graph()
    estimate = graph.input("base")
    for name, weight, low, high in zip(names, weights, seen.min(axis=0), seen.max(axis=0), strict=True):
        term = graph.input(name).if_missing(0)
        estimate += (term.clip(low, high) if name in SURROUNDINGS else term) * weight
    return graph.export(log_value=estimate)
