"""The one mean of readings over time, and the one rule of completeness.

A mean counts if its values cover enough of its period. Each value covers its own window or, where a sensor speaks less
often than that, the sensor's usual interval within the period. So twelve values five minutes apart make a whole hour,
and thirty in consecutive minutes make half of one.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Block, Floats, Ints, Mask, join
from firmware_bridge.times import MINUTE, Duration

COMPLETE_SHARE = 0.75  # of its period, for a reported mean; the US EPA's and the EU's rule
LONGEST_INTERVAL = 17 * MINUTE  # firmware speaks every quarter of an hour at the slowest; longer silences are gaps
LEAST_VALUES_FOR_INTERVAL = 3

# For each time, the start and the end of the period that holds it.
PeriodsOf = Callable[[Ints], tuple[Ints, Ints]]


def every(length: Duration, phase: Duration = 0) -> PeriodsOf:
    """Periods of one length that begin `phase` after the clock's own."""

    def periods_of(time: Ints) -> tuple[Ints, Ints]:
        start = (time - phase) // length * length + phase
        return start, start + length

    return periods_of


def coarsen(block: Block, period: Duration | PeriodsOf, least_share: float = 0.0) -> Block:
    """Each field's means over the periods; NaN where its values cover less than `least_share` of one.

    A period has every flag that any of its windows had.
    """
    periods_of = period if callable(period) else every(period)
    starts, ends = periods_of(block.time)
    starts, first = np.unique(starts, return_index=True)
    lengths = ends[first] - starts
    needed = least_share * lengths

    def mean(values: Floats) -> Floats:
        present = ~np.isnan(values)
        count = np.add.reduceat(present, first, axis=1, dtype=float)
        total = np.add.reduceat(np.where(present, values, 0), first, axis=1)
        if (count * block.duration[:, None] < needed)[count > 0].any():
            count = count * (covered(block.time, block.duration, present, first) >= needed)
        return ratio(total, count)

    return Block(
        block.nodes,
        starts,
        np.maximum(block.duration, int(np.median(lengths)) if callable(period) else period),
        np.add.reduceat(block.samples, first, axis=1),
        {name: mean(values) for name, values in block.fields.items()},
        {flag: np.logical_or.reduceat(raised, first, axis=1) for flag, raised in block.flags.items()},
        block.pm_sensors,
    )


def whole_periods(blocks: Iterable[Block], periods_of: PeriodsOf) -> Iterator[Block]:
    """The same windows, cut so that no period is split between two blocks."""
    unfinished: list[Block] = []
    for block in blocks:
        if not block.time.size:
            continue
        joined = join([*unfinished, block])
        last_start = periods_of(joined.time[-1:])[0][0]
        finished = joined.time < last_start
        unfinished = [joined.windows(~finished)]
        if finished.any():
            yield joined.windows(finished)
    yield from unfinished


def covered(time: Ints, duration: Ints, present: Mask, first: Ints) -> Floats:
    """[node, period]: how much time the values cover. `first` is the index of each period's first window."""
    count = np.add.reduceat(present, first, axis=1, dtype=float)
    interval = _usual_intervals(time, present, first)
    interval = np.where((count >= LEAST_VALUES_FOR_INTERVAL) & (interval <= LONGEST_INTERVAL), interval, 0)
    result: Floats = count * np.maximum(interval, duration[:, None])
    return result


def _usual_intervals(time: Ints, present: Mask, first: Ints) -> Floats:
    """[node, period]: the mean step between values, without the steps that skip one."""
    rows, columns = np.nonzero(present)
    cells = rows * len(first) + np.searchsorted(first, columns, "right") - 1
    same_cell = cells[1:] == cells[:-1]
    steps = np.diff(time[columns])[same_cell]
    cells = cells[1:][same_cell]

    cell_count = len(present) * len(first)
    step_counts = np.bincount(cells, minlength=cell_count)
    lower_quartile = np.cumsum(step_counts) - step_counts + (step_counts - 1) // 4
    ascending = steps[np.lexsort((steps, cells))]
    short_step = ascending[lower_quartile[cells]]
    is_usual = steps <= short_step + np.maximum(short_step // 2, MINUTE)  # a steady pace still jitters by a window

    total = np.bincount(cells, steps * is_usual, cell_count)
    return ratio(total, np.bincount(cells, is_usual, cell_count)).reshape(len(present), len(first))
