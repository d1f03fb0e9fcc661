"""The node and reference files that a command was given, read as Blocks."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from firmware_bridge.block import Block
from firmware_bridge.sensors import PmSensor
from firmware_bridge.tables.capture import is_capture
from firmware_bridge.tables.options import ReadOptions, Role
from firmware_bridge.tables.read import Reader
from firmware_bridge.tables.references import ReferenceReader
from firmware_bridge.times import EVER, MINUTE, Duration
from gateway.terminal import say, show_progress


@dataclass(frozen=True)
class NodeFiles:
    paths: Sequence[Path]
    options: ReadOptions
    env_file: Path | None = None  # says how the bytes of a capture are decoded
    pm_sensor: PmSensor | None = None  # of every node, in place of what the files say

    def reader(self, role: Role | None, only: Sequence[str]) -> Reader:
        """Read for `import`, whose output is of no use without a pollutant."""
        options = replace(self.options, role=role, only=tuple(only), needs_pollutant=True)
        return Reader(self.paths, options, say, show_progress)

    def blocks(self, window: Duration = MINUTE, role: Role = "node", longest: Duration = EVER) -> Iterator[Block]:
        """Stream the blocks in order of time. The role "corrected" keeps an export's corrected values."""
        blocks = self._read(window, role, longest)
        sensor = self.pm_sensor
        if not sensor:
            return blocks
        return (replace(block, pm_sensors=dict.fromkeys(block.nodes, sensor)) for block in blocks)

    def _read(self, window: Duration, role: Role, longest: Duration) -> Iterator[Block]:
        if not all(map(is_capture, self.paths)):
            return Reader(self.paths, replace(self.options, role=role), say, show_progress).blocks(window, longest)
        from gateway.config.environment import settings_of_file
        from gateway.offline.captures import play

        return play(list(self.paths), settings_of_file(self.env_file), window)


@dataclass(frozen=True)
class ReferenceFiles:
    paths: Sequence[Path]
    options: ReadOptions
    covers: Duration | None = None  # what each hourly value covers, if the user says
    target: str | None = None  # the one that matters, if targets differ in their lengths

    def parts(self, window: Duration = MINUTE) -> list[Block]:
        """One block for the targets of each length."""
        return ReferenceReader(self.paths, self.options, say, show_progress, self.covers).parts(window)

    def block(self, window: Duration = MINUTE) -> Block:
        """Return the stations as nodes, and the targets in µg/m³ as fields."""
        parts = self.parts(window)
        return next((part for part in parts if self.target in part.fields), parts[0])


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
