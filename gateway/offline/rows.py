"""Corrected readings as the rows of a table, whether from the store or from a replay, and their means over time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Block, Floats, Ints, Mask, WindowGrid
from firmware_bridge.fields import ESTIMATE_PARTS, TARGETS
from firmware_bridge.flags import Flag
from firmware_bridge.means import COMPLETE_SHARE, PeriodsOf, coarsen
from firmware_bridge.tables.write import Categorical, categorical
from firmware_bridge.validity import valid_values
from gateway.store.rows import DRIFT_STATES

TEXT_PARTS = ("by", "drift", "calibration", "basis")  # the basis is only for the metadata
NUMBER_PARTS = tuple(part for part in ESTIMATE_PARTS if part not in (*TEXT_PARTS, "valid"))
FLAGS = "flags"
ROWS_A_MEAN = 50_000  # are laid out at once

_TARGET_OF = {f"{target}_{part}": target for target in TARGETS for part in NUMBER_PARTS}
_HEARD = "Heard"  # a field that every reading has; no real one has a capital


@dataclass(frozen=True)
class ReadingRows:
    """In order of time. Arrays have one entry a row."""

    time: Ints
    node: Categorical
    length: Ints  # of the window
    samples: Ints
    numbers: dict[str, Floats]  # by column: the raw fields, `pm25`, `pm25_low` and so on
    texts: dict[str, Categorical]  # FLAGS, `pm25_by` and so on; several in one cell are joined by ";"

    def __len__(self) -> int:
        return len(self.time)

    def take(self, which: Mask | Ints) -> "ReadingRows":
        return ReadingRows(
            self.time[which],
            Categorical(self.node.codes[which], self.node.names),
            self.length[which],
            self.samples[which],
            {name: values[which] for name, values in self.numbers.items()},
            {name: Categorical(codes[which], names) for name, (codes, names) in self.texts.items()},
        )

    def with_validity(self, targets: Iterable[str]) -> "ReadingRows":
        columns = {f"{target}_valid": _is_present(values) for target, values in self.valid(targets).items()}
        return replace(self, texts=self.texts | columns)

    def valid(self, names: Iterable[str]) -> dict[str, Floats]:
        """Those columns, with NaN for each number that the table of flags calls invalid."""
        flags = {Flag(flag): raised[None] for flag, raised in _occurrences(self.texts[FLAGS]).items()}
        fields = {name: values[None] for name, values in self.numbers.items()}
        as_one_node = Block(("",), self.time, self.length[:1], self.samples[None], fields, flags)
        return {name: valid_values(as_one_node, _TARGET_OF.get(name, name), fields[name])[0] for name in names}


class Means:
    """Rows that are as long as their period pass as they are."""

    def __init__(self, periods_of: PeriodsOf) -> None:
        self.incomplete = 0  # means that were left out
        self._periods_of = periods_of

    def of(self, tables: Iterable[ReadingRows]) -> Iterator[ReadingRows]:
        unfinished: list[ReadingRows] = []
        for rows in filter(len, tables):
            starts, ends = self._periods_of(rows.time)
            if not unfinished and (rows.length >= ends - starts).all():
                yield rows
                continue
            is_finished = starts < starts[-1]
            if is_finished.any() or (unfinished and unfinished[-1].time[-1] < starts[-1]):
                yield self._of_whole_periods([*unfinished, rows.take(is_finished)])
                unfinished = []
            unfinished.append(rows.take(~is_finished))
        if unfinished:
            yield self._of_whole_periods(unfinished)

    def _of_whole_periods(self, parts: list[ReadingRows]) -> ReadingRows:
        """A few nodes at a time, since a day of many nodes is large."""
        nodes = sorted({name for part in parts for name in part.node.names})
        windows = len(np.unique(np.concatenate([part.time for part in parts])))
        step = max(ROWS_A_MEAN // windows, 1)
        results = []
        for first in range(0, len(nodes), step):
            group = nodes[first : first + step]
            rows = _joined([part.take(np.isin(part.node.names, group)[part.node.codes]) for part in parts])
            if not len(rows):
                continue
            starts, ends = self._periods_of(rows.time)
            is_short = rows.length < ends - starts
            if not is_short.all():
                results.append(rows.take(~is_short))
                rows = rows.take(is_short)
            if len(rows):
                results.append(self._means(rows))
        found = _joined(results)
        return found.take(np.lexsort((np.array(found.node.names)[found.node.codes], found.time)))

    def _means(self, rows: ReadingRows) -> ReadingRows:
        # Like a flag, a period has each text that any of its windows had.
        marks = {
            _Mark(column, text): raised
            for column, texts in rows.texts.items()
            for text, raised in _occurrences(texts).items()
        }
        fields = {**rows.valid(rows.numbers), _HEARD: np.ones(len(rows))}
        block = _laid_out(rows, fields, {mark.as_flag(): raised for mark, raised in marks.items()})
        means = coarsen(block, self._periods_of, COMPLETE_SHARE)
        is_complete = ~np.isnan(means.fields.pop(_HEARD))
        self.incomplete += int(((means.samples > 0) & ~is_complete).sum())
        cells = np.nonzero(is_complete)
        texts = {}
        for column in rows.texts:
            raised = {mark.text: means.flags[mark.as_flag()][cells] for mark in marks if mark.column == column}
            texts[column] = joined_texts(_worst(raised) if column.endswith("_drift") else raised, len(cells[0]))
        nodes, periods = cells
        numbers = {name: values[cells] for name, values in means.fields.items()}
        texts |= {f"{target}_valid": _is_present(numbers[target]) for target in TARGETS if target in numbers}
        node = Categorical(nodes, means.nodes)
        return ReadingRows(means.time[periods], node, means.duration[nodes], means.samples[cells], numbers, texts)


class _Mark(NamedTuple):
    column: str
    text: str

    def as_flag(self) -> Flag:
        return Flag(f"{self.column}:{self.text}")


def joined_texts(raised: dict[str, Mask], count: int) -> Categorical:
    """For each of `count` rows, the texts that are raised there."""
    codes = np.zeros(count, np.intp)
    combinations = [""]
    for text, where in raised.items():
        former, index = np.unique(codes[where], return_inverse=True)
        codes[where] = len(combinations) + index
        combinations += [f"{combinations[code]};{text}".lstrip(";") for code in former]
    return Categorical(codes, combinations)


def _is_present(values: Floats) -> Categorical:
    return Categorical(np.isnan(values).astype(np.intp), ["true", "false"])


def _occurrences(texts: Categorical) -> dict[str, Mask]:
    """Where each single text occurs, in alphabetical order."""
    cells = [name.split(";") for name in texts.names]
    found = sorted({text for cell in cells for text in cell if text})
    return {text: np.array([text in cell for cell in cells])[texts.codes] for text in found}


def _worst(raised: dict[str, Mask]) -> dict[str, Mask]:
    worst: dict[str, Mask] = {}
    for state in reversed(DRIFT_STATES):
        if state in raised:
            worst[state] = raised[state] & ~np.any(list(worst.values()), axis=0)
    return worst


def _laid_out(rows: ReadingRows, fields: dict[str, Floats], flags: dict[Flag, Mask]) -> Block:
    grid = WindowGrid(rows.node.names, rows.node.codes, rows.time)
    return Block(
        grid.nodes,
        grid.time,
        grid.of(rows.length, rows.length.max()).min(axis=1),
        grid.of(rows.samples, 0),
        {name: grid.of(values, np.nan) for name, values in fields.items()},
        {flag: grid.of(raised, False) for flag, raised in flags.items()},
    )


def _joined(parts: Sequence[ReadingRows]) -> ReadingRows:
    """They all have the same columns."""
    first = parts[0]
    return ReadingRows(
        time=np.concatenate([part.time for part in parts]),
        node=_joined_codes([part.node for part in parts]),
        length=np.concatenate([part.length for part in parts]),
        samples=np.concatenate([part.samples for part in parts]),
        numbers={name: np.concatenate([part.numbers[name] for part in parts]) for name in first.numbers},
        texts={name: _joined_codes([part.texts[name] for part in parts]) for name in first.texts},
    )


def _joined_codes(parts: Sequence[Categorical]) -> Categorical:
    new_codes, names = categorical([name for part in parts for name in part.names])
    ends = np.cumsum([len(part.names) for part in parts])
    codes = [new_codes[end - len(part.names) : end][part.codes] for part, end in zip(parts, ends, strict=True)]
    return Categorical(np.concatenate(codes), names)
