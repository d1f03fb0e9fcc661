"""Sensirion's SPS30, which is silent until asked.

A reply lies between two `7E`s: address, command, state, length, data, and the inverted low byte of their sum. Bytes
with a meaning of their own are sent as `7D` and the byte xor `20`.
"""

import math
import re
import struct
from collections.abc import Iterator

from firmware_bridge.flags import Cause, Flag
from firmware_bridge.protocols.decoder import Sample
from firmware_bridge.protocols.frames import FrameDecoder, Framing
from firmware_bridge.protocols.keys import KeyMap
from firmware_bridge.sensors import PmSensor

MASSES = ("pm1_raw", "pm25_raw", "pm4_ugm3", "pm10_raw")
# Particles up to that size in 1 cm³.
NUMBERS = ("number_0_5um_cm3", "number_1um_cm3", "number_2_5um_cm3", "number_4um_cm3", "number_10um_cm3")
FIELDS_SENT = (*MASSES, *NUMBERS, "typical_size_um")
_LAYOUT = struct.Struct(f">{len(FIELDS_SENT)}f")

START = bytes.fromhex("7e0000020103f97e")  # with floats for numbers
STOP = bytes.fromhex("7e000100fe7e")
READ = bytes.fromhex("7e000300fc7e")
WAKE = bytes.fromhex("ff7e007d3100ee7e")  # the first byte switches a sleeping sensor's port on
# While no value comes, as after a loss of power. There are enough reads for their replies to be decoded in between.
_ROUND = (START, READ, READ, READ, READ, WAKE)
_STARTED = b"\0\0\0\0"  # the reply to START, unless it was running already
_READ_COMMAND = 3
_HARDWARE_FAULT = 0x80  # a bit of the state
_SAMPLES_TO_SETTLE = 30  # its longest start-up time, at one sample a second
_WARMING_UP = tuple(Flag.of(Cause.WARM_UP, field) for field in MASSES if field.endswith("_raw"))

_DELIMITER = b"\x7e"
_ESCAPED = re.compile(rb"\x7d(.)", re.DOTALL)
_HEAD_SIZE = 4
_LONGEST_FRAME = 1 + 2 * (_HEAD_SIZE + _LAYOUT.size + 1)  # with every byte escaped


def _size(ahead: bytes) -> int | None:
    """A frame is taken without its closing delimiter, which after a lost byte is the next one's opening."""
    end = ahead.find(_DELIMITER, 1, _LONGEST_FRAME + 1)
    if end >= 0:
        return end
    return 0 if len(ahead) > _LONGEST_FRAME else None


def _unescaped(frame: bytes) -> bytes:
    return _ESCAPED.sub(lambda match: bytes([match[1][0] ^ 0x20]), frame[1:])


def _is_sound(frame: bytes) -> bool:
    reply = _unescaped(frame)
    data_size = len(reply) - _HEAD_SIZE - 1
    return data_size >= 0 and reply[_HEAD_SIZE - 1] == data_size and sum(reply) & 0xFF == 0xFF


FRAMING = Framing(start=_DELIMITER + b"\0", size=_size, is_sound=_is_sound)


class Sps30Decoder(FrameDecoder):
    def __init__(self, keys: KeyMap) -> None:
        super().__init__(FRAMING, dict.fromkeys(FIELDS_SENT, 1), keys)
        self.pm_sensor = PmSensor.SPS30
        self._to_send: list[bytes] = []
        self._unsettled = 0  # samples still to come before it has settled

    def commands(self) -> Iterator[bytes]:
        self._to_send = []
        while True:
            self._to_send = self._to_send or list(_ROUND)
            yield self._to_send.pop(0)

    def _decode(self, frame: bytes) -> Sample | None:
        reply = _unescaped(frame)[:-1]
        _, command, state, _ = reply[:_HEAD_SIZE]
        data = reply[_HEAD_SIZE:]
        if reply == _STARTED:
            self._unsettled = _SAMPLES_TO_SETTLE
        if command != _READ_COMMAND or not data:  # no data means no new value yet
            return None
        if len(data) != _LAYOUT.size:
            self._to_send = [STOP]
            self.refuse("another program has set it to whole numbers, so it is restarted", frame)
            return None
        self._to_send = list(_ROUND[1:])
        numbers = _LAYOUT.unpack(data)
        if state & _HARDWARE_FAULT or not math.isfinite(sum(numbers)):
            self.refuse("it reports a fault of its fan or laser; power-cycle it, and replace it if that stays", frame)
            return None
        flags = _WARMING_UP if self._unsettled else ()
        self._unsettled = max(self._unsettled - 1, 0)
        return self._sample(numbers, flags)
