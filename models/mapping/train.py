"""Trains a map model of any kind. The fitting modules are imported on use, since they need extras."""

import numpy as np

from firmware_bridge.errors import InputError
from models.mapping.model import MapKind, MapManifest, MapModel
from models.mapping.network import POLLUTANTS, Network
from models.mapping.paper import reading_step

FEWEST_HOURS = 24  # one daily cycle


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


def train(network: Network, kind: MapKind) -> MapModel:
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
