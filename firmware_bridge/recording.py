"""More windows than fit in memory. They wait in a temporary file, and are taken out by node or by time."""

import os
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Block, Floats, Ints
from firmware_bridge.flags import Flag
from firmware_bridge.means import coarsen, every, whole_periods
from firmware_bridge.sensors import PmSensor
from firmware_bridge.times import EVER, Duration, Time

CELLS_A_PIECE = 30_000  # node-windows; the core is no faster on more
_KEPT_IN_MEMORY = 4 * 2**20  # bytes; a small recording never touches the disk
_NUMBER = np.dtype(np.float32)  # it holds a reading's six digits


class _StoredBlock(NamedTuple):
    """In the file, each node has a table with a row for its samples, for each field and for each flag."""

    columns: range  # of the recording's windows
    position_of: dict[str, int]  # by node
    fields: tuple[str, ...]
    flags: tuple[Flag, ...]


class BlockFile:
    """Blocks are added in order of time."""

    def __init__(self) -> None:
        self.blocks: list[_StoredBlock] = []
        self._times: list[Ints] = [np.zeros(0, np.int64)]
        self._durations: dict[str, int] = {}
        self._pm_sensors: dict[str, PmSensor] = {}
        self._file = SpooledTemporaryFile(_KEPT_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def add(self, block: Block) -> None:
        self._durations.update(zip(block.nodes, block.duration.tolist(), strict=True))
        self._pm_sensors |= block.pm_sensors
        if not block.time.size:
            return
        arrays = [block.samples, *block.fields.values(), *block.flags.values()]
        position_of = {}
        for row, node in enumerate(block.nodes):
            position_of[node] = self._file.seek(0, os.SEEK_END)
            self._file.write(np.array([array[row] for array in arrays], _NUMBER).tobytes())
        first = self.blocks[-1].columns.stop if self.blocks else 0
        columns = range(first, first + len(block.time))
        self.blocks.append(_StoredBlock(columns, position_of, tuple(block.fields), tuple(block.flags)))
        self._times.append(block.time.copy())

    def recording(self) -> "Recording":
        """Of all that has been added so far."""
        durations = np.array(list(self._durations.values()))
        return Recording(tuple(self._durations), np.concatenate(self._times), durations, self._pm_sensors, self)

    def table(self, block: _StoredBlock, node: str) -> Floats:
        rows = 1 + len(block.fields) + len(block.flags)
        self._file.seek(block.position_of[node])
        data = self._file.read(rows * len(block.columns) * _NUMBER.itemsize)
        return np.frombuffer(data, _NUMBER).reshape(rows, -1)


@dataclass(frozen=True)
class Recording:
    """It stands in for a Block wherever only these members are used. Nothing is read until `between`."""

    nodes: tuple[str, ...]
    time: Ints
    duration: Ints
    pm_sensors: dict[str, PmSensor]
    file: BlockFile
    starts: Mapping[str, Time] = field(default_factory=dict)  # by node; what came before is left out

    @classmethod
    def of(cls, blocks: Iterable[Block]) -> "Recording":
        file = BlockFile()
        for block in blocks:
            file.add(block)
        return file.recording()

    @classmethod
    def of_means(cls, blocks: Iterable[Block], length: Duration) -> "Recording":
        return cls.of(coarsen(block, length) for block in whole_periods(blocks, every(length)))

    def for_nodes(self, nodes: Sequence[str]) -> "Recording":
        rows = [self.nodes.index(node) for node in nodes]
        return replace(self, nodes=tuple(nodes), duration=self.duration[rows])

    def between(self, start: Time, end: Time) -> Block:
        first, after = np.searchsorted(self.time, [start, end]).tolist()
        own_firsts = np.searchsorted(self.time, [self.starts.get(node, -EVER) for node in self.nodes]).tolist()
        block = self._blank(first, after)
        for stored in self.file.blocks:
            for row, node in enumerate(self.nodes):
                since = max(first, stored.columns.start, own_firsts[row])
                until = min(after, stored.columns.stop)
                if since >= until or node not in stored.position_of:
                    continue
                table = self.file.table(stored, node)[:, since - stored.columns.start : until - stored.columns.start]
                fields = [block.fields[name] for name in stored.fields]
                flags = [block.flags[flag] for flag in stored.flags]
                for array, values in zip([block.samples, *fields, *flags], table, strict=True):
                    array[row, since - first : until - first] = values
        return block

    def _blank(self, first: int, after: int) -> Block:
        time = self.time[first:after]
        shape = len(self.nodes), len(time)
        fields = dict.fromkeys(name for stored in self.file.blocks for name in stored.fields)
        flags = dict.fromkeys(flag for stored in self.file.blocks for flag in stored.flags)
        return Block(
            self.nodes,
            time,
            self.duration,
            np.zeros(shape, np.int32),
            {name: np.full(shape, np.nan, _NUMBER) for name in fields},
            {flag: np.zeros(shape, bool) for flag in flags},
            self.pm_sensors,
        )


Windows = Block | Recording


def in_pieces(sources: Iterable[Windows], start: Time = -EVER, end: Time = EVER) -> Iterator[Block]:
    """Small blocks in double precision, as the core takes them. It needs some 2 kB for each node-window."""
    for source in sources:
        time = source.time[(source.time >= start) & (source.time < end)]
        starts = time[:: max(CELLS_A_PIECE // len(source.nodes), 1)].tolist()
        for since, until in zip(starts, [*starts[1:], end], strict=False):
            yield source.between(since, until).in_double_precision()
