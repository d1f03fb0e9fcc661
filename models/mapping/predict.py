"""Serves a map model from its ONNX graphs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Floats, Ints
from firmware_bridge.errors import InputError
from models.calibration.folder import open_graph
from models.mapping.blend import Blend, Inputs, Survey, without_stations
from models.mapping.geometry import kernel, sensor_density, squared_distances
from models.mapping.model import MapModel
from models.mapping.network import POLLUTANTS, Network
from models.mapping.paper import Histories, plain_inputs

# These bound the working memory, and keep it in the cache.
PAIRS_A_PASS = 200_000  # points times sources
CELLS_A_PASS = 32_768  # points times hours
STATION_PULL_KM = 0.25


@dataclass(frozen=True)
class MapEstimates:
    values: dict[str, Floats]  # pollutant: [point, hour] µg/m³, NaN where there is too little data to say
    sources: dict[str, Ints]  # pollutant: [point, hour] stations and nodes that reported within reach
    density: Floats  # [point]


def estimate(model: MapModel, network: Network, points: Floats, hours: Ints, reach_km: float) -> MapEstimates:
    """`hours` index `network.time`."""
    kind, pollutants, shape = model.manifest.kind, model.manifest.pollutants, (len(points), len(hours))
    _check_roads(model, network)
    server = (_BlendServer if kind == "default" else _PaperServer)(model, network, hours)
    nodes = network.trusted_nodes if kind == "default" else network.nodes
    used = {"station": [network.stations], "sensor": [nodes]}.get(kind, [network.stations, nodes])
    position = np.concatenate([each.position for each in used])
    reporting = {name: ~np.isnan(np.concatenate([each.values[name][:, hours] for each in used])) for name in pollutants}
    result = MapEstimates(
        {name: np.empty(shape, np.float32) for name in pollutants},
        {name: np.empty(shape, np.int16) for name in pollutants},
        np.empty(len(points), np.float32),
    )
    for rows in _passes(points, len(position), len(hours)):
        within_reach = (squared_distances(points[rows], position) <= reach_km**2).astype(np.float32)
        result.density[rows] = sensor_density(points[rows], network.nodes.position)
        for name, log_value in server.at(points[rows]).items():
            result.sources[name][rows] = count = within_reach @ reporting[name]
            result.values[name][rows] = np.where(count > 0, np.expm1(np.maximum(log_value, 0)), np.nan)
    return result


def _passes(points: Floats, sources: int, hours: int) -> Iterator[Ints]:
    """In strips a kilometre wide, so that a pass's points share their roads."""
    order = np.lexsort([points[:, 1], np.floor(points[:, 0])])
    size = max(min(PAIRS_A_PASS // sources, CELLS_A_PASS // hours), 1)
    return (order[start : start + size] for start in range(0, len(order), size))


def _check_roads(model: MapModel, network: Network) -> None:
    given = {"roads": network.roads is not None, "traffic": bool(network.roads and network.roads.traffic)}
    for name, present in given.items():
        if present != getattr(model.manifest, name):
            advice = f"without {name}: leave out" if present else f"with {name}: give"
            raise InputError(f"the model was trained {advice} --{name}")


class _Graphs:
    def __init__(self, model: MapModel) -> None:
        self.sessions = {name: open_graph(data) for name, data in model.graphs.items()}

    def run(self, name: str, inputs: Mapping[str, Floats]) -> list[Floats]:
        feed = {key: np.ascontiguousarray(values, np.float32) for key, values in inputs.items()}
        try:
            outputs: list[Floats] = self.sessions[name].run(None, feed)
        except Exception as error:  # onnxruntime's exceptions share no narrower base
            raise InputError(f"the model's {name}.onnx is missing or does not suit its manifest: {error}") from None
        return outputs


class _BlendServer:
    def __init__(self, model: MapModel, network: Network, hours: Ints) -> None:
        self._graphs, self._hours, self._stations = _Graphs(model), hours, network.stations
        self._survey = Survey(network, np.array(model.manifest.sites))
        surveyed = self._survey.at(self._stations.position, np.arange(len(network.time)))
        self._blends = {name: Blend(self._stations, name, surveyed[name]) for name in model.manifest.pollutants}
        at_stations = self._blended(self._stations.position) if self._stations.names else {}
        self._misses = {name: self._stations.values[name][:, hours] - values for name, values in at_stations.items()}

    def at(self, points: Floats) -> dict[str, Floats]:
        """The map is drawn to each station's own value close by, for there the truth is known."""
        blended = self._blended(points)
        pull = kernel(squared_distances(points, self._stations.position), STATION_PULL_KM)
        for name, miss in self._misses.items():
            blended[name] += pull @ np.nan_to_num(miss) / np.maximum(pull @ ~np.isnan(miss), 1)
        return blended

    def _blended(self, points: Floats) -> dict[str, Floats]:
        surveyed, blended = self._survey.at(points, self._hours), {}
        for name, blend in self._blends.items():
            values = self._run(name, blend.inputs(points, self._hours, surveyed[name]))
            if (no_station := np.isnan(values)).any() and (
                alone := f"{name}_without_stations"
            ) in self._graphs.sessions:
                values = np.where(no_station, self._run(alone, without_stations(surveyed[name])), values)
            blended[name] = values
        return blended

    def _run(self, graph: str, inputs: Inputs) -> Floats:
        shape = inputs["base"].shape
        feed = {name: np.broadcast_to(values, shape).ravel() for name, values in inputs.items()}
        return self._graphs.run(graph, feed)[0].reshape(shape)


class _PaperServer:
    def __init__(self, model: MapModel, network: Network, hours: Ints) -> None:
        self._graphs, self._manifest, self._network, self._hours = _Graphs(model), model.manifest, network, hours
        if model.manifest.kind != "station":
            histories = Histories(network, model.manifest.reading_step_ms)
            readings = (histories.of(np.array(row), hours) for row in [*range(len(network.nodes.names)), -1])
            self._codes = np.array([np.column_stack(self._graphs.run("encoder", {"readings": r})) for r in readings])

    def at(self, points: Floats) -> dict[str, Floats]:
        plain, nodes = plain_inputs(self._network, self._manifest.kind, points, self._hours)
        shape, feed = plain.shape[:2], {"plain": plain}
        if nodes.size:
            feed["codes"] = self._codes[nodes, np.arange(shape[1])[:, None]]
        outputs = self._graphs.run("engine", {name: each.reshape(np.prod(shape), -1) for name, each in feed.items()})
        return {name: outputs[POLLUTANTS.index(name)].reshape(shape) for name in self._manifest.pollutants}
