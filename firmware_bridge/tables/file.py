"""One file becomes rows of node, time and fields, and a few lines on how it was read."""

import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.fields import SECOND_CHANNEL, TARGETS, senses
from firmware_bridge.tables.clock import StampReader
from firmware_bridge.tables.header import find_header, joined
from firmware_bridge.tables.layout import TableLayout
from firmware_bridge.tables.losses import Losses, listing
from firmware_bridge.tables.names import GIVEN, POLLUTANTS, is_measured, key, units_of
from firmware_bridge.tables.numbers import is_number
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.sources import Body, Chunk, Table
from firmware_bridge.tables.spool import Rows
from firmware_bridge.tables.values import Values
from firmware_bridge.tables.write import FORMULA_STARTS
from firmware_bridge.times import DAY, HOUR

MOST_NODES = 10_000
MOST_FIELDS = 250
_UNREADABLE_SHARE = 0.1
_PERIODS = dict.fromkeys(("hour", "1hr", "1hour", "1h", "010000"), HOUR) | dict.fromkeys(("day", "24hr", "240000"), DAY)


def node_name(text: str) -> str:
    name = unicodedata.normalize("NFKC", re.sub(r"\x1b\[[\d;]*m|\0", "", text)).lower()
    name = " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", name).split())
    name = re.sub(r"^(\d+)\.0$", r"\1", name)  # a spreadsheet's idea of a serial number
    return name[1:] if name.startswith("'") and name[1:].startswith(FORMULA_STARTS) else name


def _blames(flags: str, field: str) -> bool:
    """Whether an export's flags blame that field, or for a corrected value the sensor behind it."""
    for cause, _, subject in (flag.partition(":") for flag in flags.split(";")):
        if cause in ("fault_stuck", "fault_cell", "fault_neighbours", "fault_channel") and subject == field:
            return True
        if cause == "fault_neighbours" and senses(subject, field):
            return True
        if cause in ("fault_stuck", "fault_cell") and senses(field, subject) and not subject.endswith(SECOND_CHANNEL):
            return True
    return False


class TableFile:
    """`nodes` numbers the nodes of all the files of one read, and grows."""

    def __init__(self, table: Table, options: ReadOptions, name: str | None, nodes: dict[str, int]) -> None:
        self._table, self._options, self._nodes = table, options, nodes
        self.layout = TableLayout(find_header(table.head), options)
        self.is_named = self.layout.node is not None or any(series.meaning.node for series in self.layout.series)
        self.name = node_name(name or ("reference" if self.layout.role == "reference" else "node"))
        self.clock = StampReader(options, self.layout.export, *self.layout.hints())
        self._losses = Losses()
        self._values = Values(self.layout, options, self._losses)
        self._periods: set[str] = set()
        self._own_nodes: set[int] = set()
        self._count = self._unreadable = 0

    def rows(self, file: int) -> Iterator[Rows]:
        if self.layout.series:
            for chunk in self._table.chunks(self._body()):
                node = self._node_numbers(chunk)
                time, timed = self._times(chunk, node)
                yield from self._by_node(chunk, node, time, timed, file)
        self._check_whole()

    def fields(self) -> set[str]:
        """Those that held numbers, and not mostly text."""
        return {self._values.understood[label][0].field for label in self._kept()}

    def stated_periods(self) -> dict[int, int]:
        """By node, where a column says that rows are hourly or daily: a sparse series does not show it."""
        period = _PERIODS.get(key("".join(self._periods)))
        return dict.fromkeys(self._own_nodes, period) if period else {}

    def describe(self) -> Iterator[str]:
        layout, names = self.layout, self.layout.header.names
        kind = f"{layout.export.name}, " if layout.export.name else ""
        yield f"{kind}{self._count:,} rows; stamps {self.clock.describe()}"
        if self.clock.overruled:
            yield f"  warning: {self._options.prefix}timezone moves these stamps; omit it if their zone is right"
        yield "  took " + listing([self._mapping(label) for label in self._kept()], 12)
        if layout.export.caution and not self._options.columns:
            yield "  " + layout.export.caution.format(self._options.prefix)
        used = {*layout.time, layout.node, layout.parameter, layout.period, layout.flags}
        for series in layout.series:
            if layout.parameter is not None or names[series.column].strip() in self._kept():
                used |= {series.column, series.unit, *series.qc}
        unused = [name.strip() for column, name in enumerate(names) if column not in used and name.strip()]
        unused = [name for name in dict.fromkeys([*unused, *self._values.unwanted]) if name]
        if unused:
            yield "  left out " + listing(unused)
        if lost := self._losses.describe():
            yield "  dropped " + "; ".join(lost)

    def _kept(self) -> list[str]:
        values = self._values
        return [
            label
            for label, (meaning, _) in values.understood.items()
            if is_measured(meaning.field) or values.found[label] >= values.texts[label]
        ]

    def _mapping(self, label: str) -> str:
        meaning, unit = self._values.understood[label]
        if label == meaning.field and unit in ("", *units_of(meaning.field)[:1]):
            return label
        if not unit and meaning.field in (*POLLUTANTS, "temp_c", "pressure_hpa"):
            unit = f"{units_of(meaning.field)[0]} assumed"
        field = meaning.field + (f"@{node_name(meaning.node)}" if meaning.node else "")
        return (field if label.lower() == field else f"{label[:30]} as {field}") + (f" ({unit})" if unit else "")

    def _body(self) -> Body:
        layout, header = self.layout, self.layout.header
        wanted = {}
        for series in layout.series:
            cells = header.cells(series.column)
            likely = all(is_number(cell) or cell.lower() == "nan" for cell in cells) and "," not in "".join(cells)
            wanted[series.column] = likely and (bool(cells) or is_measured(series.meaning.field))
        if self._options.decimal == "comma" or any("," in "".join(header.cells(column)) for column in wanted):
            wanted = dict.fromkeys(wanted, False)
        texts = [*layout.time, layout.node, layout.parameter, layout.period, layout.flags]
        texts += [column for series in layout.series for column in (series.unit, *series.qc)]
        wanted |= {column: False for column in texts if column is not None}
        return Body(header.names, header.first_line, wanted, layout.time[0])

    def _number(self, name: str) -> int:
        if len(self._nodes) > MOST_NODES or len(name) > 200:
            raise InputError(f"it has over {MOST_NODES:,} nodes, or a name over 200 letters; is the node column right?")
        return self._nodes.setdefault(name, len(self._nodes)) if name else -1

    def _node_numbers(self, chunk: Chunk) -> Ints:
        if self.layout.node is None:
            return np.full(len(chunk.lines), self._number(self.name))
        codes, names = chunk.text(self.layout.node)
        return np.array([self._number(node_name(name)) for name in names], int)[codes]

    def _times(self, chunk: Chunk, node: Ints) -> tuple[Ints, Mask]:
        stamps = joined([chunk.text(column) for column in self.layout.time])
        series = node
        if self.layout.parameter is not None:
            codes, names = chunk.text(self.layout.parameter)
            series = node ^ np.array([hash(name) for name in names], np.int64)[codes]
        time, timed, repeated = self.clock.read(stamps, chunk.lines, series)
        if not timed.all():
            first = int(timed.argmin())
            example = f"{stamps.names[stamps.codes[first]][:40]!r} on line {chunk.lines[first]}"
            self._losses.add("rows without a time", int((~timed).sum()), example)
        if (nameless := timed & (node < 0)).any():
            self._losses.add("rows without a name", int(nameless.sum()), f"line {chunk.lines[nameless.argmax()]}")
        for line in chunk.misshapen:
            self._losses.add("rows whose cells do not fit the header", 1, f"line {line}")
        self._losses.add("rows in a repeated hour", int(repeated.sum()))
        self._count += len(time) + len(chunk.misshapen)
        self._unreadable += int((~timed | nameless).sum()) + len(chunk.misshapen)
        return time, timed & ~nameless & ~repeated

    def _by_node(self, chunk: Chunk, node: Ints, time: Ints, timed: Mask, file: int) -> Iterator[Rows]:
        groups: dict[str, dict[str, Floats]] = {}
        for meaning, values in self._values.read(chunk, timed):
            if self.layout.flags is not None:
                codes, texts = chunk.text(self.layout.flags)
                values = np.where(np.array([_blames(text, meaning.field) for text in texts])[codes], np.nan, values)
            fields = groups.setdefault(node_name(meaning.node), {})
            earlier = fields.get(meaning.field)
            fields[meaning.field] = values if earlier is None else np.where(np.isnan(values), earlier, values)
            if len(fields) > MOST_FIELDS:
                raise InputError(f"it has more than {MOST_FIELDS} fields")
        shared = groups.pop("") if len(groups) > 1 and "" in groups else {}
        for name, own in groups.items():
            numbers = np.full(len(time), self._number(name)) if name else node
            has_value = ~np.all([np.isnan(values) for field, values in own.items() if field != "samples"], axis=0)
            self._check_period(chunk, numbers, has_value)
            rows = Rows(time, numbers, np.full(len(time), file), shared | own)
            yield rows if np.all(has_value) else rows[timed & has_value]

    def _check_period(self, chunk: Chunk, node: Ints, has_value: Mask) -> None:
        if self.layout.period is not None:
            codes, names = chunk.text(self.layout.period)
            self._periods |= {names[code].strip().lower() for code in np.unique(codes[has_value])} - {""}
            self._own_nodes.update(np.unique(node[has_value]).tolist())
            if len(self._periods) > 1:
                raise InputError(f"it mixes averaging times ({listing(sorted(self._periods))}); keep only one")

    def _check_whole(self) -> None:
        prefix, lost = self._options.prefix, "; ".join(self._losses.describe())
        if self._unreadable > max(_UNREADABLE_SHARE * self._count, 3):
            raise InputError(f"too many of its {self._count:,} rows cannot be read: {lost}")
        given = any(meaning.rank == GIVEN for meaning, _ in self._values.understood.values())
        fields = self.fields() - {"samples"}
        if any(map(is_measured, fields)) or (fields and (given or self.is_named)):
            return
        if self.layout.is_ours and self.layout.role == "node":
            raise InputError("it holds corrected values but no raw ones; give the file that was replayed, or an export")
        if lost or any(is_measured(series.meaning.field) for series in self.layout.series):
            raise InputError("it has no usable value" + (f"; dropped {lost}" if lost else ""))
        names = [*self._values.unwanted] or [name.strip() for name in self.layout.header.names if name.strip()]
        if self.layout.role == "reference":
            wanted, example = f"a target ({', '.join(TARGETS)})", "'HEADER=no2:ppb'"
        else:
            wanted, example = "a known field", "'HEADER=pm25_raw', or 'HEADER=pm25_raw@NODE' for nodes side by side"
        raise InputError(f"none of {listing(names, 12)} is {wanted}; say what they hold with {prefix}column {example}")
