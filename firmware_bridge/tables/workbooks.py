"""A workbook's sheet as rows of text, like those of a CSV file.

A workbook is compressed, and openpyxl takes up to a hundred times the size of any XML that it holds at once. So the
unpacked sizes are checked first.
"""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import partial
from itertools import islice

from firmware_bridge.errors import InputError
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.questions import Answer, Question

LARGEST_UNPACKED = 256 * 2**20
MOST_MEMORY = 150 * 2**20
# The bytes that openpyxl holds, as measured, for each of these that it meets.
_COST_OF_MARK = {
    re.compile(rb"<(?:\w+:)?(?:row|si)\b"): 100,  # a row, or an entry in the table of texts
    re.compile(rb"<(?:\w+:)?row [^>]*?\b(?:ht|s|hidden|outlineLevel|custom\w+|thick\w+)="): 800,  # a row with a style
}
_COST_OF_BYTE = 125  # of styles and the like, or of one row, which it holds as a tree
_LAST_ROW = 2**20  # that a spreadsheet can have
_LONGEST_CELL = 200
_ROWS_TRIED = 300  # a sheet without a number in these holds notes
_PIECE = 2**16
_END_OF_ITEM = re.compile(rb"</(?:\w+:)?(row|si)>")
_NEVER_LOADED = re.compile(
    r"xl/(media|drawings|charts|pivot\w+|printerSettings|theme|embeddings)/|xl/(calcChain|vba|comments)"
)


def sheet_rows(
    file: io.BufferedReader, options: ReadOptions, stack: ExitStack, most_columns: int
) -> Iterator[list[str]]:
    import openpyxl

    with zipfile.ZipFile(file) as archive:
        _check_sizes(archive)
    stack.enter_context(warnings.catch_warnings(action="ignore", category=UserWarning))  # about styles
    try:
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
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
        problem = f"its sheets are {', '.join(book.sheetnames)}; pick one with {options.prefix}sheet"
        raise Question(problem, *(Answer("sheet", "SHEET", sheet.title) for sheet in sheets[:1]))
    return _rows(sheets[0].values, most_columns)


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
    return "" if value is None else str(value)[:_LONGEST_CELL]


def _check_sizes(archive: zipfile.ZipFile) -> None:
    parts = [part for part in archive.infolist() if not _NEVER_LOADED.match(part.filename)]
    if sum(part.file_size for part in parts) > LARGEST_UNPACKED:
        raise _too_large(f"it unpacks to over {LARGEST_UNPACKED >> 20} MiB")
    cost = 0
    for part in parts:
        longest = since_item = 0  # bytes without the end of a row or a text
        with archive.open(part) as content:
            for piece in iter(partial(content.read, _PIECE), b""):
                ends = _END_OF_ITEM.findall(piece)
                since_item = 0 if ends else since_item + len(piece)
                longest = max(longest, since_item)
                cost += sum(each * len(mark.findall(piece)) for mark, each in _COST_OF_MARK.items())
                if b"si" in ends:
                    cost += 2 * len(piece)
                if cost + longest * _COST_OF_BYTE > MOST_MEMORY or b"<!ENTITY" in piece:
                    raise _too_large(f"its texts, styles and rows would take over {MOST_MEMORY >> 20} MiB")
        cost += longest * _COST_OF_BYTE


def _rows(values: Iterable[Sequence[object]], most_columns: int) -> Iterator[list[str]]:
    for number, row in enumerate(values):
        if len(row) > most_columns or number > _LAST_ROW:
            raise _too_large(f"it has more than {most_columns:,} columns, or a row far below the rest")
        yield [_cell(value) for value in row]


def _too_large(problem: str) -> InputError:
    return InputError(f"{problem}, which is too much for a workbook; save the sheet as CSV, which has no limit")
