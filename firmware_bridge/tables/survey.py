"""A first pass over the sorted rows, which finds each node's cadence and the rows that disagree."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from firmware_bridge.block import Ints
from firmware_bridge.tables.rows import Rows
from firmware_bridge.tables.spool import Spool
from firmware_bridge.times import DAY, EVER, HOUR, MINUTE, SECOND, Duration, Time

_ROUND_STEPS = (DAY, HOUR, 30 * MINUTE, 15 * MINUTE, 10 * MINUTE, 5 * MINUTE, MINUTE)
_WHOLE_SECONDS_ABOVE = 10 * SECOND  # in a longer gap, the milliseconds are only jitter
_DENSE_SHARE = 0.7  # a series with fewer of its gaps near the median is sparse
_REGULAR_SHARE = 0.9  # a series has a step if this many of its gaps are multiples of it
_SAME_VALUE = 1e-5  # values that differ by a smaller share differ only in rounding


@dataclass
class FileSurvey:
    """What the pass shows. Each table is by node."""

    gaps: defaultdict[int, Counter[Duration]] = field(default_factory=lambda: defaultdict(Counter))
    rows: Counter[int] = field(default_factory=Counter)
    clashes: Counter[int] = field(default_factory=Counter)  # another value for the same stamp and field
    switches: Counter[int] = field(default_factory=Counter)  # the next value comes from another file
    last: dict[int, Time] = field(default_factory=dict)
    first: Time = EVER
    repeats: int = 0

    def cadences(self, nodes: int, stated: Mapping[int, Duration]) -> Ints:
        """Return each node's usual time between rows. A node with one row takes that of the others, or else 0."""
        pooled: Counter[Duration] = Counter()
        for gaps in self.gaps.values():
            pooled.update(gaps)
        of_all = _cadence(pooled)
        return np.array([stated.get(node) or _cadence(self.gaps[node]) or of_all for node in range(nodes)], np.int64)

    def phases_of_running_means(self, nodes: int, stated: Mapping[int, Duration]) -> Ints:
        """Where a node's periods overlap, choose those that follow one another: return their start's phase, or -1."""
        phases = np.full(nodes, -1)
        for node, period in stated.items():
            step = _cadence(self.gaps[node])
            if step and period >= 2 * step and period % step == 0:
                is_short = self.rows[node] * step < period  # it may lack the period that begins at midnight
                phases[node] = self.last[node] % (period if is_short else step)
        return phases

    def add_times(self, node: int, time: Ints) -> None:
        gaps = np.diff(time, prepend=self.last.get(node, time[0]))
        rounded = (gaps + SECOND // 2) // SECOND * SECOND
        gaps = np.where(gaps > _WHOLE_SECONDS_ABOVE, rounded, gaps)
        lengths, counts = np.unique(gaps[gaps > 0], return_counts=True)
        self.gaps[node].update(dict(zip(lengths.tolist(), counts.tolist(), strict=True)))
        self.rows[node] += len(time)
        self.last[node] = int(time[-1])

    def add_disagreements(self, rows: Rows) -> None:
        clashes = np.zeros(len(rows.time), bool)
        switches = np.zeros(len(rows.time), bool)
        for name, values in rows.fields.items():
            if name == "samples":
                continue
            present = np.flatnonzero(~np.isnan(values))
            this = present[1:]
            previous = present[:-1]
            differs = ~np.isclose(values[this], values[previous], rtol=_SAME_VALUE, atol=0)
            differs &= rows.node[this] == rows.node[previous]
            clashes[this] |= differs & (rows.time[this] == rows.time[previous])
            switches[this] |= differs & (rows.file[this] != rows.file[previous])
        self.clashes.update(rows.node[clashes].tolist())
        self.switches.update(rows.node[switches].tolist())


def survey(spool: Spool) -> FileSurvey:
    found = FileSurvey()
    for span in spool.spans(1):
        rows = span.without_repeats()
        if not len(rows.time):
            continue
        found.repeats += len(span.time) - len(rows.time)
        found.first = min(found.first, int(rows.time.min()))
        node_changes = np.flatnonzero(np.diff(rows.node)) + 1
        for start, end in pairwise([0, *node_changes, len(rows.time)]):
            found.add_times(int(rows.node[start]), rows.time[start:end])
        if rows.shares_stamp_with_next().any() or rows.file.min() < rows.file.max():
            found.add_disagreements(rows)
    return found


def _cadence(gaps: Counter[Duration]) -> Duration:
    """Find the step of a regular series, however many rows it lacks; or else the mean of the gaps near the median."""
    if not gaps:
        return 0
    lengths, counts = np.array(sorted(gaps.items())).T
    total = counts.sum()
    cumulative = np.cumsum(counts) / total
    first_decile, median = lengths[cumulative.searchsorted((0.1, 0.5))]
    near_median = (lengths > median / 2) & (lengths <= median * 1.5)
    steps = [first_decile]
    if counts[near_median].sum() < _DENSE_SHARE * total:
        steps += [step for step in _ROUND_STEPS if step < first_decile]
    for step in steps:
        is_regular = counts[lengths % step == 0].sum() >= _REGULAR_SHARE * total
        if is_regular and (step > SECOND or step == median):  # any stamps in whole seconds fit a step of one
            return int(step)
    mean = float(np.average(lengths[near_median], weights=counts[near_median]))
    return round(mean / SECOND) * SECOND if mean > _WHOLE_SECONDS_ABOVE else round(mean)
