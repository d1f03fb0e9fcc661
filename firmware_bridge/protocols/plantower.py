"""Plantower frames: `42 4D`, a length word, data words and a checksum, all big-endian."""

import struct
from collections.abc import Iterator

from firmware_bridge.flags import Cause, Flag
from firmware_bridge.protocols.decoder import Sample
from firmware_bridge.protocols.formats import MASSES, PLANTOWER_MODELS
from firmware_bridge.protocols.frames import FrameDecoder, Framing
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


def _size(ahead: bytes) -> int | None:
    if len(ahead) < _HEAD_SIZE:
        return None
    size = _HEAD_SIZE + int.from_bytes(ahead[len(START) : _HEAD_SIZE])
    return size if size == REPLY_SIZE or size in MODEL_OF_SIZE else 0


def _is_sound(frame: bytes) -> bool:
    return sum(frame[:-_CHECKSUM_SIZE]) == int.from_bytes(frame[-_CHECKSUM_SIZE:])


FRAMING = Framing(START, _size, _is_sound)


def model_heard(data: bytes) -> str | None:
    """Name a model that would send the frames in `data`. All 32-byte ones look alike."""
    for frame in FRAMING.frames(data):
        if len(frame) in MODEL_OF_SIZE:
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


class PlantowerDecoder(FrameDecoder):
    def __init__(self, model: str, keys: KeyMap) -> None:
        words = PLANTOWER_MODELS[model]
        super().__init__(FRAMING, {word: _counts_a_unit(word) for word in words if word}, keys)
        self.pm_sensor = PmSensor.PLANTOWER
        self._model = model
        self._size = _HEAD_SIZE + 2 * len(words) + _CHECKSUM_SIZE
        self._layout = struct.Struct(f">{_HEAD_SIZE}x" + "".join(map(_struct_code, words)))
        self._has_counts = "count_0_3um" in words

    def commands(self) -> Iterator[bytes]:
        yield WAKE_AND_STREAM

    def _decode(self, frame: bytes) -> Sample | None:
        if len(frame) != self._size:
            if len(frame) != REPLY_SIZE:
                self.refuse(f"a {self._model} sends frames of {self._size} bytes, not {len(frame)}", frame)
            return None
        words = self._layout.unpack_from(frame)
        # Mass without particles is how it wakes up. Zeros throughout are clean air.
        waking = self._has_counts and not words[len(MASSES)] and any(words[: len(MASSES)])
        return self._sample(words, _WARMING_UP if waking else ())
