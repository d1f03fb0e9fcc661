"""What the particle sensors that speak in binary frames share.

After anything that is not a whole frame the search goes on from the next byte, so no good frame is lost to a bad one.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from firmware_bridge.flags import Flag
from firmware_bridge.protocols.decoder import Decoder, Sample
from firmware_bridge.protocols.keys import KeyMap

_LOOK_AHEAD = 128  # bytes; more than any frame


@dataclass(frozen=True)
class Framing:
    start: bytes  # the two bytes with which every frame begins
    size: Callable[[bytes], int | None]  # of the frame that begins so: 0 if there can be none, None if not yet known
    is_sound: Callable[[bytes], bool]

    def scan(self, data: bytes) -> Iterator[tuple[int, bytes | None]]:
        """Yield each start in `data` with its frame, which is empty if damaged and None if not all here yet."""
        start = data.find(self.start)
        while start >= 0:
            ahead = data[start : start + _LOOK_AHEAD]
            size = self.size(ahead)
            if size is None or len(ahead) < size:
                yield start, None
                return
            frame = ahead[:size] if size and self.is_sound(ahead[:size]) else b""
            yield start, frame
            start = data.find(self.start, start + max(len(frame), 1))

    def frames(self, data: bytes) -> list[bytes]:
        return [frame for _, frame in self.scan(data) if frame]


class FrameDecoder(Decoder):
    def __init__(self, framing: Framing, counts_a_unit: dict[str, int], keys: KeyMap) -> None:
        """`counts_a_unit` has the fields in the order of a frame's numbers."""
        super().__init__()
        self._framing = framing
        fields = tuple(counts_a_unit)
        self._plan = keys.plan(fields)
        # Plain tuples, because they are unpacked for every number of every frame.
        self._terms = [
            (reading.position, counts_a_unit[fields[reading.position]], reading.scale, reading.offset)
            for reading in self._plan.readings
        ]

    def feed(self, data: bytes) -> list[Sample]:
        data = self._pending + data
        self._pending = b""
        used = 0
        samples: list[Sample] = []
        for start, frame in self._framing.scan(data):
            if frame is None:
                self._pending = data[start:]
                return samples
            used = start + len(frame)
            if not frame:
                self.refuse("a frame is damaged", data[start:])
            elif sample := self._decode(frame):
                samples.append(sample)
        half_a_start = self._framing.start[:1]
        if len(data) > used and data.endswith(half_a_start):
            self._pending = half_a_start
        return samples

    @abstractmethod
    def _decode(self, frame: bytes) -> Sample | None:
        """Read a sound frame. Not every one holds a measurement."""

    def _sample(self, numbers: Sequence[float], flags: tuple[Flag, ...] = ()) -> Sample:
        values = [numbers[position] / divisor * scale + offset for position, divisor, scale, offset in self._terms]
        return self._plan.fields, values, flags
