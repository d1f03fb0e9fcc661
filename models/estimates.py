"""One target's corrected values."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from models.calibration.folder import Calibration

COVERAGE = 0.9  # of every published interval
INTERVAL_STDS = 1.645  # its half-width, for normal errors


class Correction(IntEnum):
    """What repair has learnt a value's correction from."""

    NONE = 0
    NEARBY = 1  # stations across town
    TRANSFER = 2  # a calibrated node beside this one
    REPAIRED = 3  # a station beside this node


@dataclass(frozen=True)
class Estimates:
    """Arrays are [node, window], in µg/m³; NaN where there is no value."""

    sensed: Mask  # the node has a sensor for this target, and a window
    value: Floats
    low: Floats
    high: Floats
    white: Floats
    black: Floats
    by_white: Mask
    drift: Ints  # indexes `models.drift.states.STATES`
    correction: Ints  # a Correction
    served: Ints  # indexes `calibrations`; -1 for none
    calibrations: list[Calibration]

    @classmethod
    def blank(cls, shape: tuple[int, int]) -> "Estimates":
        nothing, never, zero = np.full(shape, np.nan), np.zeros(shape, bool), np.zeros(shape, int)
        return cls(never, nothing, nothing, nothing, nothing, nothing, never, zero, zero, zero - 1, [])

    @classmethod
    def joined(cls, parts: Sequence["Estimates"]) -> "Estimates":
        """Of blocks that follow one another."""
        calibrations = list(dict.fromkeys(calibration for part in parts for calibration in part.calibrations))
        served = [np.array([*map(calibrations.index, part.calibrations), -1])[part.served] for part in parts]
        names = [field.name for field in fields(cls) if field.name not in ("served", "calibrations")]
        arrays = {name: np.hstack([getattr(part, name) for part in parts]) for name in names}
        return cls(**arrays, served=np.hstack(served), calibrations=calibrations)

    def without(self, withheld: Mask) -> "Estimates":
        """As if no calibration had answered in those windows."""
        if not withheld.any():
            return self
        blank = Estimates.blank(self.value.shape)
        names = [field.name for field in fields(self) if field.name not in ("sensed", "calibrations")]
        arrays = {name: np.where(withheld, getattr(blank, name), getattr(self, name)) for name in names}
        return Estimates(**arrays, sensed=self.sensed, calibrations=self.calibrations)

    @property
    def repair(self) -> Floats:
        """What repair added to the serving box's value; NaN where it was not at work."""
        added = np.round(self.value - np.where(self.by_white, self.white, self.black), 1) + 0.0  # never -0.0
        return np.where(self.correction != Correction.NONE, added, np.nan)


def anchored(calibrations: Sequence[Calibration], served: Ints) -> Mask:
    """Where the serving calibration goes back to a reference instrument; `served` is -1 where none serves."""
    is_anchored: Mask = np.array([*(each.manifest.is_anchored for each in calibrations), False])[served]
    return is_anchored


def published_basis(calibration: Calibration, correction: int) -> str:
    return Correction(correction).name.lower() if correction else calibration.manifest.basis
