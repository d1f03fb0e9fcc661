"""Trains a map model of any kind. The fitting modules are imported on use, since they need extras."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.errors import InputError
from models.mapping import interval
from models.mapping.model import HalfWidths, MapKind, MapManifest, MapModel
from models.mapping.network import POLLUTANTS, Network
from models.mapping.paper import reading_step
from models.mapping.predict import estimate
from models.mapping.sources import Sources

FEWEST_HOURS = 24  # one daily cycle
# The stations are left out in this many groups. Fewer are quicker, and give wider intervals.
DEFAULT_FOLDS = 5
PAPER_FOLDS = 2


def learnable(network: Network, kind: MapKind) -> list[str]:
    """The pollutants for which some station shares a day's hours with the other sources that this kind takes."""
    return [pollutant for pollutant in POLLUTANTS if _shared_hours(network, kind, pollutant) >= FEWEST_HOURS]


def _shared_hours(network: Network, kind: MapKind, pollutant: str) -> int:
    station_count = (~np.isnan(network.stations.values[pollutant])).sum(axis=0)
    with_station = station_count > 1
    node_values = network.nodes.values[pollutant] if kind == "default" else network.nodes.any_value
    with_node = (station_count > 0) & ~np.isnan(node_values).all(axis=0)
    if kind == "station":
        return int(with_station.sum())
    if kind == "default":
        return int((with_station | with_node).sum())
    return int(with_node.sum())


def train(network: Network, kind: MapKind, progress: Callable[[float], None] = lambda share: None) -> MapModel:
    """The model, with intervals from the errors that its like makes at stations left out."""
    model = _fit(network, kind)
    with_stations: defaultdict[str, list[Floats]] = defaultdict(list)
    without_stations: defaultdict[str, list[Floats]] = defaultdict(list)
    rows = range(len(network.stations.names))
    folds = min(len(rows), DEFAULT_FOLDS if kind == "default" else PAPER_FOLDS)
    for fold in range(folds):
        progress((fold + 1) / (folds + 1))
        left_out = rows[fold::folds]
        rest = network.without_stations(left_out)
        if not learnable(rest, kind):
            continue
        unaware = _fit(rest, kind)
        for pollutant, errors in _errors(unaware, rest, network.stations, left_out):
            with_stations[pollutant].append(errors)
        if kind != "station":
            for pollutant, errors in _errors(unaware, network.without_stations(rows), network.stations, left_out):
                without_stations[pollutant].append(errors)
    for pollutant in model.manifest.pollutants:
        usual = interval.half_width(with_stations[pollutant])
        from_nodes_alone = max(interval.half_width(without_stations[pollutant]), usual)
        model.manifest.half_widths[pollutant] = HalfWidths(with_stations=usual, without_stations=from_nodes_alone)
    return model


def _errors(model: MapModel, inputs: Network, stations: Sources, rows: Sequence[int]) -> Iterator[tuple[str, Floats]]:
    """For each pollutant and each of those stations."""
    estimates = estimate(model, inputs, stations.position[list(rows)], inputs.all_hours, radius_km=np.inf)
    for pollutant, values in estimates.values.items():
        for row, estimated in zip(rows, values, strict=True):
            yield pollutant, interval.errors(estimated, np.expm1(stations.values[pollutant][row]))


def _fit(network: Network, kind: MapKind) -> MapModel:
    pollutants = learnable(network, kind)
    if not pollutants:
        others = "another station" if kind == "station" else "the nodes"
        raise InputError(
            f"no station shares {FEWEST_HOURS} hours of PM2.5 or PM10 with {others}, so nothing can be learnt"
        )
    manifest = MapManifest(
        kind=kind,
        pollutants=pollutants,
        sites=network.nodes.degrees.tolist(),
        reading_step_ms=reading_step(network.readings),
        roads=network.roads is not None,
        traffic=bool(network.roads and network.roads.traffic),
    )
    if kind == "default":
        from models.mapping.fit_blend import fit_blend

        return MapModel(manifest, fit_blend(network, pollutants))
    from models.mapping.fit_paper import train_network

    return MapModel(manifest, train_network(network, kind, manifest.reading_step_ms).graphs())
