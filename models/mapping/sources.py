"""A set of stations or of nodes, and the screen that keeps broken nodes off the map.

Each source's log value is split as

    excess  = value - median of the nearest sources
    offset  = mean of the excess over the past week, shrunk towards zero while there are few hours
    anomaly = excess - offset

The screen is a spatial consistency check, which meteorology calls a buddy check: an offset or an anomaly counts as
real as far as one of the nearest nodes shows it too.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from firmware_bridge.arrays import median
from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.times import WEEK
from models.mapping.geometry import squared_distances
from models.mapping.means import trailing_mean

NEIGHBOURS = 15  # enough that a few broken ones do not move their median
SHRINKAGE_HOURS = 3  # an offset seen for only this long is halved
BROKEN_OFFSET = 1.2  # a week at 3.3 times the neighbours, or 0.3 of them, is the sensor rather than the air
LARGEST_ANOMALY = 1.2  # a spike that one node alone sees may lift it by the same factor
BUDDIES = 3  # few, so that smoke over a few streets is confirmed


@dataclass(frozen=True)
class Decomposition:
    """[source, hour]. A source's value is the level of its region, plus its offset, plus its anomaly."""

    value: Floats
    offset: Floats  # how far above its neighbours it has read over the past week
    anomaly: Floats  # how much further above them it reads in this hour


@dataclass(frozen=True)
class Sources:
    names: tuple[str, ...]
    degrees: Floats  # [source, 2] latitude and longitude
    position: Floats  # [source, 2] km east and north
    time: Ints  # [hour]
    values: dict[str, Floats]  # pollutant: [source, hour] log(1 + µg/m³)

    def only(self, kept: Mask) -> "Sources":
        names = tuple(name for name, keep in zip(self.names, kept, strict=True) if keep)
        values = {pollutant: rows[kept] for pollutant, rows in self.values.items()}
        return Sources(names, self.degrees[kept], self.position[kept], self.time, values)

    def measuring(self, pollutant: str) -> list[int]:
        """The rows of the sources that ever give this pollutant."""
        return [row for row, values in enumerate(self.values[pollutant]) if not np.isnan(values).all()]

    @cached_property
    def any_value(self) -> Floats:
        """NaN only in the hours when a source gives neither pollutant."""
        values: Floats = np.fmax(*self.values.values())
        return values

    @cached_property
    def decomposed(self) -> dict[str, Decomposition]:
        return {pollutant: self._decompose(pollutant) for pollutant in self.values}

    def _decompose(self, pollutant: str) -> Decomposition:
        value = self.values[pollutant]
        rows = np.array(self.measuring(pollutant), int)
        excess = np.full_like(value, np.nan)
        if len(rows) <= NEIGHBOURS:
            excess[rows] = value[rows] - median(value[rows])
        else:
            position = self.position[rows]
            nearest = np.argsort(squared_distances(position, position))[:, :NEIGHBOURS]
            for row, neighbours in zip(rows, rows[nearest], strict=True):
                excess[row] = value[row] - median(value[neighbours])
        weekly_excess = trailing_mean(excess, self.time, WEEK, SHRINKAGE_HOURS)
        offset = np.where(np.isnan(value), np.nan, weekly_excess)
        return Decomposition(value, offset, excess - offset)

    def screened(self) -> "Sources":
        """Without the hours in which a node looks broken, and with the spikes that it alone sees clipped."""
        squared = squared_distances(self.position, self.position)
        itself_first = np.argsort(squared - np.eye(len(self.names)))
        buddies = itself_first[:, 1 : BUDDIES + 1]
        values = {}
        for pollutant, parts in self.decomposed.items():
            spike = _unconfirmed(parts.anomaly, buddies, LARGEST_ANOMALY)
            clipped = np.maximum(parts.value - spike, 0)
            is_healthy = _unconfirmed(parts.offset, buddies, BROKEN_OFFSET) == 0
            values[pollutant] = np.where(is_healthy, clipped, np.nan)
        return replace(self, values=values)


def _unconfirmed(excess: Floats, buddies: Ints, tolerance: float) -> Floats:
    """How far each source lies outside the range of its buddies and zero, widened by `tolerance`."""
    of_buddies = excess[buddies]
    low = np.fmin.reduce(of_buddies, axis=1, initial=0)
    high = np.fmax.reduce(of_buddies, axis=1, initial=0)
    return excess - np.clip(excess, low - tolerance, high + tolerance)
