"""The frames that a segment is made of. Each stands alone and has a checksum, so damage costs only the frames it hits.

A frame is MAGIC, the CRC-32 of all that follows, a header, the node's name, its shapes and its numbers.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from firmware_bridge.times import Time
from gateway.store.schema import EVENT, READING, Stream

MAGIC = b"\xa7aq\x02"
SUMMARY = "summary"

_KINDS = (READING, EVENT, SUMMARY)
_PREFIX = struct.Struct("<4sI")
_HEADER = struct.Struct("<BHqqqqHII")  # kind, messages, first, last, start, until, and the three parts' lengths
HEAD_BYTES = _PREFIX.size + _HEADER.size
_CRC_POLYNOMIAL = 0xEDB88320
_LONGEST_MENDABLE = 11_000  # bytes; within this, CRC-32 never takes two flipped bits for one


class Frame(NamedTuple):
    kind: str
    messages: int
    first: int  # seq
    last: int
    start: Time
    until: Time  # after its last message
    node: str
    shapes: bytes
    numbers: bytes

    @property
    def stream(self) -> Stream:
        return self.node, self.kind

    def to_bytes(self) -> bytes:
        parts = self.node.encode(), self.shapes, self.numbers
        extent = self.first, self.last, self.start, self.until
        header = _HEADER.pack(_KINDS.index(self.kind), self.messages, *extent, *map(len, parts))
        body = b"".join((header, *parts))
        return _PREFIX.pack(MAGIC, zlib.crc32(body)) + body


def length_of(head: bytes) -> int:
    """How long the frame that begins so claims to be."""
    *_, node_length, shapes_length, numbers_length = _HEADER.unpack_from(head, _PREFIX.size)
    return int(HEAD_BYTES + node_length + shapes_length + numbers_length)


def frame_at(data: bytes, offset: int) -> tuple[Frame, int] | None:
    """The intact frame that begins there, and where it ends."""
    if offset + HEAD_BYTES > len(data):
        return None
    magic, checksum = _PREFIX.unpack_from(data, offset)
    body = offset + _PREFIX.size
    kind, messages, first, last, start, until, node_length, shapes_length, numbers_length = _HEADER.unpack_from(
        data, body
    )
    node = offset + HEAD_BYTES
    shapes = node + node_length
    numbers = shapes + shapes_length
    end = numbers + numbers_length
    if magic != MAGIC or end > len(data) or zlib.crc32(data[body:end]) != checksum:
        return None
    name = data[node:shapes].decode()
    return Frame(_KINDS[kind], messages, first, last, start, until, name, data[shapes:numbers], data[numbers:end]), end


def frames_in(data: bytes) -> Iterator[Frame | None]:
    """Every frame that is intact or can be mended, and None at each place that is damaged, mended or not."""
    offset = 0
    while offset < len(data):
        found = frame_at(data, offset)
        if found:
            frame, offset = found
            yield frame
            continue
        yield None
        following = data.find(MAGIC, offset + 1)
        end = following if following > 0 else len(data)
        mended = _mended(data[offset:end]) or _mended(data[offset : offset + _claimed_length(data, offset)])
        if mended:
            yield mended[0]
            end = offset + mended[1]
        offset = end


def _claimed_length(data: bytes, offset: int) -> int:
    head = data[offset : offset + HEAD_BYTES]
    return length_of(head) if len(head) == HEAD_BYTES else 0


def _mended(data: bytes) -> tuple[Frame, int] | None:
    """One flipped bit, a card's commonest fault, can be located from how the checksum differs."""
    if not HEAD_BYTES < len(data) < _LONGEST_MENDABLE:
        return None
    body = bytearray(data[_PREFIX.size :])
    difference = zlib.crc32(body) ^ _PREFIX.unpack_from(data)[1]
    if difference.bit_count() > 1:  # else the damage is in the prefix itself
        effect = 1  # on the checksum, of flipping each bit in turn, from the last
        for bit in reversed(range(8 * len(body))):
            effect = (effect >> 1) ^ (_CRC_POLYNOMIAL if effect & 1 else 0)
            if effect == difference:
                body[bit // 8] ^= 1 << bit % 8
                break
        else:
            return None
    found = frame_at(_PREFIX.pack(MAGIC, zlib.crc32(body)) + body, 0)
    return found if found and _unpacks(found[0]) else None


def _unpacks(frame: Frame) -> bool:
    """zlib's own checksums are a second opinion on the mending."""
    try:
        zlib.decompress(frame.shapes)
        zlib.decompress(frame.numbers)
    except zlib.error:
        return False
    return True
