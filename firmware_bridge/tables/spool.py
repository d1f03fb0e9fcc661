"""Rows go in in any order and come out by time, in bounded memory.

Each batch is sorted and set aside in a temporary file. Only every few hundredth time stays in memory, which is enough
to find a span of time in each batch and to cut the whole into spans of about equal size.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from tempfile import SpooledTemporaryFile
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.block import Ints
from firmware_bridge.tables.rows import Rows
from firmware_bridge.times import Duration, Time

CELLS_AT_ONCE = 1_000_000
_STRIDE = 256  # rows between the times that stay in memory
_PHASE_STEP = 97  # it shares no factor with the stride, so every phase comes up
_KEPT_IN_MEMORY = 16 * 2**20  # bytes; a small file never touches the disk
_OVERHEAD_CELLS = 4  # a row's keys and its place in a sort take about as much room as these
_KEYS = [("time", "i8"), ("node", "i4"), ("file", "i4")]


@dataclass(frozen=True)
class _Batch:
    position: int  # in the temporary file
    length: int  # in rows
    fields: tuple[str, ...]
    dtype: np.dtype[Any]
    marks: Ints  # the time of row `phase`, and of every _STRIDE-th after it
    phase: int
    first: Time
    last: Time


class Spool:
    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_KEPT_IN_MEMORY)  # noqa: SIM115
        self._batches: list[_Batch] = []
        self.fields: dict[str, None] = {}  # those that come out; a caller may remove some

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    @property
    def rows_at_once(self) -> int:
        return CELLS_AT_ONCE // (len(self.fields) + _OVERHEAD_CELLS)

    def add(self, rows: Rows) -> None:
        if not len(rows.time):
            return
        if (np.diff(rows.time) < 0).any():
            rows = rows[np.argsort(rows.time)]
        table = np.empty(len(rows.time), [*_KEYS, ("values", "f8", (len(rows.fields),))])
        table["time"] = rows.time
        table["node"] = rows.node
        table["file"] = rows.file
        for index, values in enumerate(rows.fields.values()):
            table["values"][:, index] = values
        # Without a phase, the marks of a shuffled file's batches would bunch, and spans would grow with the file.
        phase = len(self._batches) * _PHASE_STEP % min(_STRIDE, len(table))
        batch = _Batch(
            position=self._file.seek(0, os.SEEK_END),
            length=len(table),
            fields=tuple(rows.fields),
            dtype=table.dtype,
            marks=rows.time[phase::_STRIDE].copy(),
            phase=phase,
            first=int(rows.time[0]),
            last=int(rows.time[-1]),
        )
        self._batches.append(batch)
        self._file.write(table.tobytes())
        self.fields |= dict.fromkeys(rows.fields)

    def spans(self, window: Duration) -> Iterator[Rows]:
        """Yield every row with every field, sorted by node and then time within a span. No window is split."""
        if not self._batches:
            return
        marks = np.sort(np.concatenate([batch.marks for batch in self._batches]))
        marks_a_span = max(self.rows_at_once // _STRIDE, 1)
        firsts = np.array([batch.first for batch in self._batches])
        lasts = np.array([batch.last for batch in self._batches])
        cuts = np.append(marks[marks_a_span::marks_a_span], firsts.min())
        starts = np.unique(cuts // window * window)
        for start, end in pairwise([*starts, lasts.max() + 1]):
            overlapping = [self._batches[index] for index in np.flatnonzero((firsts < end) & (lasts >= start))]
            rows = self._joined([(batch, self._read(batch, start, end)) for batch in overlapping])
            node_then_time = rows.node.astype(np.int64) * (end - start) + (rows.time - start)
            yield rows[np.argsort(node_then_time, kind="stable")]

    def _read(self, batch: _Batch, start: Time, end: Time) -> NDArray[Any]:
        """Read between the marks on either side of the span, and then trim to it."""
        start_mark, end_mark = batch.marks.searchsorted((start, end)).tolist()
        first_row = max(batch.phase + (start_mark - 1) * _STRIDE, 0)
        end_row = min(batch.phase + end_mark * _STRIDE, batch.length)
        row_bytes = batch.dtype.itemsize
        self._file.seek(batch.position + first_row * row_bytes)
        table = np.frombuffer(self._file.read((end_row - first_row) * row_bytes), batch.dtype)
        first, after = table["time"].searchsorted((start, end))
        return table[first:after].copy()

    def _joined(self, parts: list[tuple[_Batch, NDArray[Any]]]) -> Rows:
        time, node, file = (np.concatenate([table[key] for _, table in parts]) for key, _ in _KEYS)
        row_of = {name: row for row, name in enumerate(self.fields)}
        values = np.full((len(row_of), len(time)), np.nan)
        at = 0
        for batch, table in parts:
            for name, column in zip(batch.fields, table["values"].T, strict=True):
                if name in row_of:
                    values[row_of[name], at : at + len(table)] = column
            at += len(table)
        return Rows(time, node, file, dict(zip(row_of, values, strict=True)))
