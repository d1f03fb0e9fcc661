"""The signals of a node that a target's correction reads, and what is usual for each."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cache

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.fields import auxiliary, fields_of
from models.features import Features

LEAST_HOURS = 8
MEMORY_HOURS = 720
LARGEST_STEP = 6  # mean deviations; one plume must not change what is usual


class SignalRole(Enum):
    CALIBRATED = auto()  # the value that is to be corrected
    OWN = auto()  # the target's own sensor
    TEMPERATURE = auto()
    HUMIDITY = auto()
    OTHER_SIZE = auto()  # PM10 for PM2.5, and the reverse
    OXIDANT = auto()  # NO₂ and O₃ cells each answer to both gases
    CELL = auto()
    OTHER = auto()


# Every target's signals begin with these four.
CALIBRATED, OWN, TEMPERATURE, HUMIDITY = range(4)


@cache
def signal_roles(target: str) -> dict[str, SignalRole]:
    """By the signal's name: a field, or a substance for its sensor's best field. The names are stored."""
    roles = {
        "calibrated": SignalRole.CALIBRATED,
        target: SignalRole.OWN,
        "temp_c": SignalRole.TEMPERATURE,
        "rh_pct": SignalRole.HUMIDITY,
    }
    if target.startswith("pm"):
        others = {"pm10" if target == "pm25" else "pm25": SignalRole.OTHER_SIZE}
        others |= dict.fromkeys(("no2", "o3", "co"), SignalRole.OTHER)
    else:
        others = dict.fromkeys(("no2", "o3"), SignalRole.OXIDANT) | dict.fromkeys(("no", "co"), SignalRole.CELL)
        others |= {"pm25": SignalRole.OTHER, f"{target}_ae_mv": SignalRole.CELL}
    return roles | {name: role for name, role in others.items() if name != target} | {"pressure_hpa": SignalRole.OTHER}


def read_signals(target: str, features: Features) -> Floats:
    """[node, window, signal], with the calibrated value left for the caller to fill."""
    return np.stack([_signal(features, name) for name in signal_roles(target)], axis=2)


def _signal(features: Features, name: str) -> Floats:
    """Of a cell, it is the working electrode less the auxiliary."""
    values = features.now(name)
    for field in fields_of(name, features.block.fields):
        signal = features.now(field)
        if auxiliary(field) in features.block.fields:
            signal = signal - features.now(auxiliary(field))
        values = np.where(np.isnan(values), signal, values)
    return values


@dataclass(frozen=True)
class Scales:
    """Each signal's mean and mean absolute deviation, over about the last month of hourly means."""

    count: Floats
    centre: Floats
    deviation: Floats

    @classmethod
    def blank(cls, signal_count: int) -> "Scales":
        return cls(*np.zeros((3, signal_count)))

    def updated(self, hourly: Floats) -> "Scales":
        """With a day's means [hour, signal]."""
        present = ~np.isnan(hourly)
        fresh_count = present.sum(axis=0)
        limit = np.where((self.count >= 24) & (self.deviation > 0), LARGEST_STEP * self.deviation, np.inf)
        gaps = np.minimum(np.maximum(np.where(present, hourly - self.centre, 0), -limit), limit)
        count = np.minimum(self.count + fresh_count, MEMORY_HOURS)
        step = gaps.sum(axis=0) / np.maximum(count, 1)
        distances = (np.abs(gaps - step) * present).sum(axis=0)
        deviation = self.deviation + (distances - fresh_count * self.deviation) / np.maximum(count, 1)
        return Scales(count, self.centre + step, deviation)

    def known(self) -> Floats:
        """[centre or deviation, signal], NaN for a signal with too few hours."""
        return np.where(self.count >= LEAST_HOURS, [self.centre, self.deviation], np.nan)
