"""One node's means beside those of a reference."""

from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Block, Floats, Ints, Mask
from firmware_bridge.fields import WEATHER
from firmware_bridge.flags import Flag
from firmware_bridge.local_time import local_periods
from firmware_bridge.means import COMPLETE_SHARE, coarsen
from firmware_bridge.times import Duration, Period
from models.calibration.folder import Calibration

OUTPUTS = ("raw", "white", "black", "switched")
SERIES = (*OUTPUTS, "low", "high", "by_white", *WEATHER)


class Fault(NamedTuple):
    """A flag that blames the hardware, and the means in which it was raised."""

    flag: Flag
    period: Period
    means: int


@dataclass(frozen=True)
class Pairs:
    """`series` has the SERIES and "reference", which is all NaN where there is none. `by_white` is a share."""

    node: str
    period: Duration  # of each mean
    zone: tzinfo  # whose days count
    time: Ints
    series: dict[str, Floats]
    flags: dict[Flag, Mask]  # of the faults that bear on the target
    raw_field: str
    calibrations: list[Calibration]  # those that served, the most used first

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, name: str) -> Floats:
        return self.series[name]

    @property
    def raw_is_concentration(self) -> bool:
        return not self.raw_field.removesuffix("_b").endswith(("_mv", "_na"))

    @property
    def extent(self) -> Period:
        return Period(int(self.time[0]), int(self.time[-1]) + self.period)

    @property
    def faults(self) -> list[Fault]:
        """The longest first."""
        raised = {flag: self.where(holds) for flag, holds in self.flags.items() if holds.any()}
        found = [Fault(flag, pairs.extent, len(pairs)) for flag, pairs in raised.items()]
        return sorted(found, key=lambda fault: -fault.means)

    def where(self, which: Mask) -> "Pairs":
        return replace(
            self,
            time=self.time[which],
            series={name: values[which] for name, values in self.series.items()},
            flags={flag: raised[which] for flag, raised in self.flags.items()},
        )

    def having(self, name: str) -> "Pairs":
        return self.where(~np.isnan(self[name]))

    def at(self, times: Ints) -> "Pairs":
        return self.where(np.isin(self.time, times))

    def over(self, period: Duration) -> "Pairs":
        """Longer means, NaN where they are not complete; none at all where the period is no multiple of this one."""
        if period == self.period:
            return self
        if period % self.period or not len(self):
            return self.where(np.zeros(len(self), bool))
        fields = {name: values[None] for name, values in self.series.items()}
        block = Block((self.node,), self.time, np.array([self.period]), np.ones((1, len(self)), int), fields)
        means = coarsen(block, local_periods(period, self.zone, int(self.time[0])), COMPLETE_SHARE)
        series = {name: values[0] for name, values in means.fields.items()}
        return replace(self, period=period, time=means.time, series=series, flags={})


def shared_times(everyone: list[Pairs]) -> Ints:
    times, counts = np.unique(np.concatenate([pairs.time for pairs in everyone]), return_counts=True)
    shared: Ints = times[counts == len(everyone)]
    return shared
