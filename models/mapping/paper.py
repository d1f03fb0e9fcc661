"""The inputs of the three networks of "High-Resolution Air Quality Prediction Using Low-Cost Sensors"."""

import numpy as np

from firmware_bridge.block import Block, Floats, Ints
from firmware_bridge.errors import InputError
from firmware_bridge.means import coarsen
from firmware_bridge.times import HOUR, MINUTE, Duration
from models.mapping.geometry import squared_distances
from models.mapping.model import MapKind
from models.mapping.network import NODE_FIELDS, POLLUTANTS, Network
from models.mapping.sources import Sources

NEAREST = 5  # stations, and nodes, that the paper feeds to a network
CANDIDATES = 24  # the five are the nearest of these that report in the hour
READINGS = 16  # of each node, as in the paper
CODES = 16  # numbers that the convolutions leave of one node's readings
CLOSEST_KM = 0.1  # keeps an inverse distance finite
STEPS = tuple(minutes * MINUTE for minutes in (5, 10, 15, 20, 30, 60))  # each divides an hour


def nearest(sources: Sources, reporting: Floats, points: Floats, hours: Ints) -> tuple[Ints, Floats]:
    """[point, hour, 5] rows of the nearest sources for which `reporting` is a number, and their inverse distances.
    Where there are fewer than five, the row is -1 and the inverse distance 0."""
    usable = np.flatnonzero(~np.isnan(reporting[:, hours]).all(axis=1))
    squared = squared_distances(points, sources.position[usable])
    order = np.argsort(squared)[:, :CANDIDATES]
    distance = np.sqrt(np.take_along_axis(squared, order, axis=1))
    padding = ((0, 0), (0, NEAREST))
    rows = np.pad(usable[order], padding, constant_values=-1)
    inverse = np.pad(1 / (distance + CLOSEST_KM), padding)
    # The padding counts as reporting, so that it is taken before a silent source.
    is_silent = np.isnan(_with_padding_row(reporting[:, hours], 0))
    is_silent = is_silent[rows].transpose(0, 2, 1)  # [point, hour, candidate]
    chosen = np.argsort(is_silent, kind="stable")[..., :NEAREST]
    point = np.arange(len(points))[:, None, None]
    return rows[point, chosen], inverse[point, chosen]


def _with_padding_row(values: Floats, fill: float) -> Floats:
    """For row -1 to point at."""
    return np.concatenate([values, np.full((1, *values.shape[1:]), fill, values.dtype)])


def nearest_stations(network: Network, pollutant: str, points: Floats, hours: Ints) -> tuple[Floats, Floats]:
    """[point, hour, 5] values and inverse distances."""
    values = network.stations.values[pollutant]
    rows, inverse = nearest(network.stations, values, points, hours)
    padded = _with_padding_row(values[:, hours], np.nan)
    columns = np.arange(len(hours))[:, None]
    return padded[rows, columns], inverse


def plain_inputs(network: Network, kind: MapKind, points: Floats, hours: Ints) -> tuple[Floats, Ints]:
    """[point, hour, input] all that bypasses the convolutions, and [point, hour, 5] the nodes that go through them."""
    shape = len(points), len(hours)
    parts: list[Floats] = []
    rows: Ints = np.zeros((*shape, 0), int)
    if kind != "sensor":
        for pollutant in POLLUTANTS:
            parts.extend(nearest_stations(network, pollutant, points, hours))
    if kind != "station":
        rows, inverse = nearest(network.nodes, network.nodes.any_value, points, hours)
        parts.append(inverse)
    if network.roads:
        for feature in network.roads.features(points, hours).values():
            parts.append(np.broadcast_to(feature, shape)[..., None])
    return np.concatenate(parts, axis=2, dtype=np.float32), rows


def reading_step(readings: Block) -> Duration:
    """Minutes are averaged in fives, so that 16 readings span the hour that is estimated."""
    return next(step for step in STEPS if step >= readings.duration.max())


class NodeHistories:
    """Each node's last 16 readings up to the end of an hour."""

    def __init__(self, network: Network, step: Duration) -> None:
        found = reading_step(network.readings)
        if found > step:
            raise InputError(
                f"this model takes a reading every {step // MINUTE} min, and the nodes give one every "
                f"{found // MINUTE} min; train it again on such files"
            )
        block = coarsen(network.readings, step)
        fields = [np.log1p(block.fields[name]) if name in POLLUTANTS else block.fields[name] for name in NODE_FIELDS]
        values = np.stack(fields, axis=2, dtype=np.float32)  # [node, reading, field]
        # Row -1 and column -1 stand for a missing node and a missing reading.
        self.values = np.pad(values, ((0, 1), (0, 1), (0, 0)), constant_values=np.nan)
        wanted = network.time[:, None] + HOUR - step * np.arange(READINGS, 0, -1)
        columns = np.searchsorted(block.time, wanted).clip(max=len(block.time) - 1)
        self.columns = np.where(block.time[columns] == wanted, columns, -1)

    def of(self, rows: Ints, hours: Ints) -> Floats:
        """[..., field, 16] for rows and hours that broadcast together; NaN throughout for row -1."""
        return self.values[rows[..., None], self.columns[hours]].swapaxes(-1, -2)
