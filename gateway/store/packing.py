"""Packs a stream's messages into frames, and unpacks them, without loss.

A frame's shapes are one compressed text. Its numbers are a matrix of integers, with a row for the seq, the time, the
shape, and each path in sorted order. A path's numbers are scaled by the least power of ten that makes them all whole.
The matrix is kept as each row's decimals, each row's first number, and the steps from each number to the next. Steps
are small, so all their low bytes come first, then the next ones, which compress to almost nothing.
"""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats, Ints
from gateway.store.columns import Columns, as_columns, concatenate
from gateway.store.frames import Frame
from gateway.store.schema import Message, Stream
from gateway.store.shapes import KeyPath, Shape, paths_of, shape_of

MESSAGES_A_FRAME = 64  # about half a page of the card, which is what damage takes at the least

_LEADING_ROWS = 3  # seq, time and shape
_MOST_DECIMALS = 15
_AS_BITS = _MOST_DECIMALS + 1  # in place of decimals, where no power of ten will do: the integers are the floats' bits
_POWERS = 10.0 ** np.arange(_AS_BITS + 1)
_LARGEST_EXACT = 2.0**53
_BETWEEN_SHAPES = "\0"


class Layout(NamedTuple):
    shapes: tuple[Shape, ...]
    paths: tuple[KeyPath, ...]


def pack(messages: Iterable[Message]) -> list[Frame]:
    """From messages in order of seq."""
    streams: dict[Stream, list[Message]] = {}
    for message in messages:
        streams.setdefault(message.stream, []).append(message)
    return [
        _frame(stream[first : first + MESSAGES_A_FRAME])
        for _, stream in sorted(streams.items())
        for first in range(0, len(stream), MESSAGES_A_FRAME)
    ]


def unpack(frames: Iterable[Frame]) -> Columns:
    """In no particular order. Frames that are alike are unpacked together, which is many times quicker."""
    groups: dict[tuple[tuple[KeyPath, ...], int, int], list[tuple[Layout, bytes]]] = {}
    for frame in frames:
        layout = layout_of(frame)
        numbers = zlib.decompress(frame.numbers)
        groups.setdefault((layout.paths, frame.messages, len(numbers)), []).append((layout, numbers))
    return concatenate([_columns(alike, paths, messages) for (paths, messages, _), alike in groups.items()])


def messages_in(frames: Sequence[Frame]) -> Iterator[Message]:
    """Frame by frame."""
    for frame in frames:
        columns = unpack([frame])
        for seq, time, payload in zip(columns.seq.tolist(), columns.time.tolist(), columns.payloads(), strict=True):
            yield Message(seq, frame.node, frame.kind, time, payload)


def layout_of(frame: Frame) -> Layout:
    return _layout(frame.node, frame.shapes)


@lru_cache(maxsize=1024)
def _layout(node: str, packed: bytes) -> Layout:
    shapes = tuple(shape_of(node, text) for text in zlib.decompress(packed).decode().split(_BETWEEN_SHAPES))
    return Layout(shapes, paths_of(shapes))


def _frame(messages: Sequence[Message]) -> Frame:
    columns = as_columns(messages)
    shapes = zlib.compress(_BETWEEN_SHAPES.join(shape.text for shape in columns.shapes).encode())
    decimals, scaled = _as_integers(_without_gaps(columns.values))
    matrix = np.vstack([columns.seq, columns.time, columns.shape, scaled])
    numbers = decimals.astype(np.uint8).tobytes() + matrix[:, 0].astype("<i8").tobytes() + _as_planes(np.diff(matrix))
    return Frame(
        kind=messages[0].kind,
        messages=len(messages),
        first=messages[0].seq,
        last=messages[-1].seq,
        start=int(columns.time.min()),
        until=int(columns.time.max()) + 1,
        node=messages[0].node,
        shapes=shapes,
        numbers=zlib.compress(numbers),
    )


def _without_gaps(values: Floats) -> Floats:
    """The shape tells that a number is absent, so its place may hold what is cheapest: the number before it."""
    is_present = ~np.isnan(values)
    first_present = is_present.argmax(axis=1)[:, None]
    source = np.maximum.accumulate(np.where(is_present, np.arange(values.shape[1]), first_present), axis=1)
    return np.take_along_axis(values, source, axis=1)


def _as_integers(values: Floats) -> tuple[Ints, Ints]:
    """Each row's decimals, and its numbers as integers from which they come back bit for bit."""
    bits = values.view(np.int64)
    decimals = np.full(len(values), _AS_BITS)
    integers = bits.copy()
    undecided = np.arange(len(values))
    for places in range(_MOST_DECIMALS + 1):
        if not undecided.size:
            break
        scaled = np.rint(values[undecided] * _POWERS[places]).clip(-_LARGEST_EXACT, _LARGEST_EXACT).astype(np.int64)
        is_exact = ((scaled / _POWERS[places]).view(np.int64) == bits[undecided]).all(axis=1)
        decimals[undecided[is_exact]] = places
        integers[undecided[is_exact]] = scaled[is_exact]
        undecided = undecided[~is_exact]
    return decimals, integers


def _as_planes(steps: Ints) -> bytes:
    unsigned = ((steps << 1) ^ (steps >> 63)).astype("<u8").ravel()  # 0, -1, 1, -2 become 0, 1, 2, 3
    planes = (int(unsigned.max(initial=0)).bit_length() + 7) // 8
    return unsigned.view(np.uint8).reshape(-1, 8)[:, :planes].T.tobytes()


def _from_planes(data: Ints, rows: int, steps_a_row: int) -> Ints:
    """[frame, byte] to [row, frame, step]."""
    frames = len(data)
    count = data.shape[1] // (rows * steps_a_row) if steps_a_row else 0
    planes = data.reshape(frames, count, rows, steps_a_row).transpose(1, 2, 0, 3)
    width = 4 if count <= 4 else 8  # the narrower type halves the time
    as_bytes = np.zeros((rows, frames, steps_a_row, width), np.uint8)
    for index, plane in enumerate(planes):
        as_bytes[..., index] = plane
    unsigned = as_bytes.view(f"<u{width}")[..., 0]
    steps: Ints = ((unsigned >> 1) ^ -(unsigned & 1)).view(f"i{width}")
    return steps


def _columns(alike: list[tuple[Layout, bytes]], paths: tuple[KeyPath, ...], messages: int) -> Columns:
    data = np.frombuffer(b"".join(numbers for _, numbers in alike), np.uint8).reshape(len(alike), -1)
    rows = _LEADING_ROWS + len(paths)
    decimals, firsts, planes = np.split(data, [len(paths), len(paths) + 8 * rows], axis=1)
    matrix = np.empty((rows, len(alike), messages), np.int64)
    matrix[..., 0] = np.ascontiguousarray(firsts).view("<i8").T
    matrix[..., 1:] = _from_planes(planes, rows, messages - 1)
    np.cumsum(matrix, axis=2, out=matrix)
    seq, time, own_codes = matrix[:_LEADING_ROWS].copy()
    integers = matrix[_LEADING_ROWS:]
    values = integers / _POWERS[decimals.T][..., None]
    is_bits = decimals.T == _AS_BITS
    values[is_bits] = integers[is_bits].view(np.float64)
    values = values.reshape(len(paths), seq.size)

    code_of: dict[Shape, int] = {}
    listed = [code_of.setdefault(shape, len(code_of)) for layout, _ in alike for shape in layout.shapes]
    counts = np.array([len(layout.shapes) for layout, _ in alike])
    codes = np.array(listed)[own_codes + (np.cumsum(counts) - counts)[:, None]].ravel()
    for shape, code in code_of.items():
        if len(shape.paths) < len(paths):
            absent = np.flatnonzero([path not in shape.paths for path in paths])
            values[np.ix_(absent, np.flatnonzero(codes == code))] = np.nan
    return Columns(seq.ravel(), time.ravel(), codes, list(code_of), paths, values)
