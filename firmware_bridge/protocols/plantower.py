"""Plantower frames: `42 4D`, a length word, data words and a checksum, all big-endian.

After anything that is not a whole frame the search goes on from the next byte, so no good frame is lost to a bad one.
"""

import struct
from collections.abc import Iterator

from firmware_bridge.flags import Cause, Flag
from firmware_bridge.protocols.decoder import Decoder, Sample
from firmware_bridge.protocols.formats import MASSES, PLANTOWER_MODELS
from firmware_bridge.protocols.keys import KeyMap
from firmware_bridge.sensors import PmSensor

START = b"\x42\x4d"
WAKE_AND_STREAM = bytes.fromhex("424de400010174424de100010171")  # another program may have left it asleep or passive
REPLY_SIZE = 8  # of the answer to a command
_HEAD_SIZE = 4  # the start and the length word
_CHECKSUM_SIZE = 2
MODEL_OF_SIZE = {24: "pms3003", 32: "pms5003", 40: "pms5003st"}
_IN_TENTHS = ("temp_c", "rh_pct")
_WARMING_UP = tuple(Flag.of(Cause.WARM_UP, field) for field in MASSES)


def scan(data: bytes) -> Iterator[tuple[int, bytes | None]]:
    """Yield each start in `data` with its frame, which is empty if damaged and None if not all here yet."""
    start = data.find(START)
    while start >= 0:
        size = _HEAD_SIZE + int.from_bytes(data[start + len(START) : start + _HEAD_SIZE])
        frame = data[start : start + size]
        is_known_size = size == REPLY_SIZE or size in MODEL_OF_SIZE
        if len(frame) < _HEAD_SIZE or (is_known_size and len(frame) < size):
            yield start, None
            return
        if is_known_size and sum(frame[:-_CHECKSUM_SIZE]) == int.from_bytes(frame[-_CHECKSUM_SIZE:]):
            yield start, frame
            start = data.find(START, start + size)
        else:
            yield start, b""
            start = data.find(START, start + 1)


def model_heard(data: bytes) -> str | None:
    """Name a model that would send the frames in `data`. All 32-byte ones look alike."""
    for _, frame in scan(data):
        if frame and len(frame) in MODEL_OF_SIZE:
            return MODEL_OF_SIZE[len(frame)]
    return None


def encode(model: str, values: dict[str, float]) -> bytes:
    """Make the frame that a sensor would send, for simulated nodes."""
    words = []
    for field in PLANTOWER_MODELS[model]:
        value = values.get(field, 0) * _counts_a_unit(field) if field else 0
        words.append(round(value) & 0xFFFF)
    length = 2 * len(words) + _CHECKSUM_SIZE
    body = START + struct.pack(f">{len(words) + 1}H", length, *words)
    return body + sum(body).to_bytes(_CHECKSUM_SIZE)


def _counts_a_unit(field: str) -> int:
    return 10 if field in _IN_TENTHS else 1


def _struct_code(field: str | None) -> str:
    if field is None:
        return "2x"
    return "h" if field == "temp_c" else "H"  # only a temperature has a sign


class PlantowerDecoder(Decoder):
    def __init__(self, model: str, keys: KeyMap) -> None:
        super().__init__()
        words = PLANTOWER_MODELS[model]
        fields = tuple(word for word in words if word)
        self.pm_sensor = PmSensor.PLANTOWER
        self._model = model
        self._size = _HEAD_SIZE + 2 * len(words) + _CHECKSUM_SIZE
        self._layout = struct.Struct(f">{_HEAD_SIZE}x" + "".join(map(_struct_code, words)))
        self._plan = keys.plan(fields)
        # Plain tuples, because they are unpacked for every word of every frame.
        self._terms = [
            (reading.position, _counts_a_unit(fields[reading.position]), reading.scale, reading.offset)
            for reading in self._plan.readings
        ]
        self._has_counts = "count_0_3um" in fields

    def feed(self, data: bytes) -> list[Sample]:
        data = self._pending + data
        self._pending = b""
        used = 0
        samples: list[Sample] = []
        for start, frame in scan(data):
            if frame is None:
                self._pending = data[start:]
                return samples
            used = start + len(frame)
            if len(frame) == self._size:
                samples.append(self._sample(frame))
            elif not frame:
                self.refuse("a frame is damaged", data[start:])
            elif len(frame) != REPLY_SIZE:
                self.refuse(f"a {self._model} sends frames of {self._size} bytes, not {len(frame)}", frame)
        if len(data) > used and data.endswith(START[:1]):  # this may be the first half of a start
            self._pending = START[:1]
        return samples

    def _sample(self, frame: bytes) -> Sample:
        words = self._layout.unpack_from(frame)
        values = [words[position] / divisor * scale + offset for position, divisor, scale, offset in self._terms]
        # Mass without particles is how it wakes up. Zeros throughout are clean air.
        waking = self._has_counts and not words[len(MASSES)] and any(words[: len(MASSES)])
        return self._plan.fields, values, _WARMING_UP if waking else ()
