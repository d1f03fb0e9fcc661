"""A JSON object as a flat row of values, each with its key and whatever the object says about it."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from firmware_bridge.vocabulary.quantities import recognise
from firmware_bridge.vocabulary.units import conversion, split_unit

DEEPEST_NESTING = 8
_LONGEST_PREFIX = 200  # of a nested key
_MOST_UNITS = 32  # in one message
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
    row: dict[Label, Any] = {}
    units: list[tuple[str, str]] = []  # what each is for, and the unit
    _flatten(content, "", 1, row, units)
    if "linkquality" in content:  # Zigbee2MQTT states the unit of a device's display, and sends °C regardless
        return row
    for subject, unit in units[:_MOST_UNITS]:
        row = {_with_unit(label, subject, unit): value for label, value in row.items()}
    return row


def _flatten(
    content: dict[str, Any] | list[Any], prefix: str, depth: int, row: dict[Label, Any], units: list[tuple[str, str]]
) -> None:
    if depth > DEEPEST_NESTING:
        raise ValueError(f"it is nested over {DEEPEST_NESTING} deep")
    for step, value in content.items() if isinstance(content, dict) else enumerate(content):
        key = name = f"{prefix}{step}"
        if type(value) in (dict, list):
            _flatten(value, f"{key}."[:_LONGEST_PREFIX], depth + 1, row, units)
            continue
        if step == "value" and prefix and isinstance(content, dict):
            name = next((text for text in map(content.get, _NAME_KEYS) if isinstance(text, str)), key)
        unit = ""
        if type(value) is str:
            if "unit" in key.lower() and (match := _UNIT_KEY.fullmatch(key[-_LONGEST_PREFIX:])):
                units.append((match["of"], value[:_LONGEST_PREFIX]))
            value, unit = split_unit(value)
        row[_label(key[:_LONGEST_PREFIX], name[:_LONGEST_PREFIX], unit)] = value


_label = lru_cache(maxsize=1024)(Label)  # one is wanted for every value of every message


@lru_cache(maxsize=1024)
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
