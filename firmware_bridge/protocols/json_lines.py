"""One JSON object a line. A bad value costs its field, a bad line costs that line, and both are counted."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from firmware_bridge.fields import LARGEST_VALUE
from firmware_bridge.protocols.decoder import Decoder, Sample
from firmware_bridge.protocols.keys import KeyMap

LONGEST_LINE = 16384
DEEPEST_NESTING = 8
MOST_KEYS = 256
_LONGEST_NUMBER = 40  # characters, for one that is sent as text
_LONGEST_PREFIX = 200  # of a nested key

_NUMBERS = {int, float}
_PRINTF_NON_NUMBER = re.compile(rb"(?<=[:,\[])\s*-?(?:nan|inf|ovf)(?=\s*[,}\]])", re.IGNORECASE)
_DECIMAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)


class JsonDecoder(Decoder):
    def __init__(self, keys: KeyMap) -> None:
        super().__init__()
        self._keys = keys
        self._skipping = False  # the rest of an endless line

    def reset(self) -> None:
        super().reset()
        self._skipping = False

    def feed(self, data: bytes) -> list[Sample]:
        lines = (self._pending + data).replace(b"\r", b"\n").split(b"\n")
        self._pending = lines.pop()
        if self._skipping and lines:
            del lines[0]
            self._skipping = False
        decoded = map(self.message, filter(None, lines))
        samples = [sample for sample in decoded if sample]
        if len(self._pending) > LONGEST_LINE and not self._skipping:
            self.refuse(f"a line is over {LONGEST_LINE} bytes", self._pending)
            self._skipping = True
        if self._skipping:
            self._pending = b""
        return samples

    def message(self, text: bytes) -> Sample | None:
        """Decode one whole object, such as a line or an MQTT payload."""
        try:
            content = _parse(text)
            plan = self._keys.plan(tuple(content))
            values = content.values()
            # The usual line is flat and all numbers, and is checked without a loop in Python.
            if (
                plan.verbatim
                and values
                and set(map(type, values)) <= _NUMBERS
                and sum(map(abs, values)) < LARGEST_VALUE
            ):
                return plan.fields, values, ()
            return self._convert(content, text)
        except (ValueError, OverflowError) as error:
            self.refuse(str(error), text)
            return None

    def _convert(self, content: dict[str, Any], text: bytes) -> Sample:
        flat = dict(_flatten(_with_vendor_layouts(content), "", 1))
        if len(flat) > MOST_KEYS:
            raise ValueError(f"it has over {MOST_KEYS} keys")
        plan = self._keys.plan(tuple(flat))
        values = list(flat.values())
        fields = []
        numbers = []
        for position, field, scale, offset, wanted in plan.readings:
            value = values[position]
            if wanted and isinstance(value, str) and len(value) < _LONGEST_NUMBER and _DECIMAL.fullmatch(value):
                value = float(value)
            if type(value) in _NUMBERS and abs(value) < LARGEST_VALUE:
                fields.append(field)
                numbers.append(value * scale + offset)
            elif wanted and value is not None:
                self.refuse(f"{field} is not a usable number", text)
        if plan.dropped:
            self.refuse("it has too many different fields", text)
        if not fields:
            raise ValueError("none of its keys gives a number for a field")
        return tuple(fields), numbers, ()


def _parse(text: bytes) -> dict[str, Any]:
    if len(text) > LONGEST_LINE:
        raise ValueError(f"a line is over {LONGEST_LINE} bytes")
    try:
        content = from_json(text)
    except ValueError:
        # Firmware puts a prompt or noise before the object, and C prints a failed sensor as nan.
        start = max(text.find(b"{"), 0)
        mended = _PRINTF_NON_NUMBER.sub(b"NaN", text[start:])
        try:
            content = from_json(mended)
        except ValueError:
            raise ValueError("it is not JSON") from None
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    if len(content) > MOST_KEYS:
        raise ValueError(f"it has over {MOST_KEYS} keys")
    return content


def _flatten(content: dict[str, Any] | list[Any], prefix: str, depth: int) -> Iterator[tuple[str, Any]]:
    if depth > DEEPEST_NESTING:
        raise ValueError(f"it is nested over {DEEPEST_NESTING} deep")
    for key, value in content.items() if isinstance(content, dict) else enumerate(content):
        if isinstance(value, dict | list):
            yield from _flatten(value, f"{prefix}{key}."[:_LONGEST_PREFIX], depth + 1)
        else:
            yield f"{prefix}{key}", value


def _with_vendor_layouts(content: dict[str, Any]) -> dict[str, Any]:
    """airrohr lists its values as pairs, and Tasmota names its temperature unit beside them."""
    pairs = content.get("sensordatavalues")
    if isinstance(pairs, list):
        return {str(pair.get("value_type")): pair.get("value") for pair in pairs if isinstance(pair, dict)}
    if content.get("TempUnit") == "F":
        for chip in content.values():
            if isinstance(chip, dict) and type(chip.get("Temperature")) in _NUMBERS:
                chip["Temperature"] = (chip["Temperature"] - 32) / 1.8
    return content
