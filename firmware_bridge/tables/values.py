"""Columns of cells become fields: numbers in the field's own unit, without missing marks and failed checks."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.fields import FIELDS, GASES, LARGEST_VALUE, SECOND_CHANNEL
from firmware_bridge.tables.layout import ColumnSeries, TableLayout
from firmware_bridge.tables.losses import Losses
from firmware_bridge.tables.names import ColumnMeaning, Rank
from firmware_bridge.tables.numbers import Numbers
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.quality import QualityColumn
from firmware_bridge.tables.sources import Chunk
from firmware_bridge.tables.write import Coded
from firmware_bridge.vocabulary.text import key
from firmware_bridge.vocabulary.units import Unit, conversion, is_measured, units_of

MISSING_MARKS = (-999, -999.9, -999.99, -9999, -9999.9, -99999, 9999, 99999)
_MARKS_BELOW_ZERO = (-99, -99.9)  # a gas cell can give these in earnest
_LOWEST_REFERENCE = -50  # an analyser's noise reaches a little below zero
# Without a unit, a column whose median is outside these is in another unit than the field's.
_LIKELY_MEDIANS = {"temp_c": (-60, 45), "rh_pct": (1, 200), "pressure_hpa": (300, 1100)}


class Understood(NamedTuple):
    meaning: ColumnMeaning
    unit: str  # empty where none was stated


class Values:
    """Reads one file's values, and keeps count of them by label. A label is a header or a parameter's name."""

    def __init__(self, layout: TableLayout, options: ReadOptions, losses: Losses) -> None:
        self._layout = layout
        self._options = options
        self._losses = losses
        self._numbers = Numbers(options)
        self._quality = {
            column: QualityColumn(layout.header.names[column], layout.meanings[column], options.prefix)
            for series in layout.series
            for column in series.qc
        }
        self.understood: dict[str, Understood] = {}
        self.number_counts: Counter[str] = Counter()
        self.text_counts: Counter[str] = Counter()
        self.unwanted: dict[str, None] = {}  # the parameters that were left out, in order

    def read(self, chunk: Chunk, usable: Mask) -> Iterator[tuple[ColumnMeaning, Floats]]:
        """Yield each field's values, which are NaN in the rows that do not give one."""
        columns = [chunk.columns[series.column] for series in self._layout.series]
        self._numbers.learn_decimal_mark([column for column in columns if isinstance(column, Coded)])
        for series, column in zip(self._layout.series, columns, strict=True):
            numbers, is_text = self._numbers.read(column) if isinstance(column, Coded) else (column, np.False_)
            for label, meaning, rows in self._labelled_rows(series, chunk, usable):
                values = np.where(rows & (np.abs(numbers) <= LARGEST_VALUE), numbers, np.nan)
                self.number_counts[label] += int(np.count_nonzero(~np.isnan(values)))
                if isinstance(column, Coded):
                    self._count_text(label, meaning, column, is_text & rows, chunk)
                self._drop_missing_marks(values, meaning.field)
                self._drop_failed(values, series, chunk)
                self._convert(values, label, meaning, series, chunk)
                yield meaning, values

    def _labelled_rows(
        self, series: ColumnSeries, chunk: Chunk, usable: Mask
    ) -> Iterator[tuple[str, ColumnMeaning, Mask]]:
        """A column holds one field, unless a column of parameters divides its rows among several."""
        if self._layout.parameter is None:
            yield self._layout.header.names[series.column].strip(), series.meaning, usable
            return
        parameters = chunk.text(self._layout.parameter)
        for code, name in enumerate(parameters.names):
            meaning = self._layout.parameter_meaning(name)
            if meaning is None:
                self.unwanted[name.strip()] = None
                continue
            rows = usable & (parameters.codes == code)
            if rows.any():
                yield name.strip(), meaning, rows

    def _count_text(self, label: str, meaning: ColumnMeaning, column: Coded, is_text: Mask, chunk: Chunk) -> None:
        count = int(is_text.sum())
        self.text_counts[label] += count
        if not count or not is_measured(meaning.field):
            return
        first = is_text.argmax()
        example = column.names[column.codes[first]].strip()
        where = f"{example[:30]!r} on line {chunk.lines[first]}"
        is_mostly_text = self.text_counts[label] > max(self.number_counts[label], 2)
        if is_mostly_text and re.search(r"\d", example) and not example.startswith("<"):  # < marks a detection limit
            raise InputError(f"{label} holds text such as {where}; leave only the numbers, with any unit in the header")
        self._losses.add("cells that are no number", count, where)

    def _drop_missing_marks(self, values: Floats, field: str) -> None:
        if field == "samples":
            return
        marks = [*MISSING_MARKS, *self._options.missing]
        is_cell_signal = field in FIELDS and FIELDS[field].kind == "cell"
        if is_measured(field) and not is_cell_signal:
            marks += _MARKS_BELOW_ZERO
        marked = np.isin(values, marks)
        if self._layout.role == "reference" and field != "co":
            marked |= values < _LOWEST_REFERENCE
        if marked.any():
            self._losses.add("marks for a missing value", int(marked.sum()), f"{values[marked][0]:g}")
            values[marked] = np.nan

    def _drop_failed(self, values: Floats, series: ColumnSeries, chunk: Chunk) -> None:
        for column in series.qc:
            quality = self._quality[column]
            failed = quality.failed(chunk.text(column), ~np.isnan(values))
            self._losses.add(f"values that fail {quality.header!r}", int(failed.sum()))
            values[failed] = np.nan

    def _convert(self, values: Floats, label: str, meaning: ColumnMeaning, series: ColumnSeries, chunk: Chunk) -> None:
        """Turn `values` into the field's own unit, in place."""
        present = ~np.isnan(values)
        rows_by_unit = {meaning.unit: present}
        if series.unit is not None and not (meaning.rank == Rank.GIVEN and meaning.unit):
            codes, names = chunk.text(series.unit)
            rows_by_unit = {names[code]: present & (codes == code) for code in np.unique(codes[present])}
        for cell, rows in rows_by_unit.items():
            if not rows.any():
                continue
            stated = cell.strip() or meaning.unit
            if not stated:
                self._check_own_unit_is_likely(values[rows], label, meaning, others_have_one=len(rows_by_unit) > 1)
            unit = conversion(meaning.field, stated) if stated else Unit("")
            if unit is None:
                advice = self._advice(label, meaning)
                raise InputError(f"{label} is in {stated[:30]!r}, a unit not known for it; {advice}")
            self.understood[label] = Understood(meaning, unit.name)
            if unit.factor != 1 or unit.offset != 0:
                values[rows] = values[rows] * unit.factor + unit.offset

    def _check_own_unit_is_likely(
        self, values: Floats, label: str, meaning: ColumnMeaning, others_have_one: bool
    ) -> None:
        if others_have_one and is_measured(meaning.field):
            raise InputError(f"some values of {label} have no unit; {self._advice(label, meaning)}")
        is_tidy = [key(self._layout.header.names[column]) for column in self._layout.time] == ["time"]
        if meaning.field in GASES and not (is_tidy and key(label) == meaning.field):
            raise InputError(f"{label} has no unit, and may be in ppb or µg/m³; {self._advice(label, meaning)}")
        if limits := _LIKELY_MEDIANS.get(meaning.field.removesuffix(SECOND_CHANNEL)):
            lowest, highest = limits
            median = float(np.median(values))
            if not lowest <= median <= highest:
                raise InputError(
                    f"{label} has no unit, and {median:g} is unlikely in {units_of(meaning.field)[0]}; "
                    + self._advice(label, meaning)
                )

    def _advice(self, label: str, meaning: ColumnMeaning) -> str:
        units = ", ".join(units_of(meaning.field)).translate(str.maketrans("µ³", "u3", "°"))  # easier to type
        return f"give one of {units} with {self._options.prefix}column '{label}={meaning.field}:UNIT'"
