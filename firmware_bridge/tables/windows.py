"""Spooled rows become Blocks of bounded size, by way of the resampler."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from firmware_bridge.block import Block, Ints, join
from firmware_bridge.flags import Flag
from firmware_bridge.resample import resample
from firmware_bridge.tables.rows import FLAG_PREFIX, Rows
from firmware_bridge.tables.spool import Spool
from firmware_bridge.times import Duration

BLOCK_SIZE = 100_000  # node-windows; a block has between this many and twice as many
_CADENCE_TOLERANCE = 0.1  # a cadence this near to a whole number of windows is taken as that
_MOST_SAMPLES = 1e9  # keeps a wild `samples` cell from overflowing


def blocks(spool: Spool, nodes: Mapping[str, int], cadences: Ints, phases: Ints, window: Duration) -> Iterator[Block]:
    """Every block has each of `nodes`, in the order of their names, so that the order of the rows leaves no trace.

    Of a node with a phase, only the rows at that phase of its cadence are kept.
    """
    names = tuple(sorted(nodes))
    numbers = [nodes[name] for name in names]
    block_row = np.full(len(cadences), -1)  # by node number; -1 where the node is not wanted
    block_row[numbers] = np.arange(len(numbers))
    durations = _durations(cadences[numbers], window)
    enough_windows = max(min(BLOCK_SIZE, 2 * spool.rows_at_once) // len(nodes), 1)
    most_windows = 2 * enough_windows

    held: list[Block] = []
    for span in spool.spans(window):
        if len(numbers) < len(cadences):
            span = span[block_row[span.node] >= 0]
        if (phases >= 0).any():
            phase = phases[span.node]
            span = span[(phase < 0) | (span.time % np.maximum(cadences[span.node], 1) == phase)]
        for rows, window_count in _pieces(span.without_repeats(), window, most_windows):
            if held and _window_count(held) + window_count > most_windows:
                yield _take_all(held)
            block = _resampled(names, block_row[rows.node], rows, window)
            held.append(replace(block, duration=durations))
            if _window_count(held) >= enough_windows:
                yield _take_all(held)
    if held:
        yield _take_all(held)


def _durations(cadences: Ints, window: Duration) -> Ints:
    """A node's windows last as long as its rows are apart, and at least one window."""
    whole_windows = np.maximum(np.rint(cadences / window).astype(np.int64), 1) * window
    is_near = np.abs(cadences - whole_windows) < _CADENCE_TOLERANCE * whole_windows
    return np.where(is_near, whole_windows, np.maximum(cadences, window))


def _pieces(rows: Rows, window: Duration, most_windows: int) -> Iterator[tuple[Rows, int]]:
    """Cut the rows by time into pieces of equal size, and yield each with its number of windows."""
    starts = np.unique(rows.time // window) * window
    count = math.ceil(len(starts) / most_windows)
    if count == 1:
        yield rows, len(starts)
    elif count > 1:
        for piece in np.array_split(starts, count):
            within = (rows.time >= piece[0]) & (rows.time < piece[-1] + window)
            yield rows[within], len(piece)


def _window_count(held: list[Block]) -> int:
    return sum(len(block.time) for block in held)


def _take_all(held: list[Block]) -> Block:
    """Empty the list before the block is passed on, so that its parts can be freed."""
    block = held[0] if len(held) == 1 else join(held)
    held.clear()
    return block


def _resampled(nodes: Sequence[str], node: Ints, rows: Rows, window: Duration) -> Block:
    """Resample, and count a row as the number of samples that it states, or else as one."""
    fields = dict(rows.fields)
    stated = fields.pop("samples", np.ones(len(node)))
    block = resample(nodes, node, rows.time, fields, window)
    for name in fields:
        if name.startswith(FLAG_PREFIX):
            block.flags[Flag(name.removeprefix(FLAG_PREFIX))] = block.fields.pop(name) > 0
    # Rows that share a stamp, such as one for each pollutant, are one sample.
    firsts = np.flatnonzero(np.r_[True, ~rows.shares_stamp_with_next()])
    counts = np.maximum.reduceat(np.clip(np.nan_to_num(stated), 1, _MOST_SAMPLES), firsts)
    column = block.time.searchsorted(rows.time[firsts], "right") - 1
    samples = np.bincount(node[firsts] * len(block.time) + column, counts, block.samples.size)
    return replace(block, samples=samples.astype(np.int64).reshape(block.shape))
