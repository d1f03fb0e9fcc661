"""Columns of cells become fields: numbers in the field's own unit, without missing marks and failed checks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from firmware_bridge.block import Floats, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.fields import FIELDS, GASES, LARGEST_VALUE
from firmware_bridge.tables.layout import ColumnSeries, TableLayout
from firmware_bridge.tables.losses import Losses
from firmware_bridge.tables.names import GIVEN, Meaning, conversion, is_measured, key, units_of
from firmware_bridge.tables.numbers import Numbers
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.sources import Chunk
from firmware_bridge.tables.write import Coded

MISSING_MARKS = (-999, -999.9, -999.99, -9999, -9999.9, -99999, 9999, 99999)
_MARKS_BELOW_ZERO = (-99, -99.9)  # a gas cell can give these in earnest
_LOWEST_REFERENCE = -50  # an analyser's noise reaches a little below zero
_PASSED = {"", "valid", "ok", "good", "true", "yes", "y", "pass", "v", "r", "p", "ratified", "provisional", "verified"}
_FAILED = {"invalid", "missing", "suspect", "bad", "false", "no", "n", "fail", "failed", "error", "s", "i"}
# Without a unit, a column whose median is outside these is in another unit than the field's.
_LIKELY = {"temp_c": (-60, 45), "rh_pct": (1, 200), "pressure_hpa": (300, 1100)}


class Values:
    """Reads one file's values, and keeps count of what it understood."""

    def __init__(self, layout: TableLayout, options: ReadOptions, losses: Losses) -> None:
        self._layout, self._options, self._losses = layout, options, losses
        self.numbers = Numbers(options)
        self.understood: dict[str, tuple[Meaning, str]] = {}  # by header or parameter, with the unit
        self.found: Counter[str] = Counter()
        self.texts: Counter[str] = Counter()
        self.unwanted: dict[str, None] = {}
        self._codes: defaultdict[int, set[str]] = defaultdict(set)

    def read(self, chunk: Chunk, timed: Mask) -> Iterator[tuple[Meaning, Floats]]:
        cells = [chunk.columns[series.column] for series in self._layout.series]
        self.numbers.study([column for column in cells if isinstance(column, Coded)])
        for series, column in zip(self._layout.series, cells, strict=True):
            values, text = self.numbers.read(column) if isinstance(column, Coded) else (column, np.False_)
            for label, meaning, rows in self._parts(series, chunk, timed):
                own = np.where(rows & (np.abs(values) <= LARGEST_VALUE), values, np.nan)
                self.found[label] += int(np.count_nonzero(~np.isnan(own)))
                if isinstance(column, Coded) and (spoilt := text & rows).any():
                    self._count_text(label, meaning, column, spoilt, chunk)
                self._drop_unsound(own, meaning, series, chunk)
                yield meaning, self._converted(own, label, meaning, series, chunk)

    def _parts(self, series: ColumnSeries, chunk: Chunk, timed: Mask) -> Iterator[tuple[str, Meaning, Mask]]:
        if self._layout.parameter is None:
            yield self._layout.header.names[series.column].strip(), series.meaning, timed
            return
        codes, names = chunk.text(self._layout.parameter)
        for code, name in enumerate(names):
            if not (meaning := self._layout.parameter_meaning(name)):
                self.unwanted[name.strip()] = None
            elif (rows := timed & (codes == code)).any():
                yield name.strip(), meaning, rows

    def _count_text(self, label: str, meaning: Meaning, column: Coded, spoilt: Mask, chunk: Chunk) -> None:
        self.texts[label] += int(spoilt.sum())
        if not is_measured(meaning.field):
            return
        example = column.names[column.codes[spoilt.argmax()]].strip()
        where = f"{example[:30]!r} on line {chunk.lines[spoilt.argmax()]}"
        if self.texts[label] > max(self.found[label], 2) and re.search(r"\d", example) and example[0] != "<":
            raise InputError(f"{label} holds text such as {where}; leave only the numbers, with any unit in the header")
        self._losses.add("cells that are no number", int(spoilt.sum()), where)

    def _drop_unsound(self, values: Floats, meaning: Meaning, series: ColumnSeries, chunk: Chunk) -> None:
        is_signal = meaning.field in FIELDS and FIELDS[meaning.field].kind == "cell"
        below_zero = _MARKS_BELOW_ZERO if is_measured(meaning.field) and not is_signal else ()
        marked = np.isin(values, (*MISSING_MARKS, *below_zero, *self._options.missing)) & (meaning.field != "samples")
        if self._layout.role == "reference" and meaning.field != "co":
            marked |= values < _LOWEST_REFERENCE
        if marked.any():
            self._losses.add("marks for a missing value", int(marked.sum()), f"{values[marked][0]:g}")
            values[marked] = np.nan
        for column in series.qc:
            failed = self._failed(column, chunk.text(column), ~np.isnan(values))
            self._losses.add(f"values that fail {self._layout.header.names[column].strip()!r}", int(failed.sum()))
            values[failed] = np.nan

    def _failed(self, column: int, cells: Coded, present: Mask) -> Mask:
        header = self._layout.header.names[column].strip()
        codes = [re.sub(r"[.,]0+$", "", name.strip().lower()) for name in cells.names]
        if passing := self._layout.meanings[column].unit:
            good = {code.strip() for code in passing.lower().split(",")}
            unstated = {""} if self._layout.meanings[column].rank < GIVEN else set()
            return _rows_where([code not in good | unstated for code in codes], cells) & present
        seen = self._codes[column]
        seen.update(codes[code] for code in np.unique(cells.codes[present]))
        if len(seen) > 1 and (unknown := sorted(code for code in seen if _verdict(header, code) is None)):
            raise InputError(
                f"the quality column {header!r} has codes such as {unknown[0][:30]!r}; name those of good values with "
                f"{self._options.prefix}column '{header}=qc:CODE,CODE', or ignore it with '{header}=skip'"
            )
        return _rows_where([_verdict(header, code) is False for code in codes], cells) & present

    def _converted(self, values: Floats, label: str, meaning: Meaning, series: ColumnSeries, chunk: Chunk) -> Floats:
        present = ~np.isnan(values)
        units = {meaning.unit: present}
        if series.unit is not None and not (meaning.rank == GIVEN and meaning.unit):
            codes, names = chunk.text(series.unit)
            units = {names[code]: present & (codes == code) for code in np.unique(codes[present])}
        for stated, rows in units.items():
            if not rows.any():
                continue
            if not (unit := stated.strip() or meaning.unit):
                self._check_likely(values[rows], label, meaning, len(units) > 1)
            if not (known := conversion(meaning.field, unit) if unit else ("", 1, 0)):
                raise InputError(
                    f"{label} is in {unit[:30]!r}, a unit not known for it; {self._advice(label, meaning)}"
                )
            self.understood[label] = meaning, known[0]
            if known[1:] != (1, 0):
                values[rows] = values[rows] * known[1] + known[2]
        return values

    def _check_likely(self, values: Floats, label: str, meaning: Meaning, others_have_one: bool) -> None:
        if others_have_one and is_measured(meaning.field):
            raise InputError(f"some values of {label} have no unit; {self._advice(label, meaning)}")
        is_tidy = [key(self._layout.header.names[column]) for column in self._layout.time] == ["time"]
        if meaning.field in GASES and not (is_tidy and key(label) == meaning.field):
            raise InputError(f"{label} has no unit, and may be in ppb or µg/m³; {self._advice(label, meaning)}")
        if limits := _LIKELY.get(meaning.field.removesuffix("_b")):
            median = float(np.median(values))
            if not limits[0] <= median <= limits[1]:
                raise InputError(
                    f"{label} has no unit, and {median:g} is unlikely in {units_of(meaning.field)[0]}; "
                    + self._advice(label, meaning)
                )

    def _advice(self, label: str, meaning: Meaning) -> str:
        units = ", ".join(units_of(meaning.field)).translate(str.maketrans("µ³", "u3", "°"))  # easier to type
        return f"give one of {units} with {self._options.prefix}column '{label}={meaning.field}:UNIT'"


def _rows_where(holds: list[bool], cells: Coded) -> Mask:
    return np.array(holds, bool)[cells.codes]


def _verdict(header: str, code: str) -> bool | None:
    """Numbers are clear only under a header such as `valid`: under `flag`, some mean good by 0 and some by 1."""
    if "valid" in key(header) and re.fullmatch(r"-?\d+", code):
        return int(code) > 0
    if "flag" in key(header) and code in ("true", "yes", "y", "false", "no", "n"):
        return code in _FAILED
    return True if code in _PASSED else False if code in _FAILED else None
