"""A finished map, as every writer takes it."""

from dataclasses import dataclass

from firmware_bridge.block import Floats, Ints
from models.mapping.geometry import Grid
from models.mapping.model import MapKind
from models.mapping.network import Network
from models.mapping.predict import MapEstimates
from models.mapping.roads import Road


@dataclass(frozen=True)
class MapResult:
    estimates: MapEstimates
    network: Network
    hours: Ints  # indices into the network's time
    degrees: Floats  # [place, 2] latitude and longitude
    names: list[str] | None  # of the places, if they have any
    grid: Grid | None  # if the places are its cells
    roads: list[Road]
    radius_km: float
    kind: MapKind

    @property
    def time(self) -> Ints:
        return self.network.time[self.hours]
