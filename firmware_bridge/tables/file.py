"""One file becomes rows of node, time and fields, and a few lines on how it was read."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.fields import SECOND_CHANNEL, TARGETS, senses
from firmware_bridge.flags import Cause, Effect, Flag
from firmware_bridge.tables.clock import StampReader
from firmware_bridge.tables.header import find_header, joined
from firmware_bridge.tables.layout import ColumnSeries, TableLayout
from firmware_bridge.tables.losses import Losses, listing
from firmware_bridge.tables.names import Rank
from firmware_bridge.tables.numbers import is_number
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.rows import Rows
from firmware_bridge.tables.sources import Body, Chunk, Table
from firmware_bridge.tables.values import Values
from firmware_bridge.tables.write import FORMULA_STARTS, Coded
from firmware_bridge.times import DAY, HOUR, Duration
from firmware_bridge.vocabulary.text import key
from firmware_bridge.vocabulary.units import POLLUTANTS, is_measured, units_of

MOST_NODES = 10_000
MOST_FIELDS = 250
_LONGEST_NAME = 200
_UNREADABLE_SHARE = 0.1  # with more bad rows than this, the file has probably been misunderstood
_UNREADABLE_ROWS = 3  # a short file may still have a few, such as a footer
_NAMELESS = -1  # the node number of a row whose name is empty
# What a column of averaging times may say, as `key` spells it.
_PERIODS = {
    **dict.fromkeys(("hour", "1hr", "1hour", "1h", "010000"), HOUR),
    **dict.fromkeys(("day", "24hr", "240000"), DAY),
}


def node_name(text: str) -> str:
    """Give a node's name one spelling, however a file or a user wrote it."""
    name = re.sub(r"\x1b\[[\d;]*m|\0", "", text)  # a terminal's colour codes
    name = unicodedata.normalize("NFKC", name).lower()
    name = re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", name)
    name = " ".join(name.split())
    name = re.sub(r"^(\d+)\.0$", r"\1", name)  # a spreadsheet's idea of a serial number
    if name.startswith("'") and name[1:].startswith(FORMULA_STARTS):  # our writer's guard against formulas
        return name[1:]
    return name


def _blames(flag: Flag, field: str) -> bool:
    """Tell whether a flag in an export blames that field or, for a corrected value, the sensor behind it."""
    if not (flag.is_fault and flag.has(Effect.WIDENS)):
        return False
    if flag.subject == field:
        return True
    if flag.cause == Cause.NEIGHBOURS:  # its subject may be a target, which puts that target's sensors in doubt
        return senses(flag.subject, field)
    is_main_channel = not flag.subject.endswith(SECOND_CHANNEL)
    return flag.has(Effect.INVALIDATES) and is_main_channel and senses(field, flag.subject)


def _blamed_rows(flags: Coded, field: str) -> Mask:
    blamed = [any(_blames(Flag(flag), field) for flag in cell.split(";")) for cell in flags.names]
    return np.array(blamed, bool)[flags.codes]


class TableFile:
    """Reads one file. `nodes` numbers the nodes of all the files that are read together, and this adds to it."""

    def __init__(self, table: Table, options: ReadOptions, name: str | None, nodes: dict[str, int]) -> None:
        self._table = table
        self._options = options
        self._nodes = nodes
        self.layout = TableLayout(find_header(table.head), options)
        self.is_named = self.layout.node is not None or any(series.meaning.node for series in self.layout.series)
        self.name = node_name(name or ("reference" if self.layout.role == "reference" else "node"))
        self.clock = StampReader(options, self.layout.export, *self.layout.hints())
        self._losses = Losses()
        self._values = Values(self.layout, options, self._losses)
        self._periods: set[str] = set()
        self._own_nodes: set[int] = set()
        self._row_count = 0
        self._unreadable = 0

    def rows(self, file: int) -> Iterator[Rows]:
        if self.layout.series:
            for chunk in self._table.chunks(self._body()):
                node = self._node_numbers(chunk)
                time, has_time = self._times(chunk, node)
                yield from self._by_node(chunk, node, time, has_time, file)
        self._check_whole()

    def fields(self) -> set[str]:
        """Return the fields that held numbers, and not mostly text."""
        return {self._values.understood[label].meaning.field for label in self._kept_labels()}

    def stated_periods(self) -> dict[int, Duration]:
        """Return each node's averaging time, if a column states it. A sparse series does not show it by itself."""
        period = _PERIODS.get(key("".join(self._periods)))
        return dict.fromkeys(self._own_nodes, period) if period else {}

    def describe(self) -> Iterator[str]:
        """Tell the user how the file was read, and what was left out."""
        export = self.layout.export
        prefix = self._options.prefix
        kind = f"{export.name}, " if export.name else ""
        yield f"{kind}{self._row_count:,} rows; stamps {self.clock.describe()}"
        if self.clock.overruled:
            yield f"  warning: {prefix}timezone moves these stamps; omit it if their zone is right"
        yield "  took " + listing([self._describe_label(label) for label in self._kept_labels()], 12)
        if export.caution and not self._options.columns:
            yield "  " + export.caution.format(prefix)
        if unused := self._unused_labels():
            yield "  left out " + listing(unused)
        if lost := self._losses.describe():
            yield "  dropped " + "; ".join(lost)

    def _unused_labels(self) -> list[str]:
        layout = self.layout
        names = [name.strip() for name in layout.header.names]
        kept = self._kept_labels()
        used = {*layout.time, layout.node, layout.parameter, layout.period, layout.flags}
        for series in layout.series:
            if layout.parameter is not None or names[series.column] in kept:
                used |= {series.column, series.unit, *series.qc}
        unused = [name for column, name in enumerate(names) if column not in used]
        return [name for name in dict.fromkeys([*unused, *self._values.unwanted]) if name]

    def _kept_labels(self) -> list[str]:
        values = self._values
        return [
            label
            for label, (meaning, _) in values.understood.items()
            if is_measured(meaning.field) or values.number_counts[label] >= values.text_counts[label]
        ]

    def _describe_label(self, label: str) -> str:
        meaning, unit = self._values.understood[label]
        if label == meaning.field and unit in ("", *units_of(meaning.field)[:1]):
            return label
        if not unit and meaning.field in (*POLLUTANTS, "temp_c", "pressure_hpa"):
            unit = f"{units_of(meaning.field)[0]} assumed"
        field = meaning.field
        if meaning.node:
            field += f"@{node_name(meaning.node)}"
        text = field if label.lower() == field else f"{label[:30]} as {field}"
        return f"{text} ({unit})" if unit else text

    def _body(self) -> Body:
        """Choose the columns to read, and those among them that can be tried as plain numbers, which is faster."""
        layout = self.layout
        header = layout.header
        has_commas = any("," in "".join(header.cells(series.column)) for series in layout.series)
        may_be_plain = not has_commas and self._options.decimal != "comma"
        is_numeric = {series.column: may_be_plain and self._looks_numeric(series) for series in layout.series}
        text_columns = [*layout.time, layout.node, layout.parameter, layout.period, layout.flags]
        for series in layout.series:
            text_columns += [series.unit, *series.qc]
        is_numeric |= {column: False for column in text_columns if column is not None}
        return Body(header.names, header.first_line, is_numeric, layout.time[0])

    def _looks_numeric(self, series: ColumnSeries) -> bool:
        cells = self.layout.header.cells(series.column)
        if not cells:
            return is_measured(series.meaning.field)
        return all(is_number(cell) or cell.lower() == "nan" for cell in cells)

    def _node_number(self, name: str) -> int:
        if len(self._nodes) > MOST_NODES or len(name) > _LONGEST_NAME:
            raise InputError(
                f"it has over {MOST_NODES:,} nodes, or a name over {_LONGEST_NAME} letters; is the node column right?"
            )
        if not name:
            return _NAMELESS
        return self._nodes.setdefault(name, len(self._nodes))

    def _node_numbers(self, chunk: Chunk) -> Ints:
        if self.layout.node is None:
            return np.full(len(chunk.lines), self._node_number(self.name))
        codes, names = chunk.text(self.layout.node)
        return np.array([self._node_number(node_name(name)) for name in names], int)[codes]

    def _times(self, chunk: Chunk, node: Ints) -> tuple[Ints, Mask]:
        """Return each row's time and whether the row is usable. The others are counted as losses."""
        stamps = joined([chunk.text(column) for column in self.layout.time])
        series = node
        if self.layout.parameter is not None:  # each parameter of a node is then a series of its own
            codes, names = chunk.text(self.layout.parameter)
            series = node ^ np.array([hash(name) for name in names], np.int64)[codes]
        time, has_time, repeated = self.clock.read(stamps, chunk.lines, series)
        if not has_time.all():
            first = int(has_time.argmin())
            example = f"{stamps.names[stamps.codes[first]][:40]!r} on line {chunk.lines[first]}"
            self._losses.add("rows without a time", int((~has_time).sum()), example)
        nameless = has_time & (node == _NAMELESS)
        if nameless.any():
            self._losses.add("rows without a name", int(nameless.sum()), f"line {chunk.lines[nameless.argmax()]}")
        for line in chunk.misshapen:
            self._losses.add("rows whose cells do not fit the header", 1, f"line {line}")
        self._losses.add("rows in a repeated hour", int(repeated.sum()))
        self._row_count += len(time) + len(chunk.misshapen)
        self._unreadable += int((~has_time | nameless).sum()) + len(chunk.misshapen)
        return time, has_time & ~nameless & ~repeated

    def _by_node(self, chunk: Chunk, node: Ints, time: Ints, usable: Mask, file: int) -> Iterator[Rows]:
        """Yield one set of rows, or one for each node where nodes stand side by side."""
        groups = self._fields_by_node(chunk, usable)
        shared: dict[str, Floats] = {}
        if len(groups) > 1 and "" in groups:  # a column that names no node, such as humidity, goes to them all
            shared = groups.pop("")
        for name, own in groups.items():
            numbers = np.full(len(time), self._node_number(name)) if name else node
            missing = [np.isnan(values) for field, values in own.items() if field != "samples"]
            has_value = ~np.all(missing, axis=0)
            self._check_period(chunk, numbers, has_value)
            rows = Rows(time, numbers, np.full(len(time), file), shared | own)
            yield rows if np.all(has_value) else rows[usable & has_value]

    def _fields_by_node(self, chunk: Chunk, usable: Mask) -> dict[str, dict[str, Floats]]:
        """Group the values by the node that their column names, which is "" for most files."""
        groups: dict[str, dict[str, Floats]] = {}
        for meaning, values in self._values.read(chunk, usable):
            if self.layout.flags is not None:
                blamed = _blamed_rows(chunk.text(self.layout.flags), meaning.field)
                values = np.where(blamed, np.nan, values)
            fields = groups.setdefault(node_name(meaning.node), {})
            if meaning.field in fields:
                values = np.where(np.isnan(values), fields[meaning.field], values)
            fields[meaning.field] = values
            if len(fields) > MOST_FIELDS:
                raise InputError(f"it has more than {MOST_FIELDS} fields")
        return groups

    def _check_period(self, chunk: Chunk, node: Ints, has_value: Mask) -> None:
        if self.layout.period is not None:
            codes, names = chunk.text(self.layout.period)
            self._periods |= {names[code].strip().lower() for code in np.unique(codes[has_value])} - {""}
            self._own_nodes.update(np.unique(node[has_value]).tolist())
            if len(self._periods) > 1:
                raise InputError(f"it mixes averaging times ({listing(sorted(self._periods))}); keep only one")

    def _check_whole(self) -> None:
        """Refuse a file that gave too little, with the likeliest reason."""
        prefix = self._options.prefix
        lost = "; ".join(self._losses.describe())
        if self._unreadable > max(_UNREADABLE_SHARE * self._row_count, _UNREADABLE_ROWS):
            raise InputError(f"too many of its {self._row_count:,} rows cannot be read: {lost}")
        given = any(meaning.rank == Rank.GIVEN for meaning, _ in self._values.understood.values())
        fields = self.fields() - {"samples"}
        if any(map(is_measured, fields)) or (fields and (given or self.is_named)):
            return
        if self.layout.is_ours and self.layout.role == "node":
            raise InputError("it holds corrected values but no raw ones; give the file that was replayed, or an export")
        if lost or any(is_measured(series.meaning.field) for series in self.layout.series):
            raise InputError("it has no usable value" + (f"; dropped {lost}" if lost else ""))
        names = [*self._values.unwanted] or [name.strip() for name in self.layout.header.names if name.strip()]
        if self.layout.role == "reference":
            wanted = f"a target ({', '.join(TARGETS)})"
            example = "'HEADER=no2:ppb'"
        else:
            wanted = "a known field"
            example = "'HEADER=pm25_raw', or 'HEADER=pm25_raw@NODE' for nodes side by side"
        raise InputError(f"none of {listing(names, 12)} is {wanted}; say what they hold with {prefix}column {example}")
