"""What each column of a table is for: by the user's word, then a known export's description, then its header."""

import re
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from firmware_bridge.errors import InputError
from firmware_bridge.fields import ESTIMATE_PARTS, FIELDS, TARGETS
from firmware_bridge.tables.exports import Export, identify
from firmware_bridge.tables.header import Header, marks_end, time_columns
from firmware_bridge.tables.names import METADATA_HEADERS, ColumnMeaning, Rank, parse_column, recognise
from firmware_bridge.tables.options import ReadOptions, Role
from firmware_bridge.vocabulary.text import key, slug
from firmware_bridge.vocabulary.units import POLLUTANTS, conversion, is_measured

_ESTIMATE = re.compile(rf"({'|'.join(TARGETS)})_({'|'.join(ESTIMATE_PARTS)}|basis|cause)")
_COMPANION = re.compile(r"(.+?)[ _.-]+(qc|qa|qc[ _]flag|flag|status|valid|validity|units?)\s*", re.IGNORECASE)
_METADATA_KIND = {name: kind for kind, names in METADATA_HEADERS.items() for name in names.split()}
_WORD_REFERENCE = re.compile(r"(?i)(?<![a-z])ref(erence)?(?![a-z])")
_ZONE_IN_HEADER = re.compile(r"(utc|gmt)( ?[-+]\d\d?(:?\d\d)?)?")
_ORDER_IN_HEADER = re.compile(r"(d)d?\W(m)m?\W(y)y|(m)m?\W(d)d?\W(y)y|(y)y\W(m)m\W(d)d")  # as in "dd/mm/yyyy"
_NO_VALUES = {*METADATA_HEADERS, "time", "skip"}


@dataclass
class ColumnSeries:
    """A column of values, with the columns that give its unit and its quality."""

    column: int
    meaning: ColumnMeaning
    unit: int | None = None
    qc: list[int] = field(default_factory=list)


class StampHints(NamedTuple):
    """What the kind of file, or its header, says about its stamps."""

    zone: str | None
    date_order: str | None
    stamps: str | None  # which end of its interval a stamp marks


class TableLayout:
    """Says what each column holds. `time`, `node`, `parameter`, `period` and `flags` are column numbers."""

    def __init__(self, header: Header, options: ReadOptions) -> None:
        self.header = header
        self._options = options
        self.export = identify([*header.names, *header.sample[0]]) or Export("", "")
        # As `export` and `replay` write it. A node's own field may then be called anything, such as `valid`.
        self.is_ours = header.names[:3] == ["time", "node", "samples"] and header.names[-1] == "flags"
        self._rules = {
            Rank.DESCRIBED: [parse_column(spec) for spec in self.export.columns],
            Rank.GIVEN: [parse_column(spec) for spec in options.columns],
        }
        self.used_patterns: set[str] = set()

        self.meanings = [self._meaning(name, column) for column, name in enumerate(header.names)]
        self.time = self._named_time() or time_columns(header, options)
        for column in self.time:
            self.meanings[column] = ColumnMeaning("time")
        self._value = self._best_column("value")
        self.parameter = None if self._value is None else self._best_column("parameter")
        self._marks_reference = any(meaning.of_reference for meaning in self.meanings)
        estimates = [_ESTIMATE.fullmatch(meaning.field) for meaning in self.meanings]
        self._corrected_targets = {match[1] for match in estimates if match}

        self.role: Role = options.role or self.export.role or self._likely_role()
        self.node = self._node_column()
        self.period = self._best_column("period")
        self.flags: int | None = None
        if self.role == "corrected" and self._corrected_targets and "flags" in header.names:
            self.flags = header.names.index("flags")
        self.series = [series for series in self._series() if series.column != self.flags]
        self._attach_units()
        self._attach_quality_codes()

    def hints(self) -> StampHints:
        header = self.header
        words = " ".join(f"{header.names[column]} {header.units[column]}" for column in self.time).lower()
        zone = _ZONE_IN_HEADER.search(words)
        order = _ORDER_IN_HEADER.search(words)
        is_end = any(marks_end(key(header.names[column])) for column in self.time)
        return StampHints(
            zone=zone[0] if zone else self.export.zone,
            date_order="".join(filter(None, order.groups())) if order else self.export.date_order,
            stamps="end" if is_end else self.export.stamps,
        )

    def parameter_meaning(self, name: str) -> ColumnMeaning | None:
        """Say what a parameter is read as, in a table that has one row for each. None leaves it out."""
        return self._for_role(self._meaning(name, None))

    def _meaning(self, name: str, column: int | None) -> ColumnMeaning:
        """Start from the name, and let the row of units, the kind of export and the user each overrule that."""
        meaning = self._meaning_of_name(name)
        unit = "" if column is None else self.header.units[column].strip(" ()[]")
        if key(unit) and meaning.field != "qc" and (not meaning.unit or conversion(meaning.field, unit)):
            meaning = replace(meaning, unit=unit)
        for rank, rules in self._rules.items():
            for pattern, ruled in rules:
                if not _fits(pattern, name, column):
                    continue
                self.used_patterns.add(pattern)
                # Only the user can overrule a unit that the file states.
                unit = (ruled.unit or meaning.unit) if rank == Rank.GIVEN else (meaning.unit or ruled.unit)
                node = name.strip() if ruled.node == "*" else ruled.node
                meaning = ColumnMeaning(ruled.field, unit, node, rank=rank)
        return meaning

    def _meaning_of_name(self, name: str) -> ColumnMeaning:
        if self.is_ours and name not in FIELDS:
            if name in ("time", "node"):
                return ColumnMeaning(name, rank=Rank.DESCRIBED)
            return ColumnMeaning(f"sent_{name}" if name in _NO_VALUES else name)
        if known := recognise(name):
            return known
        companion = _COMPANION.fullmatch(name)
        if companion and recognise(companion[1]):
            return ColumnMeaning("unit" if companion[2].lower().startswith("unit") else "qc")
        if _WORD_REFERENCE.search(name):
            return ColumnMeaning("skip")  # a reference must never become a calibration's input
        return ColumnMeaning(_METADATA_KIND.get(key(name)) or slug(name) or "skip")

    def _columns_of(self, field: str) -> list[int]:
        return [column for column, meaning in enumerate(self.meanings) if meaning.field == field]

    def _named_time(self) -> list[int]:
        """Return the time columns that the user or the kind of export names, the date before the clock."""

        def is_clock(column: int) -> bool:
            first_cell = "".join(self.header.cells(column)[:1])
            return ":" in first_cell[:3]

        for rank in (Rank.GIVEN, Rank.DESCRIBED):
            named = [column for column in self._columns_of("time") if self.meanings[column].rank == rank]
            if named:
                return sorted(named, key=is_clock)
        return []

    def _best_column(self, kind: str) -> int | None:
        """Choose among the columns of one kind of metadata: by rank, and then by the likeliest header."""
        usual = METADATA_HEADERS[kind].split()

        def precedence(column: int) -> tuple[int, int]:
            name = key(self.header.names[column])
            return -self.meanings[column].rank, usual.index(name) if name in usual else 0

        return min(self._columns_of(kind), key=precedence, default=None)

    def _likely_role(self) -> Role:
        """A file is a reference's if it has a bare target, such as `pm25`, and nothing that points to a node."""
        if self.parameter is None:
            measured = [meaning for meaning in self.meanings if is_measured(meaning.field)]
        else:
            measured = [self._meaning(name, None) for name in set(self.header.cells(self.parameter))]
        if not any(meaning.field in TARGETS for meaning in measured):
            return "node"
        if any(meaning.node or _is_sensor_output(meaning.field) for meaning in measured):
            return "node"
        if self._marks_reference and not all(meaning.of_reference for meaning in measured):
            return "node"
        name_column = self._best_column("node")
        if name_column is None:
            is_station = all(meaning.field in POLLUTANTS for meaning in measured)
        else:
            is_station = key(self.header.names[name_column]).startswith(("station", "site", "location"))
        return "reference" if is_station else "node"

    def _node_column(self) -> int | None:
        column = self._best_column("node")
        if column is None or not self.header.cells(column):
            return None
        if self.role == "reference" and self._marks_reference and self.meanings[column].rank < Rank.DESCRIBED:
            return None  # it names the nodes that stand beside the reference
        return column

    def _for_role(self, meaning: ColumnMeaning) -> ColumnMeaning | None:
        """Say what a column is read as, given whose file this is. None leaves it out."""
        name = meaning.field
        is_given = meaning.rank == Rank.GIVEN
        if name in _NO_VALUES:
            return None
        if self.role == "reference":
            is_a_nodes = self._marks_reference and not (meaning.of_reference or is_given)
            return meaning if name in TARGETS and not is_a_nodes else None
        if meaning.of_reference:
            return None
        if self.role == "corrected":
            return meaning
        if not is_given and (name in self._corrected_targets or _ESTIMATE.fullmatch(name)):
            return None
        return replace(meaning, field=f"{name}_raw") if name in POLLUTANTS else meaning

    def _series(self) -> list[ColumnSeries]:
        """Choose one column for each node and field."""
        if self.parameter is not None and self._value is not None:
            return [ColumnSeries(self._value, self.meanings[self._value])]
        side_by_side = any(meaning.node for meaning in self.meanings)
        candidates = []
        for column, found in enumerate(self.meanings):
            meaning = self._for_role(found)
            if meaning and (not side_by_side or meaning.rank == Rank.GIVEN or is_measured(meaning.field)):
                candidates.append(ColumnSeries(column, meaning))
        chosen: dict[tuple[str, str], ColumnSeries] = {}
        for series in sorted(candidates, key=lambda series: -series.meaning.rank):
            meaning = series.meaning
            first = chosen.setdefault((meaning.node, meaning.field), series)
            if first is not series and first.meaning.rank == meaning.rank and is_measured(meaning.field):
                number = series.column + 1
                raise InputError(
                    f"columns {first.column + 1} and {number} ({self.header.names[series.column].strip()}) both hold "
                    f"{meaning.field}; give {self._options.prefix}column '#{number}=skip', or name each one's "
                    f"node as in '#{number}={meaning.field}@NODE'"
                )
        return sorted(chosen.values(), key=lambda series: series.column)

    def _attach_units(self) -> None:
        for column in self._columns_of("unit"):
            for series in self._described_by(column):
                if series.meaning.rank < Rank.GIVEN or not series.meaning.unit:
                    series.unit = column

    def _attach_quality_codes(self) -> None:
        for column in self._columns_of("qc"):
            for series in self._described_by(column):
                series.qc.append(column)

    def _described_by(self, column: int) -> list[ColumnSeries]:
        """A unit or QC column belongs to the column that it names, or else to its neighbour; a lone one to the row."""
        if self.parameter is not None:
            return self.series
        companion = _COMPANION.fullmatch(self.header.names[column])
        named = recognise(companion[1]) if companion else None
        if named:
            return [series for series in self.series if self.meanings[series.column].field == named.field]
        kind = self.meanings[column].field
        alike = self._columns_of(kind)
        if len(alike) > 1:
            neighbour = self._neighbour(column, alike[0])
            return [series for series in self.series if series.column == neighbour]
        if kind == "qc":
            return self.series
        return [series for series in self.series if series.meaning.field.partition("_")[0] in POLLUTANTS]

    def _neighbour(self, column: int, first_alike: int) -> int | None:
        """Such columns follow their values, unless the first of them stands before any value."""
        beside_values = ("unit", "qc", "time", "node")
        others = [other for other, meaning in enumerate(self.meanings) if meaning.field not in beside_values]
        if others and first_alike < others[0]:
            return min((other for other in others if other > column), default=None)
        return max((other for other in others if other < column), default=None)


def _is_sensor_output(field: str) -> bool:
    """Tell `pm25_cf1` or `no2_we_mv` from a bare pollutant."""
    pollutant, _, ending = field.partition("_")
    return pollutant in POLLUTANTS and bool(ending)


def _fits(pattern: str, name: str, column: int | None) -> bool:
    """A pattern is a column's number, as in `#3`, or a header in which `*` stands for anything."""
    if re.fullmatch(r"#\d+", pattern):
        return column == int(pattern[1:]) - 1
    expression = ".*".join(key(part) for part in pattern.split("*"))
    return bool(key(name) and re.fullmatch(expression, key(name)))
