"""A reference's files, with each value at the period that it really covers.

A Block has one length for each station, but a station's particles may be daily means and its gases hourly ones. So a
reference comes in parts, which have the same stations and different targets.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from firmware_bridge.block import Block, join
from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.progress import Progress, unshown
from firmware_bridge.running_means import length_shown
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.periods import MixedPeriods
from firmware_bridge.tables.read import Reader
from firmware_bridge.times import ALWAYS, HOUR, MINUTE, Duration, Period

Lengths = tuple[Duration, ...]  # by station


@dataclass(frozen=True)
class ReferenceReader:
    """`say` and `progress` are as for a Reader."""

    paths: Sequence[Path]
    options: ReadOptions
    say: Callable[[str], None]
    progress: Progress = unshown
    covers: Duration | None = None  # what the user says that each hourly value covers

    def parts(self, window: Duration = MINUTE, period: Period = ALWAYS) -> list[Block]:
        """They come in the order of TARGETS."""
        parts = []
        for block in self._as_labelled(window, period):
            for lengths, targets in self._targets_by_lengths(block).items():
                fields = {target: block.fields[target] for target in targets}
                parts.append(_at_lengths(replace(block, fields=fields), lengths))
        parts.sort(key=lambda part: min(map(TARGETS.index, part.fields)))
        stations = list(dict.fromkeys(station for part in parts for station in part.nodes))
        return [part.for_nodes(stations) for part in parts]

    def _as_labelled(self, window: Duration, period: Period) -> list[Block]:
        """One block for each length that the files state, provided that no target comes at two."""

        def read(*rules: str) -> Block:
            options = replace(self.options, columns=(*self.options.columns, *rules))
            blocks = Reader(self.paths, options, self.say, self.progress).blocks(window)
            return join([block.between(*period) for block in blocks])

        try:
            return [read()]
        except InputError as error:
            if not isinstance(error.__cause__, MixedPeriods) or not all(path.is_file() for path in self.paths):
                raise
            try:
                blocks = [_without_empty_fields(read(rule)) for rule in error.__cause__.rules]
            except InputError:
                raise error from None
            targets = [target for block in blocks for target in block.fields]
            if len(targets) > len(set(targets)):
                raise
            return blocks

    def _targets_by_lengths(self, block: Block) -> dict[Lengths, list[str]]:
        groups = defaultdict(list)
        for target in block.fields:
            groups[tuple(self._length(block, row, target) for row in range(len(block.nodes)))].append(target)
        return groups

    def _length(self, block: Block, row: int, target: str) -> Duration:
        labelled = int(block.duration[row])
        if labelled != HOUR:
            return labelled
        if self.covers:
            return self.covers
        length = length_shown(target, block.time, block.fields[target][row]) or HOUR
        if length > HOUR:
            self.say(
                f"  {target} of {block.nodes[row]} moves like a running mean over {length // HOUR} hours, so one "
                f"value was kept for each such period; if they are true hours, give {self.options.prefix}covers 1h"
            )
        return length


def _without_empty_fields(block: Block) -> Block:
    return replace(block, fields={name: values for name, values in block.fields.items() if not np.isnan(values).all()})


def _at_lengths(block: Block, lengths: Lengths) -> Block:
    """A running mean is listed under its last hour. Only those that follow one another are kept."""
    if lengths == tuple(block.duration):
        return block
    starts = block.time + (block.duration - lengths)[:, None]
    kept = block.samples > 0
    for row, length in enumerate(lengths):
        if length != block.duration[row]:
            kept[row] &= starts[row] % length < HOUR  # some zones' hours begin at half past
    time, columns = np.unique(starts[kept], return_inverse=True)
    rows, _ = np.nonzero(kept)
    samples = np.zeros((len(lengths), len(time)), int)
    samples[rows, columns] = block.samples[kept]
    fields = {target: np.full(samples.shape, np.nan) for target in block.fields}
    for target, values in fields.items():
        values[rows, columns] = block.fields[target][kept]
    return Block(block.nodes, time, np.array(lengths), samples, fields)
