"""One JSON object a line. A bad value costs its field, a bad line costs that line, and both are counted."""

import re
from typing import Any

from pydantic_core import from_json

from firmware_bridge.fields import FIELDS, LARGEST_VALUE, SECOND_CHANNEL
from firmware_bridge.flags import Cause, Flag
from firmware_bridge.protocols.decoder import Decoder, Sample
from firmware_bridge.protocols.keys import MOST_KEYS_REMEMBERED, KeyMap, KeyPlan
from firmware_bridge.protocols.messages import Label, labelled_values, mended
from firmware_bridge.vocabulary.units import conversion, evident_unit

LONGEST_LINE = 16384
MOST_KEYS = 256
_LONGEST_NUMBER = 40  # characters, for one that is sent as text
_HOTTEST_AIR = 60  # °C; a temperature without a unit that passes this is probably in °F
_HIGHEST_USUAL = {"temp_c": _HOTTEST_AIR, "pressure_hpa": FIELDS["pressure_hpa"].high}

_NUMBERS = {int, float}
_DECIMAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_CHANNELS = ("pm25_atm", "pm25_atm" + SECOND_CHANNEL)


class JsonDecoder(Decoder):
    def __init__(self, keys: KeyMap) -> None:
        super().__init__()
        self.pm_sensor = keys.preset.pm_sensor
        self._keys = keys
        self._skipping = False  # the rest of an endless line
        self._opened = b""  # the lines so far of an object that is printed over several
        self._noted: KeyPlan | None = None

    def reset(self) -> None:
        super().reset()
        self._skipping = False
        self._opened = b""

    def feed(self, data: bytes) -> list[Sample]:
        lines = (self._pending + data).replace(b"\r", b"\n").split(b"\n")
        self._pending = lines.pop()
        if self._skipping and lines:
            del lines[0]
            self._skipping = False
        decoded = map(self._line, filter(None, lines))
        samples = [sample for sample in decoded if sample]
        if len(self._pending) > LONGEST_LINE and not self._skipping:
            self.refuse(f"a line is over {LONGEST_LINE} bytes", self._pending)
            self._skipping = True
        if self._skipping:
            self._pending = b""
        return samples

    def _line(self, line: bytes) -> Sample | None:
        """An object over several lines opens with a lone brace, and its inner lines are indented or quoted."""
        if not self._opened and line != b"{":
            return self.message(line)
        if line.startswith((b"{", b"}")) or len(self._opened) + len(line) > LONGEST_LINE:
            whole = self._opened + line
            was_open = bool(self._opened)
            self._opened = b""
            if line.startswith(b"}"):
                return self.message(whole)
            if was_open:
                self.refuse("an object never ends", whole)
                return self._line(line)
        self._opened += line
        return None

    def message(self, text: bytes) -> Sample | None:
        """Decode one whole object, such as a line or an MQTT payload."""
        try:
            content = _parse(text)
            values = content.values()
            # The usual line is flat and all numbers, and is checked without a loop in Python.
            if values and set(map(type, values)) <= _NUMBERS and sum(map(abs, values)) < LARGEST_VALUE:
                plan = self._keys.plan(tuple(content))
                if plan.verbatim and not (plan.open_units and _has_odd_unit(plan, content)):
                    if plan is not self._noted:
                        self._note(plan, list(values))
                    return plan.fields, values, ()
            return self._convert(labelled_values(content), text)
        except (ValueError, OverflowError) as error:
            self.refuse(str(error), text)
            return None

    def _convert(self, row: dict[Label, Any], text: bytes) -> Sample:
        if len(row) > MOST_KEYS:
            raise ValueError(f"it has over {MOST_KEYS} keys")
        preset = self._keys.preset
        labels = tuple(row)
        values = list(row.values())
        plan = self._keys.plan(labels)
        if plan is not self._noted:
            self._note(plan, values)
        found = {}
        for position, field, scale, offset, wanted, is_unit_open in plan.readings:
            value = _unquoted(values[position]) if wanted else values[position]
            if type(value) not in _NUMBERS or not abs(value) < LARGEST_VALUE:
                if wanted and value is not None:
                    self.refuse(f"{field} is not a usable number", text)
            elif value < 0 and preset.is_error_mark(field, value):
                continue
            elif not is_unit_open or value <= _HIGHEST_USUAL[field]:
                found[field] = value * scale + offset
            elif field == "temp_c" and preset.passes_others and value < FIELDS[field].high:  # a higher one is a glitch
                self._keys.doubt_celsius(labels[position].key)
                return self._convert(row, text)
            else:
                unit = conversion(field, evident_unit(field, value))
                found[field] = value * unit.factor if unit else value
        if plan.over_limit:
            self.refuse("it has too many different fields", text)
        if not found:
            raise ValueError("none of its keys gives a number for a field")

        flags: tuple[Flag, ...] = ()
        if preset.ambient_humidity or preset.channel_prefix:
            by_key = {label.key: value for label, value in row.items()}
            if preset.ambient_humidity and 0 <= found.get("rh_pct", -1) <= FIELDS["rh_pct"].high:
                found.setdefault("rh_ambient_pct", min(preset.ambient_humidity(found["rh_pct"], by_key), 100))
            silent = [field for field in _CHANNELS if field not in found]
            if len(silent) == 1 and preset.has_two_channels(by_key):
                flags = (Flag.of(Cause.CHANNEL, silent[0]),)
        return tuple(found), found.values(), flags

    def _note(self, plan: KeyPlan, values: list[Any]) -> None:
        """Remember what a message shows of the node: its sensor, and the numbers that give no known field."""
        self._noted = plan
        self.pm_sensor = plan.pm_sensor or self.pm_sensor
        for position, unmapped in plan.unmapped.items():
            is_new = unmapped.source not in self.unmapped and len(self.unmapped) < MOST_KEYS_REMEMBERED
            if is_new and type(_unquoted(values[position])) in _NUMBERS:
                self.unmapped[unmapped.source] = unmapped


def _unquoted(value: Any) -> Any:
    is_number = type(value) is str and len(value) < _LONGEST_NUMBER and _DECIMAL.fullmatch(value)
    return float(value) if is_number else value


def _has_odd_unit(plan: KeyPlan, content: dict[str, Any]) -> bool:
    return any(content[key] > _HIGHEST_USUAL[field] for key, field in plan.open_units)


def _parse(text: bytes) -> dict[str, Any]:
    if len(text) > LONGEST_LINE:
        raise ValueError(f"a line is over {LONGEST_LINE} bytes")
    try:
        content = from_json(text)
    except ValueError:
        try:
            content = from_json(mended(text))
        except ValueError:
            raise ValueError("it is not JSON") from None
    if not isinstance(content, dict):
        raise ValueError("it is not a JSON object")
    if len(content) > MOST_KEYS:
        raise ValueError(f"it has over {MOST_KEYS} keys")
    return content
