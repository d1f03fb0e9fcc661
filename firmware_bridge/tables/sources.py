"""CSV, workbooks and JSON as one shape: the first rows to look at, then chunks of columns."""

import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO
from xml.etree.ElementTree import ParseError

import numpy as np

from firmware_bridge.block import Floats, Ints
from firmware_bridge.errors import InputError
from firmware_bridge.tables.documents import json_rows, sheet_rows
from firmware_bridge.tables.names import key
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.write import Coded, coded

HEAD_ROWS = 300
MOST_COLUMNS = 2000
LONGEST_LINE = 200_000
_CHUNK_CHARACTERS = 3 * 2**20
_CHUNK_CELLS = 400_000
_EMPTY = "+nan"  # numpy's parser takes no empty cell
_STAMP = re.compile(r"(?:^|[ /-])\d")  # never a header, even one such as pm25

Line = tuple[int, list[str]]


@dataclass(frozen=True)
class Body:
    """Where the data is, and which columns are wanted."""

    header: list[str]
    first_line: int
    wanted: Mapping[int, bool]  # true where plain numbers are likely
    time: int


@dataclass(frozen=True)
class Chunk:
    lines: Ints
    columns: dict[int, Floats | Coded]
    misshapen: Sequence[int] = ()  # lines whose cells do not fit the header

    def text(self, column: int) -> Coded:
        cells = self.columns[column]
        assert isinstance(cells, Coded)
        return cells


@dataclass(frozen=True)
class Table:
    head: list[Line]
    chunks: Callable[[Body], Iterator[Chunk]]
    share_read: Callable[[], float]


@contextmanager
def open_table(path: Path, options: ReadOptions) -> Iterator[Table]:
    suffix = path.suffix.lower()
    if suffix in (".xls", ".ods", ".zip", ".parquet"):
        raise InputError(f"{suffix} files are not read; unpack it or save it as CSV or .xlsx")
    try:
        with ExitStack() as stack:
            file = stack.enter_context(path.open("rb"))
            size = path.stat().st_size

            def share_read() -> float:
                return file.tell() / size if size and file.seekable() else 0

            if suffix in (".xlsx", ".xlsm"):
                yield _listed(sheet_rows(file, options, stack), share_read)
                return
            packed = gzip.GzipFile(fileobj=file) if suffix == ".gz" else file
            text = stack.enter_context(io.TextIOWrapper(packed, "utf-8-sig", "replace"))
            is_json = path.name.lower().removesuffix(".gz").endswith(".json")
            yield _listed(json_rows(text), share_read) if is_json else _delimited(text, share_read)
    except csv.Error as error:
        raise InputError(f"this is not sound CSV ({error}); look for a stray quotation mark") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, ParseError) as error:
        raise InputError(f"it is damaged, or is not the {suffix} file that its name says ({error})") from None


def _delimited(text: TextIO, share_read: Callable[[], float]) -> Table:
    lines = list(islice(iter(partial(_line, text), ""), HEAD_ROWS))
    delimiter = _delimiter(lines)
    head = list(_split(lines, delimiter, 1, strict=False))

    def chunks(body: Body) -> Iterator[Chunk]:
        number, piece = body.first_line, "".join(lines[body.first_line - 1 :])
        while piece := piece + text.read(_CHUNK_CHARACTERS) + _line(text):
            if piece.count('"') % 2:  # a quoted cell may go on over the next lines
                for line in islice(iter(partial(_line, text), ""), 100):
                    piece += line
                    if line.count('"') % 2:
                        break
            yield _plain(piece, delimiter, number, body) or _any_text(piece, delimiter, number, body)
            number, piece = number + piece.count("\n"), ""

    return Table(head, chunks, share_read)


def _line(text: TextIO) -> str:
    line = text.readline(LONGEST_LINE)
    if len(line) == LONGEST_LINE:
        raise InputError(f"a line is longer than {LONGEST_LINE:,} characters, so this is not a table")
    return line


def _delimiter(lines: list[str]) -> str:
    """The separator that most lines have, leaving out commas that may be decimal marks."""
    unquoted = ["".join(line.split('"')[::2]) for line in lines if line.strip()]
    bare = [re.sub(r"(?<=\d),(?=\d)", "", line) for line in unquoted]
    best = max("\t;|,", key=lambda mark: sum(mark in line for line in bare))
    return best if 2 * sum(best in line for line in bare) > sum("," in line for line in unquoted) else ","


def _split(lines: Sequence[str] | TextIO, delimiter: str, first: int, strict: bool = True) -> Iterator[Line]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = first
    for cells in reader:
        if "".join(cells).strip():
            yield number, cells
        number = first + reader.line_num


def _plain(piece: str, delimiter: str, first: int, body: Body) -> Chunk | None:
    """The fast way, for lines without quotes that are all alike and hold plain numbers."""
    width = piece.partition("\n")[0].count(delimiter) + 1
    if '"' in piece or not max(body.wanted) < width <= len(body.header):
        return None
    gap, filled = delimiter * 2, delimiter + _EMPTY + delimiter
    piece = piece.removesuffix("\n") + "\n"
    lines = piece.replace(gap, filled).replace(gap, filled).replace(delimiter + "\n", delimiter + _EMPTY + "\n")
    kinds = {index: "f8" if numeric else "O" for index, numeric in body.wanted.items()}
    dtype = [(str(index), kinds.get(index, "U1")) for index in range(width)]
    with suppress(ValueError):
        table = np.loadtxt(lines.split("\n"), dtype, comments=None, delimiter=delimiter, ndmin=1)
        columns = {i: table[str(i)].copy() if kind == "f8" else _texts(table[str(i)]) for i, kind in kinds.items()}
        chunk = Chunk(np.arange(first, first + len(table)), columns)
        if len(table) == piece.count("\n") and all(map(_STAMP.search, chunk.text(body.time).names)):
            return chunk
    return None


def _texts(cells: Any) -> Coded:
    codes, names = coded(cells)
    return Coded(codes, ["" if name == _EMPTY else name for name in names])


def _any_text(piece: str, delimiter: str, first: int, body: Body) -> Chunk:
    rows = list(_split(io.StringIO(piece), delimiter, first))
    cut_off = len(rows) > 1 and not piece.endswith("\n") and len(rows[-1][1]) < len(rows[-2][1])
    return _columns(rows, body, [rows.pop()[0]] if cut_off else [])


def _columns(rows: list[Line], body: Body, misshapen: list[int]) -> Chunk:
    width, header = len(body.header), [key(name) for name in body.header]
    kept = []
    for number, cells in rows:
        if not _STAMP.search("".join(cells[body.time : body.time + 1])) and _is_header(cells, header):
            if any(key(new) != old for new, old in zip(cells, header, strict=False)):
                raise InputError(f"line {number} starts a table with other columns; give each table a file of its own")
        elif len(cells) > width and "".join(cells[width:]).strip():
            misshapen.append(number)
        else:
            kept.append((number, cells if len(cells) >= width else cells + [""] * (width - len(cells))))
    columns: dict[int, Floats | Coded] = {i: coded([cells[i] for _, cells in kept]) for i in body.wanted}
    return Chunk(np.array([number for number, _ in kept], int), columns, misshapen)


def _is_header(cells: list[str], header: list[str]) -> bool:
    return len(set(map(key, cells)).intersection(header) - {""}) > 1


def _listed(rows: Iterator[list[str]], share_read: Callable[[], float]) -> Table:
    lines = ((number, cells) for number, cells in enumerate(rows, 1) if "".join(cells).strip())
    head = list(islice(lines, HEAD_ROWS))

    def chunks(body: Body) -> Iterator[Chunk]:
        width = len(body.header)
        rest = ((number, cells[:width]) for number, cells in chain(head, lines) if number >= body.first_line)
        while some := list(islice(rest, _CHUNK_CELLS // width)):
            yield _columns(some, body, [])

    return Table(head, chunks, share_read)
