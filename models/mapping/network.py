"""What a map is made from: stations and nodes, their places, and their hourly values on one time axis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from firmware_bridge.arrays import median, ratio
from firmware_bridge.block import Block, Floats, Ints, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.fields import FIELDS
from firmware_bridge.means import coarsen
from firmware_bridge.times import HOUR, WEEK
from models.mapping.geometry import Plane, squared_distances
from models.mapping.roads import Roads

POLLUTANTS = ("pm25", "pm10")
NODE_FIELDS = (*POLLUTANTS, "temp_c", "rh_pct")
MOST_SOURCES = 2000
NEIGHBOURS = 15
STEADYING_HOURS = 3  # an offset seen for only this long is half believed
BROKEN_OFFSET = 1.2  # a week at 3.3 times the neighbours, or 0.3 of them, is the sensor rather than the air
LARGEST_SWING = 1.2
WITNESSES = 3


@dataclass(frozen=True)
class Series:
    """[source, hour]. A source's value is the level of its region, plus its offset, plus its swing."""

    value: Floats
    offset: Floats  # how far above its neighbours it has read over the past week
    swing: Floats  # how much further above them it reads in this hour


@dataclass(frozen=True)
class Sources:
    names: tuple[str, ...]
    degrees: Floats  # [source, 2]
    position: Floats
    time: Ints  # [hour]
    values: dict[str, Floats]  # pollutant: [source, hour] log(1 + µg/m³)

    def only(self, kept: Mask) -> "Sources":
        names = tuple(name for name, keep in zip(self.names, kept, strict=True) if keep)
        values = {pollutant: rows[kept] for pollutant, rows in self.values.items()}
        return Sources(names, self.degrees[kept], self.position[kept], self.time, values)

    def measuring(self, pollutant: str) -> list[int]:
        return [row for row, values in enumerate(self.values[pollutant]) if not np.isnan(values).all()]

    @cached_property
    def any_value(self) -> Floats:
        """NaN only in the hours when a source gives neither pollutant."""
        values: Floats = np.fmax(*self.values.values())
        return values

    @cached_property
    def series(self) -> dict[str, Series]:
        return {pollutant: self._split(pollutant) for pollutant in self.values}

    def _split(self, pollutant: str) -> Series:
        value, rows = self.values[pollutant], np.array(self.measuring(pollutant), int)
        excess = np.full_like(value, np.nan)
        if len(rows) <= NEIGHBOURS:
            excess[rows] = value[rows] - median(value[rows])
        else:
            nearest = np.argsort(squared_distances(self.position[rows], self.position[rows]))[:, :NEIGHBOURS]
            for row, neighbours in zip(rows, rows[nearest], strict=True):
                excess[row] = value[row] - median(value[neighbours])
        offset = np.where(np.isnan(value), np.nan, trailing_mean(excess, self.time, WEEK, STEADYING_HOURS))
        return Series(value, offset, excess - offset)

    def screened(self) -> "Sources":
        """Without the hours in which a node looks broken, and with the spikes that it alone sees tamed."""
        witnesses = np.argsort(squared_distances(self.position, self.position) - np.eye(len(self.names)))
        witnesses = witnesses[:, 1 : WITNESSES + 1]

        def unbacked(excess: Floats, limit: float) -> Floats:
            """How far each goes beyond what its nearest neighbours show, and `limit` more."""
            theirs = excess[witnesses]
            low, high = (pick.reduce(theirs, axis=1, initial=0) for pick in (np.fmin, np.fmax))
            return excess - np.clip(excess, low - limit, high + limit)

        values = {}
        for pollutant, series in self.series.items():
            tamed = np.maximum(series.value - unbacked(series.swing, LARGEST_SWING), 0)
            values[pollutant] = np.where(unbacked(series.offset, BROKEN_OFFSET) == 0, tamed, np.nan)
        return replace(self, values=values)


@dataclass(frozen=True)
class Network:
    plane: Plane
    stations: Sources
    nodes: Sources  # as they reported
    trusted_nodes: Sources
    readings: Block  # NODE_FIELDS of `nodes`, at their own cadence
    roads: Roads | None = None

    @property
    def time(self) -> Ints:
        return self.stations.time

    def without_station(self, row: int) -> "Network":
        return replace(self, stations=self.stations.only(np.arange(len(self.stations.names)) != row))


def build_network(nodes: Block, stations: Block | None, places: Mapping[str, Sequence[float]]) -> Network:
    """Fields are named as in NODE_FIELDS, windows last an hour at most, and `places` has every row's position."""
    if stations is None:
        stations = Block((), nodes.time[:0], nodes.duration[:0], nodes.samples[:0, :0], {})
    for block in (nodes, stations):
        if len(block.nodes) > MOST_SOURCES:
            raise InputError(f"{len(block.nodes):,} places are too many for one map; the limit is {MOST_SOURCES:,}")
    nodes, stations = _plausible(nodes), _plausible(stations)
    time = np.union1d(nodes.time // HOUR, stations.time // HOUR) * HOUR
    plane = Plane.around(np.array([places[name] for name in nodes.nodes]))

    def sources(block: Block) -> Sources:
        degrees = np.array([places[name] for name in block.nodes], float).reshape(-1, 2)
        values = {pollutant: np.full((len(degrees), len(time)), np.nan, np.float32) for pollutant in POLLUTANTS}
        if block.nodes:
            hourly = coarsen(block, HOUR)
            for pollutant, rows in values.items():
                rows[:, np.searchsorted(time, hourly.time)] = np.log1p(hourly.fields[pollutant])
        return Sources(block.nodes, degrees, plane.project(degrees), time, values)

    reported = sources(nodes)
    return Network(plane, sources(stations), reported, reported.screened(), nodes)


def _plausible(block: Block) -> Block:
    fields = {}
    for name in NODE_FIELDS:
        values, known = block.fields.get(name, np.full(block.shape, np.nan)), FIELDS.get(name, FIELDS["pm25_raw"])
        if name in POLLUTANTS:  # in clean air a station's noise reaches a little below zero
            values = np.where((values < 0) & (values > -10), 0, values)
        fields[name] = np.where((values >= known.low) & (values <= known.high), values, np.nan)
    return replace(block, fields=fields, flags={})


def trailing_mean(values: Floats, time: Ints, span: int, extra_zeros: int = 0) -> Floats:
    """Over the `span` that ends with each hour, that hour included."""
    present, first = ~np.isnan(values), np.searchsorted(time, time - span, side="right")

    def total(parts: Floats | Mask) -> Floats:
        running = np.zeros((len(parts), len(time) + 1))
        np.cumsum(parts, axis=1, out=running[:, 1:])
        return running[:, 1:] - running[:, first]

    return ratio(total(np.where(present, values, 0)), total(present) + extra_zeros).astype(np.float32)


def an_hour_before(values: Floats, time: Ints) -> Floats:
    return np.where(np.diff(time, prepend=time[:1]) == HOUR, np.roll(values, 1, axis=1), np.nan)


def weighted_mean(weights: Floats, values: Floats) -> Floats:
    """[point, source] and [source, hour] give [point, hour], over the sources that have a value in each hour."""
    present = ~np.isnan(values)
    return ratio(weights @ np.where(present, values, 0), weights @ present.astype(np.float32))
