"""Serves a map model from its ONNX graphs."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Floats, Ints
from firmware_bridge.errors import InputError
from models.calibration.folder import open_graph
from models.mapping.blend import Blend, Features, LocalFeatures, graph_without_stations, without_stations
from models.mapping.geometry import exponential_kernel, sensor_density, squared_distances
from models.mapping.interval import interval
from models.mapping.model import HalfWidths, MapKind, MapModel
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
    half_widths: dict[str, Floats]  # pollutant: [hour]
    sources: dict[str, Ints]  # pollutant: [point, hour] stations and nodes that reported within the radius
    density: Floats  # [point]

    def intervals(self, points: Ints, hours: Ints) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """The low and the high ends by pollutant, for indices that broadcast together.

        They are widened where PM2.5's would lie above PM10's.
        """
        low = {}
        high = {}
        for pollutant, values in self.values.items():
            low[pollutant], high[pollutant] = interval(values[points, hours], self.half_widths[pollutant][hours])
        if len(self.values) == len(POLLUTANTS):
            low["pm25"] = np.where(low["pm25"] > low["pm10"], low["pm10"], low["pm25"])
            high["pm10"] = np.where(high["pm25"] > high["pm10"], high["pm25"], high["pm10"])
        return low, high


def estimate(
    model: MapModel,
    network: Network,
    points: Floats,
    hours: Ints,
    radius_km: float,
    progress: Callable[[float], None] = lambda share: None,
) -> MapEstimates:
    """`hours` index `network.time`. A point gets a value only where a source within `radius_km` reported."""
    manifest = model.manifest
    if manifest.roads and not network.roads:
        raise InputError("the model was trained with roads: give --roads")
    _check_traffic(given=bool(network.roads and network.roads.traffic), trained_with=manifest.traffic)
    predictor_class = _BlendPredictor if manifest.kind == "default" else _PaperPredictor
    predictor = predictor_class(model, network, hours)
    stations, nodes = _sources_used(manifest.kind, network)
    shape = (len(points), len(hours))
    result = MapEstimates(
        values={pollutant: np.empty(shape, np.float32) for pollutant in manifest.pollutants},
        half_widths={pollutant: _half_widths(model, stations, pollutant, hours) for pollutant in manifest.pollutants},
        sources={pollutant: np.empty(shape, np.int16) for pollutant in manifest.pollutants},
        density=np.empty(len(points), np.float32),
    )
    done = 0
    for rows in _batches(points, len(network.stations.names) + len(network.nodes.names), len(hours)):
        progress(done / len(points))
        done += len(rows)
        station_counts = _reporting_within(radius_km, points[rows], stations, hours)
        node_counts = _reporting_within(radius_km, points[rows], nodes, hours)
        result.density[rows] = sensor_density(points[rows], network.nodes.position)
        values = {}
        for pollutant, log_value in predictor.at(points[rows]).items():
            count = station_counts[pollutant] + node_counts[pollutant]
            result.sources[pollutant][rows] = count
            values[pollutant] = np.where(count > 0, np.expm1(np.maximum(log_value, 0)), np.nan)
        for pollutant, consistent in _pm25_within_pm10(values, node_counts).items():
            result.values[pollutant][rows] = consistent
    return result


def _sources_used(kind: MapKind, network: Network) -> tuple[Sources, Sources]:
    """The stations and the nodes that this kind of model takes."""
    stations = network.stations
    nodes = network.screened_nodes if kind == "default" else network.nodes
    if kind == "sensor":
        stations = stations.only(np.zeros(len(stations.names), bool))
    if kind == "station":
        nodes = nodes.only(np.zeros(len(nodes.names), bool))
    return stations, nodes


def _reporting_within(radius_km: float, points: Floats, sources: Sources, hours: Ints) -> dict[str, Floats]:
    """By pollutant: [point, hour] how many of the sources."""
    is_near = (squared_distances(points, sources.position) <= radius_km**2).astype(np.float32)
    return {pollutant: is_near @ ~np.isnan(values[:, hours]) for pollutant, values in sources.values.items()}


def _half_widths(model: MapModel, stations: Sources, pollutant: str, hours: Ints) -> Floats:
    widths = model.manifest.half_widths.get(pollutant, HalfWidths())
    has_no_station = np.isnan(stations.values[pollutant][:, hours]).all(axis=0)
    return np.where(has_no_station, widths.without_stations, widths.with_stations).astype(np.float32)


def _pm25_within_pm10(values: dict[str, Floats], node_counts: dict[str, Floats]) -> dict[str, Floats]:
    """PM2.5 is part of PM10. Where the two estimates say otherwise, PM10 stands, since more stations measure it.

    But where more nodes give PM2.5, that stands: smoke which only they can see must not be hidden.
    """
    if len(values) < len(POLLUTANTS):
        return values
    fine = values["pm25"]
    coarse = values["pm10"]
    conflict = fine > coarse
    settled = np.where(node_counts["pm25"] > node_counts["pm10"], fine, coarse)
    return {"pm25": np.where(conflict, settled, fine), "pm10": np.where(conflict, settled, coarse)}


def _batches(points: Floats, sources: int, hours: int) -> Iterator[Ints]:
    """In strips a kilometre wide, so that a batch's points share their roads."""
    order = np.lexsort([points[:, 1], np.floor(points[:, 0])])
    size = max(min(PAIRS_PER_BATCH // sources, CELLS_PER_BATCH // hours), 1)
    return (order[start : start + size] for start in range(0, len(order), size))


def _check_traffic(given: bool, trained_with: bool) -> None:
    if given and not trained_with:
        raise InputError("the model was trained without traffic: leave out --traffic")
    if trained_with and not given:
        raise InputError("the model was trained with traffic: give --traffic")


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
