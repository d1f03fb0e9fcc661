"""Serves a map model from its ONNX graphs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Floats, Ints
from firmware_bridge.errors import InputError
from models.calibration.folder import open_graph
from models.mapping.blend import Blend, Features, LocalFeatures, graph_without_stations, without_stations
from models.mapping.geometry import exponential_kernel, sensor_density, squared_distances
from models.mapping.model import MapKind, MapModel
from models.mapping.network import POLLUTANTS, Network
from models.mapping.paper import NodeHistories, plain_inputs
from models.mapping.sources import Sources

# These bound the working memory, and keep it in the cache.
PAIRS_PER_BATCH = 200_000  # points times sources
CELLS_PER_BATCH = 32_768  # points times hours

RESIDUAL_LENGTH_SCALE_KM = 0.25  # a station speaks for its own few streets


@dataclass(frozen=True)
class MapEstimates:
    values: dict[str, Floats]  # pollutant: [point, hour] µg/m³, NaN where there is too little data to say
    sources: dict[str, Ints]  # pollutant: [point, hour] stations and nodes that reported within the radius
    density: Floats  # [point]


def estimate(model: MapModel, network: Network, points: Floats, hours: Ints, radius_km: float) -> MapEstimates:
    """`hours` index `network.time`. A point gets a value only where a source within `radius_km` reported."""
    manifest = model.manifest
    _check_input("roads", given=network.roads is not None, trained_with=manifest.roads)
    _check_input("traffic", given=bool(network.roads and network.roads.traffic), trained_with=manifest.traffic)
    predictor_class = _BlendPredictor if manifest.kind == "default" else _PaperPredictor
    predictor = predictor_class(model, network, hours)
    used = _sources_used(manifest.kind, network)
    position = np.concatenate([sources.position for sources in used])
    reporting = {
        pollutant: ~np.isnan(np.concatenate([sources.values[pollutant][:, hours] for sources in used]))
        for pollutant in manifest.pollutants
    }
    shape = (len(points), len(hours))
    result = MapEstimates(
        values={pollutant: np.empty(shape, np.float32) for pollutant in manifest.pollutants},
        sources={pollutant: np.empty(shape, np.int16) for pollutant in manifest.pollutants},
        density=np.empty(len(points), np.float32),
    )
    for rows in _batches(points, len(position), len(hours)):
        within_radius = (squared_distances(points[rows], position) <= radius_km**2).astype(np.float32)
        result.density[rows] = sensor_density(points[rows], network.nodes.position)
        for pollutant, log_value in predictor.at(points[rows]).items():
            count = within_radius @ reporting[pollutant]
            value = np.expm1(np.maximum(log_value, 0))
            result.sources[pollutant][rows] = count
            result.values[pollutant][rows] = np.where(count > 0, value, np.nan)
    return result


def _sources_used(kind: MapKind, network: Network) -> list[Sources]:
    return {
        "default": [network.stations, network.screened_nodes],
        "station": [network.stations],
        "sensor": [network.nodes],
        "both": [network.stations, network.nodes],
    }[kind]


def _batches(points: Floats, sources: int, hours: int) -> Iterator[Ints]:
    """In strips a kilometre wide, so that a batch's points share their roads."""
    order = np.lexsort([points[:, 1], np.floor(points[:, 0])])
    size = max(min(PAIRS_PER_BATCH // sources, CELLS_PER_BATCH // hours), 1)
    return (order[start : start + size] for start in range(0, len(order), size))


def _check_input(name: str, given: bool, trained_with: bool) -> None:
    if given and not trained_with:
        raise InputError(f"the model was trained without {name}: leave out --{name}")
    if trained_with and not given:
        raise InputError(f"the model was trained with {name}: give --{name}")


class _MapGraphs:
    def __init__(self, model: MapModel) -> None:
        self.sessions = {name: open_graph(data) for name, data in model.graphs.items()}

    def run(self, name: str, inputs: Mapping[str, Floats]) -> list[Floats]:
        feed = {key: np.ascontiguousarray(values, np.float32) for key, values in inputs.items()}
        try:
            outputs: list[Floats] = self.sessions[name].run(None, feed)
        except Exception as error:  # onnxruntime's exceptions share no narrower base
            raise InputError(f"the model's {name}.onnx is missing or does not suit its manifest: {error}") from None
        return outputs


class _BlendPredictor:
    def __init__(self, model: MapModel, network: Network, hours: Ints) -> None:
        stations = network.stations
        self._graphs = _MapGraphs(model)
        self._hours = hours
        self._station_position = stations.position
        self._local = LocalFeatures(network, np.array(model.manifest.sites))
        local = self._local.at(stations.position, network.all_hours)
        self._blends = {name: Blend(stations, name, local[name]) for name in model.manifest.pollutants}
        self._residuals: dict[str, Floats] = {}
        if stations.names:
            for pollutant, blended in self._blended(stations.position).items():
                self._residuals[pollutant] = stations.values[pollutant][:, hours] - blended

    def at(self, points: Floats) -> dict[str, Floats]:
        """The blend, plus Σ weight × station's residual / max(Σ weight, 1): beside a station, the truth is known."""
        blended = self._blended(points)
        weights = exponential_kernel(squared_distances(points, self._station_position), RESIDUAL_LENGTH_SCALE_KM)
        for pollutant, residual in self._residuals.items():
            total_weight = weights @ ~np.isnan(residual)
            blended[pollutant] += weights @ np.nan_to_num(residual) / np.maximum(total_weight, 1)
        return blended

    def _blended(self, points: Floats) -> dict[str, Floats]:
        local = self._local.at(points, self._hours)
        blended = {}
        for pollutant, blend in self._blends.items():
            values = self._run(pollutant, blend.inputs(points, self._hours, local[pollutant]))
            no_station = np.isnan(values)
            fallback = graph_without_stations(pollutant)
            if no_station.any() and fallback in self._graphs.sessions:
                from_nodes = self._run(fallback, without_stations(local[pollutant]))
                values = np.where(no_station, from_nodes, values)
            blended[pollutant] = values
        return blended

    def _run(self, graph: str, inputs: Features) -> Floats:
        shape = inputs["base"].shape
        feed = {name: np.broadcast_to(values, shape).ravel() for name, values in inputs.items()}
        return self._graphs.run(graph, feed)[0].reshape(shape)


class _PaperPredictor:
    def __init__(self, model: MapModel, network: Network, hours: Ints) -> None:
        self._graphs = _MapGraphs(model)
        self._manifest = model.manifest
        self._network = network
        self._hours = hours
        if model.manifest.kind != "station":
            self._codes = self._encode_nodes()

    def _encode_nodes(self) -> Floats:
        """[node, hour, code], with a last row for a node that is missing."""
        histories = NodeHistories(self._network, self._manifest.reading_step_ms)
        codes = []
        for row in [*range(len(self._network.nodes.names)), -1]:
            readings = histories.of(np.array(row), self._hours)
            codes.append(np.column_stack(self._graphs.run("encoder", {"readings": readings})))
        return np.array(codes)

    def at(self, points: Floats) -> dict[str, Floats]:
        plain, nodes = plain_inputs(self._network, self._manifest.kind, points, self._hours)
        shape = (len(points), len(self._hours))
        feed = {"plain": plain}
        if nodes.size:
            feed["codes"] = self._codes[nodes, np.arange(len(self._hours))[:, None]]
        outputs = self._graphs.run("engine", {name: each.reshape(np.prod(shape), -1) for name, each in feed.items()})
        return {name: outputs[POLLUTANTS.index(name)].reshape(shape) for name in self._manifest.pollutants}
