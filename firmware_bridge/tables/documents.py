"""JSON and Parquet as rows of text, like those of a CSV file."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, TextIO

from firmware_bridge.errors import InputError
from firmware_bridge.protocols.messages import labelled_values, mended

LARGEST_JSON = 16 * 2**20  # of one document; a log of lines has no limit
LARGEST_ROW_GROUP = 128 * 2**20  # of a Parquet file, unpacked
_CELLS_AT_ONCE = 50_000
_LINES_TRIED = 5  # a log has an object on one of its first lines
_LONGEST_CELL = 200
_NO_ROWS = ("fields", "sensordatavalues")
_OPENING = re.compile(rb'(\xef\xbb\xbf)?(\s*\[\s*)*\s*\{\s*"|[\dTZ:./+ -]{10,40}[\t,;]? ?\{\s*"')

Record = dict[str, Any]


def starts_json(beginning: bytes) -> bool:
    return bool(_OPENING.match(beginning))


def json_rows(text: TextIO, most_columns: int) -> Iterator[list[str]]:
    """Read an object a line, or one document that holds a list of them. Each is flattened as a node's message is."""
    beginning = text.read(LARGEST_JSON)
    try:
        records = _records_of(json.loads(beginning))
        read: Callable[[], Iterable[Record]] = partial(iter, records)
    except (ValueError, RecursionError) as error:
        if not any(_record_on(line) for line in beginning.split("\n", _LINES_TRIED)[:_LINES_TRIED]):
            if len(beginning) == LARGEST_JSON:
                raise InputError(f"JSON is read up to {LARGEST_JSON >> 20} MiB; give it in pages, or as CSV") from None
            raise InputError(f"this is not sound JSON ({error})") from None
        read = partial(_logged, text if len(beginning) == LARGEST_JSON else io.StringIO(beginning))

    header: dict[str, str] = {}
    for record in read():  # any line may bring a new key
        header |= _cells(record)
        if len(header) > most_columns:
            raise InputError(f"it has more than {most_columns:,} different keys")
    yield list(header)
    for record in read():
        cells = _cells(record)
        yield [cells.get(name, "") for name in header] if cells else ["?"]


def parquet_rows(file: io.BufferedReader, most_columns: int) -> Iterator[list[str]]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
        names = [field.name for field in table.schema_arrow if not pyarrow.types.is_nested(field.type)]
        sizes = [table.metadata.row_group(group).total_byte_size for group in range(table.num_row_groups)]
        if len(names) > most_columns or max(sizes, default=0) > LARGEST_ROW_GROUP:
            raise InputError(
                f"it has over {most_columns:,} columns, or over {LARGEST_ROW_GROUP >> 20} MiB in one group of rows; "
                "save it in smaller groups, or as CSV"
            )
        yield names
        for batch in table.iter_batches(_CELLS_AT_ONCE // (len(names) + 1), columns=names, use_threads=False):
            columns = [column.cast("string").fill_null("").to_pylist() for column in batch.columns]
            yield from map(list, zip(*columns, strict=True))
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"it is damaged, or is not the .parquet file that its name says ({error})") from None


def _records_of(document: object) -> list[Record]:
    """Find the list of objects: the document itself, or the longest one in it. A lone object is a log of one line."""
    if isinstance(document, dict):
        names = document.get("fields")
        lists = [value for key, value in document.items() if isinstance(value, list) and key not in _NO_ROWS]
        document = max(lists, key=len, default=[document])
        if isinstance(names, list) and all(isinstance(row, list) for row in document):  # PurpleAir's answer
            document = [dict(zip(map(str, names), row, strict=False)) for row in document]
    if isinstance(document, list) and all(isinstance(group, list) for group in document):  # Home Assistant's
        document = [record for group in document for record in group]
    if not isinstance(document, list) or not all(isinstance(record, dict) for record in document):
        raise InputError("JSON must be a list of objects, bare or under one key, or have an object on each line")
    return document


def _logged(text: TextIO) -> Iterator[Record]:
    """A line that holds no object gives an empty one, so that it is counted as unreadable."""
    text.seek(0)
    return (_record_on(line) for line in iter(partial(text.readline, 2**20), "") if line.strip())


def _record_on(line: str) -> Record:
    """A logger may put its own stamp before the object."""
    stamp = line.partition("{")[0]
    try:
        record: Record = json.loads(mended(line.encode()))
    except (ValueError, RecursionError):
        return {}
    return {"time logged": stamp.strip(" \t,;"), **record} if stamp[:1].isdigit() else record


def _cells(record: Record) -> dict[str, str]:
    try:
        row = labelled_values(record)
    except ValueError as error:
        raise InputError(f"one of its objects cannot be read: {error}") from None
    cells = {}
    for label, value in row.items():
        text = "" if value is None else str(value)[:_LONGEST_CELL]
        cells[label.name] = f"{text} {label.unit}" if text and label.unit else text
    return cells
