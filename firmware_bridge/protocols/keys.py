"""A node's own key names become fields: by the settings, and otherwise by what the names say."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from firmware_bridge.fields import ESTIMATE_PARTS, FIELDS, SECOND_CHANNEL, TARGETS
from firmware_bridge.protocols.decoder import Unmapped
from firmware_bridge.protocols.formats import COUNTS, JsonFormat
from firmware_bridge.protocols.messages import Label
from firmware_bridge.sensors import PmSensor
from firmware_bridge.vocabulary.quantities import (
    NameMeaning,
    Rank,
    candidates,
    pm_sensor,
    recognise,
    recognise_all,
    sensor_named,
    speaks_of_particles,
)
from firmware_bridge.vocabulary.units import Unit, conversion, is_unit, unit_stated

MOST_OTHER_FIELDS = 48  # beside those that aqgate knows by name
# These bound the memory that a node with ever new keys can take.
MOST_PLANS = 64
MOST_KEYS_REMEMBERED = 256
# Published only where the settings ask for them.
PRIVATE = re.compile(r"(^|_)(lat|lon|lng|latitude|longitude)$")
RESERVED = re.compile(f"time|node|samples|flags|({'|'.join(TARGETS)})(_({'|'.join(ESTIMATE_PARTS)}))?")


class KeyReading(NamedTuple):
    """How one key becomes a field: `value × scale + offset`."""

    position: int  # among the keys
    field: str
    scale: float
    offset: float
    wanted: bool  # known or asked for, rather than passing through
    is_unit_open: bool  # a temperature or a pressure whose unit nothing states


class KeyPlan(NamedTuple):
    """How to read every message that has certain keys in a certain order. It is worked out once."""

    readings: tuple[KeyReading, ...]
    fields: tuple[str, ...]
    verbatim: bool  # the values can be taken as they stand, while those in `open_units` are in their usual range
    open_units: tuple[tuple[str, str], ...]  # the key and the field of each reading whose unit is open
    over_limit: int  # keys for which there is no room
    unmapped: dict[int, Unmapped]  # by position; of those that pass through, only the ones that look like a known field
    pm_sensor: PmSensor | None


class KeyMap:
    """`keys`, `scale` and `offset` are by field, from the settings. Letter case does not matter in keys."""

    def __init__(
        self,
        preset: JsonFormat,
        keys: Mapping[str, str] | None = None,
        scale: Mapping[str, float] | None = None,
        offset: Mapping[str, float] | None = None,
    ) -> None:
        self.preset = preset
        self._own = keys or {}
        self._scale = scale or {}
        self._offset = offset or {}
        self._others: set[str] = set()
        self._earlier: dict[str, Label] = {}  # by key
        self._in_fahrenheit: set[str] = set()
        self._plans: dict[tuple[str | Label, ...], KeyPlan] = {}

    def plan(self, keys: tuple[str | Label, ...]) -> KeyPlan:
        plan = self._plans.get(keys)
        if plan is None:
            if len(self._plans) >= MOST_PLANS:
                self._plans.clear()
            labels = [Label(key, key) if isinstance(key, str) else key for key in keys]
            plan = self._plans[keys] = self._make_plan(labels)
        return plan

    def doubt_celsius(self, key: str) -> None:
        """Stop taking that key as °C, since it has given a value that only °F explains."""
        self._in_fahrenheit.add(key)
        self._plans.clear()

    def _make_plan(self, labels: list[Label]) -> KeyPlan:
        """The settings choose their keys first, then the vocabulary. Any that are left may pass under their names."""
        given = self._given(labels)
        claimed = {position for field, (position, _) in given.items() if field != "rh_ambient_pct"}
        free = {position: label for position, label in enumerate(labels) if position not in claimed}
        known = self._recognised(list(free.values()))
        sources = dict(given)
        unmapped = {}
        over_limit = 0
        for position, label in free.items():
            term = known.get(label.key) or NameMeaning(_field_name(label.key), rank=Rank.MENTIONED)
            is_unwanted = label.key not in known and (not self.preset.passes_others or term.field in FIELDS)
            if PRIVATE.search(term.field):
                continue
            is_dropped = is_unwanted or term.field in self._own or term.field in sources
            if not is_dropped and not self._admit(term.field):
                is_dropped = True
                over_limit += 1
            if not is_dropped:
                sources[term.field] = position, term
            if is_dropped or (label.key not in known and (recognise(label.name) or speaks_of_particles(label.name))):
                unmapped[position] = self._unmapped(label, {term.field for term in known.values()}, is_dropped)
        readings = sorted(self._reading(position, term) for position, term in sources.values())
        takes_every_key = [reading.position for reading in readings] == list(range(len(labels)))
        is_plain = all(each.scale == 1 and each.offset == 0 for each in readings)
        return KeyPlan(
            readings=tuple(readings),
            fields=tuple(reading.field for reading in readings),
            verbatim=takes_every_key and is_plain and self.preset.passes_others,
            open_units=tuple((labels[each.position].key, each.field) for each in readings if each.is_unit_open),
            over_limit=over_limit,
            unmapped=unmapped,
            pm_sensor=pm_sensor(term for _, term in sources.values()),
        )

    def _given(self, labels: list[Label]) -> dict[str, tuple[int, NameMeaning]]:
        """Find the keys that the settings name as `KEY` or `KEY:UNIT`. A scale or an offset replaces a stated unit."""
        position_of = {label.key.lower(): position for position, label in enumerate(labels)}
        found = {}
        for field, source in self._own.items():
            key, _, unit = source.rpartition(":")
            if not (key and is_unit(unit)):
                key = source
                unit = ""
            if key.lower() not in position_of:
                continue
            label = labels[position_of[key.lower()]]
            if not unit and field not in self._scale:
                unit = label.unit or ("" if field in self._offset else unit_stated(label.name, field))
            sensor = sensor_named(label.name) or self.preset.pm_sensor
            found[field] = position_of[key.lower()], NameMeaning(field, unit, Rank.GIVEN, sensor=sensor)
        return found

    def _recognised(self, labels: list[Label]) -> dict[str, NameMeaning]:
        """Choose one key for each field. Where a node spreads its keys over messages, the earlier ones compete too."""
        rivals = {label.key: label for label in labels}
        if self.preset.passes_others:
            self._remember(labels)
            rivals = self._earlier | rivals
        names = {key: self.preset.plain_name(label.name) for key, label in rivals.items()}
        terms = {key: self._term(term, rivals[key]) for key, term in recognise_all(names).items()}
        terms = {key: term for key, term in terms.items() if not term.of_reference and key not in self._in_fahrenheit}
        if self.preset.has_two_channels(rivals):  # the plain value is their mean, or the survivor's, and hides a fault
            terms = {key: term for key, term in terms.items() if not term.pollutant or _is_of_a_channel(term)}
        terms |= {key: NameMeaning(name) for key, name in names.items() if name in COUNTS}
        return {keys[0]: terms[keys[0]] for (_, field), keys in candidates(terms).items() if field not in self._own}

    def _remember(self, labels: list[Label]) -> None:
        for label in labels:
            is_new = label.key not in self._earlier and len(self._earlier) < MOST_KEYS_REMEMBERED
            if is_new and recognise(label.name):
                self._earlier[label.key] = label
                self._plans.clear()

    def _term(self, term: NameMeaning, label: Label) -> NameMeaning:
        """Add what the message and the format know to what the name says."""
        term = replace(term.of_a_node(), unit=label.unit or term.unit)
        if term.field.startswith("pm"):
            term = replace(term, sensor=term.sensor or self.preset.pm_sensor)
        if term.field.startswith("pm") and term.sensor == PmSensor.PLANTOWER:
            term = replace(term, field=term.field.replace("raw", self.preset.plantower_signal))
        if term.unit and not conversion(term.field, term.unit):
            return replace(term, rank=Rank.MENTIONED)
        return term

    def _unmapped(self, label: Label, taken: set[str], is_dropped: bool) -> Unmapped:
        """Suggest the field that the key seems to hold, if that is free, and otherwise one of the key's own name."""
        if label.key in self._in_fahrenheit:
            return Unmapped("temp_c", f"{label.key}:F", is_dropped)
        term = recognise(self.preset.plain_name(label.name))
        field = term.of_a_node().field if term else ""
        if not field or field in taken or field in self._own:
            field = _field_name(label.key)
        return Unmapped(field, label.key, is_dropped)

    def _admit(self, field: str) -> bool:
        """Let a known field pass, and any other while there is room for it."""
        if field in FIELDS:
            return True
        if len(self._others) < MOST_OTHER_FIELDS:
            self._others.add(field)
        return field in self._others

    def _reading(self, position: int, term: NameMeaning) -> KeyReading:
        """The settings' scale and offset apply after the conversion of the unit."""
        field = term.field
        unit = (conversion(field, term.unit) if term.unit else None) or Unit("")
        scale = self._scale.get(field, 1.0)
        offset = self._offset.get(field, 0.0)
        is_settled = bool(term.unit) or term.rank == Rank.GIVEN or field in self._scale or field in self._offset
        return KeyReading(
            position=position,
            field=field,
            scale=unit.factor * scale,
            offset=unit.offset * scale + offset,
            wanted=term.rank > Rank.MENTIONED,
            is_unit_open=field in ("temp_c", "pressure_hpa") and not is_settled,
        )


def _is_of_a_channel(term: NameMeaning) -> bool:
    return term.rank == Rank.CHANNEL_A or term.field.endswith(SECOND_CHANNEL)


def _field_name(key: str) -> str:
    """Make a name that is safe as a CSV header, in a template and as a metric's label."""
    name = re.sub(r"[^a-z0-9]+", "_", key[:64].lower()).strip("_")
    return name if name[:1].isalpha() and not RESERVED.fullmatch(name) else f"sent_{name}"
