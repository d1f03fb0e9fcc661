"""What every decoder shares. A decoder does no I/O: bytes go in, in any chunking, and Samples come out."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import NamedTuple

from firmware_bridge.flags import Flag
from firmware_bridge.sensors import PmSensor

# Field names, their values, and flags. A plain tuple, because one is made for every line.
Sample = tuple[tuple[str, ...], Collection[float], tuple[Flag, ...]]

EXCERPT_BYTES = 160  # enough to recognise what a node said


class Unmapped(NamedTuple):
    """A key that gives no known field, as the setting that would map it: `FIELDS__<field>=<source>`."""

    field: str
    source: str
    is_dropped: bool  # or else it passes through under its own name


class Decoder(ABC):
    def __init__(self) -> None:
        self.refused = 0  # lines, frames or values
        self.complaint = ""  # why the last one was refused
        self.excerpt = b""  # and how it began
        self.pm_sensor: PmSensor | None = None  # as far as the format or the messages have shown
        self.unmapped: dict[str, Unmapped] = {}  # by source
        self._pending = b""

    @abstractmethod
    def feed(self, data: bytes) -> list[Sample]:
        """Take the next bytes, and return the samples that they complete."""

    def commands(self) -> Iterator[bytes]:
        """What to send to the node, one a second from when its serial port opens."""
        return iter(())

    def reset(self) -> None:
        """The link broke: what came before must not be joined to what comes next."""
        self._pending = b""

    def refuse(self, complaint: str, said: bytes) -> None:
        self.refused += 1
        self.complaint = complaint
        self.excerpt = said[:EXCERPT_BYTES]
