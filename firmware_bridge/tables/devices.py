"""Notices a column that tells devices or quantities apart, where nothing else in the file's layout does.

A label such as a wind direction changes from row to row too. But only under a device's name do the rows come at a
steady pace of their own, during the same time as those under another name.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from firmware_bridge.block import Ints
from firmware_bridge.tables.layout import TableLayout
from firmware_bridge.tables.losses import listing
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.questions import Answer, Question
from firmware_bridge.tables.write import Categorical
from firmware_bridge.vocabulary.quantities import recognise
from firmware_bridge.vocabulary.units import is_measured

_MOST_GROUPS = 2000  # in one chunk; a column with more counts rows or holds free text
_LEAST_ROWS = 4
_LEAST_SHARE = 0.1  # of an even share of its series' rows; a rarer label can look steady by chance
_STEADY_SHARE = 0.7  # of the gaps lie near their median, and of the rows lie under such names
_JITTER = 0.2
_LEAST_OVERLAP = 0.1  # of the time that the series covers


@dataclass
class _Paces:
    rows: int = 0
    steady_rows: int = 0
    names: set[str] = field(default_factory=set)
    starts: list[Ints] = field(default_factory=list)  # of the stretches in which one name keeps its pace
    ends: list[Ints] = field(default_factory=list)

    def add(self, name: str, time: Ints) -> None:
        gaps = np.diff(time)
        median = np.median(gaps)
        is_steady = np.abs(gaps - median) <= _JITTER * median
        if is_steady.mean() >= _STEADY_SHARE:
            edges = np.flatnonzero(np.diff(is_steady, prepend=False, append=False))
            self.starts.append(time[edges[::2]])
            self.ends.append(time[edges[1::2]])
            self.steady_rows += len(time)
            self.names.add(name)

    def overlaps(self) -> bool:
        if len(self.names) < 2 or self.steady_rows < _STEADY_SHARE * self.rows:
            return False
        starts = np.sort(np.concatenate(self.starts))
        ends = np.sort(np.concatenate(self.ends))
        covered = ends[-1] - starts[0] - np.maximum(starts[1:] - ends[:-1], 0).sum()
        return bool((ends - starts).sum() > (1 + _LEAST_OVERLAP) * covered)


class DeviceWatch:
    """Watches one column."""

    def __init__(self) -> None:
        self.names: set[str] = set()
        self._series: defaultdict[int, _Paces] = defaultdict(_Paces)

    def add(self, cells: Categorical, series: Ints, time: Ints) -> None:
        """Rows with one number in `series` are about to be taken as one device's values of one quantity."""
        order = np.lexsort((time, cells.codes, series))
        changes = (np.diff(series[order]) != 0) | (np.diff(cells.codes[order]) != 0)
        if not len(order) or changes.sum() > _MOST_GROUPS:
            return
        sizes = dict(zip(*np.unique(series, return_counts=True), strict=True))
        for rows in np.split(order, np.flatnonzero(changes) + 1):
            number = series[rows[0]]
            stamps = np.unique(time[rows])
            name = cells.names[cells.codes[rows[0]]].strip()
            if len(self.names) < _MOST_GROUPS:
                self.names.add(name)
            self._series[number].rows += len(stamps)
            if len(stamps) >= max(_LEAST_ROWS, _LEAST_SHARE * sizes[number] / len(cells.names)):
                self._series[number].add(name, stamps)

    def simultaneous_names(self) -> list[str]:
        return next((sorted(series.names) for series in self._series.values() if series.overlaps()), [])


def check_kept_apart(watches: Mapping[int, DeviceWatch], layout: TableLayout, options: ReadOptions) -> None:
    """Raise if a watched column tells quantities or devices apart."""
    option = f"{options.prefix}column"
    measured = [series.column for series in layout.series if is_measured(series.meaning.field)]
    for column, watch in watches.items():
        header = layout.pattern(column)
        names = watch.simultaneous_names()
        quantities = {term.field for name in watch.names if (term := recognise(name))}
        is_named_so = layout.meanings[column].field == "parameter" and len(watch.names) > 1
        if (is_named_so or len(quantities) > 1) and len(measured) == 1 and layout.parameter is None:
            value = layout.pattern(measured[0])
            raise Question(
                f"{header!r} gives each row's quantity ({listing(sorted(watch.names))}), so {value!r} is not one field",
                Answer("column", f"{header}=parameter"),
                Answer("column", f"{value}=value"),
            )
        if names and not options.same_stamp:
            rules = [f"{layout.pattern(each)}=node" for each in (*layout.nodes, column)]
            raise Question(
                f"{header!r} tells several devices apart ({listing(names)}), so it is read as with "
                f"{option} '{header}=node'; give '{header}=skip' if they are one",
                *(Answer("column", rule) for rule in rules),
                is_evident=True,
            )
