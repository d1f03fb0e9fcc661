"""Every calibration that ever served, under its id, and a journal of when and why each came and went.

The journal is only added to. Its last decision on a node and target says whether a repair's result serves, so one
appended line is the whole swap. The daemon and `aqgate models` both write it.
"""

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from gateway.config.settings import Section
from models.calibration.folder import Calibration, CalibrationError
from models.calibration.registry import NodeTarget, Registry, Repaired

FOLDER, JOURNAL, TRIAL = "calibrations", "journal.jsonl", "on-trial"
BROUGHT = ".light.npz"
ID = "[0-9a-f]{8}"


class Record(Section):
    time: str
    node: str
    target: str
    action: Literal["served", "installed", "promoted", "rolled_back"]
    calibration: str | None
    former: str | None = None
    parent: str | None = None  # set for a repair's result: it serves while this is the operator's calibration
    reason: str = ""


class Archive:
    def __init__(self, state_dir: Path) -> None:
        self.folder = state_dir / FOLDER
        self.journal, self.on_trial = self.folder / JOURNAL, self.folder / TRIAL

    def records(self) -> list[Record]:
        records = []
        for line in self.journal.read_bytes().splitlines() if self.journal.exists() else ():
            with suppress(ValidationError):  # a line that a power cut tore
                records.append(Record.model_validate_json(line))
        return records

    def add(self, record: Record) -> int:
        """Returns the number of bytes added."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with self.journal.open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            start = b"" if file.read(1) in (b"", b"\n") else b"\n"
            added = file.write(start + record.model_dump_json().encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())
        return added

    def keep(self, calibration: Calibration) -> None:
        if not (self.folder / calibration.id).exists():
            calibration.save(self.folder / calibration.id)

    def find(self, name: str) -> Calibration:
        for folder in (self.folder / name, self.on_trial / name) if re.fullmatch(ID, name) else ():
            if folder.exists():
                return Calibration.load(folder)
        raise CalibrationError(f"{self.folder} holds no calibration {name}")

    def clear_trials(self, but: Collection[str]) -> None:
        for folder in self.on_trial.glob("*"):
            if folder.name not in but:
                shutil.rmtree(folder, ignore_errors=True)

    def bring_light(self, node: str, tracks: bytes) -> None:
        """Leave a moved node's light corrections for the daemon, which alone writes the store."""
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / f"{node}{BROUGHT}").write_bytes(tracks)

    def put_repairs_into(self, registry: Registry, nodes: Collection[str]) -> None:
        """Call it before `library.load`."""
        decided: dict[NodeTarget, Record] = {(r.node, r.target): r for r in self.records() if r.action != "served"}
        for key, record in decided.items():
            if key[0] in nodes and record.calibration and record.parent is not None:
                try:
                    registry.repaired[key] = Repaired(self.find(record.calibration), record.parent)
                except CalibrationError as error:
                    registry.problems[key] = str(error)


def hand_over(state_dir: Path, *paths: Path) -> None:
    """What a command wrote under sudo must belong to the user that the daemon runs as."""
    if os.geteuid() == 0 and state_dir.exists():
        owner = state_dir.stat()
        for path in filter(Path.exists, paths):
            for part in [path, *(path.rglob("*") if path.is_dir() and not path.is_symlink() else ())]:
                if part.lstat().st_uid == 0 and (part.is_dir() or part.lstat().st_nlink == 1):
                    os.lchown(part, owner.st_uid, owner.st_gid)
