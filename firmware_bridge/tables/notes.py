"""What the lines above and below a table say about it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from firmware_bridge.tables.names import metadata_kind

ZONE = r"(?:utc|gmt)(?: ?[-+]\d\d?(?::?\d\d)?)?"
_STATED_ZONE = re.compile(rf"\b(?:all data|times?|stamps|dates|time ?zone)(?: are| is)?(?: in)?[\s:=]+({ZONE})(?!\S)")
_ENDING = re.compile(r"(hour|period|interval|time)[- ]ending|end of (the|each) (hour|period|interval)|fin de l.heure")
_LEGEND = re.compile(r"(?<![\w*])([\w*#-]{1,3}) ?= ?(.+?)(?=[\s,;]+[\w*#-]{1,3} ?=|$)")


@dataclass
class Notes:
    zone: str | None = None
    stamps: str | None = None
    unit: str = ""
    parameter: str = ""
    legend: dict[str, str] = field(default_factory=dict)  # the words for each status code


def read_notes(rows: Iterable[list[str]]) -> Notes:
    notes = Notes()
    for cells in rows:
        filled = [cell.strip()[:500] for cell in cells if cell.strip()][:20]
        text = " ".join(filled).lower()
        if zone := _STATED_ZONE.search(text):
            notes.zone = zone[1]
        if _ENDING.search(text):
            notes.stamps = "end"
        notes.legend |= dict(_LEGEND.findall(text))
        parts = [part.strip() for cell in filled for part in cell.split(":") if part.strip()]
        if len(parts) == 2 and metadata_kind(parts[0]) == "unit":
            notes.unit = parts[1]
        if len(parts) == 2 and metadata_kind(parts[0]) == "parameter":
            notes.parameter = parts[1]
    return notes
