"""What each column of a table is for: by the user's word, then a known export's description, then its header."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from firmware_bridge.errors import InputError
from firmware_bridge.fields import ESTIMATE_PARTS, FIELDS, GASES, TARGETS
from firmware_bridge.tables.choosing import chosen, side_by_side
from firmware_bridge.tables.companions import ColumnSeries, attach, companion_kinds, is_uncertainty, status_columns
from firmware_bridge.tables.exports import Export, identify
from firmware_bridge.tables.header import TIME_NAME, Header
from firmware_bridge.tables.names import (
    ADDRESSES,
    METADATA_HEADERS,
    NO_VALUES,
    STATIONS,
    bare,
    metadata_kind,
    parse_column,
)
from firmware_bridge.tables.numbers import is_number
from firmware_bridge.tables.options import ReadOptions, Role
from firmware_bridge.tables.time_columns import end_column, time_columns
from firmware_bridge.vocabulary.quantities import (
    NameMeaning,
    Rank,
    recognise,
    recognise_all,
    sensor_named,
    speaks_of_humidity,
)
from firmware_bridge.vocabulary.text import key, slug
from firmware_bridge.vocabulary.units import POLLUTANTS, conversion, is_measured, unit_stated

OUR_OWN_PARTS = ("white", "black", "calibration", "basis")  # of an estimate; no instrument writes these
ESTIMATE = re.compile(rf"({'|'.join(TARGETS)})_({'|'.join(ESTIMATE_PARTS)}|basis|cause)")
_WORD_REFERENCE = re.compile(r"(?i)(?<![a-z])ref(erence)?(?![a-z])")
_IDENTIFIER = re.compile(r".*(id|no|nr|num|number|code|poc|serial|box|channel)")


class TableLayout:
    """Says what each column holds. `time`, `nodes`, `value`, `parameter` and the like are column numbers."""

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
        self._key_counts = Counter(map(key, header.names))
        self._known = recognise_all(dict(enumerate(header.names)))
        self._companions = companion_kinds(header)
        self.meanings = [self._meaning(name, column) for column, name in enumerate(header.names)]

        self.time = self._named_time() or time_columns(header, options)
        self.is_time_given = self.meanings[self.time[0]].rank == Rank.GIVEN
        end = end_column(header, self.time)
        self.end = None if end is None or self.meanings[end].field == "skip" else end
        for column in self.time:
            self.meanings[column] = NameMeaning("time")
        self.value = self._best_column("value", self._has_numbers)
        self.parameter = None if self.value is None else self._parameter_column()
        if self.value is not None and self.parameter is None and (noted := recognise(header.notes.parameter)):
            self.meanings[self.value] = replace(noted, unit=self.meanings[self.value].unit or noted.unit)
        self._marks_reference = any(meaning.of_reference for meaning in self.meanings)
        estimates = [ESTIMATE.fullmatch(meaning.field) for meaning in self.meanings]
        self.corrected_targets = {match[1] for match in estimates if match}

        parameters = [] if self.parameter is None else header.cells(self.parameter)
        self.role = self.role_given({*parameters, *options.parameters})
        if self.role == "reference" and any(match and match[2] in OUR_OWN_PARTS for match in estimates):
            raise InputError(
                "it is aqgate's own output, which is no reference: a node would be judged by itself. To calibrate "
                "nodes from a calibrated one, use `aqgate train --reference-node`"
            )
        self.is_instrument = self.role == "reference" or any(
            meaning.rank == Rank.GIVEN and meaning.field in TARGETS for meaning in self.meanings
        )
        for column in status_columns(header, self.meanings) if self.is_instrument else ():
            self.meanings[column] = NameMeaning("qc")
        self.nodes = self._node_columns()
        self.periods = self._columns_of("period")
        self.pm_sensor = self._best_column("pm_sensor")
        self.flags: int | None = None
        if self.role == "corrected" and self.corrected_targets and "flags" in header.names:
            self.flags = header.names.index("flags")
        self.series = self._series()
        attach(header, self.meanings, self.series, None if self.parameter is None else self.value)
        unused = set(range(len(header.names))) - (self.describing() - {self.pm_sensor})
        self.watched = [column for column in sorted(unused) if self._may_tell_devices_apart(column)]

    def describing(self) -> set[int]:
        """Return the columns that say when, where and how the values were measured."""
        columns = {*self.time, *self.nodes, *self.periods, self.end, self.parameter, self.pm_sensor, self.flags}
        columns |= {column for series in self.series for column in (series.unit, *series.qc)}
        return {column for column in columns if column is not None}

    def pattern(self, column: int) -> str:
        """Spell a column as `--column` takes it."""
        name = self.header.names[column].strip()
        is_unique = self._key_counts[key(name)] == 1
        return name if key(name) and is_unique and name.isprintable() and "*" not in name else f"#{column + 1}"

    def is_given(self, name: str) -> bool:
        return any(rule.fits(name, None) for rule in self._rules[Rank.GIVEN])

    def role_given(self, parameters: Iterable[str]) -> Role:
        return self._options.role or self.export.role or self._likely_role(parameters)

    def parameter_meanings(self, names: Iterable[str]) -> dict[str, NameMeaning]:
        """Say what each parameter is read as, in a table that has one row for each. The rest are left out."""
        return self._taken({name: self._meaning(name, None) for name in names}, set())

    def _meaning(self, name: str, column: int | None) -> NameMeaning:
        """Start from the name, and let the header's other rows, the kind of export and the user each overrule that."""
        meaning = self._meaning_of_name(name, column)
        unit = "" if column is None else self.header.units[column].strip(" ()[]")
        if key(unit) and meaning.field != "qc" and (not meaning.unit or conversion(meaning.field, unit)):
            meaning = replace(meaning, unit=unit)
        if column is not None:
            meaning = replace(meaning, node=self.header.stations.get(column, ""))
        for rank, rules in self._rules.items():
            for rule in rules:
                if not rule.fits(name, column):
                    continue
                self.used_patterns.add(rule.pattern)
                ruled = rule.meaning
                stated = meaning.unit or unit_stated(name, ruled.field)
                if ruled.field in ("qc", "period"):  # their codes stand in the unit's place
                    stated = ""
                known = recognise(name) or NameMeaning("")
                meaning = NameMeaning(
                    field=ruled.field,
                    unit=(ruled.unit or stated) if rank == Rank.GIVEN else (stated or ruled.unit),
                    rank=rank,
                    place=known.place,
                    sensor=sensor_named(name),
                    node=name.strip() if ruled.node == "*" else ruled.node or meaning.node,
                    has_given_unit=rank == Rank.GIVEN and bool(ruled.unit),
                )
        return meaning

    def _meaning_of_name(self, name: str, column: int | None) -> NameMeaning:
        if self.is_ours and name not in FIELDS:
            if name in ("time", "node", "pm_sensor"):
                return NameMeaning(name, rank=Rank.DESCRIBED)
            return NameMeaning(f"sent_{name}" if name in NO_VALUES else name)
        known = recognise(name) if column is None else self._known.get(column)
        if known and known.rank > Rank.MENTIONED:
            return known
        if column is None or is_uncertainty(self.header, column):
            return _passing(name)
        if kind := self._companions.get(column) or metadata_kind(name):
            return NameMeaning(kind, unit_stated(name, "pm25") if kind == "value" else "")
        return _passing(name)

    def _columns_of(self, *fields: str) -> list[int]:
        return [column for column, meaning in enumerate(self.meanings) if meaning.field in fields]

    def _has_numbers(self, column: int) -> bool:
        cells = self.header.cells(column)
        return not cells or any(re.search(r"^\W*\d", cell) for cell in cells)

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

    def _best_column(self, kind: str, is_fit: Callable[[int], bool] = lambda _: True) -> int | None:
        """Choose among the columns of one kind of metadata: by rank, and then by the likeliest header."""
        usual = METADATA_HEADERS[kind]

        def precedence(column: int) -> tuple[int, int]:
            name = bare(self.header.names[column])
            return -self.meanings[column].rank, usual.index(name) if name in usual else 0

        return min(filter(is_fit, self._columns_of(kind)), key=precedence, default=None)

    def _parameter_column(self) -> int | None:
        """Under any header, a column of quantities' names will do, unless pollutants have columns of their own."""
        named = self._best_column("parameter")
        if named is not None and self.meanings[named].rank >= Rank.DESCRIBED:
            return named
        if any(meaning.pollutant for meaning in self.meanings):
            return None
        for column in range(len(self.meanings)) if named is None else ():
            names = set(self.header.cells(column))
            if self.meanings[column].field != "unit" and 2 * sum(bool(recognise(name)) for name in names) > len(names):
                return column
        return named

    def _likely_role(self, parameters: Iterable[str]) -> Role:
        """A file is a reference's if it has a bare target, such as `pm25`, and nothing that points to a node."""
        meanings = self.meanings + [self._meaning(name, None) for name in parameters]
        measured = [meaning for meaning in meanings if is_measured(meaning.field)]
        fields = {meaning.field for meaning in measured}
        if any(speaks_of_humidity(meaning.field) for meaning in meanings if meaning.rank < Rank.DESCRIBED):
            fields.add("rh_pct")
        if fields.isdisjoint(TARGETS) and (measured or self.value is None):
            return "node"
        for meaning in measured:
            is_named_node = bool(meaning.node) and meaning.node not in self.header.stations.values()
            if is_named_node or (meaning.pollutant and (meaning.field in FIELDS or meaning.sensor)):
                return "node"
        if self._marks_reference and not all(meaning.of_reference for meaning in measured):
            return "node"
        best = self._best_column("node")
        if best is None:
            return "reference" if fields <= set(POLLUTANTS) else "node"
        given = [column for column in self._columns_of("node") if self.meanings[column].rank == Rank.GIVEN]
        naming = [bare(self.header.names[column]) for column in given or [best]]
        is_station = any(name in STATIONS or "station" in name for name in naming)
        if "rh_pct" not in fields or not fields.isdisjoint(GASES):  # else a particle sensor would lose its humidity
            is_station |= any(re.search("site|locat|alias", name) for name in naming)
        return "reference" if is_station else "node"

    def _node_columns(self) -> list[int]:
        """Several columns name a node together, if the user says so or the file comes from several gateways."""
        given = [column for column in self._columns_of("node") if self.meanings[column].rank == Rank.GIVEN]
        column = self._best_column("node", lambda column: bool(self.header.cells(column)))
        if given or column is None:
            return given
        if self.role == "reference" and self._marks_reference and self.meanings[column].rank < Rank.DESCRIBED:
            return []  # it names the nodes that stand beside the reference
        if self._options.names and bare(self.header.names[column]) in ADDRESSES:
            return []
        return [*(each for each in self._columns_of("gateway") if len(set(self.header.cells(each))) > 1), column]

    def _for_role(self, meaning: NameMeaning) -> NameMeaning | None:
        """Say what a column is read as, given whose file this is. None leaves it out."""
        name = meaning.field
        is_given = meaning.rank == Rank.GIVEN
        if name in NO_VALUES:
            return None
        if self.role == "reference":
            is_a_nodes = self._marks_reference and not (meaning.of_reference or is_given)
            return meaning if name in TARGETS and not is_a_nodes else None
        if meaning.of_reference:
            return None
        if self.role == "corrected":
            return meaning
        if not is_given and (name in self.corrected_targets or ESTIMATE.fullmatch(name)):
            return None
        return meaning.of_a_node()

    def _taken(self, meanings: dict[str, NameMeaning], empty: set[str]) -> dict[str, NameMeaning]:
        """Choose one column or parameter for each node and field."""
        terms = {label: term for label, meaning in meanings.items() if (term := self._for_role(meaning))}
        if not self.nodes:
            terms = side_by_side(terms)
        if any(term.node for term in terms.values()):
            terms = {label: term for label, term in terms.items() if term.rank == Rank.GIVEN or is_measured(term.field)}
        return chosen(terms, empty, self._options.prefix)

    def _series(self) -> list[ColumnSeries]:
        columns = {self.pattern(column): column for column in range(len(self.meanings))}
        meanings = {label: self.meanings[column] for label, column in columns.items() if column != self.flags}
        series = []
        if self.parameter is not None and self.value is not None:
            series.append(ColumnSeries(self.value, self.meanings[self.value]))
            meanings = {label: meaning for label, meaning in meanings.items() if is_measured(meaning.field)}
        empty = {label for label in meanings if not self.header.cells(columns[label])}
        series += [ColumnSeries(columns[label], meaning) for label, meaning in self._taken(meanings, empty).items()]
        return sorted(series, key=lambda each: each.column)

    def _may_tell_devices_apart(self, column: int) -> bool:
        """Pick the columns of names or codes that nothing else accounts for."""
        meaning = self.meanings[column]
        name = bare(self.header.names[column])
        is_beside_nodes = self.role == "reference" and self._marks_reference
        is_accounted_for = is_measured(meaning.field) or meaning.field in ("skip", "value", "unit", "qc")
        if self.is_ours or is_beside_nodes or is_accounted_for:
            return False
        if TIME_NAME.fullmatch(name) or re.search("day|week|hour|month", name):
            return False
        if meaning.field in ("node", "parameter"):
            return bool(self.header.cells(column))
        if self.export.name and self.nodes:  # its other columns are known to tell nothing
            return False
        cells = self.header.cells(column)
        is_label = bool(_IDENTIFIER.fullmatch(name)) or not any(map(is_number, set(cells)))
        return is_label and 0 < 2 * len(set(cells)) <= len(cells)


def _passing(name: str) -> NameMeaning:
    """A column that we do not know keeps its name, unless that would make it a reference or a known field."""
    is_safe = slug(name) and not _WORD_REFERENCE.search(name) and not is_measured(slug(name))
    return NameMeaning(slug(name) if is_safe else "skip")
