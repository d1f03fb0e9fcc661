"""A node's own key names become fields."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from firmware_bridge.fields import ESTIMATE_PARTS, FIELDS, TARGETS
from firmware_bridge.protocols.formats import JsonFormat, Source

MOST_OTHER_FIELDS = 48  # beside those that aqgate knows by name
MOST_PLANS = 64  # bounds the memory that a node with ever new keys can take
PRIVATE = re.compile(r"(^|_)(lat|lon|lng|latitude|longitude)$")  # published only where the settings ask for them
RESERVED = re.compile(f"time|node|samples|flags|({'|'.join(TARGETS)})(_({'|'.join(ESTIMATE_PARTS)}))?")


class KeyReading(NamedTuple):
    """How one key becomes a field: `value × scale + offset`."""

    position: int  # among the keys
    field: str
    scale: float
    offset: float
    wanted: bool  # known or asked for, rather than passing through


class KeyPlan(NamedTuple):
    """How to read every message that has certain keys in a certain order. It is worked out once."""

    readings: tuple[KeyReading, ...]
    fields: tuple[str, ...]
    verbatim: bool  # the values can be taken as they stand
    dropped: int  # keys past the limit


class KeyMap:
    """`keys`, `scale` and `offset` are by field, from the settings. Letter case does not matter in keys."""

    def __init__(
        self,
        preset: JsonFormat,
        keys: Mapping[str, str] | None = None,
        scale: Mapping[str, float] | None = None,
        offset: Mapping[str, float] | None = None,
    ) -> None:
        self._own: dict[str, tuple[Source, ...]] = {field: (Source(key),) for field, key in (keys or {}).items()}
        self._preset = preset
        self._scale = scale or {}
        self._offset = offset or {}
        self._others: set[str] = set()
        self._plans: dict[tuple[str, ...], KeyPlan] = {}

    def plan(self, keys: tuple[str, ...]) -> KeyPlan:
        plan = self._plans.get(keys)
        if plan is None:
            if len(self._plans) >= MOST_PLANS:
                self._plans.clear()
            plan = self._plans[keys] = self._make_plan(keys)
        return plan

    def _make_plan(self, keys: tuple[str, ...]) -> KeyPlan:
        """The settings choose their keys first, then the format. Any that are left may pass under their own names."""
        position = {key.lower(): index for index, key in enumerate(keys)}
        own, unclaimed = _claim(self._own, list(position))
        usual, unclaimed = _claim(self._preset.sources, unclaimed)
        sources = own | {field: source for field, source in usual.items() if field not in self._own}
        asked_for = set(sources)
        dropped = 0
        for key in unclaimed if self._preset.passes_others else ():
            field = _field_name(key)
            if field in self._own or PRIVATE.search(field):
                continue
            if self._admit(field):
                sources[field] = Source(key)
            else:
                dropped += 1
        readings = sorted(
            self._reading(position[source.key.lower()], field, source, wanted=field in asked_for or field in FIELDS)
            for field, source in sources.items()
        )
        takes_every_key = [reading.position for reading in readings] == list(range(len(keys)))
        is_unscaled = all(reading.scale == 1 and reading.offset == 0 for reading in readings)
        fields = tuple(reading.field for reading in readings)
        return KeyPlan(tuple(readings), fields, takes_every_key and is_unscaled, dropped)

    def _admit(self, field: str) -> bool:
        """Let a known field pass, and any other while there is room for it."""
        if field in FIELDS:
            return True
        if len(self._others) < MOST_OTHER_FIELDS:
            self._others.add(field)
        return field in self._others

    def _reading(self, position: int, field: str, source: Source, wanted: bool) -> KeyReading:
        """The settings' scale and offset apply after the format's."""
        scale = self._scale.get(field, 1.0)
        offset = self._offset.get(field, 0.0)
        return KeyReading(position, field, source.scale * scale, source.offset * scale + offset, wanted)


def _claim(table: Mapping[str, tuple[Source, ...]], keys: list[str]) -> tuple[dict[str, Source], list[str]]:
    """Return each field's first source that is among `keys`, and the keys that the table does not mention."""
    chosen = {}
    mentioned = set()
    for field, candidates in table.items():
        present = [source for source in candidates if source.key.lower() in keys]
        if present:
            chosen[field] = present[0]
        mentioned |= {source.key.lower() for source in present}
    return chosen, [key for key in keys if key not in mentioned]


def _field_name(key: str) -> str:
    """Make a name that is safe as a CSV header, in a template and as a metric's label."""
    name = re.sub(r"[^a-z0-9]+", "_", key[:64]).strip("_")
    return name if name[:1].isalpha() and not RESERVED.fullmatch(name) else f"sent_{name}"
