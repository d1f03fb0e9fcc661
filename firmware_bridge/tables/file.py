"""One file becomes rows of node, time and fields, and a few lines on how it was read."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.sensors import PmSensor
from firmware_bridge.tables.companions import ColumnSeries
from firmware_bridge.tables.devices import DeviceWatch, check_kept_apart
from firmware_bridge.tables.header import Header
from firmware_bridge.tables.layout import TableLayout
from firmware_bridge.tables.losses import Losses, listing
from firmware_bridge.tables.numbers import is_number
from firmware_bridge.tables.omissions import LeftOut, about_pollutants, not_given
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.periods import PeriodCounts, period_named, rounded
from firmware_bridge.tables.questions import Answer, Question
from firmware_bridge.tables.rows import FLAG_PREFIX, Rows
from firmware_bridge.tables.shapes import straightened
from firmware_bridge.tables.sources import Body, Chunk, Table
from firmware_bridge.tables.stamps import StampReader
from firmware_bridge.tables.time_columns import has_local_twin, joined, stamp_hints
from firmware_bridge.tables.values import Values
from firmware_bridge.tables.write import FORMULA_STARTS, Categorical, combined
from firmware_bridge.times import Duration
from firmware_bridge.vocabulary.quantities import Rank, pm_sensor, sensor_named
from firmware_bridge.vocabulary.units import POLLUTANTS, is_measured, units_of

MOST_FIELDS = 250
_UNREADABLE_SHARE = 0.1  # with more bad rows than this, the file has probably been misunderstood
_UNREADABLE_ROWS = 3  # a short file may still have a few, such as a footer
_STATISTIC = re.compile(r"(?i)\s*(min|max|avg|average|mean|median|num|count|std|sum|total|data)")  # in a footer
_NAMELESS = -1  # the node number of a row whose name is empty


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


def _flag_fields(cells: Categorical) -> dict[str, Floats]:
    """A field for each flag in an export's column: 1 in the rows that have it."""
    flags_of_cell = [set(re.findall(r"[^;\s]+", cell)) for cell in cells.names]
    return {
        FLAG_PREFIX + flag: np.array([1 if flag in flags else np.nan for flags in flags_of_cell])[cells.codes]
        for flag in set().union(*flags_of_cell)
    }


def _with_extra_cells(header: Header, options: ReadOptions) -> Header:
    """Where most rows are wider than the header, the cells without a name may be anywhere among them."""
    width = len(header.names)
    wider = [cells for cells in header.sample if "".join(cells[width:]).strip()]
    if options.extra_cells:
        padding = [""] * (max(map(len, header.sample)) - width)
        return replace(header, names=header.names + padding, units=header.units + padding)
    if 2 * len(wider) > len(header.sample):
        pairs = [f"{name.strip()}={cell.strip()}" for name, cell in zip(header.names, wider[0], strict=False)]
        raise Question(
            f"its rows have {len(wider[0])} cells, which do not fit the header's {width}; if the first ones belong as "
            f"in {listing(pairs, 20)}, give {options.prefix}extra-cells drop, and otherwise mend the header",
            Answer("extra-cells", "drop"),
        )
    return header


class TableFile:
    """Reads one file. `number_of` numbers the nodes of all the files that are read together."""

    def __init__(self, table: Table, options: ReadOptions, name: str | None, number_of: Callable[[str], int]) -> None:
        self._table, header = straightened(table)
        self._options = options
        self._number_of = number_of
        self.layout = layout = TableLayout(_with_extra_cells(header, options), options)
        self.name = node_name(name or ("reference" if layout.role == "reference" else "node"))
        self.is_named = bool(layout.nodes)
        self._ignores_timezone = (
            bool(options.timezone) and not layout.is_time_given and has_local_twin(header, layout.time)
        )
        hints = stamp_hints(layout.header, layout.time)
        self.stamps = StampReader(
            replace(options, timezone=None) if self._ignores_timezone else options,
            layout.export,
            zone=hints.zone or layout.export.zone,
            order=hints.date_order or layout.export.date_order,
            stamps=hints.stamps or layout.export.stamps,
        )
        self._losses = Losses()
        self._values = Values(layout, options, self._losses)
        self._period_columns = [column for column in (*layout.periods, layout.end) if column is not None]
        self._periods = PeriodCounts("".join(map(layout.pattern, self._period_columns[:1])), options.prefix)
        self._watches = {column: DeviceWatch() for column in layout.watched}
        self._own_nodes: dict[int, str] = {}  # by number: the node as its columns name it, which is mostly ""
        self._stated_sensors: dict[int, PmSensor] = {}
        self._row_count = 0
        self._unreadable = 0

    def rows(self, file: int) -> Iterator[Rows]:
        for chunk in self._table.chunks(self._body()):
            yield from self._rows_of(chunk, file)
        self._check_whole()

    def fields(self) -> set[str]:
        """Return the fields that held numbers, and not mostly text."""
        return {self._values.understood[label].meaning.field for label in self._kept_labels()}

    def stated_periods(self) -> dict[int, Duration]:
        """Return each node's averaging time, if the file states it. A sparse series does not show it by itself."""
        period = self._periods.usual or self.layout.header.period
        return dict.fromkeys(self._own_nodes, period) if period else {}

    def pm_sensors(self) -> dict[int, PmSensor]:
        """Return the kind of each node's particle sensor, where a column, a header or the kind of export names it."""
        meanings = [meaning for meaning, _ in self._values.understood.values()]
        found = {}
        for number, name in self._own_nodes.items():
            own = [meaning for meaning in meanings if node_name(meaning.node) == name and meaning.pollutant == "pm25"]
            sensor = self._stated_sensors.get(number) or pm_sensor(own) or self.layout.export.pm_sensor
            if own and sensor and self.layout.role != "reference":
                found[number] = sensor
        return found

    def left_out(self) -> list[LeftOut]:
        """List the columns and parameters that have numbers but give no known field, unless the user said so."""
        taken = {label for label, (meaning, _) in self._values.understood.items() if is_measured(meaning.field)}
        parameters = [*self._values.unwanted, *self._kept_labels()]
        return [each for each in not_given(self.layout, parameters) if each.label not in taken]

    def has_given_field(self) -> bool:
        return any(
            meaning.rank == Rank.GIVEN and not is_measured(meaning.field)
            for meaning, _ in self._values.understood.values()
        )

    def describe(self) -> Iterator[str]:
        """Tell the user how the file was read, and what was left out."""
        export = self.layout.export
        prefix = self._options.prefix
        kind = f"{export.name}, " if export.name else ""
        yield f"{kind}{self._row_count:,} rows; stamps {self.stamps.describe()}"
        if self._ignores_timezone:
            yield f"  took the stamps in UTC, not the local ones beside them, so {prefix}timezone was not needed"
        if self.stamps.overruled or self.stamps.contradicts_header:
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
        kept = self._kept_labels()
        used = layout.describing() | {layout.value if layout.parameter is not None else None}
        used |= {series.column for series in layout.series if layout.pattern(series.column) in kept}
        unused = [name.strip() for column, name in enumerate(layout.header.names) if column not in used]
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
        is_numeric |= dict.fromkeys([*layout.describing(), *layout.watched], False)
        return Body(header.names, header.first_line, is_numeric, layout.time[0])

    def _looks_numeric(self, series: ColumnSeries) -> bool:
        cells = self.layout.header.cells(series.column)
        if not cells:
            return is_measured(series.meaning.field)
        return all(is_number(cell) or cell.lower() == "nan" for cell in cells)

    def _node_numbers(self, chunk: Chunk) -> Ints:
        if not self.layout.nodes:
            return np.full(len(chunk.lines), self._number_of(self.name))
        columns = [chunk.text(column) for column in self.layout.nodes]
        codes, names = columns[0]
        if len(columns) > 1:
            codes, names = combined(columns, lambda parts: "/".join(map(node_name, parts)))
        return np.array([self._number_of(name) if name else _NAMELESS for name in map(node_name, names)], int)[codes]

    def _rows_of(self, chunk: Chunk, file: int) -> Iterator[Rows]:
        """Yield one set of rows, or one for each node where nodes stand side by side."""
        layout = self.layout
        node = series = self._node_numbers(chunk)
        if layout.parameter is not None:  # each parameter of a node is then a series of its own
            codes, names = chunk.text(layout.parameter)
            series = node ^ np.array([hash(name) for name in names], np.int64)[codes]
        time, usable = self._times(chunk, node, series)
        if self._period_columns:
            time, lengths, is_wanted = self._with_periods(chunk, time)
            usable = usable & is_wanted

        groups = self._fields_by_node(chunk, usable)
        shared: dict[str, Floats] = {}
        if len(groups) > 1 and "" in groups:  # a column that names no node, such as humidity, goes to them all
            shared = groups.pop("")
        has_any = np.zeros(len(time), bool)
        for name, own in groups.items():
            self.is_named |= bool(name)
            numbers = np.full(len(time), self._number_of(name)) if name else node
            counted = own if layout.parameter is None else shared | own
            has_value = ~np.all([np.isnan(values) for field, values in counted.items() if field != "samples"], axis=0)
            has_value = has_value & usable
            has_any |= has_value
            self._own_nodes |= dict.fromkeys(np.flatnonzero(np.bincount(numbers[has_value])).tolist(), name)
            rows = Rows(time, numbers, np.full(len(time), file), shared | own)
            yield rows if has_value.all() else rows[has_value]

        if self._period_columns:
            self._periods.add(lengths[has_any])
        self._note_labels(chunk, node, series, time, has_any)

    def _note_labels(self, chunk: Chunk, node: Ints, series: Ints, time: Ints, has_any: Mask) -> None:
        """Learn from the columns of text which devices, and which kinds of sensor, the rows with a value come from."""
        layout = self.layout
        for column, watch in self._watches.items():
            codes, names = chunk.text(column)
            watch.add(Categorical(codes[has_any], names), series[has_any], time[has_any])
        if layout.pm_sensor is not None:
            codes, names = chunk.text(layout.pm_sensor)
            for code, sensor in enumerate(map(sensor_named, names)):
                if sensor:
                    self._stated_sensors |= dict.fromkeys(np.unique(node[has_any & (codes == code)]).tolist(), sensor)

    def _times(self, chunk: Chunk, node: Ints, series: Ints) -> tuple[Ints, Mask]:
        """Return each row's time and whether the row is usable. The others are counted as losses."""
        stamps = joined([chunk.text(column) for column in self.layout.time])
        time, has_time, repeated = self.stamps.read(stamps, chunk.lines, series)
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
        is_unreadable = ~has_time
        if is_unreadable.any():
            is_unreadable &= ~np.array([bool(_STATISTIC.match(name)) for name in stamps.names])[stamps.codes]
        self._unreadable += int((is_unreadable | nameless).sum()) + len(chunk.misshapen)
        return time, has_time & ~nameless & ~repeated

    def _with_periods(self, chunk: Chunk, time: Ints) -> tuple[Ints, Ints, Mask]:
        """Return each row's true start and length, and whether that is the length that the user wants, if any.

        A running mean is listed under the last hour that it covers, so a longer period reaches back from the end.
        """
        layout = self.layout
        spans: Ints = np.zeros(len(time), np.int64)
        if layout.end is not None:
            spans = rounded(self.stamps.lengths(chunk.text(layout.end)))
        lengths = spans
        for codes, names in (chunk.text(column) for column in layout.periods if column != layout.end):
            lengths = np.maximum(lengths, np.array([period_named(name) for name in names], np.int64)[codes])
        is_running = (spans > 0) & (lengths > 2 * spans)
        wanted = max(period_named(layout.meanings[column].unit) for column in self._period_columns)
        is_wanted = (lengths == wanted) if wanted else np.ones(len(time), bool)
        self._losses.add("rows of another averaging time", int((~is_wanted).sum()))
        return np.where(is_running, time + spans - lengths, time), lengths, is_wanted

    def _fields_by_node(self, chunk: Chunk, usable: Mask) -> dict[str, dict[str, Floats]]:
        """Group the values by the node that their column names, which is "" for most files."""
        groups: dict[str, dict[str, Floats]] = {}
        for meaning, values in self._values.read(chunk, usable):
            fields = groups.setdefault(node_name(meaning.node), {})
            if meaning.field in fields:
                values = np.where(np.isnan(values), fields[meaning.field], values)
            fields[meaning.field] = values
        if self.layout.flags is not None and "" in groups:
            groups[""] |= _flag_fields(chunk.text(self.layout.flags))
        if any(len(fields) > MOST_FIELDS for fields in groups.values()):
            raise InputError(f"it has more than {MOST_FIELDS} fields")
        return groups

    def _check_whole(self) -> None:
        """Refuse a file that gave too little, or several things as one, with the likeliest reason."""
        lost = "; ".join(self._losses.describe())
        if self._unreadable > max(_UNREADABLE_SHARE * self._row_count, _UNREADABLE_ROWS):
            raise InputError(f"too many of its {self._row_count:,} rows cannot be read: {lost}")
        check_kept_apart(self._watches, self.layout, self._options)
        self._values.check_whole()
        fields = self.fields() - {"samples"}
        if any(map(is_measured, fields)) or (fields and (self.has_given_field() or self.is_named)):
            return
        if self.layout.is_ours and self.layout.role == "node":
            raise InputError("it holds corrected values but no raw ones; give the file that was replayed, or an export")
        if lost or any(is_measured(series.meaning.field) for series in self.layout.series):
            raise InputError("it has no usable value" + (f"; dropped {lost}" if lost else ""))
        raise about_pollutants(self.left_out(), self.layout.role, self._options.prefix)
