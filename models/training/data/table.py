"""One node's training examples: means of its inputs and of the reference over the averaging time."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.sensors import PmSensor
from firmware_bridge.times import Duration
from models.calibration.manifest import Input

VALIDATION_CUT = 0.8  # the last fifth validates


@dataclass(frozen=True)
class Examples:
    """Arrays have one entry an example, in order of time."""

    node: str
    target: str
    averaging: Duration
    plain: tuple[Input, ...]  # current values, which every kind takes; the first is the key and is never missing
    extra: tuple[Input, ...]  # what the black box asked for besides
    time: Ints
    x: dict[str, Floats]  # by input name
    y: Floats
    weight: Floats
    own: Mask  # false where the example was borrowed from a node beside this one
    lowest: Floats  # the key's extremes among the example's windows
    highest: Floats
    cell: str | None = None  # the type of its NO₂ cell, where that is known
    pm_sensor: PmSensor | None = None  # likewise of its particle sensor

    def __len__(self) -> int:
        return len(self.time)

    @property
    def key(self) -> str:
        """The field of the target's own sensor."""
        return self.plain[0].field

    def rows(self, which: slice | Mask | Ints) -> "Examples":
        arrays = {name: getattr(self, name)[which] for name in _ARRAYS}
        return replace(self, x={name: values[which] for name, values in self.x.items()}, **arrays)

    def merged(self, other: "Examples") -> "Examples":
        arrays: dict[str, Any] = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in _ARRAYS}
        x = {name: np.concatenate([values, other.x[name]]) for name, values in self.x.items()}
        both = replace(self, x=x, **arrays)
        return both.rows(np.argsort(both.time, kind="stable"))

    def forward_splits(self, cuts: tuple[float, ...]) -> list[tuple[slice, slice]]:
        """For each share in `cuts`: the examples before it, and those from it to the next."""
        edges = [*(round(cut * len(self)) for cut in cuts), len(self)]
        return [(slice(0, start), slice(start, end)) for start, end in pairwise(edges)]

    def forward_split(self) -> tuple[slice, slice]:
        """The examples to fit, and the later ones that validate the fit."""
        return self.forward_splits((VALIDATION_CUT,))[0]


_ARRAYS = ("time", "y", "weight", "own", "lowest", "highest")
