"""A node's own key names become fields."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from firmware_bridge.fields import ESTIMATE_PARTS, FIELDS, TARGETS
from firmware_bridge.protocols.formats import JsonFormat, Source

MOST_OTHER_FIELDS = 48  # beside those that aqgate knows by name
MOST_PLANS = 64
PRIVATE = re.compile(r"(^|_)(lat|lon|lng|latitude|longitude)$")  # published only where the settings ask for them
TAKEN = re.compile(f"time|node|samples|flags|({'|'.join(TARGETS)})(_({'|'.join(ESTIMATE_PARTS)}))?")


class Pick(NamedTuple):
    position: int  # among the keys
    field: str
    scale: float
    offset: float
    wanted: bool  # known or asked for, rather than passing through


class Plan(NamedTuple):
    picks: tuple[Pick, ...]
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
        self._preset, self._scale, self._offset = preset, scale or {}, offset or {}
        self._others: set[str] = set()
        self._plans: dict[tuple[str, ...], Plan] = {}

    def plan(self, keys: tuple[str, ...]) -> Plan:
        if (plan := self._plans.get(keys)) is None:
            if len(self._plans) >= MOST_PLANS:
                self._plans.clear()
            plan = self._plans[keys] = self._make_plan(keys)
        return plan

    def _make_plan(self, keys: tuple[str, ...]) -> Plan:
        position = {key.lower(): index for index, key in enumerate(keys)}
        sources: dict[str, Source] = {}
        free = dict(position)
        for table in (self._own, self._preset.sources):
            available = set(free)
            for field, candidates in table.items():
                present = [source for source in candidates if source.key.lower() in available]
                if present and field not in sources and (table is self._own or field not in self._own):
                    sources[field] = present[0]
                for source in present:
                    free.pop(source.key.lower(), None)
        asked_for, dropped = set(sources), 0
        for key in free if self._preset.passes_others else ():
            field = _field_name(key)
            if field in self._own or PRIVATE.search(field):
                continue
            if field not in FIELDS and len(self._others) < MOST_OTHER_FIELDS:
                self._others.add(field)
            if field in FIELDS or field in self._others:
                sources[field] = Source(key)
            else:
                dropped += 1
        picks = sorted(
            self._pick(position[source.key.lower()], field, source, field in asked_for or field in FIELDS)
            for field, source in sources.items()
        )
        verbatim = [(pick.position, pick.scale, pick.offset) for pick in picks] == [(n, 1, 0) for n in range(len(keys))]
        return Plan(tuple(picks), tuple(pick.field for pick in picks), verbatim, dropped)

    def _pick(self, position: int, field: str, source: Source, wanted: bool) -> Pick:
        scale = self._scale.get(field, 1.0)
        return Pick(position, field, source.scale * scale, source.offset * scale + self._offset.get(field, 0.0), wanted)


def _field_name(key: str) -> str:
    """Safe as a CSV header, in a template and as a metric's label."""
    name = re.sub(r"[^a-z0-9]+", "_", key[:64]).strip("_")
    return name if name[:1].isalpha() and not TAKEN.fullmatch(name) else f"sent_{name}"
