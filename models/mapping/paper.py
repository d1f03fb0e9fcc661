"""The inputs of the three networks of "High-Resolution Air Quality Prediction Using Low-Cost Sensors"."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.block import Block, Floats, Ints
from firmware_bridge.errors import InputError
from firmware_bridge.means import coarsen
from firmware_bridge.times import HOUR, MINUTE
from models.mapping.geometry import squared_distances
from models.mapping.network import NODE_FIELDS, POLLUTANTS, Network, Sources

NEAREST = 5
CANDIDATES = 24  # the five are the nearest of these that report in the hour
READINGS = 16
CODES = 16  # numbers that the convolutions leave of one node's readings
CLOSEST_KM = 0.1  # keeps an inverse distance finite
STEPS = tuple(minutes * MINUTE for minutes in (5, 10, 15, 20, 30, 60))


def nearest(sources: Sources, reporting: Floats, points: Floats, hours: Ints) -> tuple[Ints, Floats]:
    """[point, hour, 5] rows of the nearest sources for which `reporting` is a number, and their inverse distances.
    Where there are fewer than five, the row is -1 and the inverse distance 0."""
    usable = np.flatnonzero(~np.isnan(reporting[:, hours]).all(axis=1))
    squared = squared_distances(points, sources.position[usable])
    order = np.argsort(squared)[:, :CANDIDATES]
    padding = ((0, 0), (0, NEAREST))
    rows = np.pad(usable[order], padding, constant_values=-1)
    inverse = np.pad(1 / (np.sqrt(np.take_along_axis(squared, order, 1)) + CLOSEST_KM), padding)
    silent = np.isnan(with_last_row(reporting[:, hours], 0))[rows].transpose(0, 2, 1)
    first, point = np.argsort(silent, kind="stable")[..., :NEAREST], np.arange(len(points))[:, None, None]
    return rows[point, first], inverse[point, first]


def with_last_row(values: NDArray[Any], fill: float) -> NDArray[Any]:
    """For row -1 to point at."""
    return np.concatenate([values, np.full((1, *values.shape[1:]), fill, values.dtype)])


def nearest_stations(network: Network, pollutant: str, points: Floats, hours: Ints) -> tuple[Floats, Floats]:
    """[point, hour, 5] values and inverse distances."""
    values = network.stations.values[pollutant]
    rows, inverse = nearest(network.stations, values, points, hours)
    return with_last_row(values[:, hours], np.nan)[rows, np.arange(len(hours))[:, None]], inverse


def plain_inputs(network: Network, kind: str, points: Floats, hours: Ints) -> tuple[Floats, Ints]:
    """[point, hour, input] all that bypasses the convolutions, and [point, hour, 5] the nodes that go through them."""
    shape = len(points), len(hours)
    parts: list[Floats] = []
    rows: Ints = np.zeros((*shape, 0), int)
    if kind != "sensor":
        parts += [part for pollutant in POLLUTANTS for part in nearest_stations(network, pollutant, points, hours)]
    if kind != "station":
        rows, inverse = nearest(network.nodes, network.nodes.any_value, points, hours)
        parts.append(inverse)
    if network.roads:
        parts += [np.broadcast_to(each, shape)[..., None] for each in network.roads.features(points, hours).values()]
    return np.concatenate(parts, axis=2, dtype=np.float32), rows


def reading_step(readings: Block) -> int:
    """Minutes are averaged in fives, so that 16 readings span the hour that is estimated."""
    return next(step for step in STEPS if step >= readings.duration.max())


class Histories:
    """Each node's last 16 readings up to the end of an hour."""

    def __init__(self, network: Network, step: int) -> None:
        if (found := reading_step(network.readings)) > step:
            raise InputError(
                f"this model takes a reading every {step // MINUTE} min, and the nodes give one every "
                f"{found // MINUTE} min; train it again on such files"
            )
        block = coarsen(network.readings, step)
        fields = [np.log1p(block.fields[name]) if name in POLLUTANTS else block.fields[name] for name in NODE_FIELDS]
        self.values = np.pad(np.stack(fields, 2, dtype=np.float32), ((0, 1), (0, 1), (0, 0)), constant_values=np.nan)
        wanted = network.time[:, None] + HOUR - step * np.arange(READINGS, 0, -1)
        columns = np.searchsorted(block.time, wanted).clip(max=len(block.time) - 1)
        self.columns = np.where(block.time[columns] == wanted, columns, -1)

    def of(self, rows: Ints, hours: Ints) -> Floats:
        """[..., field, 16] for rows and hours that broadcast together; NaN throughout for row -1."""
        return self.values[rows[..., None], self.columns[hours]].swapaxes(-1, -2)
