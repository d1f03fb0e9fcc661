"""A JSON object as a flat row of values, each with its key and whatever the object says about it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from firmware_bridge.vocabulary.quantities import recognise
from firmware_bridge.vocabulary.units import conversion, split_unit

DEEPEST_NESTING = 8
_LONGEST_PREFIX = 200  # of a nested key
_NAME_KEYS = ("name", "type", "parameter", "sensor", "id")
_UNIT_KEY = re.compile(r"(?P<of>.*?)[\W_]*units?(_of_measurement)?", re.IGNORECASE)
# C prints a failed sensor as nan, and a small printf prints nothing for a float.
_NON_NUMBER = re.compile(rb'(?<=[:,\[])\s*-?(?:nan|inf|ovf)(?=\s*[,}\]])|(?<=":)\s*(?=[,}])', re.IGNORECASE)
_LAST_COMMA = re.compile(rb",\s*(?=[}\]])")


class Label(NamedTuple):
    key: str  # nested keys and list positions are joined by dots
    name: str  # the key, unless the value stands beside a name of its own
    unit: str = ""


def mended(text: bytes) -> bytes:
    """Firmware puts a prompt or padding around the object, and often writes it by hand."""
    text = text[max(text.find(b"{"), 0) : text.rfind(b"}") + 1]
    if b'"' not in text:  # as Python prints a dict
        text = text.replace(b"'", b'"').replace(b"None", b"null")
    return _LAST_COMMA.sub(b"", _NON_NUMBER.sub(b"NaN", text))


def labelled_values(content: dict[str, Any]) -> dict[Label, Any]:
    """Raises ValueError if the object is nested too deep."""
    pairs = content.get("sensordatavalues")
    if isinstance(pairs, list):
        content = {key: value for key, value in content.items() if key != "sensordatavalues"} | _airrohr(pairs)
    row = dict(_flattened(content, "", 1))
    if "linkquality" in content:  # Zigbee2MQTT states the unit of a device's display, and sends °C regardless
        return row
    for label, text in list(row.items()):
        if isinstance(text, str) and (match := _UNIT_KEY.fullmatch(label.key[-_LONGEST_PREFIX:])):
            row = {_with_unit(other, match["of"], text): value for other, value in row.items()}
    return row


def _flattened(content: dict[str, Any] | list[Any], prefix: str, depth: int) -> Iterator[tuple[Label, Any]]:
    if depth > DEEPEST_NESTING:
        raise ValueError(f"it is nested over {DEEPEST_NESTING} deep")
    for step, value in content.items() if isinstance(content, dict) else enumerate(content):
        key = f"{prefix}{step}"
        if isinstance(value, dict | list):
            yield from _flattened(value, f"{key}."[:_LONGEST_PREFIX], depth + 1)
            continue
        name = key
        if step == "value" and prefix and isinstance(content, dict):
            name = next((text for text in map(content.get, _NAME_KEYS) if isinstance(text, str)), key)
        number, unit = split_unit(value) if isinstance(value, str) else (value, "")
        yield Label(key, name, unit), number


def _with_unit(label: Label, subject: str, unit: str) -> Label:
    """A unit belongs to the values beside it, or to all of the quantity that it names, as Tasmota's TempUnit does."""
    term = recognise(label.name)
    if label.unit or not term:
        return label
    named = recognise(subject)
    if named and named.field == term.field:
        return label._replace(unit=unit)
    is_beside = label.key.rpartition(".")[0] == subject
    return label._replace(unit=unit) if is_beside and conversion(term.field, unit) else label


def _airrohr(pairs: list[Any]) -> dict[str, Any]:
    """Sensor.Community's firmware lists its values as pairs."""
    values: dict[str, Any] = {
        str(pair.get("value_type")): pair.get("value") for pair in pairs if isinstance(pair, dict)
    }
    # Its labels and its users disagree on which of a Honeywell's masses is PM2.5, but that is never the larger.
    with suppress(KeyError, TypeError, ValueError):
        values["HPM_P2"], values["HPM_P1"] = sorted((values["HPM_P1"], values["HPM_P2"]), key=float)
    return values
