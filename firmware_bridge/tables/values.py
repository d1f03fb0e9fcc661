"""Columns of cells become fields: numbers in the field's own unit, without missing marks and failed checks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.fields import FIELDS, GASES, LARGEST_VALUE, SECOND_CHANNEL
from firmware_bridge.tables.companions import ColumnSeries
from firmware_bridge.tables.layout import TableLayout
from firmware_bridge.tables.losses import Losses
from firmware_bridge.tables.numbers import Numbers
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.quality import QualityColumn
from firmware_bridge.tables.questions import Answer, LateParameters, Question
from firmware_bridge.tables.sources import Chunk
from firmware_bridge.tables.write import Categorical, categorical
from firmware_bridge.vocabulary.quantities import NameMeaning, Rank
from firmware_bridge.vocabulary.text import key
from firmware_bridge.vocabulary.units import Unit, conversion, evident_unit, is_measured, split_unit, units_of

MOST_PARAMETERS = 2000
MISSING_MARKS = (-999, -999.9, -999.99, -9999, -9999.9, -99999, -7999, -6999, 9999, 99999)
_MARKS_BELOW_ZERO = (-99, -99.9)  # a gas cell can give these in earnest
_MARK_OF_ALL_BUT_ELECTRODES = -200
_LOWEST_REFERENCE = -50  # an analyser's noise reaches a little below zero
# Without a unit, a column whose median is outside these is in another unit than the field's.
_LIKELY_MEDIANS = {"temp_c": (-60, 45), "rh_pct": (1, 200), "pressure_hpa": (300, 1100)}
# No instrument reads so little for a whole file, in µg/m³. Without a unit, nor does it for half of one.
_LEAST_PM = 0.1
_TEXT_AFTER_NUMBER = re.compile(r"\d ?[^\d\s.,eE+-]")


class Understood(NamedTuple):
    meaning: NameMeaning
    unit: str  # empty where none was stated


class Values:
    """Reads one file's values, and keeps count of them by label. A label is a header or a parameter's name."""

    def __init__(self, layout: TableLayout, options: ReadOptions, losses: Losses) -> None:
        self._layout = layout
        self._options = options
        self._losses = losses
        self._numbers = Numbers(options)
        self._quality = {
            column: QualityColumn(layout, column, options.prefix) for series in layout.series for column in series.qc
        }
        self._labels = {series.column: layout.pattern(series.column) for series in layout.series}
        self.understood: dict[str, Understood] = {}
        self.number_counts: Counter[str] = Counter()
        self.text_counts: Counter[str] = Counter()
        self._parameters: dict[str, str] = {}  # each as it was first spelt, by its key
        self._parameter_meanings: dict[str, NameMeaning] = {}
        self._pm_counts: defaultdict[str, Counter[bool]] = defaultdict(Counter)  # by whether the value is tiny

    @property
    def unwanted(self) -> list[str]:
        """List the parameters that were left out."""
        return [name for name in self._parameters.values() if name not in self._parameter_meanings]

    def check_whole(self) -> None:
        """Refuse particle masses that must be in mg/m³, whatever the file says."""
        for label, counts in self._pm_counts.items():
            meaning, unit = self.understood[label]
            is_all_tiny = counts[True] > 0 and not counts[False]
            if is_all_tiny or (not unit and counts[True] > counts[False]):
                raise self._about_unit(f"{label} lies under {_LEAST_PM}, as if it were in mg/m³", label, meaning)

    def read(self, chunk: Chunk, usable: Mask) -> Iterator[tuple[NameMeaning, Floats]]:
        """Yield each field's values, which are NaN in the rows that do not give one."""
        columns = {series.column: chunk.columns[series.column] for series in self._layout.series}
        parted = {column: _parted(cells) for column, cells in columns.items() if isinstance(cells, Categorical)}
        self._numbers.learn_decimal_mark([cells for cells, _ in parted.values()])
        for series in self._layout.series:
            cells, units = parted.get(series.column, (columns[series.column], None))
            numbers, is_text = self._numbers.read(cells) if isinstance(cells, Categorical) else (cells, np.False_)
            for label, meaning, rows in self._labelled_rows(series, chunk, usable):
                values = np.where(rows & (np.abs(numbers) <= LARGEST_VALUE), numbers, np.nan)
                self.number_counts[label] += int(np.count_nonzero(~np.isnan(values)))
                if isinstance(cells, Categorical):
                    self._count_text(label, meaning, cells, is_text & rows, chunk)
                self._drop_missing_marks(values, meaning.field)
                self._drop_failed(values, meaning, series, chunk)
                self._convert(
                    values, label, meaning, units or (None if series.unit is None else chunk.text(series.unit))
                )
                self._count_tiny_masses(values, label, meaning)
                yield meaning, values

    def _labelled_rows(
        self, series: ColumnSeries, chunk: Chunk, usable: Mask
    ) -> Iterator[tuple[str, NameMeaning, Mask]]:
        """A column holds one field, unless a column of parameters divides its rows among several."""
        layout = self._layout
        if layout.parameter is None or series.column != layout.value:
            yield self._labels[series.column], series.meaning, usable
            return
        parameters = chunk.text(layout.parameter)
        self._meet_parameters([parameters.names[code] for code in np.unique(parameters.codes[usable])])
        for code, name in enumerate(parameters.names):
            label = self._parameters.get(key(name), "")
            rows = usable & (parameters.codes == code)
            if (meaning := self._parameter_meanings.get(label)) and rows.any():
                unit = meaning.unit or (series.meaning.unit if meaning.pollutant else "")
                yield label, replace(meaning, unit=unit), rows

    def _meet_parameters(self, names: list[str]) -> None:
        """Choose among all the parameters so far. What has been read already cannot be taken back."""
        known = len(self._parameters)
        for name in (*self._options.parameters, *names):
            self._parameters.setdefault(key(name), name.strip())
        if len(self._parameters) == known:
            return
        if len(self._parameters) > MOST_PARAMETERS:
            raise InputError(f"it has over {MOST_PARAMETERS:,} parameters; is the parameter column right?")
        names = list(self._parameters.values())
        if self._layout.role_given(names) != self._layout.role:
            raise LateParameters(names)
        meanings = self._layout.parameter_meanings(names)
        for label, earlier in self._parameter_meanings.items():
            if meanings.get(label) != earlier and is_measured(earlier.field):
                raise LateParameters(names)
        self._parameter_meanings = meanings

    def _count_text(self, label: str, meaning: NameMeaning, column: Categorical, is_text: Mask, chunk: Chunk) -> None:
        count = int(is_text.sum())
        self.text_counts[label] += count
        if not count or not is_measured(meaning.field):
            return
        first = is_text.argmax()
        example = column.names[column.codes[first]].strip()
        where = f"{example[:30]!r} on line {chunk.lines[first]}"
        is_mostly_text = self.text_counts[label] > max(self.number_counts[label], 2)
        if is_mostly_text and re.search(r"\d", example) and not example.startswith("<"):  # < marks a detection limit
            raise InputError(f"{label} holds text such as {where}; leave only the numbers and their unit")
        self._losses.add("cells that are no number", count, where)

    def _drop_missing_marks(self, values: Floats, field: str) -> None:
        if field == "samples":
            return
        marks = [*MISSING_MARKS, *self._layout.export.missing, *self._options.missing]
        is_cell_signal = field in FIELDS and FIELDS[field].kind == "cell"
        if is_measured(field) and not is_cell_signal:
            marks += _MARKS_BELOW_ZERO
        if not is_cell_signal or not FIELDS[field].unit:
            marks.append(_MARK_OF_ALL_BUT_ELECTRODES)
        marked = np.isin(values, marks)
        if self._layout.role == "reference" and field != "co":
            marked |= values < _LOWEST_REFERENCE
        if marked.any():
            self._losses.add("marks for a missing value", int(marked.sum()), f"{values[marked][0]:g}")
            values[marked] = np.nan

    def _drop_failed(self, values: Floats, meaning: NameMeaning, series: ColumnSeries, chunk: Chunk) -> None:
        for column in series.qc:
            quality = self._quality[column]
            failed = quality.failed(chunk.text(column), ~np.isnan(values), is_measured(meaning.field))
            self._losses.add(f"values that fail {quality.header!r}", int(failed.sum()))
            values[failed] = np.nan

    def _convert(self, values: Floats, label: str, meaning: NameMeaning, units: Categorical | None) -> None:
        """Turn `values` into the field's own unit, in place."""
        present = ~np.isnan(values)
        rows_by_unit = {"": present}
        if units is not None and not meaning.has_given_unit:
            rows_by_unit = {
                units.names[code]: present & (units.codes == code) for code in np.unique(units.codes[present])
            }
        for cell, rows in rows_by_unit.items():
            if not rows.any():
                continue
            stated = cell.strip() or meaning.unit or (self._layout.header.notes.unit if meaning.pollutant else "")
            if not stated and is_measured(meaning.field):
                stated = self._likely_unit(values[rows], label, meaning, others_have_one=len(rows_by_unit) > 1)
            unit = conversion(meaning.field, stated) if stated else Unit("")
            if unit is None:
                raise self._about_unit(f"{label} is in {stated[:30]!r}, a unit not known for it", label, meaning)
            self.understood[label] = Understood(meaning, unit.name)
            if unit.factor != 1 or unit.offset != 0:
                values[rows] = values[rows] * unit.factor + unit.offset

    def _likely_unit(self, values: Floats, label: str, meaning: NameMeaning, others_have_one: bool) -> str:
        """Return "" where the field's own unit can be assumed."""
        if others_have_one:
            raise self._about_unit(f"some values of {label} have no unit", label, meaning)
        is_tidy = [key(self._layout.header.names[column]) for column in self._layout.time] == ["time"]
        if meaning.field in GASES and not (is_tidy and key(label) == meaning.field):
            raise self._about_unit(f"{label} has no unit, and may be in ppb or µg/m³", label, meaning)
        if limits := _LIKELY_MEDIANS.get(meaning.field.removesuffix(SECOND_CHANNEL)):
            lowest, highest = limits
            median = float(np.median(values))
            if unit := evident_unit(meaning.field, median):
                return unit
            if not lowest <= median <= highest:
                problem = f"{label} has no unit, and {median:g} is unlikely in {units_of(meaning.field)[0]}"
                raise self._about_unit(problem, label, meaning)
        return ""

    def _count_tiny_masses(self, values: Floats, label: str, meaning: NameMeaning) -> None:
        """A node's own sensor may read next to nothing, in filtered air or when it is dead."""
        is_instrument = self._layout.role == "reference" or meaning.rank == Rank.GIVEN
        if meaning.field.startswith("pm") and meaning.pollutant and is_instrument and not meaning.has_given_unit:
            tiny = int(((values > 0) & (values < _LEAST_PM)).sum())
            if label in self.understood:
                self._pm_counts[label].update({True: tiny, False: int((values >= _LEAST_PM).sum())})

    def _about_unit(self, problem: str, label: str, meaning: NameMeaning) -> Question:
        units = [unit.translate(str.maketrans("µ³", "u3", "°")) for unit in units_of(meaning.field)]  # easier to type
        node = f"@{meaning.node}" if meaning.node else ""
        shown, tried = (f"{label}={meaning.field}:{unit}{node}" for unit in ("UNIT", units[0]))
        advice = f"give one of {', '.join(units)} with {self._options.prefix}column '{shown}'"
        return Question(f"{problem}; {advice}", Answer("column", shown, tried))


def _parted(cells: Categorical) -> tuple[Categorical, Categorical | None]:
    """Part values such as "12 µg/m³" from their units, if there are any."""
    if not _TEXT_AFTER_NUMBER.search("\n".join(cells.names)):
        return cells, None
    numbers, units = zip(*map(split_unit, cells.names), strict=True)
    if not any(units):
        return cells, None
    unit_codes, distinct = categorical(units)
    return Categorical(cells.codes, numbers), Categorical(unit_codes[cells.codes], distinct)
