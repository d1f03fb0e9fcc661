"""Tidy CSV, written a column at a time.

Each column becomes a few arrays of fixed-width bytes, looked up in tables and padded with NUL. Laid side by side and
rid of the padding, they are the rows. Formatting each number in Python would be several times slower.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from firmware_bridge.block import Block, Floats, Ints
from firmware_bridge.resample import SIGNIFICANT_DIGITS
from firmware_bridge.sensors import PmSensor
from firmware_bridge.times import DAY, MINUTE, SECOND

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_ROWS_AT_ONCE = 8192  # few enough to stay in the processor's cache
_DECIMALS = 12  # the most that are written: three groups
_GROUP = 10_000  # digits are looked up four at a time
_TOO_LARGE = 1e18  # for a 64-bit integer; such a value is left empty, like NaN
_NOTHING = -1  # as an index into `_groups`, it picks the empty text
_POWERS = 10.0 ** np.arange(_DECIMALS + 1)

Pieces = list[NDArray[np.bytes_]]


class Categorical(NamedTuple):
    """Text as indexes into `names`: the fastest way to pass a column that has few distinct values."""

    codes: Ints
    names: Sequence[str]


Column = NDArray[Any] | Sequence[str] | Categorical


def write_header(out: TextIO, names: Iterable[str]) -> None:
    """`names` are the columns that follow `time`."""
    out.write(",".join(map(quoted, ["time", *names])) + "\n")


def write_rows(out: TextIO, time: Ints, columns: Iterable[Column]) -> None:
    """Write one row for each time. Floats keep six significant digits, and NaN is empty."""
    prepared = [_prepared(column) for column in columns]
    for start in range(0, len(time), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        pieces = _stamps(time[rows])
        for values, texts in prepared:
            pieces += _numbers(values[rows]) if texts is None else [texts[values[rows]]]
        out.write(_as_lines(pieces))


def _as_lines(pieces: Pieces) -> str:
    pieces = [*pieces, np.array([b"\n"])]
    row = np.dtype([(str(index), piece.dtype) for index, piece in enumerate(pieces)])
    padded = bytearray(len(pieces[0]) * row.itemsize)
    table = np.frombuffer(padded, row)
    for index, piece in enumerate(pieces):
        table[str(index)] = piece
    return padded.translate(None, b"\0").decode()


def write_block(out: TextIO, block: Block, columns: Mapping[str, NDArray[Any] | Categorical]) -> None:
    """Write `time,node,<columns>` for each window that has samples. Columns are [node, window]."""
    window, node = np.nonzero(block.samples.T)
    picked = [
        Categorical(column.codes[node, window], column.names)
        if isinstance(column, Categorical)
        else column[node, window]
        for column in columns.values()
    ]
    write_rows(out, block.time[window], [Categorical(node, block.nodes), *picked])


def columns_of(block: Block) -> dict[str, NDArray[Any] | Categorical]:
    """Return the fields, and the kind of each node's particle sensor where their names would not tell it."""
    columns: dict[str, NDArray[Any] | Categorical] = dict(block.fields)
    kinds = set(block.pm_sensors.values())
    if kinds - {PmSensor.PLANTOWER} or (kinds and "pm25_raw" in block.fields):
        node = np.broadcast_to(np.arange(len(block.nodes))[:, None], block.shape)
        columns["pm_sensor"] = Categorical(node, [block.pm_sensors.get(name, "") for name in block.nodes])
    return columns


def categorical(texts: Sequence[str] | NDArray[Any]) -> Categorical:
    listed = texts.tolist() if isinstance(texts, np.ndarray) else texts
    if listed and listed[0] == listed[-1] and listed.count(listed[0]) == len(listed):  # many columns never change
        return Categorical(np.zeros(len(listed), np.intp), listed[:1])
    code_of = {text: code for code, text in enumerate(dict.fromkeys(listed))}
    return Categorical(np.fromiter(map(code_of.__getitem__, listed), np.intp, len(listed)), list(code_of))


def combined(columns: Sequence[Categorical], join: Callable[[Sequence[str]], str]) -> Categorical:
    """Join the cells of each row. Each distinct combination is put together only once."""
    codes = np.zeros(len(columns[0].codes), np.int64)
    for column in columns:
        pairs = codes * len(column.names) + column.codes
        _, first_rows, codes = np.unique(pairs, return_index=True, return_inverse=True)
    parts = [np.array(column.names, object)[column.codes[first_rows]] for column in columns]
    return Categorical(codes, [join(row) for row in zip(*parts, strict=True)])


def _prepared(column: Column) -> tuple[NDArray[Any], NDArray[np.bytes_] | None]:
    """Return numbers as they are, and text as codes with the bytes that each code stands for."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "fiub":
        return column, None
    codes, names = column if isinstance(column, Categorical) else categorical(column)
    return codes, np.array([b"," + quoted(name or "").encode(errors="replace") for name in names], "S")


def quoted(text: str) -> str:
    """Write text as a CSV cell that no spreadsheet takes for a formula."""
    if text.startswith(FORMULA_STARTS):
        text = "'" + text
    return '"' + text.replace('"', '""') + '"' if re.search(r'[",;\t\r\n]', text) else text


@cache
def _table(pattern: str, size: int, strip: str = "") -> NDArray[np.bytes_]:
    return np.array([(pattern % number).rstrip(strip) for number in range(size)], "S")


def _stamps(time: Ints) -> Pieces:
    days, day = np.unique(time // DAY, return_inverse=True)
    dates = days.astype("M8[D]").astype("S10")
    minute_of_day = time % DAY // MINUTE
    pieces = [
        dates[day],
        _table("T%02d", 24)[minute_of_day // 60],
        _table(":%02d", 60)[minute_of_day % 60],
        _table(":%02d", 60)[time % MINUTE // SECOND],
    ]
    milliseconds = time % SECOND
    if milliseconds.any():
        pieces.append(np.where(milliseconds > 0, _table(".%03d", SECOND)[milliseconds], b""))
    return [*pieces, np.full(len(time), b"Z")]


def _numbers(values: NDArray[Any]) -> Pieces:
    """Corrected values are tenths and counts are whole, and for small ones of those one look-up is enough."""
    tenths = np.rint(values * 10.0)
    is_empty = np.isnan(tenths)
    if not (((tenths / 10 == values) & (tenths >= 0) & (tenths < _GROUP)) | is_empty).all():
        return _any_numbers(values)
    entries = np.where(is_empty, _NOTHING, tenths).astype(np.intp)
    return [_tenths()[entries]]


@cache
def _tenths() -> NDArray[np.bytes_]:
    return np.array([*(f",{number / 10:g}" for number in range(_GROUP)), ","], "S")


def _any_numbers(values: NDArray[Any]) -> Pieces:
    size = np.abs(values, dtype=float)
    present = size < _TOO_LARGE
    size[~present] = 0
    exponent = np.floor(np.log10(np.maximum(size, 1e-30))).astype(np.intp)  # zero has no logarithm
    decimals = np.clip(SIGNIFICANT_DIGITS - 1 - exponent, 0, _DECIMALS)
    scale = _POWERS[decimals]
    digits = np.rint(size * scale)
    whole = np.floor(digits / scale)
    fraction = (digits - whole * scale) * _POWERS[_DECIMALS - decimals]
    is_negative = (values < 0) & (digits > 0)
    sign = np.array([b",", b",-"])[is_negative.astype(np.intp)]
    whole_or_nothing = np.where(present, whole, _NOTHING).astype(np.int64)
    return [sign, *_whole(whole_or_nothing), *_fraction(fraction)]


@cache
def _groups(short: str, strip: str = "") -> NDArray[np.bytes_]:
    """Entry `n` is four digits in full. Entry `n + _GROUP` is the same at a number's edge, without the outer zeros."""
    return np.concatenate([_table("%04d", _GROUP), _table(short, _GROUP, strip), [b""]])


def _whole(rest: Ints) -> Pieces:
    """Write the digits before the point, from the lowest group up."""
    pieces: Pieces = []
    while (rest >= 0).any():
        higher = rest // _GROUP
        as_leading = np.where(rest < 0, _NOTHING, rest + _GROUP)
        entry = np.where(higher > 0, rest - higher * _GROUP, as_leading)
        pieces.insert(0, _groups("%d")[entry])
        rest = np.where(higher > 0, higher, _NOTHING)
    return pieces


def _fraction(fraction: Floats) -> Pieces:
    """Write the point and the digits after it, which `fraction` holds as a whole number of `_DECIMALS` digits."""
    rest = fraction.astype(np.int64)
    unit = 10**_DECIMALS
    pieces = [np.array([b"", b"."])[(rest > 0).astype(np.intp)]]
    while rest.any():
        unit //= _GROUP
        group = rest // unit
        rest = rest - group * unit
        entry = np.where(rest == 0, group + _GROUP, group)
        pieces.append(_groups("%04d", "0")[entry])
    return pieces
