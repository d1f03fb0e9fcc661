"""The journal of when and why each calibration came and went: one JSON object a line, only ever added to.

Its last decision on a node and target says whether a refit serves, so one appended line is the whole swap. The daemon
and `aqgate models` both write it.
"""

import logging
import os
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

FILE_NAME = "journal.jsonl"

Action = Literal["served", "installed", "promoted", "rolled_back"]

log = logging.getLogger(__name__)


class JournalEntry(BaseModel):
    """Keys that this release does not know are kept, and otherwise passed over."""

    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)

    format: int = 1
    time: str
    node: str
    target: str
    action: Action
    calibration: str | None
    former: str | None = None
    parent: str | None = None  # set for a refit: it serves while this is the installed calibration
    reason: str = ""

    def __str__(self) -> str:
        action = {"served": "first served by", "rolled_back": "rolled back to"}.get(self.action, self.action)
        former = f", after {self.former}" if self.former else ""
        change = f"{action} {self.calibration or 'nothing'}{former}"
        return f"{self.time} {self.node} {self.target}: {change}. {self.reason}".strip()


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path

    def entries(self) -> list[JournalEntry]:
        entries = []
        lines = self.path.read_bytes().splitlines() if self.path.exists() else []
        for number, line in enumerate(lines, 1):
            try:
                entries.append(JournalEntry.model_validate_json(line))
            except ValidationError as error:  # such as a line that a power cut tore
                log.warning("%s, line %d is passed over: %s", self.path, number, error.errors()[0]["msg"])
        return entries

    def add(self, entry: JournalEntry) -> int:
        """Returns the number of bytes added."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            ends_torn = file.read(1) not in (b"", b"\n")
            added = file.write((b"\n" if ends_torn else b"") + entry.model_dump_json().encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        return added
