"""The files of `aqgate map` become a Network."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from firmware_bridge.block import Block, Floats, join
from firmware_bridge.errors import InputError
from firmware_bridge.fields import senses
from firmware_bridge.flags import Cause, Effect
from firmware_bridge.tables.losses import listing
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.times import HOUR, MINUTE
from firmware_bridge.validity import affected
from gateway.mapping.roads import read_roads
from gateway.mapping.tables import read_locations, read_traffic
from gateway.offline.files import NodeFiles, ReferenceFiles
from gateway.terminal import say
from models.mapping.geometry import squared_distances
from models.mapping.model import MapManifest
from models.mapping.network import POLLUTANTS, Network, build_network
from models.mapping.node_fields import choose_fields, is_used
from models.mapping.roads import Road, Roads

FARTHEST_ROAD_KM = 50  # if every road is farther from the nodes, latitude and longitude are likely swapped
NODE_WINDOW = 5 * MINUTE  # the finest step that any map model takes


@dataclass(frozen=True)
class MapFiles:
    nodes: NodeFiles
    reference: ReferenceFiles
    locations: Path
    roads: Path | None
    traffic: Path | None
    table_options: ReadOptions  # for locations and points
    traffic_options: ReadOptions

    @property
    def paths(self) -> list[Path]:
        optional = [path for path in (self.roads, self.traffic) if path]
        return [*self.nodes.paths, *self.reference.paths, self.locations, *optional]


@dataclass(frozen=True)
class MapInputs:
    network: Network
    node_fields: dict[str, str]  # pollutant: the field whose scale the node values are on
    roads: list[Road]


def read_network(files: MapFiles, model: MapManifest | None = None) -> MapInputs:
    """For training, or as the `model` asks for it. Roads that it was trained without are only a backdrop."""
    if files.traffic and not files.roads:
        raise InputError("--traffic needs --roads, which says where each road runs")
    places = read_locations(files.locations, files.table_options)
    roads = read_roads(files.roads) if files.roads else []
    nodes = _read_nodes(files.nodes)
    _check_namesakes(nodes.nodes, places, files.locations)
    nodes = _usable(nodes, "node", places, files.locations)
    nodes, node_fields = choose_fields(nodes, model.node_fields if model else {}, say)
    stations = None
    if files.reference.paths:
        stations = _usable(files.reference.block(HOUR), "station", places, files.locations)
    network = build_network(nodes, stations, places)
    _tell_of_broken_nodes(network)
    if roads:
        _check_roads_are_near(network, roads, files)
    if roads and model and not model.roads and not files.traffic:
        say("The model was trained without roads, so they are drawn on an HTML map but change no estimate.")
    elif roads:
        network = _with_roads(network, roads, files)
    return MapInputs(network, node_fields, roads)


def _read_nodes(files: NodeFiles) -> Block:
    """Only the fields that a map uses, in single precision, to save memory."""
    blocks = []
    for block in files.blocks(NODE_WINDOW, "corrected"):
        fields = {name: _trusted_values(block, name).astype(np.float32) for name in block.fields if is_used(name)}
        blocks.append(replace(block, fields=fields, flags={}))
    return join(blocks)


def _check_namesakes(nodes: Sequence[str], placed: Container[str], locations: Path) -> None:
    """Nodes of one name from two gateways are read as FILE/NODE, and one position cannot serve both."""
    unplaced = [name for name in nodes if name not in placed and name.rpartition("/")[2] in placed]
    if unplaced:
        raise InputError(f"different nodes share a name; give each its own row in {locations}: {listing(unplaced)}")


def _trusted_values(block: Block, name: str) -> Floats:
    """Without those that an export's flags call invalid, or blame for differing from a twin or from neighbours."""
    is_blamed = affected(block, name, Effect.INVALIDATES)
    for flag, raised in block.flags.items():
        if flag.cause in (Cause.CHANNEL, Cause.NEIGHBOURS) and (flag.subject == name or senses(flag.subject, name)):
            is_blamed |= raised
    return np.where(is_blamed, np.nan, block.fields[name])


def _check_roads_are_near(network: Network, roads: list[Road], files: MapFiles) -> None:
    starts = network.plane.project(np.array([road.lines[0][0] for road in roads]))
    if all(squared_distances(starts, node[None]).min() > FARTHEST_ROAD_KM**2 for node in network.nodes.position):
        raise InputError(f"{files.roads}: no road is near a node; GeoJSON gives longitude first, then latitude")


def _with_roads(network: Network, roads: list[Road], files: MapFiles) -> Network:
    traffic = None
    if files.traffic:
        traffic = read_traffic(files.traffic, files.traffic_options, roads, network.time, say)
    return replace(network, roads=Roads(roads, network.plane, traffic))


def _tell_of_broken_nodes(network: Network) -> None:
    hours = np.any([network.broken(pollutant) for pollutant in POLLUTANTS], axis=0).sum(axis=1)
    broken = [f"{network.nodes.names[row]} ({hours[row]:,} h)" for row in np.argsort(-hours) if hours[row]]
    if broken:
        say(f"Far from their neighbours for days, so the default model takes them as broken: {listing(broken)}")


def _usable(block: Block, kind: str, placed: Container[str], locations: Path) -> Block:
    """Leaving a node out of the locations is how an indoor one is kept off the map."""
    block = _keep(block, kind, placed, f"no position in {locations}")
    hourly = {name for name, window in zip(block.nodes, block.duration, strict=True) if window <= HOUR}
    return _keep(block, kind, hourly, "values less often than hourly")


def _keep(block: Block, kind: str, passing: Container[str], fault: str) -> Block:
    failing = [name for name in block.nodes if name not in passing]
    if not failing:
        return block
    if len(failing) == len(block.nodes):
        raise InputError(f"every {kind} ({listing(failing)}) has {fault}")
    say(f"Left out {len(failing)} of {len(block.nodes)} {kind}s for having {fault}: {listing(failing)}")
    return block.for_nodes([name for name in block.nodes if name in passing])
