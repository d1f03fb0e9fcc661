"""Plantower frames: `42 4D`, a length word, data words and a checksum, all big-endian.

After anything that is not a whole frame the search goes on from the next byte, so no good frame is lost to a bad one.
"""

import struct
from collections.abc import Iterator

from firmware_bridge.flags import Cause, Flag
from firmware_bridge.protocols.decoder import Decoder, Sample
from firmware_bridge.protocols.formats import MASSES, PLANTOWER_MODELS
from firmware_bridge.protocols.keys import KeyMap

START = b"\x42\x4d"
WAKE_AND_STREAM = bytes.fromhex("424de400010174424de100010171")  # another program may have left it asleep or passive
REPLY_SIZE = 8
MODEL_OF_SIZE = {24: "pms3003", 32: "pms5003", 40: "pms5003st"}
_TENTHS = ("temp_c", "rh_pct")
_WARMING_UP = tuple(Flag.of(Cause.WARM_UP, field) for field in MASSES)


def scan(data: bytes) -> Iterator[tuple[int, bytes | None]]:
    """Each start in `data` with its frame: empty if that is damaged, None if it is not all here yet."""
    start = data.find(START)
    while start >= 0:
        size = 4 + int.from_bytes(data[start + 2 : start + 4])
        frame = data[start : start + size]
        possible = size == REPLY_SIZE or size in MODEL_OF_SIZE
        if len(frame) < 4 or (possible and len(frame) < size):
            yield start, None
            return
        sound = possible and sum(frame[:-2]) == int.from_bytes(frame[-2:])
        yield start, frame if sound else b""
        start = data.find(START, start + (size if sound else 1))


def model_heard(data: bytes) -> str | None:
    """A model that would send the frames in `data`. All 32-byte ones look alike."""
    return next((MODEL_OF_SIZE[len(frame)] for _, frame in scan(data) if frame and len(frame) != REPLY_SIZE), None)


def encode(model: str, values: dict[str, float]) -> bytes:
    """The frame that a sensor would send, for simulated nodes."""
    fields = PLANTOWER_MODELS[model]
    words = [round(values.get(field or "", 0) * (10 if field in _TENTHS else 1)) & 0xFFFF for field in fields]
    body = START + struct.pack(f">{len(words) + 1}H", 2 * len(words) + 2, *words)
    return body + sum(body).to_bytes(2)


class PlantowerDecoder(Decoder):
    def __init__(self, model: str, keys: KeyMap) -> None:
        super().__init__()
        words = PLANTOWER_MODELS[model]
        self._model, self._size = model, 2 * len(words) + 6
        self._layout = struct.Struct(
            ">4x" + "".join("2x" if not word else "h" if word == "temp_c" else "H" for word in words)
        )
        named = tuple(word for word in words if word)
        self._plan = keys.plan(named)
        self._terms = [
            (pick.position, 10 if named[pick.position] in _TENTHS else 1, pick.scale, pick.offset)
            for pick in self._plan.picks
        ]
        self._has_counts = "count_0_3um" in named

    def feed(self, data: bytes) -> list[Sample]:
        data, self._pending, used = self._pending + data, b"", 0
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
        if len(data) > used and data.endswith(START[:1]):
            self._pending = START[:1]
        return samples

    def _sample(self, frame: bytes) -> Sample:
        words = self._layout.unpack_from(frame)
        values = [words[position] / divisor * scale + offset for position, divisor, scale, offset in self._terms]
        # Mass without particles is how it wakes up. Zeros throughout are clean air.
        waking = self._has_counts and not words[len(MASSES)] and any(words[: len(MASSES)])
        return self._plan.fields, values, _WARMING_UP if waking else ()
