"""What a map is made from: stations and nodes, their places, and their hourly values on one time axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from firmware_bridge.block import Block, Ints, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.fields import FIELDS, WEATHER
from firmware_bridge.means import coarsen
from firmware_bridge.times import HOUR
from models.mapping.geometry import Plane
from models.mapping.roads import Roads
from models.mapping.sources import Sources

POLLUTANTS = ("pm25", "pm10")
NODE_FIELDS = (*POLLUTANTS, *WEATHER)
MOST_SOURCES = 2000  # the distances between all pairs are held in memory
LOWEST_NOISE = -10  # µg/m³; in clean air a station's noise goes a little below zero


@dataclass(frozen=True)
class Network:
    plane: Plane
    stations: Sources
    nodes: Sources  # as they reported
    screened_nodes: Sources  # without those that look broken
    readings: Block  # NODE_FIELDS of `nodes`, at their own cadence
    roads: Roads | None = None

    @property
    def time(self) -> Ints:
        return self.stations.time

    @property
    def all_hours(self) -> Ints:
        """Every index into `time`."""
        return np.arange(len(self.time))

    def broken(self, pollutant: str) -> Mask:
        """[node, hour] where a node reported, and the screen took it as broken."""
        return np.isnan(self.screened_nodes.values[pollutant]) & ~np.isnan(self.nodes.values[pollutant])

    def unconfirmed(self, pollutant: str) -> Mask:
        """[node, hour] where the screen capped a value that none of the node's neighbours confirms."""
        change = np.abs(self.screened_nodes.values[pollutant] - self.nodes.values[pollutant])
        return change > 0

    def without_stations(self, rows: Sequence[int]) -> "Network":
        others = ~np.isin(np.arange(len(self.stations.names)), rows)
        return replace(self, stations=self.stations.only(others))


def build_network(nodes: Block, stations: Block | None, places: Mapping[str, Sequence[float]]) -> Network:
    """Fields are named as in NODE_FIELDS, windows last an hour at most, and `places` has every row's position."""
    if stations is None:
        stations = Block((), nodes.time[:0], nodes.duration[:0], nodes.samples[:0, :0], {})
    for block in (nodes, stations):
        if len(block.nodes) > MOST_SOURCES:
            raise InputError(f"{len(block.nodes):,} places are too many for one map; the limit is {MOST_SOURCES:,}")
    nodes = _plausible(nodes)
    stations = _plausible(stations)
    time = np.union1d(nodes.time // HOUR, stations.time // HOUR) * HOUR
    plane = Plane.around(np.array([places[name] for name in nodes.nodes]))

    def hourly_sources(block: Block) -> Sources:
        degrees = np.array([places[name] for name in block.nodes], float).reshape(-1, 2)
        values = {pollutant: np.full((len(degrees), len(time)), np.nan, np.float32) for pollutant in POLLUTANTS}
        if block.nodes:
            hourly = coarsen(block, HOUR)
            columns = np.searchsorted(time, hourly.time)
            for pollutant, rows in values.items():
                rows[:, columns] = np.log1p(hourly.fields[pollutant])
        return Sources(block.nodes, degrees, plane.project(degrees), time, values)

    reported = hourly_sources(nodes)
    return Network(plane, hourly_sources(stations), reported, screened_nodes=reported.screened(), readings=nodes)


def _plausible(block: Block) -> Block:
    """Every one of NODE_FIELDS, with NaN for the values that no working sensor gives."""
    fields = {}
    for name in NODE_FIELDS:
        values = block.fields.get(name, np.full(block.shape, np.nan))
        if name in POLLUTANTS:
            limits = FIELDS[f"{name}_raw"]
            values = np.where((values < 0) & (values > LOWEST_NOISE), 0, values)
        else:
            limits = FIELDS[name]
        fields[name] = np.where((values >= limits.low) & (values <= limits.high), values, np.nan)
    return replace(block, fields=fields, flags={})
