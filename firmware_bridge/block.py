"""Windows in bulk: the one shape in which data travels, whether a minute from the daemon or weeks from a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from firmware_bridge.flags import Flag
from firmware_bridge.sensors import PmSensor
from firmware_bridge.times import Time

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Name = TypeVar("Name", str, Flag)


@dataclass(frozen=True)
class Block:
    """Consecutive Windows of some nodes. Arrays are [node, window] unless marked otherwise."""

    nodes: tuple[str, ...]
    time: Ints  # [window]: its start, ascending
    duration: Ints  # [node]: how long that node's windows last
    samples: Ints  # 0 where the node has no window
    fields: dict[str, Floats]  # NaN where missing
    flags: dict[Flag, Mask] = field(default_factory=dict)
    pm_sensors: dict[str, PmSensor] = field(default_factory=dict)  # by node, where its source names the kind

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.nodes), len(self.time)

    def windows(self, which: slice | Mask | Ints) -> "Block":
        return Block(
            self.nodes,
            self.time[which],
            self.duration,
            self.samples[:, which],
            {name: values[:, which] for name, values in self.fields.items()},
            {name: raised[:, which] for name, raised in self.flags.items()},
            self.pm_sensors,
        )

    def between(self, start: Time, end: Time) -> "Block":
        first, after = np.searchsorted(self.time, [start, end])
        return self.windows(slice(first, after))

    def in_double_precision(self) -> "Block":
        return replace(self, fields={name: values.astype(float, copy=False) for name, values in self.fields.items()})

    def for_nodes(self, nodes: Sequence[str]) -> "Block":
        """Return the same windows with one row for each of `nodes`; a node that is not here gets an empty row."""
        if tuple(nodes) == self.nodes:
            return self
        row_of = {node: row for row, node in enumerate(self.nodes)}
        rows = [row_of.get(node, -1) for node in nodes]

        def pick(array: NDArray[Any], empty: float) -> NDArray[Any]:
            empty_row = np.full((1, *array.shape[1:]), empty, array.dtype)  # it comes last, where -1 points
            return np.concatenate([array, empty_row])[rows]

        return Block(
            tuple(nodes),
            self.time,
            pick(self.duration, self.duration.min()),
            pick(self.samples, 0),
            {name: pick(values, np.nan) for name, values in self.fields.items()},
            {name: pick(raised, False) for name, raised in self.flags.items()},
            self.pm_sensors,
        )


class WindowGrid:
    """Lays rows out as a Block's arrays. Each row has a time, and a node as an index into `names`."""

    def __init__(self, names: Sequence[str], node: Ints, time: Ints) -> None:
        present, row = np.unique(node, return_inverse=True)
        self.nodes = tuple(names[index] for index in present)
        self.time, column = np.unique(time, return_inverse=True)
        self._cells = row * len(self.time) + column

    def of(self, values: ArrayLike, empty: float) -> NDArray[Any]:
        """The array has the type of `empty`."""
        array = np.full(len(self.nodes) * len(self.time), empty)
        array[self._cells] = values
        return array.reshape(len(self.nodes), len(self.time))


def join(blocks: Sequence[Block]) -> Block:
    """Join blocks that follow one another in time. The result has every node, field and flag of any of them."""
    durations = {node: length for block in blocks for node, length in zip(block.nodes, block.duration, strict=True)}
    blocks = [block.for_nodes(list(durations)) for block in blocks]

    def stack(parts: list[dict[Name, NDArray[Any]]], empty: float) -> dict[Name, NDArray[Any]]:
        pairs = list(zip(parts, blocks, strict=True))
        return {
            name: np.hstack([part[name] if name in part else np.full(block.shape, empty) for part, block in pairs])
            for name in dict.fromkeys(name for part in parts for name in part)
        }

    return Block(
        tuple(durations),
        np.concatenate([block.time for block in blocks]),
        np.array(list(durations.values())),
        np.hstack([block.samples for block in blocks]),
        stack([block.fields for block in blocks], np.nan),
        stack([block.flags for block in blocks], False),
        {node: sensor for block in blocks for node, sensor in block.pm_sensors.items()},
    )
