"""Spooled rows become Blocks: repeats go, each node's cadence is measured, and the resampler does the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import numpy as np

from firmware_bridge.block import Block, Ints, Mask, join
from firmware_bridge.resample import resample
from firmware_bridge.tables.spool import CELLS_AT_ONCE, Rows, Spool
from firmware_bridge.times import DAY, HOUR, MINUTE, SECOND

BLOCK_SIZE = 100_000  # node-windows
_ROUND_STEPS = (DAY, HOUR, *(minutes * MINUTE for minutes in (30, 15, 10, 5, 1)))


@dataclass
class FileSurvey:
    """What a pass over the sorted rows shows. Counters are by node."""

    gaps: defaultdict[int, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    rows: Counter[int] = field(default_factory=Counter)
    clashes: Counter[int] = field(default_factory=Counter)  # another value for the same stamp and field
    turns: Counter[int] = field(default_factory=Counter)  # the next value comes from another file
    last: dict[int, int] = field(default_factory=dict)
    first: int = 2**62
    repeats: int = 0

    def cadences(self, nodes: int, stated: Mapping[int, int]) -> Ints:
        """Each node's usual time between rows; a node with one row takes that of the others, and failing that 0."""
        pooled: Counter[int] = Counter()
        for gaps in self.gaps.values():
            pooled.update(gaps)
        fallback = _usual(pooled)
        return np.array([stated.get(node) or _usual(self.gaps[node]) or fallback for node in range(nodes)], np.int64)


def survey(spool: Spool) -> FileSurvey:
    found = FileSurvey()
    for every in spool.spans(1):
        if not len((rows := _distinct(every)).time):
            continue
        found.repeats += len(every.time) - len(rows.time)
        found.first = min(found.first, int(rows.time.min()))
        edges = [0, *np.flatnonzero(np.diff(rows.node)) + 1, len(rows.time)]
        for start, end in pairwise(edges):
            node, time = int(rows.node[start]), rows.time[start:end]
            gaps = np.diff(time, prepend=found.last.get(node, time[0]))
            gaps = np.where(gaps > 10 * SECOND, (gaps + SECOND // 2) // SECOND * SECOND, gaps)
            lengths, counts = np.unique(gaps[gaps > 0], return_counts=True)
            found.gaps[node].update(dict(zip(lengths.tolist(), counts.tolist(), strict=True)))
            found.rows[node] += end - start
            found.last[node] = int(time[-1])
        if _same_stamp(rows).any() or rows.file.min() < rows.file.max():
            _count_disagreements(rows, found)
    return found


def blocks(spool: Spool, nodes: Mapping[str, int], cadences: Ints, window: int) -> Iterator[Block]:
    """Every block has each of `nodes`, in the order of their names, so that the order of the rows leaves no trace."""
    names = tuple(sorted(nodes))
    order, rank = [nodes[name] for name in names], np.full(len(cadences), -1)
    rank[order] = np.arange(len(order))
    steps = np.maximum(np.rint(cadences / window).astype(np.int64), 1) * window
    durations = np.where(np.abs(cadences - steps) < 0.1 * steps, steps, np.maximum(cadences, window))[order]
    most = max(min(BLOCK_SIZE, 2 * CELLS_AT_ONCE // (len(spool.fields) + 4)) // len(nodes), 1)
    held: list[Block] = []
    for span in spool.spans(window):
        rows = _distinct(span if len(order) == len(rank) else span[rank[span.node] >= 0])
        if not len(rows.time):
            continue
        starts = np.unique(rows.time // window) * window
        pieces = -(-len(starts) // (2 * most))
        for part in np.array_split(starts, pieces):
            some = rows if pieces == 1 else rows[(rows.time >= part[0]) & (rows.time < part[-1] + window)]
            if held and sum(len(block.time) for block in held) + len(part) > 2 * most:
                yield _drained(held)
            held.append(replace(_resampled(names, rank[some.node], some, window), duration=durations))
            if sum(len(block.time) for block in held) >= most:
                yield _drained(held)
    if held:
        yield _drained(held)


def _drained(held: list[Block]) -> Block:
    block = held[0] if len(held) == 1 else join(held)
    held.clear()
    return block


def _resampled(nodes: Sequence[str], node: Ints, rows: Rows, window: int) -> Block:
    fields = dict(rows.fields)
    stated = fields.pop("samples", np.ones(len(node)))
    block = resample(nodes, node, rows.time, fields, window)
    # Rows that share a stamp, such as one for each pollutant, are one sample.
    stamps = np.flatnonzero(np.r_[True, ~_same_stamp(rows)])
    counts = np.maximum.reduceat(np.clip(np.nan_to_num(stated), 1, 1e9), stamps)
    cell = node[stamps] * len(block.time) + block.time.searchsorted(rows.time[stamps], "right") - 1
    return replace(block, samples=np.bincount(cell, counts, block.samples.size).astype(np.int64).reshape(block.shape))


def _same_stamp(rows: Rows) -> Mask:
    same: Mask = (np.diff(rows.time) == 0) & (np.diff(rows.node) == 0)
    return same


def _distinct(rows: Rows) -> Rows:
    same = _same_stamp(rows)
    if not same.any():
        return rows
    stamp = np.cumsum(np.r_[True, ~same])
    shared = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    table = np.column_stack([stamp[shared], *(np.nan_to_num(v[shared], nan=np.inf) for v in rows.fields.values())])
    keep = np.ones(len(stamp), bool)
    keep[shared] = False
    keep[shared[np.unique(table.view(f"V{table.strides[0]}"), return_index=True)[1]]] = True
    return rows[keep]


def _count_disagreements(rows: Rows, found: FileSurvey) -> None:
    clashes, turns = np.zeros((2, len(rows.time)), bool)
    for name, values in rows.fields.items():
        if name != "samples":
            at = np.flatnonzero(~np.isnan(values))
            now, before = at[1:], at[:-1]
            differs = (rows.node[now] == rows.node[before]) & ~np.isclose(values[now], values[before], 1e-5, 0)
            clashes[now] |= differs & (rows.time[now] == rows.time[before])
            turns[now] |= differs & (rows.file[now] != rows.file[before])
    found.clashes.update(rows.node[clashes].tolist())
    found.turns.update(rows.node[turns].tolist())


def _usual(gaps: Counter[int]) -> int:
    """The step of a regular series, however many rows it lacks; else the mean of the gaps around the median."""
    if not gaps:
        return 0
    lengths, counts = np.array(sorted(gaps.items())).T
    share = np.cumsum(counts) / counts.sum()
    short, median = lengths[share.searchsorted((0.1, 0.5))]
    near = (lengths > median / 2) & (lengths <= median * 1.5)
    is_sparse = counts[near].sum() < 0.7 * counts.sum()
    for step in (short, *(step for step in _ROUND_STEPS if is_sparse and step < short)):
        if counts[lengths % step == 0].sum() >= 0.9 * counts.sum() and (step > SECOND or step == median):
            return int(step)
    mean = float(np.average(lengths[near], weights=counts[near]))
    return round(mean / SECOND) * SECOND if mean > 10 * SECOND else round(mean)
