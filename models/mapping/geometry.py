"""Positions, distances and sensor density."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats

EARTH_RADIUS_KM = 6371.0
DENSITY_LENGTH_SCALE_KM = 10.0  # as in the paper (see paper.py)
LOWEST_EXPONENT = -60  # keeps weights clear of subnormal numbers, which are many times slower to work with


class Bounds(NamedTuple):
    """A rectangle, in degrees."""

    west: float
    south: float
    east: float
    north: float


@dataclass(frozen=True)
class Plane:
    """The azimuthal equidistant projection: distances are true to 0.5 % within 1,000 km of its centre."""

    axes: Floats  # unit vectors east, north and up at the centre

    @classmethod
    def around(cls, degrees: Floats) -> "Plane":
        x, y, z = _directions(degrees).mean(axis=0)
        lat, lon = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
        east = [0, lon + 90]
        north = [lat + 90, lon]
        up = [lat, lon]
        return cls(_directions(np.array([east, north, up])))

    def project(self, degrees: Floats) -> Floats:
        """[N, 2] latitude and longitude, as [N, 2] kilometres."""
        east, north, up = self.axes @ _directions(degrees).T
        sine = np.fmax(np.hypot(east, north), 1e-12)
        distance_from_centre = EARTH_RADIUS_KM * np.arctan2(sine, up)
        km: Floats = np.column_stack([east, north]) * (distance_from_centre / sine)[:, None]
        return km


def _directions(degrees: Floats) -> Floats:
    """Unit vectors from the centre of the Earth."""
    lat, lon = np.radians(degrees).T
    return np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def squared_distances(points: Floats, others: Floats) -> Floats:
    """[point, other], in km²."""
    east = np.subtract.outer(points[:, 0], others[:, 0], dtype=np.float32)
    north = np.subtract.outer(points[:, 1], others[:, 1], dtype=np.float32)
    east *= east
    north *= north
    squared: Floats = np.add(east, north, out=east)
    return squared


def exponential_kernel(squared_km: Floats, length_scale_km: float) -> Floats:
    """The paper's weight, exp(-distance / length scale). It is worked out in place, for speed."""
    weights: Floats = np.sqrt(squared_km)
    weights *= -1 / length_scale_km
    np.maximum(weights, LOWEST_EXPONENT, out=weights)
    np.exp(weights, out=weights)
    return weights


def sensor_density(points: Floats, nodes: Floats) -> Floats:
    """The paper's sensor density at each point: the sum of the kernel over all nodes."""
    density: Floats = exponential_kernel(squared_distances(points, nodes), DENSITY_LENGTH_SCALE_KM).sum(axis=1)
    return density


@dataclass(frozen=True)
class Grid:
    """Cells of equal size in degrees, listed row by row from the north-west."""

    west: float
    south: float
    east: float  # above 180 where the grid crosses the antimeridian
    north: float
    columns: int
    rows: int

    def centres(self) -> Floats:
        lat = self.north - (np.arange(self.rows) + 0.5) * (self.north - self.south) / self.rows
        lon = self.west + (np.arange(self.columns) + 0.5) * (self.east - self.west) / self.columns
        return np.column_stack([np.repeat(lat, self.columns), np.tile(wrapped(lon), self.rows)])


def wrapped(lon: Floats, centre: float = 0.0) -> Floats:
    """The same longitudes, within 180° of `centre`."""
    near: Floats = (lon - centre + 180) % 360 - 180 + centre
    return near


def km_per_degree(lat: float) -> Floats:
    """Northwards and eastwards."""
    lengths: Floats = np.radians(EARTH_RADIUS_KM) * np.array([1, np.cos(np.radians(lat))])
    return lengths


def bounds_around(degrees: Floats, margin_km: float) -> Bounds:
    lat = degrees[:, 0]
    lon = wrapped(degrees[:, 1], centre=degrees[0, 1])
    lat_margin, lon_margin = margin_km / km_per_degree(lat.mean())
    return Bounds(
        west=float(lon.min() - lon_margin),
        south=max(float(lat.min() - lat_margin), -90),
        east=float(lon.max() + lon_margin),
        north=min(float(lat.max() + lat_margin), 90),
    )
