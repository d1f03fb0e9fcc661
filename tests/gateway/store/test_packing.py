"""Frames hold any payload without loss, and mend a flipped bit."""

import json
import random

from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.times import format_time
from gateway.payloads import encode
from gateway.store import packing
from gateway.store.frames import frames_in
from gateway.store.schema import Message
from tests.support.stores import history

AWKWARD = st.sampled_from(['":12,', 'a":1}', "%s", "100%", "\x01", "\0", "µg", "\\", format_time(0)])
NUMBERS = (
    st.integers(-(10**20), 10**20)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.decimals(-1000, 1000, places=3).map(float)
    | st.sampled_from([0, 0.0, -0.0, 1e-7, 1798890000.0, 10**15 - 1])
)
KEYS = st.sampled_from(["a", "b", "pm25", "0"]) | AWKWARD | st.text(max_size=3)
VALUES = st.recursive(
    st.none() | st.booleans() | NUMBERS | AWKWARD | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
)


def as_messages(entries):
    return [Message(seq, *entry[:3], encode(entry.content)) for seq, entry in enumerate(entries, 1)]


@given(st.lists(st.tuples(st.integers(0, 2**42), st.dictionaries(KEYS, VALUES, max_size=5)), min_size=1, max_size=8))
def test_any_payload_comes_back_byte_for_byte(timed):
    messages = [
        Message(7 * index, "a", "reading", time, encode({"time": format_time(time)} | content))
        for index, (time, content) in enumerate(timed)
    ]
    assert list(packing.messages_in(packing.pack(messages))) == messages


def test_frames_that_are_unpacked_together_keep_their_own_numbers():
    entries = history("abc", 200)
    for entry in entries[100:130:7]:
        entry.content.get("raw", {}).pop("temp_c", None)
    messages = [message for message in as_messages(entries) if message.kind == "reading"]
    table = packing.unpack(packing.pack(messages)).by_time()
    assert table.payloads() == [message.payload for message in messages]
    temperatures = [json.loads(message.payload)["raw"].get("temp_c") for message in messages]
    assert [None if value != value else value for value in table.numbers("raw", "temp_c").tolist()] == temperatures


def test_any_one_flipped_bit_is_mended():
    frames = packing.pack(as_messages(history("ab", 70)))
    data = b"".join(frame.to_bytes() for frame in frames)
    chance = random.Random(1)
    for bit in [*range(0, 8 * 60, 3), *(chance.randrange(8 * len(data)) for _ in range(100))]:
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        found = list(frames_in(bytes(damaged)))
        assert ([frame for frame in found if frame], found.count(None)) == (frames, 1)
