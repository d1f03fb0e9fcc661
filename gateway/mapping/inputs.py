"""The files of `aqgate map` become a Network."""

import argparse
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from firmware_bridge.block import Block, join
from firmware_bridge.errors import InputError
from firmware_bridge.tables.losses import listing
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.times import HOUR, MINUTE
from gateway.cli.reading import node_files, reference_files
from gateway.mapping.roads import read_roads
from gateway.mapping.tables import Place, read_locations, read_traffic
from models.mapping.geometry import squared_distances
from models.mapping.network import Network, build_network
from models.mapping.node_fields import choose_fields, is_used
from models.mapping.roads import Road, Roads

FARTHEST_ROAD_KM = 50


@dataclass(frozen=True)
class Inputs:
    network: Network
    node_fields: dict[str, str]
    roads: list[Road]


def say(line: str) -> None:
    print(line, file=sys.stderr)


def input_paths(args: argparse.Namespace) -> list[Path]:
    return [*args.nodes, *(args.reference or ()), *filter(None, (args.locations, args.roads, args.traffic))]


def read_network(args: argparse.Namespace, trained_on: Mapping[str, str] | None = None) -> Inputs:
    if args.traffic and not args.roads:
        raise InputError("--traffic needs --roads, which says where each road runs")
    places, roads = (
        read_locations(args.locations, ReadOptions(sheet=args.sheet)),
        read_roads(args.roads) if args.roads else [],
    )
    nodes, fields = choose_fields(_usable(_nodes(args), places, "node", args.locations), trained_on or {}, say)
    stations = _usable(reference_files(args).block(HOUR), places, "station", args.locations) if args.reference else None
    network = build_network(nodes, stations, places)
    _tell_of_broken_nodes(network)
    if roads:
        ends = network.plane.project(np.array([road.lines[0][0] for road in roads]))
        if all(squared_distances(ends, node[None]).min() > FARTHEST_ROAD_KM**2 for node in network.nodes.position):
            raise InputError(f"{args.roads}: no road is near a node; GeoJSON gives longitude first, then latitude")
        traffic = read_traffic(args.traffic, _traffic_options(args), roads, network.time, say) if args.traffic else None
        network = replace(network, roads=Roads(roads, network.plane, traffic))
    return Inputs(network, fields, roads)


def _nodes(args: argparse.Namespace) -> Block:
    def slimmed(block: Block) -> Block:
        return replace(
            block, fields={name: each.astype(np.float32) for name, each in block.fields.items() if is_used(name)}
        )

    return join([slimmed(block) for block in node_files(args).blocks(5 * MINUTE, "corrected")])


def _tell_of_broken_nodes(network: Network) -> None:
    nodes, trusted = network.nodes, network.trusted_nodes
    hours = np.any([np.isnan(trusted.values[name]) & ~np.isnan(each) for name, each in nodes.values.items()], 0).sum(1)
    if broken := [f"{nodes.names[row]} ({hours[row]:,} h)" for row in np.argsort(-hours) if hours[row]]:
        say(f"Far from their neighbours for days, so the default model takes them as broken: {listing(broken)}")


def _traffic_options(args: argparse.Namespace) -> ReadOptions:
    given = {name: getattr(args, f"traffic_{name}") for name in ("timezone", "stamps", "date_order", "repeated_hour")}
    return ReadOptions(prefix="--traffic-", sheet=args.sheet, **given)


def _usable(block: Block, places: Mapping[str, Place], kind: str, path: Path) -> Block:
    """Leaving a node out of the locations is how an indoor one is kept off the map."""
    hourly = {name for name, length in zip(block.nodes, block.duration, strict=True) if length <= HOUR}
    for reason, passing in ((f"no position in {path}", places), ("values less often than hourly", hourly)):
        if failing := [name for name in block.nodes if name not in passing]:
            if len(failing) == len(block.nodes):
                raise InputError(f"every {kind} ({listing(failing)}) has {reason}")
            say(f"Left out {len(failing)} of {len(block.nodes)} {kind}s for having {reason}: {listing(failing)}")
            block = block.for_nodes([name for name in block.nodes if name in passing])
    return block
