"""What the checks and monitors remember between blocks: named float arrays whose first axis is the node.

NaN means "nothing yet", so a node or an array can join at any time. Each array has a fixed size for each node, which
bounds the state. Keys are stored, so renaming one needs a migration in `models.snapshot`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.times import Duration, Time


class Owner(StrEnum):
    """What a piece of state is about. That decides whether it outlives a move or a new sensor."""

    SENSOR = "sensor"  # a field's own behaviour, wherever the node stands
    AIR = "air"  # a field's past at this place
    MONITOR = "monitor"  # a target's switch, drift monitors and indices
    ANNOUNCED = "announced"  # what users were told of a target; it stays, so that its end is announced too
    FLAG = "flag"  # the same for a flag
    NODE = "node"  # the node as a whole


class StateKey(NamedTuple):
    owner: Owner
    subject: str  # a field, a target or a flag
    name: str

    def part(self, name: str) -> "StateKey":
        return StateKey(self.owner, self.subject, f"{self.name}/{name}")


class Held(NamedTuple):
    before: Floats  # just before each window
    after: Floats  # with that window counted


@dataclass
class State:
    nodes: list[str] = field(default_factory=list)
    arrays: dict[StateKey, Floats] = field(default_factory=dict)
    times: dict[StateKey, Floats] = field(default_factory=dict)  # arrays that hold Times
    marks: dict[StateKey, Time] = field(default_factory=dict)  # times that hold for all nodes

    def array(self, key: StateKey, *shape: int, dtype: type[np.floating] = np.float64) -> Floats:
        """The array [node, *shape] of that name, to be changed in place."""
        if key not in self.arrays or self.arrays[key].shape[1:] != shape:
            self.arrays[key] = np.full((len(self.nodes), *shape), np.nan, dtype)
        return self.arrays[key]

    def hold(self, key: StateKey, when: Mask, values: Floats | Ints | Mask) -> Held:
        """The last of `values` at which `when` held."""
        return _hold(self.arrays, key, when, values)

    def latch(self, key: StateKey, rise: Mask, fall: Mask) -> Mask:
        """True from a window where `rise` holds until one where only `fall` does."""
        raised: Mask = self.hold(key, rise | fall, rise).after == 1
        return raised

    def last_time(self, key: StateKey, when: Mask, time: Ints) -> Held:
        """When `when` last held; NaN if it never did."""
        return _hold(self.times, key, when, time)

    def since(self, key: StateKey, when: Mask, time: Ints) -> Floats:
        """How long ago `when` last held, each window counted; NaN if it never did."""
        return time - self.last_time(key, when, time).after

    def set_nodes(self, nodes: Sequence[str]) -> None:
        """Keep what is known of these nodes, in this order, and forget the others."""
        row_of = {node: row for row, node in enumerate(self.nodes)}
        rows = [row_of.get(node, -1) for node in nodes]
        for arrays in (self.arrays, self.times):
            for key, array in arrays.items():
                empty_row = np.full((1, *array.shape[1:]), np.nan, array.dtype)
                arrays[key] = np.concatenate([array, empty_row])[rows]
        self.nodes = list(nodes)

    def all_keys(self) -> list[StateKey]:
        return [*self.arrays, *self.times]

    def forget(self, key: StateKey, rows: int | Mask) -> None:
        for arrays in (self.arrays, self.times):
            if key in arrays:
                arrays[key][rows] = np.nan

    def shift_times(self, shift: Duration) -> None:
        """After a step of the clock, all that is remembered did happen, but under other times."""
        self.times = {key: times + shift for key, times in self.times.items()}
        self.marks = {key: time + shift for key, time in self.marks.items()}


def _hold(arrays: dict[StateKey, Floats], key: StateKey, when: Mask, values: Floats | Ints | Mask) -> Held:
    carried = arrays[key][:, None] if key in arrays else np.full((len(when), 1), np.nan)
    if when.shape[1] == 1:  # the daemon's case, for every node and window
        before = carried
        after = np.where(when, values, carried)
    else:
        candidates = np.hstack([carried, np.broadcast_to(values, when.shape)])
        last_column = np.maximum.accumulate(when * np.arange(1, when.shape[1] + 1), axis=1)
        after = np.take_along_axis(candidates, last_column, axis=1)
        before = np.hstack([carried, after[:, :-1]])
    arrays[key] = after[:, -1].copy()
    return Held(before, after)
