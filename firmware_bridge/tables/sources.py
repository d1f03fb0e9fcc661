"""CSV, workbooks, Parquet and JSON as one shape: the first rows to look at, then chunks of columns."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO
from xml.etree.ElementTree import ParseError

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.block import Floats, Ints
from firmware_bridge.errors import InputError
from firmware_bridge.tables.documents import json_rows, parquet_rows, starts_json
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.workbooks import sheet_rows
from firmware_bridge.tables.write import Categorical, categorical
from firmware_bridge.vocabulary.text import key

HEAD_ROWS = 300  # the header is looked for in these
MOST_COLUMNS = 2000
LONGEST_LINE = 200_000
_CHUNK_CHARACTERS = 3 * 2**20
_CHUNK_CELLS = 100_000  # for the formats that come as rows
_LINES_A_CELL = 100  # a quotation mark that is still open after these is a stray one
_PEEKED_BYTES = 200
_EMPTY = "+nan"  # numpy's parser takes no empty cell
_JSON_NAME = re.compile(r"\.(json|jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
_STAMP = re.compile(r"(?:^|[ /-])\d")  # never a header, even one such as pm25


class TextRow(NamedTuple):
    number: int  # in the file, from 1
    cells: list[str]


@dataclass(frozen=True)
class Body:
    """Where the data is, and which columns are wanted."""

    header: list[str]
    first_line: int
    wanted: Mapping[int, bool]  # true where plain numbers are likely
    time_column: int


@dataclass(frozen=True)
class Chunk:
    """Some rows of the wanted columns, each as numbers or as text."""

    lines: Ints  # each row's line number
    columns: dict[int, Floats | Categorical]
    misshapen: Sequence[int] = ()  # lines whose cells do not fit the header

    def text(self, column: int) -> Categorical:
        cells = self.columns[column]
        assert isinstance(cells, Categorical)
        return cells


@dataclass(frozen=True)
class Table:
    """An open file. `head` holds its first rows that are not empty."""

    head: list[TextRow]
    chunks: Callable[[Body], Iterator[Chunk]]
    rows: Callable[[], Iterator[TextRow]]  # all of them, in place of the chunks
    share_read: Callable[[], float]


@contextmanager
def open_table(path: Path, options: ReadOptions) -> Iterator[Table]:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".zip"):
        raise InputError(f"{suffix} files are not read; unpack it or save it as CSV or .xlsx")
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            size = path.stat().st_size

            def share_read() -> float:
                return file.tell() / size if size and file.seekable() else 0

            if suffix in (".xlsx", ".xlsm"):
                yield _numbered(sheet_rows(file, options, stack, MOST_COLUMNS), share_read)
                return
            if suffix == ".parquet":
                yield _numbered(parquet_rows(file, MOST_COLUMNS), share_read)
                return
            packed = gzip.GzipFile(fileobj=file) if suffix == ".gz" else file
            is_json = starts_json(packed.peek(_PEEKED_BYTES)) or _JSON_NAME.search(path.name)
            text = stack.enter_context(io.TextIOWrapper(packed, "utf-8-sig", "replace"))
            yield _numbered(json_rows(text, MOST_COLUMNS), share_read) if is_json else _delimited(text, share_read)
    except csv.Error as error:
        raise InputError(f"this is not sound CSV ({error}); look for a stray quotation mark") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, ParseError) as error:
        raise InputError(f"it is damaged, or is not the {suffix} file that its name says ({error})") from None


def _delimited(text: TextIO, share_read: Callable[[], float]) -> Table:
    head_lines = list(islice(_lines(text), HEAD_ROWS))
    delimiter = _delimiter(head_lines)
    head = list(_split(head_lines, delimiter, 1, strict=False))

    def chunks(body: Body) -> Iterator[Chunk]:
        number = body.first_line
        piece = "".join(head_lines[body.first_line - 1 :]) + _next_piece(text)
        while piece:
            if piece.count('"') % 2:
                piece += _rest_of_quoted_cell(text)
            yield _plain(piece, delimiter, number, body) or _any_text(piece, delimiter, number, body)
            number += piece.count("\n")
            piece = _next_piece(text)

    return Table(head, chunks, lambda: _split(chain(head_lines, _lines(text)), delimiter, 1), share_read)


def _next_piece(text: TextIO) -> str:
    """Read a chunk's worth of whole lines."""
    return text.read(_CHUNK_CHARACTERS) + _line(text)


def _rest_of_quoted_cell(text: TextIO) -> str:
    rest = ""
    for line in islice(_lines(text), _LINES_A_CELL):
        rest += line
        if line.count('"') % 2:
            break
    return rest


def _lines(text: TextIO) -> Iterator[str]:
    return iter(partial(_line, text), "")


def _line(text: TextIO) -> str:
    line = text.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        raise InputError(f"a line is longer than {LONGEST_LINE:,} characters, so this is not a table")
    return line


def _delimiter(lines: list[str]) -> str:
    """Choose the separator that most lines have, leaving out commas that may be decimal marks."""
    unquoted = ["".join(line.split('"')[::2]) for line in lines if line.strip()]
    bare = [re.sub(r"(?<=\d),(?=\d)", "", line) for line in unquoted]
    best = max("\t;|,", key=lambda mark: sum(mark in line for line in bare))
    return best if 2 * sum(best in line for line in bare) > sum("," in line for line in unquoted) else ","


def _split(lines: Iterable[str], delimiter: str, first: int, strict: bool = True) -> Iterator[TextRow]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = first
    for cells in reader:
        if "".join(cells).strip():
            yield TextRow(number, cells)
        number = first + reader.line_num


def _plain(piece: str, delimiter: str, first: int, body: Body) -> Chunk | None:
    """Try numpy's fast parser. It serves lines without quotes that are all alike and hold plain numbers."""
    width = piece.partition("\n")[0].count(delimiter) + 1
    if '"' in piece or not max(body.wanted) < width <= len(body.header):
        return None
    piece = piece.removesuffix("\n") + "\n"
    lines = _with_empty_cells_filled(piece, delimiter).split("\n")
    kinds = {index: "f8" if is_numeric else "O" for index, is_numeric in body.wanted.items()}
    dtype = [(str(index), kinds.get(index, "U1")) for index in range(width)]
    try:
        table = np.loadtxt(lines, dtype, comments=None, delimiter=delimiter, ndmin=1)
    except ValueError:
        return None
    if len(table) != piece.count("\n"):  # it skipped empty lines, so the line numbers would be wrong
        return None
    columns: dict[int, Floats | Categorical] = {}
    for index, is_numeric in body.wanted.items():
        cells = table[str(index)]
        columns[index] = cells.copy() if is_numeric else _texts(cells)
    chunk = Chunk(np.arange(first, first + len(table)), columns)
    has_only_data = all(map(_STAMP.search, chunk.text(body.time_column).names))
    return chunk if has_only_data else None


def _with_empty_cells_filled(piece: str, delimiter: str) -> str:
    while delimiter + delimiter in piece:  # one pass fills only every other cell of a run
        piece = piece.replace(delimiter + delimiter, delimiter + _EMPTY + delimiter)
    return piece.replace(delimiter + "\n", delimiter + _EMPTY + "\n")


def _texts(cells: NDArray[np.object_]) -> Categorical:
    codes, names = categorical(cells)
    return Categorical(codes, ["" if name == _EMPTY else name for name in names])


def _any_text(piece: str, delimiter: str, first: int, body: Body) -> Chunk:
    rows = list(_split(io.StringIO(piece), delimiter, first))
    misshapen = []
    is_cut_off = len(rows) > 1 and not piece.endswith("\n") and len(rows[-1].cells) < len(rows[-2].cells)
    if is_cut_off:  # its last number may lack digits
        misshapen.append(rows.pop().number)
    return _columns(rows, body, misshapen)


def _columns(rows: list[TextRow], body: Body, misshapen: list[int]) -> Chunk:
    """Turn rows into columns, leaving out comments, a repeated header and any row with too many cells."""
    width = len(body.header)
    header = [key(name) for name in body.header]
    numbers = []
    kept = []
    for number, cells in rows:
        stamp = cells[body.time_column] if body.time_column < len(cells) else ""
        if cells[0].startswith("#") and not _STAMP.search(stamp):
            continue
        if not _STAMP.search(stamp) and _is_header(cells, header):
            if any(key(new) != old for new, old in zip(cells, header, strict=False)):
                raise InputError(f"line {number} starts a table with other columns; give each table a file of its own")
        elif len(cells) > width and "".join(cells[width:]).strip():
            misshapen.append(number)
        else:
            numbers.append(number)
            kept.append(cells if len(cells) >= width else cells + [""] * (width - len(cells)))
    columns: dict[int, Floats | Categorical] = {
        index: categorical([cells[index] for cells in kept]) for index in body.wanted
    }
    return Chunk(np.array(numbers, int), columns, misshapen)


def _is_header(cells: list[str], header: list[str]) -> bool:
    return len(set(map(key, cells)).intersection(header) - {""}) > 1


def _numbered(rows: Iterator[list[str]], share_read: Callable[[], float]) -> Table:
    return table_of(
        (TextRow(number, cells) for number, cells in enumerate(rows, 1) if any(map(str.strip, cells))), share_read
    )


def table_of(lines: Iterator[TextRow], share_read: Callable[[], float]) -> Table:
    """Here a cell's place says which column it is in, so a header that is too short is no cause for doubt."""
    ragged = list(islice(lines, HEAD_ROWS))
    widest = max((len(cells) for _, cells in ragged), default=0)
    head = [TextRow(number, cells + [""] * (widest - len(cells))) for number, cells in ragged]

    def chunks(body: Body) -> Iterator[Chunk]:
        width = len(body.header)
        rest = (TextRow(number, cells[:width]) for number, cells in chain(head, lines) if number >= body.first_line)
        while some := list(islice(rest, _CHUNK_CELLS // width)):
            yield _columns(some, body, [])

    return Table(head, chunks, lambda: chain(head, lines), share_read)
