"""What comes out of the core."""

from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Block, Floats, Ints, Mask
from firmware_bridge.flags import Flag
from models.calibration.folder import Calibration
from models.events import Event

INTERVAL_STDS = 1.645  # 90 %


@dataclass(frozen=True)
class Estimates:
    """One target's results as [node, window], in µg/m³; NaN where there is no value."""

    sensed: Mask  # the node has a sensor for this target, and a window
    value: Floats
    low: Floats
    high: Floats
    white: Floats
    black: Floats
    by_white: Mask
    drift: Ints  # indexes `models.drift.STATES`
    served: Ints  # indexes `calibrations`; -1 for none
    calibrations: list[Calibration]
    corrected: Mask | None = None  # by repair

    @property
    def repair(self) -> Floats:
        """What repair added to the serving box's value; NaN where it was not at work."""
        if self.corrected is None:
            return np.full(self.value.shape, np.nan)
        added = np.round(self.value - np.where(self.by_white, self.white, self.black), 1) + 0.0  # never -0.0
        return np.where(self.corrected, added, np.nan)


@dataclass(frozen=True)
class Outcome:
    block: Block  # the raw windows, with a row for every node that the core knows
    estimates: dict[str, Estimates]  # by target
    flags: dict[Flag, Mask]
    events: list[Event]  # in order of time
    targets: list[str]  # those that the block's fields can give, whether or not it has values for them yet
