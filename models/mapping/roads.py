"""The paper's road features: lengths of road, and of jammed road, weighted by exp(-distance / 100 m)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Floats, Ints
from firmware_bridge.errors import InputError
from models.mapping.geometry import Plane, exponential_kernel, squared_distances

FEATURES = ("roads", "major_roads", "traffic")
LENGTH_SCALE_KM = 0.1  # as in the paper
CUTOFF_KM = 0.7  # the weight there is under 0.001
PIECE_KM = 0.025  # short beside the length scale, so that a piece can count as a point
TILE_KM = 0.25  # the points of one tile share a search for nearby pieces
MOST_KM = 100_000  # bounds the memory that the pieces take
MAJOR_CLASS = 3  # functional classes run from 1, a residential street, to 5, a motorway


@dataclass(frozen=True)
class Road:
    name: str
    functional_class: int
    lines: list[Floats]  # [vertex, 2] latitude and longitude
    street: str = ""  # what people call it; `name` is the id that traffic refers to


@dataclass(frozen=True)
class Traffic:
    row_of: dict[str, int]  # by the road's name
    jam: Floats  # [road, hour of the network], 0 to 10


class Roads:
    """Roads cut into short pieces, sorted from west to east."""

    def __init__(self, roads: Sequence[Road], plane: Plane, traffic: Traffic | None) -> None:
        lines = [line for road in roads for line in road.lines]
        road_of_line = np.repeat(np.arange(len(roads)), [len(road.lines) for road in roads])
        line_of_vertex = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
        vertices = plane.project(np.concatenate(lines))
        is_edge = line_of_vertex[1:] == line_of_vertex[:-1]
        road_of_edge = road_of_line[line_of_vertex[1:][is_edge]]

        middle, length, edge = _cut(vertices[:-1][is_edge], vertices[1:][is_edge])
        west_to_east = np.argsort(middle[:, 0])
        road_of_piece = road_of_edge[edge[west_to_east]]
        length = length[west_to_east]
        functional_class = np.array([road.functional_class for road in roads])[road_of_piece]
        major_length = np.where(functional_class >= MAJOR_CLASS, length, 0)
        jam_rows = traffic.row_of if traffic else {}

        self.traffic = traffic
        self._position = np.asfortranarray(middle[west_to_east])
        self._lengths = np.column_stack([length, major_length]).astype(np.float32)
        self._load = (length * functional_class).astype(np.float32)
        self._jam_row = np.array([jam_rows.get(road.name, -1) for road in roads])[road_of_piece]

    def features(self, points: Floats, hours: Ints) -> dict[str, Floats]:
        """log(1 + the paper's feature), as [point, 1], or [point, hour] for traffic."""
        lengths = np.zeros((len(points), 2), np.float32)
        traffic = np.zeros((len(points), len(hours) if self.traffic else 1), np.float32)
        for tile in _tiles(points):
            near = self._near(points[tile])
            squared = squared_distances(points[tile], self._position[near])
            weights = exponential_kernel(squared, LENGTH_SCALE_KM) * (squared < CUTOFF_KM**2)
            lengths[tile] = weights @ self._lengths[near]
            if self.traffic:
                rows = self._jam_row[near]
                load = np.where(rows >= 0, self._load[near], 0)
                traffic[tile] = weights @ (self.traffic.jam[np.ix_(rows, hours)] * load[:, None])
        all_roads, major_roads = np.hsplit(lengths, 2)
        return {"roads": np.log1p(all_roads), "major_roads": np.log1p(major_roads), "traffic": np.log1p(traffic)}

    def _near(self, points: Floats) -> Ints:
        """The pieces within the cutoff of the rectangle around these points."""
        west, south = points.min(axis=0) - CUTOFF_KM
        east, north = points.max(axis=0) + CUTOFF_KM
        first, last = np.searchsorted(self._position[:, 0], [west, east])
        northing = self._position[first:last, 1]
        near: Ints = first + np.flatnonzero((northing > south) & (northing < north))
        return near


def _cut(start: Floats, end: Floats) -> tuple[Floats, Floats, Ints]:
    """Each piece's middle, its length, and the edge that it is from."""
    length = np.hypot(*(end - start).T)
    if length.sum() > MOST_KM:
        raise InputError(f"the roads are {length.sum():,.0f} km long, over the {MOST_KM:,} allowed; crop them")
    count = np.ceil(length / PIECE_KM).astype(int)
    edge = np.repeat(np.arange(len(count)), count)
    first_piece = np.cumsum(count) - count
    along = (np.arange(len(edge)) - first_piece[edge] + 0.5) / count[edge]
    middle = start[edge] + along[:, None] * (end - start)[edge]
    return middle, length[edge] / count[edge], edge


def _tiles(points: Floats) -> list[Ints]:
    """The indices of the points, grouped by tile."""
    if not len(points):
        return []
    cell = np.floor(points / TILE_KM)
    order = np.lexsort(cell.T)
    tile_changes = np.diff(cell[order], axis=0).any(axis=1)
    return np.split(order, np.flatnonzero(tile_changes) + 1)
