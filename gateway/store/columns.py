"""Stored messages in bulk: a row of numbers for each key, and a shape for each message."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from pydantic_core import to_json

from firmware_bridge.block import Block, Floats, Ints, Mask, WindowGrid
from firmware_bridge.fields import TARGETS
from firmware_bridge.flags import Flag
from firmware_bridge.tables.write import Categorical, categorical
from firmware_bridge.times import SECOND
from gateway.payloads import Estimate, Reading, estimates_of
from gateway.store.rows import DRIFT_STATES
from gateway.store.schema import Message
from gateway.store.shapes import TIME, KeyPath, Outline, Shape, cut, paths_of, shape_of, shape_text, time_text

MOST_CELLS_A_BLOCK = 100_000
ESTIMATE_FIELDS = ("", "_low", "_high", "_by_white", "_drift")  # what `as_block` adds to a target's name


@dataclass(frozen=True)
class Columns:
    """Arrays have one entry a message."""

    seq: Ints
    time: Ints
    shape: Ints  # indexes `shapes`
    shapes: Sequence[Shape]
    paths: Sequence[KeyPath]
    values: Floats  # [path, message]; NaN where a message has no such number

    def __len__(self) -> int:
        return len(self.seq)

    def take(self, which: slice | Mask | Ints) -> "Columns":
        values = self.values[:, which] if isinstance(which, slice) else self.values.take(_indexes(which), axis=1)
        return Columns(self.seq[which], self.time[which], self.shape[which], self.shapes, self.paths, values)

    def by_time(self) -> "Columns":
        """In order of time, then node."""
        return self.take(np.lexsort((self.nodes().codes, self.time)))

    def nodes(self) -> Categorical:
        """The names are in alphabetical order."""
        names, codes = np.unique([shape.node for shape in self.shapes], return_inverse=True)
        return Categorical(codes[self.shape], names.tolist())

    def numbers(self, *path: str) -> Floats:
        """As in `numbers("pm25", "value")`."""
        if path not in self.paths:
            return np.full(len(self), np.nan)
        row: Floats = self.values[self.paths.index(path)]
        return row

    def categorical(self, text_of: Callable[[Reading], str | None]) -> Categorical:
        """A text for each message, which `text_of` must find without looking at a number."""
        return self.by_shape([text_of(shape.content) or "" for shape in self.shapes])

    def by_shape(self, texts: Sequence[str]) -> Categorical:
        """A text for each message, from one for each of `shapes`."""
        codes, names = categorical(texts)
        return Categorical(codes[self.shape], names)

    def shapes_in_use(self) -> list[Shape]:
        return [self.shapes[code] for code in np.unique(self.shape)]

    def payloads(self) -> list[str]:
        """As they were published."""
        payloads = [""] * len(self)
        row_of = {path: row for row, path in enumerate(self.paths)}
        times = self.time.tolist()
        for code in np.unique(self.shape):
            shape = self.shapes[code]
            indexes = np.flatnonzero(self.shape == code)
            rows = self.values[:, indexes][[row_of[path] for path in shape.paths]]
            texts = [_as_json(row, is_whole) for row, is_whole in zip(rows, shape.is_whole, strict=True)]
            for index, *numbers in zip(indexes.tolist(), *texts, strict=True):
                payloads[index] = (shape.template % tuple(numbers)).replace(TIME, time_text(times[index]), 1)
        return payloads

    def blocks(self) -> Iterator[Block]:
        """Readings in order of time as `as_block` gives them, in pieces that stay small however sparse they are."""
        times = np.unique(self.time)
        windows_a_block = max(MOST_CELLS_A_BLOCK // len(self.nodes().names), 1)
        firsts = np.searchsorted(self.time, times[::windows_a_block]).tolist()
        for first, after in zip(firsts, [*firsts[1:], len(self)], strict=False):
            yield self.take(slice(first, after)).as_block()

    def as_block(self) -> Block:
        """Readings with their raw fields and all their flags.

        Each target adds fields such as `pm25`, `pm25_low`, `pm25_high`, `pm25_by_white` and `pm25_drift`, an index into
        DRIFT_STATES.
        """
        node_codes, node_names = self.nodes()
        grid = WindowGrid(node_names, node_codes, self.time)
        fields = {path[-1]: self.numbers(*path) for path in self.paths if path[:-1] == ("raw",)}
        shapes = self.shapes_in_use()
        for target in TARGETS:
            if any(target in shape.content for shape in shapes):
                fields |= self._estimate_fields(target)
        flags = {
            Flag(flag): np.array([flag in shape.content["flags"] for shape in self.shapes])[self.shape]
            for flag in sorted({flag for shape in shapes for flag in shape.content["flags"]})
        }
        shortest = np.nanmin(grid.of(self.numbers("seconds"), np.nan), axis=1)
        return Block(
            grid.nodes,
            grid.time,
            (shortest * SECOND).astype(np.int64),
            grid.of(self.numbers("samples"), 0),
            {name: grid.of(values, np.nan) for name, values in fields.items()},
            {flag: grid.of(raised, False) for flag, raised in flags.items()},
        )

    def _estimate_fields(self, target: str) -> dict[str, Floats]:
        estimates = [estimates_of(shape.content).get(target) for shape in self.shapes]
        return {
            target: self.numbers(target, "value"),
            f"{target}_low": self.numbers(target, "low"),
            f"{target}_high": self.numbers(target, "high"),
            f"{target}_by_white": np.array([_by_white(estimate) for estimate in estimates])[self.shape],
            f"{target}_drift": np.array([_drift(estimate) for estimate in estimates])[self.shape],
        }


def as_columns(messages: Sequence[Message]) -> Columns:
    by_outline: dict[tuple[str, Outline], dict[int, list[float]]] = {}
    for index, message in enumerate(messages):
        outline, numbers = cut(message)
        by_outline.setdefault((message.node, outline), {})[index] = numbers
    by_shape = {shape_of(node, shape_text(outline)): numbers for (node, outline), numbers in by_outline.items()}
    shapes = sorted(by_shape, key=lambda shape: shape.text)
    paths = paths_of(shapes)
    row_of = {path: row for row, path in enumerate(paths)}
    values = np.full((len(paths), len(messages)), np.nan)
    codes = np.zeros(len(messages), np.int64)
    for code, shape in enumerate(shapes):
        indexes = list(by_shape[shape])
        codes[indexes] = code
        values[np.ix_([row_of[path] for path in shape.paths], indexes)] = np.array(list(by_shape[shape].values())).T
    seq = np.array([message.seq for message in messages], np.int64)
    time = np.array([message.time for message in messages], np.int64)
    return Columns(seq, time, codes, shapes, paths, values)


def concatenate(parts: Sequence[Columns]) -> Columns:
    if len(parts) == 1:
        return parts[0]
    paths = list(dict.fromkeys(path for part in parts for path in part.paths))
    row_of = {path: row for row, path in enumerate(paths)}
    code_of: dict[Shape, int] = {}
    codes = []
    values = np.full((len(paths), sum(map(len, parts))), np.nan)
    filled = 0
    for part in parts:
        new_codes = np.zeros(len(part.shapes), np.intp)
        for code in np.flatnonzero(np.bincount(part.shape)).tolist():
            new_codes[code] = code_of.setdefault(part.shapes[code], len(code_of))
        codes.append(new_codes[part.shape])
        values[[row_of[path] for path in part.paths], filled : filled + len(part)] = part.values
        filled += len(part)
    seq = np.concatenate([part.seq for part in parts])
    time = np.concatenate([part.time for part in parts])
    return Columns(seq, time, np.concatenate(codes), list(code_of), paths, values)


def _indexes(which: Mask | Ints) -> Ints:
    return np.flatnonzero(which) if which.dtype == bool else which.astype(np.intp)


def _as_json(numbers: Floats, is_whole: bool) -> list[str]:
    listed = (numbers.astype(np.int64) if is_whole else numbers).tolist()
    return to_json(listed).decode()[1:-1].split(",")


def _by_white(estimate: Estimate | None) -> float:
    if not estimate or not estimate.get("by"):
        return np.nan
    return float(estimate["by"] == "white")


def _drift(estimate: Estimate | None) -> float:
    return DRIFT_STATES.index(estimate.get("drift") or "ok") if estimate else np.nan
