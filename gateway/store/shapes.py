"""A payload is its numbers and its shape: all the text around them.

A node's readings have few shapes, so each is stored once. Nothing here knows what keys a payload has.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import count

from pydantic_core import from_json

from firmware_bridge.times import format_time
from gateway.payloads import Reading
from gateway.store.schema import Message

# What stands in a shape for each part that was cut out. JSON has no raw control characters.
WHOLE = "\x01"
FRACTIONAL = "\x02"
TIME = "\x03"

# A number that is a key's value. A quote after a letter always ends a string, so this never matches inside one.
# A whole number too long for a float stays in the shape.
_NUMBER = re.compile(r'":(?<=\w":) ?(-?\d{1,15}(?:\.\d+)?(?:e[-+]?\d\d?)?)(?=[,}\s])', re.ASCII)
_SLOT = re.compile(f"[{WHOLE}{FRACTIONAL}]")
_FIRST_MARKER = 10**30
SHAPES_KEPT = 2048  # in each cache; some 10 kB each

KeyPath = tuple[str, ...]  # the keys that lead to a number
Outline = tuple[str, tuple[type, ...]]  # quicker to make than a shape's text, and as telling

time_text = lru_cache(maxsize=4096)(format_time)


class Shape:
    def __init__(self, node: str, text: str) -> None:
        self.node = node
        self.text = text
        self.is_whole = [slot == WHOLE for slot in _SLOT.findall(text)]
        self.template = _SLOT.sub("%s", text.replace("%", "%%"))
        markers = range(_FIRST_MARKER, _FIRST_MARKER + len(self.is_whole))
        # Its texts, nulls and keys are true of every payload with this shape. Its numbers and its time mean nothing.
        self.content: Reading = from_json(self.template.replace(TIME, "") % tuple(markers))
        found = dict(_numbers_in(self.content, ()))
        self.paths = [found.get(marker, (str(marker),)) for marker in markers]


shape_of = lru_cache(maxsize=SHAPES_KEPT)(Shape)


def cut(message: Message) -> tuple[Outline, list[float]]:
    parts = _NUMBER.split(message.payload.replace(time_text(message.time), TIME, 1))
    numbers: list[float] = from_json(f"[{','.join(parts[1::2])}]")
    return (WHOLE.join(parts[::2]), tuple(map(type, numbers))), numbers


@lru_cache(maxsize=SHAPES_KEPT)
def shape_text(outline: Outline) -> str:
    text, types = outline
    place = count()
    return re.sub(WHOLE, lambda _: '":' + (WHOLE if types[next(place)] is int else FRACTIONAL), text)


def paths_of(shapes: Iterable[Shape]) -> tuple[KeyPath, ...]:
    return tuple(sorted(set().union(*(shape.paths for shape in shapes))))


def _numbers_in(content: object, path: KeyPath) -> Iterator[tuple[int, KeyPath]]:
    if isinstance(content, dict):
        for key, value in content.items():
            yield from _numbers_in(value, (*path, key))
    elif isinstance(content, list):
        for index, value in enumerate(content):
            yield from _numbers_in(value, (*path, str(index)))
    elif isinstance(content, int):
        yield content, path
