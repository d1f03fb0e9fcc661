import csv
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.protocols import plantower
from firmware_bridge.protocols.formats import MASSES, PLANTOWER_MODELS, JsonFormat
from firmware_bridge.protocols.keys import KeyMap
from tests.support.decoding import cuts, decoded


def frames(model):
    return plantower.PlantowerDecoder(model, KeyMap(JsonFormat(passes_others=True)))


def frame_of(*words):
    body = b"BM" + struct.pack(f">{len(words) + 1}H", 2 * len(words) + 2, *words)
    return body + struct.pack(">H", sum(body))


@pytest.mark.parametrize(
    ("model", "index", "expected"),
    [
        ("PMS3003", 4, dict.fromkeys(MASSES, 1)),
        ("PMSx003", 0, {"pm1_cf1": 0, "pm25_cf1": 8, "pm25_atm": 8, "count_0_3um": 210, "count_2_5um": 30}),
        ("PMS5003T", 0, {"pm25_cf1": 39, "pm25_atm": 35, "pm10_atm": 41, "temp_c": 21.2, "rh_pct": 22.4}),
    ],
)
def test_captured_frames_in_any_chunking(public_data, model, index, expected):
    with (public_data / "frames/plantower.csv").open() as file:
        data = b"".join(bytes.fromhex(row["hex"]) for row in csv.DictReader(file) if row["model"] == model)
    whole = decoded(frames(model.lower()), data)
    assert len(whole) == 10
    assert whole[index].items() >= expected.items()
    for size in range(1, 70):
        assert decoded(frames(model.lower()), data, range(0, len(data), size)) == whole


def test_the_models_with_formaldehyde_and_frost():
    counts = (600, 50, 40, 30, 20, 10)
    (st_model,) = decoded(frames("pms5003st"), frame_of(1, 2, 3, 4, 5, 6, *counts, 17, 0xFFFF - 54, 805, 0, 0))
    assert st_model.items() >= {"count_10um": 10, "hcho_ugm3": 17, "temp_c": -5.5, "rh_pct": 80.5}.items()
    assert decoded(frames("pms5003s"), frame_of(1, 2, 3, 4, 5, 6, *counts, 17))[0]["hcho_ugm3"] == 17


@given(
    st.sampled_from(sorted(PLANTOWER_MODELS)),
    st.lists(
        st.tuples(
            st.sampled_from([b"", b"B", b"BM", b"BM\0", b"BM\0\x1c\1", b"BM\0\4\xe1\0\1\x74"]) | st.binary(max_size=9),
            st.integers(0, 3000),
        ),
        max_size=12,
    ),
    cuts,
)
def test_no_frame_is_lost_to_noise_before_it(model, parts, at):
    data = b"".join(noise + plantower.encode(model, {"pm25_cf1": value}) for noise, value in parts) + bytes(40)
    assert [sample["pm25_cf1"] for sample in decoded(frames(model), data, at)] == [value for _, value in parts]


def test_a_damaged_frame_and_another_model_s_are_counted():
    decoder, good = frames("pms5003"), plantower.encode("pms5003", {"pm25_cf1": 7})
    assert len(decoded(decoder, good[:9] + b"\xff" + good[10:] + plantower.encode("pms3003", {}) + good)) == 1
    assert decoder.refused == 2


def test_waking_is_flagged_and_clean_air_is_not():
    waking, clean = frames("pms5003").feed(
        plantower.encode("pms5003", {"pm25_cf1": 5}) + plantower.encode("pms5003", {})
    )
    assert "warm_up:pm25_cf1" in waking[2]
    assert not clean[2]


IN_ORDER = {"pm1_cf1": 1, "pm25_cf1": 2, "pm10_cf1": 3, "pm1_atm": 4, "pm25_atm": 5, "pm10_atm": 6}
SMALL_COUNTS = {"count_0_3um": 7, "count_0_5um": 8, "count_1um": 9, "count_2_5um": 10}


@pytest.mark.parametrize(
    ("model", "words", "expected"),
    [
        ("pms3003", 9, IN_ORDER),
        ("pms5003", 13, IN_ORDER | SMALL_COUNTS | {"count_5um": 11, "count_10um": 12}),
        ("pms5003t", 13, IN_ORDER | SMALL_COUNTS | {"temp_c": 1.1, "rh_pct": 1.2}),
    ],
)
def test_each_word_goes_to_its_field_whole_or_byte_by_byte(model, words, expected):
    data = frame_of(*range(1, words + 1)) * 2
    assert decoded(frames(model), data) == [expected, expected]
    assert decoded(frames(model), data, range(len(data))) == [expected, expected]
