"""Simulated nodes on pseudo-terminals, for the demo, the tests and the benchmarks."""

import contextlib
import json
import os
import pty
import tty
from collections.abc import Mapping
from pathlib import Path


class PseudoPort:
    """A serial port at `path` that can be unplugged and plugged in again."""

    def __init__(self, path: Path, plugged: bool = True) -> None:
        self.path = path
        self.url = f"serial://{path}"
        self._ends: tuple[int, ...] = ()
        if plugged:
            self.plug()

    def plug(self) -> None:
        ours, theirs = pty.openpty()
        self._ends = ours, theirs
        tty.setraw(theirs)
        os.set_blocking(ours, False)
        self.path.symlink_to(os.ttyname(theirs))

    def unplug(self) -> None:
        self.path.unlink(missing_ok=True)
        ends = self._ends
        self._ends = ()
        for end in ends:
            os.close(end)

    def write(self, data: bytes) -> int:
        """Returns how much it took: what a full port has no room for is lost, as on a UART."""
        with contextlib.suppress(BlockingIOError):
            return os.write(self._ends[0], data)
        return 0

    def send(self, fields: Mapping[str, object]) -> None:
        self.write(json.dumps(fields).encode() + b"\n")

    def read(self) -> bytes:
        with contextlib.suppress(BlockingIOError):
            return os.read(self._ends[0], 4096)
        return b""
