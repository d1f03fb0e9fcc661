"""Workbooks and JSON as rows of text, like those of a CSV file."""

import io
import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta
from itertools import islice
from typing import TextIO

from firmware_bridge.errors import InputError
from firmware_bridge.tables.options import ReadOptions

LARGEST_JSON = 16 * 2**20
_ROWS_TRIED = 300  # a sheet without a number in these holds notes


def sheet_rows(file: io.BufferedReader, options: ReadOptions, stack: ExitStack) -> Iterator[list[str]]:
    import openpyxl

    stack.enter_context(warnings.catch_warnings(action="ignore", category=UserWarning))  # about styles
    try:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
    except KeyError:
        raise InputError("it is an archive, but not a workbook") from None
    stack.callback(book.close)
    for sheet in book.worksheets:
        sheet.reset_dimensions()  # some programs state a wrong size, which would hide rows
    if options.sheet:
        sheets = [sheet for sheet in book.worksheets if sheet.title.lower() == options.sheet.lower()]
    else:
        shown = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        with_data = [sheet for sheet in shown if any(map(_has_number, islice(sheet.values, _ROWS_TRIED)))]
        sheets = with_data or shown[:1]
    if len(sheets) != 1:
        raise InputError(f"its sheets are {', '.join(book.sheetnames)}; pick one with {options.prefix}sheet")
    return ([_cell(value) for value in row] for row in sheets[0].values)


def _has_number(row: Sequence[object]) -> bool:
    return any(isinstance(value, int | float) for value in row)


def _cell(value: object) -> str:
    if value == datetime(1900, 1, 1):  # a workbook's day one
        return "24:00:00"
    if isinstance(value, datetime):  # a workbook keeps days as floats, so 08:00 may come back as 07:59:59.998
        return (value + timedelta(seconds=0.5)).isoformat(" ", "seconds")
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return "" if value is None else str(value)


def json_rows(text: TextIO) -> Iterator[list[str]]:
    """Read a list of objects, bare or under `results`. Nested keys are joined by dots."""
    content = text.read(LARGEST_JSON)
    if len(content) == LARGEST_JSON:
        raise InputError(f"JSON is read up to {LARGEST_JSON >> 20} MiB a file; give it in pages, or as CSV")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not sound JSON ({error})") from None
    records = document.get("results") if isinstance(document, dict) else document
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise InputError('JSON must be a list of objects, bare or under "results"')
    header = list(dict.fromkeys(name for record in records for name, _ in _flat(record)))
    yield header
    for record in records:
        cells = dict(_flat(record))
        yield [_cell(cells.get(name)) for name in header]


def _flat(record: dict[str, object], prefix: str = "", depth: int = 4) -> Iterator[tuple[str, object]]:
    for name, value in record.items():
        if not isinstance(value, dict):
            yield prefix + name, value
        elif depth:
            yield from _flat(value, f"{prefix}{name}.", depth - 1)
