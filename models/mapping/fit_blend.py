"""Fits the default model: a ridge regression in which each station is estimated from all the other sources.

With X a station's inputs and y its excess over the base, the weights w minimise

    mean over stations of (credibility × mean of (X w - y)²) + RIDGE × |w - prior|²

which is ridge regression (Hoerl and Kennard, 1970) towards a prior mean. A station's credibility is
hours / (hours + PRIOR_HOURS).
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats
from models.mapping import roads
from models.mapping.blend import (
    DENSITY_LENGTH_SCALES_KM,
    Blend,
    Features,
    LocalFeatures,
    graph_without_stations,
    without_stations,
)
from models.mapping.network import Network
from models.training.onnx.graph import Graph

# The weights before any data, and all that a network with one station has: nodes mostly tell the truth.
PRIOR_MEAN = {"node_level": 1.0, "swing_near": 0.4, "swing_far": 0.4, "offset_near": 0.25, "offset_far": 0.25}
RIDGE = 1e-3  # small, so that the prior decides only what the data leave open
PRIOR_HOURS = 200  # the prior pulls harder on a record that is short beside this
DENSITIES = tuple(DENSITY_LENGTH_SCALES_KM)
SURROUNDINGS = (*DENSITIES, *roads.FEATURES)
OFFSETS = ("offset_near", "offset_far")
SITE_INPUTS = (*OFFSETS, *SURROUNDINGS)  # they differ between places far more than between hours
FEWEST_STATIONS_FOR_SITE_INPUTS = 5  # with fewer, their weights would be fitted to coincidences
EITHER_SIGN = ("one", "level", *DENSITIES)  # every other weight must not be negative


@dataclass(frozen=True)
class StationHours:
    """One station's training examples."""

    inputs: Floats  # [hour, input]
    excess: Floats  # of the station over the base


class _LeftOutStation(NamedTuple):
    graph: str
    inputs: Features  # at the station, from all the other sources
    measured: Floats


def fit_blend(network: Network, pollutants: list[str]) -> dict[str, bytes]:
    """Two graphs for each pollutant; the one without stations only if nodes and stations share hours."""
    input_names: dict[str, list[str]] = {}
    examples: defaultdict[str, list[StationHours]] = defaultdict(list)
    for graph, inputs, measured in _leave_each_out(network, pollutants):
        excess = measured - inputs.pop("base")[0]
        table = np.column_stack([np.broadcast_to(values[0], len(measured)) for values in inputs.values()])
        input_names[graph] = list(inputs)
        known = ~np.isnan(excess)
        if known.any():
            examples[graph].append(StationHours(np.nan_to_num(table[known]).astype(float), excess[known]))
    return {
        graph: _export(names, _fit_weights(names, examples[graph]), examples[graph])
        for graph, names in input_names.items()
        if examples[graph] or graph in pollutants
    }


def _leave_each_out(network: Network, pollutants: list[str]) -> Iterator[_LeftOutStation]:
    stations = network.stations
    local = LocalFeatures(network, network.nodes.degrees).at(stations.position, network.all_hours)
    for row in range(len(stations.names)):
        others = network.without_stations([row]).stations
        for pollutant in pollutants:
            measured = stations.values[pollutant][row]
            if np.isnan(measured).all():
                continue
            here = {name: values[[row]] for name, values in local[pollutant].items()}
            at_others = {name: np.delete(values, row, axis=0) for name, values in local[pollutant].items()}
            inputs = Blend(others, pollutant, at_others).inputs(stations.position[[row]], network.all_hours, here)
            yield _LeftOutStation(pollutant, inputs, measured)
            yield _LeftOutStation(graph_without_stations(pollutant), without_stations(here), measured)


def _fit_weights(names: list[str], stations: list[StationHours]) -> Floats:
    """An average of fits, each with another choice of site inputs.

    A handful of stations is all the evidence on those, however long the record. So each choice is tried on stations
    that its fit did not see, and is weighted by (least error / its error) ^ (2 × stations).
    """
    prior = np.array([PRIOR_MEAN.get(name, 0.0) for name in names])
    if not stations:
        return prior
    grams = np.array([each.inputs.T @ each.inputs / len(each.excess) for each in stations])
    moments = np.array([each.inputs.T @ each.excess / len(each.excess) for each in stations])
    hours = np.array([len(each.excess) for each in stations])
    credibility = hours / (hours + PRIOR_HOURS)

    def fit(choice: tuple[str, ...], without: int | None = None) -> Floats:
        share = credibility / len(stations)
        if without is not None:
            share[without] = 0
        gram = np.tensordot(share, grams, 1) + RIDGE * np.eye(len(names))
        moment = share @ moments + RIDGE * prior
        fixed = {name: PRIOR_MEAN.get(name, 0.0) for name in SITE_INPUTS if name not in choice}
        return _solve_non_negative(gram, moment, names, fixed)

    def held_out_error(choice: tuple[str, ...]) -> float:
        errors = []
        for row, station in enumerate(stations):
            residuals = station.inputs @ fit(choice, without=row) - station.excess
            errors.append(np.mean(residuals**2))
        return float(np.average(errors, weights=credibility)) + 1e-9  # never zero, since it divides

    if len(stations) < FEWEST_STATIONS_FOR_SITE_INPUTS:
        return fit(choice=())
    choices: list[tuple[str, ...]] = [OFFSETS, *((*OFFSETS, density) for density in DENSITIES)]
    if "roads" in names:
        choices += [(*choice, *roads.FEATURES) for choice in choices]
    errors = np.array([held_out_error(choice) for choice in choices])
    merit = (errors.min() / errors) ** (2 * len(stations))
    weights: Floats = np.average([fit(choice) for choice in choices], axis=0, weights=merit)
    return weights


def _solve_non_negative(gram: Floats, moment: Floats, names: list[str], fixed: dict[str, float]) -> Floats:
    """Drops inputs until none has the wrong sign: a node that reads low must not get a hot spot drawn around it."""
    free = np.array([name not in fixed for name in names])
    weights = np.array([fixed.get(name, 0.0) for name in names])
    unexplained = moment - gram @ weights
    weights[free] = np.linalg.solve(gram[np.ix_(free, free)], unexplained[free])
    constrained = [(weight, name) for weight, name in zip(weights, names, strict=True) if name not in EITHER_SIGN]
    lowest_weight, its_name = min(constrained)
    if lowest_weight >= 0:
        return weights
    return _solve_non_negative(gram, moment, names, fixed | {its_name: 0.0})


def _export(names: list[str], weights: Floats, stations: list[StationHours]) -> bytes:
    """Surroundings are held within the range seen at the stations. Readings are not, so that smoke shows."""
    seen = np.concatenate([each.inputs for each in stations]) if stations else np.zeros((1, len(names)))
    graph = Graph()
    estimate = graph.input("base")
    for name, weight, low, high in zip(names, weights, seen.min(axis=0), seen.max(axis=0), strict=True):
        term = graph.input(name).if_missing(0)
        if name in SURROUNDINGS:
            term = term.clip(low, high)
        estimate += term * weight
    return graph.export(log_value=estimate)
