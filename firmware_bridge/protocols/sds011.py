"""Nova's SDS011: `AA C0`, PM2.5 and PM10 in little-endian tenths, two id bytes, the sum of those six, and `AB`."""

import struct
from collections.abc import Iterator

from firmware_bridge.protocols.decoder import Sample
from firmware_bridge.protocols.frames import FrameDecoder, Framing
from firmware_bridge.protocols.keys import KeyMap
from firmware_bridge.sensors import PmSensor

COUNTS_A_UNIT = {"pm25_raw": 10, "pm10_raw": 10}
_LAYOUT = struct.Struct("<2x2H")
_SIZE = 10
_END = 0xAB


def _command(*words: int) -> bytes:
    body = bytes(words).ljust(13, b"\0") + b"\xff\xff"  # to a sensor of any id
    return b"\xaa\xb4" + body + bytes([sum(body) & 0xFF, _END])


WAKE = _command(6, 1, 1)
STREAM = _command(2, 1, 0)

# Replies to commands begin `AA C5`, and are passed over like noise.
FRAMING = Framing(
    start=b"\xaa\xc0",
    size=lambda _: _SIZE,
    is_sound=lambda frame: sum(frame[2:-2]) & 0xFF == frame[-2] and frame[-1] == _END,
)


class Sds011Decoder(FrameDecoder):
    def __init__(self, keys: KeyMap) -> None:
        super().__init__(FRAMING, COUNTS_A_UNIT, keys)
        self.pm_sensor = PmSensor.SDS011

    def commands(self) -> Iterator[bytes]:
        """Another program may have left it asleep, or answering only when asked. A working period is left as set."""
        yield WAKE
        yield STREAM

    def _decode(self, frame: bytes) -> Sample:
        return self._sample(_LAYOUT.unpack_from(frame))
