"""Reads a database file page by page, without SQLite, which gives up on all that hangs below one damaged page.

The layout is that of https://www.sqlite.org/fileformat2.html. Nothing here trusts what it reads.
"""

import errno
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gateway.store.schema import Row

PAGE_SIZE = 4096  # SQLite's default, which the store has never changed
TABLE_LEAF = 13
_INDEX_LEAF = 10
_INDEX_INTERIOR = 2

_FILE_HEADER_BYTES = 100
_FILE_STARTS = tuple(b"SQLite format 3\0\x10\0" + versions + b"\0\x40\x20\x20" for versions in (b"\1\1", b"\2\2"))
_FILE_HEADER = struct.Struct(">32xI8xI4xII")  # first trunk of the free list, schema format, vacuum root, encoding
_USUAL_HEADER_VALUES = ((4, 0, 1), (0, 0, 0))  # the last three of those, with tables and without

_LOG_HEADER = struct.Struct(">I12x8sII")  # magic, salt, checksum
_LOG_FRAME = struct.Struct(">II8sII")  # page, pages in the database if this is a commit, salt, checksum
_LOG_FRAME_BYTES = _LOG_FRAME.size + PAGE_SIZE
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}  # by serial type
_CONSTANTS = {0: None, 8: 0, 9: 1}
_FLOAT = 7
_FIRST_BLOB = 12

PageReader = Callable[[int], bytes]


class PageRecord(NamedTuple):
    rowid: int | None  # None in an index, or a table without rowids
    values: Row


class WriteAheadLog:
    """SQLite takes a damaged frame for the log's end, and silently drops every commit after it."""

    def __init__(self, database: Path) -> None:
        self.pages: dict[int, bytes] = {}
        self.page_count = 0
        self.is_damaged = False
        with suppress(FileNotFoundError):
            data = read_tolerantly(Path(f"{database}-wal"))
            if len(data) >= _LOG_HEADER.size + 2 * _LOG_FRAME_BYTES:
                self._read(data)

    def _read(self, data: bytes) -> None:
        magic, salt, *stored = _LOG_HEADER.unpack_from(data)
        byte_order = ">" if magic & 1 else "<"
        running = _log_checksum(data[: _LOG_HEADER.size - 8], byte_order, [0, 0])
        is_sound = running == stored and magic != 0
        if not is_sound:
            _, _, salt, _, _ = _LOG_FRAME.unpack_from(data, _LOG_HEADER.size + _LOG_FRAME_BYTES)
        uncommitted: dict[int, bytes] = {}
        dropped_commits = 0
        for offset in range(_LOG_HEADER.size, len(data) - _LOG_FRAME_BYTES + 1, _LOG_FRAME_BYTES):
            number, page_count, its_salt, *stored = _LOG_FRAME.unpack_from(data, offset)
            if its_salt != salt:  # left from before the log began anew, or damaged
                is_sound = False
                continue
            page = data[offset + _LOG_FRAME.size : offset + _LOG_FRAME_BYTES]
            if is_sound:
                running = _log_checksum(data[offset : offset + 8] + page, byte_order, running)
                is_sound = running == stored
            uncommitted[number] = page
            if page_count:
                self.pages |= uncommitted
                self.page_count = page_count
                uncommitted = {}
                dropped_commits += not is_sound
        self.is_damaged = dropped_commits > 1  # a power cut can tear the last one


class PageFile:
    """The database as its last commit left it."""

    def __init__(self, path: Path) -> None:
        self._log = WriteAheadLog(path)
        self._file = path.open("rb", buffering=0) if path.exists() else None
        pages_in_file = -(-path.stat().st_size // PAGE_SIZE) if self._file else 0
        self._page_count = pages_in_file if self._log.is_damaged else self._log.page_count or pages_in_file

    def close(self) -> None:
        if self._file:
            self._file.close()

    def page(self, number: int) -> bytes:
        if number in self._log.pages:
            return self._log.pages[number]
        if self._file and 0 < number <= self._page_count:
            return page_at(self._file.fileno(), number)
        return bytes(PAGE_SIZE)

    def pages_in_use(self) -> Iterator[int]:
        """Free pages are left out, since they hold rows that were deleted or changed."""
        is_free = bytearray(self._page_count + 1)
        for trunk, leaves in free_list(self.page, self._page_count):
            for number in (trunk, *leaves):
                is_free[number] = True
        in_file = (number for number in range(2, self._page_count + 1) if not is_free[number])
        yield from in_file
        yield from (number for number in self._log.pages if number > self._page_count and self._log.is_damaged)

    def records(self, number: int, most: int = PAGE_SIZE) -> Iterator[PageRecord]:
        """Those of the page's first `most` cells that can be read."""
        page = self.page(number)
        kind = page[0]
        if kind not in (TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR):
            return
        header_bytes = 12 if kind == _INDEX_INTERIOR else 8
        count = min(int.from_bytes(page[3:5]), (PAGE_SIZE - header_bytes) // 2, most)
        for offset in struct.unpack_from(f">{count}H", page, header_bytes):
            with suppress(IndexError, ValueError, struct.error):
                yield self._record(page, kind, offset)

    def _record(self, page: bytes, kind: int, offset: int) -> PageRecord:
        if kind == _INDEX_INTERIOR:
            offset += 4  # its left child
        length, offset = _varint(page, offset)
        rowid = None
        if kind == TABLE_LEAF:
            rowid, offset = _varint(page, offset)
        if length > self._page_count * PAGE_SIZE:
            raise ValueError(length)
        local = _bytes_on_own_page(length, kind)
        data = bytearray(page[offset : offset + local])
        following = page[offset + local : offset + local + 4]
        while len(data) < length:
            if not any(following):
                raise ValueError(length)
            overflow = self.page(int.from_bytes(following))
            following = overflow[:4]
            data += overflow[4 : 4 + length - len(data)]
        return PageRecord(rowid, _values(bytes(data)))


def has_damaged_header(path: Path) -> bool:
    """SQLite takes some such files for read-only ones, or for those of another version."""
    try:
        with path.open("rb") as file:
            header = file.read(_FILE_HEADER_BYTES)
    except OSError as error:
        return error.errno == errno.EIO
    if not header:
        return False
    if len(header) < _FILE_HEADER_BYTES or not header.startswith(_FILE_STARTS):
        return True
    return _FILE_HEADER.unpack_from(header)[1:] not in _USUAL_HEADER_VALUES


def free_list(page: PageReader, page_count: int) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each trunk page, and the free pages that it lists. It ends at the first trunk that makes no sense."""
    trunk, *_ = _FILE_HEADER.unpack_from(page(1))
    seen = set()
    while 1 < trunk <= page_count and trunk not in seen:
        seen.add(trunk)
        following, count, *numbers = struct.unpack(f">{PAGE_SIZE // 4}I", page(trunk))
        leaves = tuple(numbers[:count])
        if following > page_count or count > len(numbers) or not all(1 < leaf <= page_count for leaf in leaves):
            return
        yield trunk, leaves
        trunk = following


def page_at(descriptor: int, number: int) -> bytes:
    """Zeros stand for what the card cannot read."""
    try:
        return os.pread(descriptor, PAGE_SIZE, (number - 1) * PAGE_SIZE).ljust(PAGE_SIZE, b"\0")
    except OSError as error:
        if error.errno != errno.EIO:
            raise
        return bytes(PAGE_SIZE)


def read_tolerantly(path: Path) -> bytes:
    """The whole file, with zeros for the pages that the card cannot read."""
    with path.open("rb", buffering=0) as file:
        try:
            return file.readall()
        except OSError:
            size = path.stat().st_size
            return b"".join(page_at(file.fileno(), number + 1) for number in range(-(-size // PAGE_SIZE)))[:size]


def _log_checksum(data: bytes, byte_order: str, former: list[int]) -> list[int]:
    first, second = former
    for one, other in struct.iter_unpack(f"{byte_order}II", data):
        first = (first + one + second) & 0xFFFFFFFF
        second = (second + other + first) & 0xFFFFFFFF
    return [first, second]


def _varint(data: bytes, offset: int) -> tuple[int, int]:
    """The number there, and the offset after it. The store has none that takes SQLite's ninth byte."""
    value = 0
    for end in range(offset, offset + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    raise ValueError(offset)


def _bytes_on_own_page(length: int, kind: int) -> int:
    most = PAGE_SIZE - 35 if kind == TABLE_LEAF else (PAGE_SIZE - 12) * 64 // 255 - 23
    if length <= most:
        return length
    least = (PAGE_SIZE - 12) * 32 // 255 - 23
    fitting = least + (length - least) % (PAGE_SIZE - 4)
    return fitting if fitting <= most else least


def _values(data: bytes) -> Row:
    header_end, offset = _varint(data, 0)
    position = header_end
    values: list[object] = []
    while offset < header_end:
        serial_type, offset = _varint(data, offset)
        if serial_type in _CONSTANTS:
            values.append(_CONSTANTS[serial_type])
            continue
        if serial_type in _INTEGER_BYTES:
            length = _INTEGER_BYTES[serial_type]
            values.append(int.from_bytes(data[position : position + length], signed=True))
        elif serial_type == _FLOAT:
            length = 8
            values += struct.unpack_from(">d", data, position)
        else:
            length, is_text = divmod(serial_type - _FIRST_BLOB, 2)
            content = data[position : position + length]
            values.append(content.decode() if is_text else content)
        position += length
    if position != len(data):
        raise ValueError(position)
    return values
