"""What each column of a table is for: by the user's word, then a known export's description, then its header."""

import re
from dataclasses import dataclass, field, replace

from firmware_bridge.errors import InputError
from firmware_bridge.fields import ESTIMATE_PARTS, FIELDS, TARGETS
from firmware_bridge.tables.exports import Export, identify
from firmware_bridge.tables.header import Header, marks_end, time_columns
from firmware_bridge.tables.names import (
    DESCRIBED,
    GIVEN,
    POLLUTANTS,
    ROLES,
    Meaning,
    conversion,
    is_measured,
    key,
    parse_column,
    recognise,
    slug,
)
from firmware_bridge.tables.options import ReadOptions, Role

_ESTIMATE = re.compile(rf"({'|'.join(TARGETS)})_({'|'.join(ESTIMATE_PARTS)}|basis|cause)")
_COMPANION = re.compile(r"(.+?)[ _.-]+(qc|qa|qc[ _]flag|flag|status|valid|validity|units?)\s*", re.IGNORECASE)
_ROLE_OF = {name: role for role, names in ROLES.items() for name in names.split()}
_NO_VALUES = {*ROLES, "time", "skip"}


@dataclass
class ColumnSeries:
    """A column of values, with the columns that give its unit and its quality."""

    column: int
    meaning: Meaning
    unit: int | None = None
    qc: list[int] = field(default_factory=list)


class TableLayout:
    def __init__(self, header: Header, options: ReadOptions) -> None:
        self.header, self._options = header, options
        self.export = identify([*header.names, *header.sample[0]]) or Export("", "")
        # As `export` and `replay` write it. A node's own field may then be called anything, such as `valid`.
        self.is_ours = header.names[:3] == ["time", "node", "samples"] and header.names[-1] == "flags"
        self._given = [parse_column(spec) for spec in options.columns]
        self._described = [parse_column(spec) for spec in self.export.columns]
        self.used_patterns: set[str] = set()
        self.meanings = [self._meaning(name, column) for column, name in enumerate(header.names)]
        self.time = self._named_time() or time_columns(header, options)
        for column in self.time:
            self.meanings[column] = Meaning("time")
        self.parameter = next(iter(self._best("parameter")), None) if self._best("value") else None
        self._marks_reference = any(meaning.of_reference for meaning in self.meanings)
        self._corrected = {match[1] for meaning in self.meanings if (match := _ESTIMATE.fullmatch(meaning.field))}
        self.role: Role = options.role or self.export.role or self._likely_role()
        self.node = self._node_column()
        self.period = next(iter(self._best("period")), None)
        is_export = self.role == "corrected" and self._corrected and "flags" in header.names
        self.flags = header.names.index("flags") if is_export else None
        self.series = [series for series in self._series() if series.column != self.flags]
        self._attach("unit")
        self._attach("qc")

    def hints(self) -> tuple[str | None, str | None, str | None]:
        """The zone, the date order and the end of the interval, where the kind of file or its header tells."""
        words = " ".join(f"{self.header.names[column]} {self.header.units[column]}" for column in self.time).lower()
        zone = re.search(r"(utc|gmt)( ?[-+]\d\d?(:?\d\d)?)?", words)
        order = re.search(r"(d)d?\W(m)m?\W(y)y|(m)m?\W(d)d?\W(y)y|(y)y\W(m)m\W(d)d", words)
        return (
            zone[0] if zone else self.export.zone,
            "".join(filter(None, order.groups())) if order else self.export.date_order,
            "end" if any(marks_end(key(self.header.names[column])) for column in self.time) else self.export.stamps,
        )

    def parameter_meaning(self, name: str) -> Meaning | None:
        """For a table with one row a parameter."""
        return self._as_wanted(self._meaning(name, None))

    def _meaning(self, name: str, column: int | None) -> Meaning:
        unit = self.header.units[column].strip(" ()[]") if column is not None else ""
        found = recognise(name)
        usual = found or Meaning(_ROLE_OF.get(key(name)) or slug(name) or "skip")
        if not found and (match := _COMPANION.fullmatch(name)) and recognise(match[1]):
            usual = Meaning("unit" if match[2].lower().startswith("unit") else "qc")
        elif not found and re.search(r"(?i)(?<![a-z])ref(erence)?(?![a-z])", name):
            usual = Meaning("skip")  # a reference must never become a calibration's input
        if self.is_ours and name not in FIELDS:
            is_frame = name in ("time", "node")
            usual = Meaning(f"sent_{name}" if name in _NO_VALUES and not is_frame else name, rank=DESCRIBED * is_frame)
        if key(unit) and usual.field != "qc" and not (usual.unit and conversion(usual.field, unit) is None):
            usual = replace(usual, unit=unit)
        for rank, specs in ((DESCRIBED, self._described), (GIVEN, self._given)):
            for pattern, meaning in specs:
                if _fits(pattern, name, column):
                    self.used_patterns.add(pattern)
                    stated = (usual.unit or meaning.unit) if rank == DESCRIBED else (meaning.unit or usual.unit)
                    node = name.strip() if meaning.node == "*" else meaning.node
                    usual = Meaning(meaning.field, stated, node, rank=rank)
        return usual

    def _named_time(self) -> list[int]:
        """A date and a clock may be named in either order."""
        for rank in (GIVEN, DESCRIBED):
            if named := [
                c for c, meaning in enumerate(self.meanings) if (meaning.field, meaning.rank) == ("time", rank)
            ]:
                return sorted(named, key=lambda column: ":" in "".join(self.header.cells(column)[:1])[:3])
        return []

    def _best(self, role: str) -> list[int]:
        ranks = {column: meaning.rank for column, meaning in enumerate(self.meanings) if meaning.field == role}
        best = [column for column, rank in ranks.items() if rank == max(ranks.values())]
        usual = ROLES[role].split()
        return sorted(best, key=lambda c: usual.index(k) if (k := key(self.header.names[c])) in usual else 0)[:1]

    def _likely_role(self) -> Role:
        measured = [meaning for meaning in self.meanings if is_measured(meaning.field)]
        if self.parameter is not None:
            measured = [self._meaning(name, None) for name in set(self.header.cells(self.parameter))]
        named = [key(self.header.names[column]) for column in self._best("node")]
        of_nodes = any(not re.match("station|site|location", name) for name in named) or any(
            meaning.node or (meaning.field.partition("_")[0] in POLLUTANTS and "_" in meaning.field)
            for meaning in measured
        )
        has_own = any(meaning.field in TARGETS for meaning in measured)
        has_more = any(meaning.field not in POLLUTANTS for meaning in measured) and not named
        both = self._marks_reference and any(not meaning.of_reference for meaning in measured)
        return "reference" if has_own and not (of_nodes or has_more or both) else "node"

    def _node_column(self) -> int | None:
        for column in self._best("node"):
            beside_nodes = self.role == "reference" and self._marks_reference and self.meanings[column].rank < DESCRIBED
            if self.header.cells(column) and not beside_nodes:
                return column
        return None

    def _as_wanted(self, meaning: Meaning) -> Meaning | None:
        name, given = meaning.field, meaning.rank == GIVEN
        if name in _NO_VALUES:
            return None
        if self.role == "reference":
            is_nodes = self._marks_reference and not (meaning.of_reference or given)
            return meaning if name in TARGETS and not is_nodes else None
        if meaning.of_reference:
            return None
        if self.role == "corrected":
            return meaning
        if not given and (name in self._corrected or _ESTIMATE.fullmatch(name)):
            return None
        return replace(meaning, field=f"{name}_raw") if name in POLLUTANTS else meaning

    def _series(self) -> list[ColumnSeries]:
        if self.parameter is not None:
            return [ColumnSeries(column, self.meanings[column]) for column in self._best("value")]
        side_by_side = any(meaning.node for meaning in self.meanings)
        chosen: dict[tuple[str, str], ColumnSeries] = {}
        wanted = [(column, m) for column, meaning in enumerate(self.meanings) if (m := self._as_wanted(meaning))]
        for column, meaning in sorted(wanted, key=lambda pair: -pair[1].rank):
            if side_by_side and meaning.rank < GIVEN and not is_measured(meaning.field):
                continue
            rival = chosen.setdefault((meaning.node, meaning.field), ColumnSeries(column, meaning))
            if rival.column != column and rival.meaning.rank == meaning.rank and is_measured(meaning.field):
                raise InputError(
                    f"columns {rival.column + 1} and {column + 1} ({self.header.names[column].strip()}) both hold "
                    f"{meaning.field}; give {self._options.prefix}column '#{column + 1}=skip', or name each one's "
                    f"node as in '#{column + 1}={meaning.field}@NODE'"
                )
        return sorted(chosen.values(), key=lambda series: series.column)

    def _attach(self, role: str) -> None:
        """A unit or QC column belongs to the column that it names, or else to its neighbour; a lone QC to the row."""
        columns = [column for column, meaning in enumerate(self.meanings) if meaning.field == role]
        others = [c for c, meaning in enumerate(self.meanings) if meaning.field not in ("unit", "qc", "time", "node")]
        lead = bool(columns and others) and columns[0] < others[0]
        for column in columns:
            match = _COMPANION.fullmatch(self.header.names[column])
            if self.parameter is None and match and (named := recognise(match[1])):
                owners = [s for s in self.series if self.meanings[s.column].field == named.field]
            elif self.parameter is not None or (len(columns) == 1 and role == "qc"):
                owners = self.series
            elif len(columns) == 1:
                owners = [s for s in self.series if s.meaning.field.partition("_")[0] in POLLUTANTS]
            else:
                beside = [c for c in others if c > column][:1] if lead else [c for c in others if c < column][-1:]
                owners = [series for series in self.series if series.column in beside]
            for series in owners:
                if role == "qc":
                    series.qc.append(column)
                elif series.meaning.rank < GIVEN or not series.meaning.unit:
                    series.unit = column


def _fits(pattern: str, name: str, column: int | None) -> bool:
    if re.fullmatch(r"#\d+", pattern):
        return column == int(pattern[1:]) - 1
    return bool(key(name)) and bool(re.fullmatch(".*".join(map(key, pattern.split("*"))), key(name)))
