import csv
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.protocols import plantower
from firmware_bridge.protocols.formats import JSON_FORMATS, MASSES, PLANTOWER_MODELS, JsonFormat
from firmware_bridge.protocols.json_lines import LONGEST_LINE, JsonDecoder
from firmware_bridge.protocols.keys import KeyMap

cuts = st.lists(st.integers(0, 700), max_size=30)


def frames(model):
    return plantower.PlantowerDecoder(model, KeyMap(JsonFormat(passes_others=True)))


def lines(format="json", **settings):
    return JsonDecoder(KeyMap(JSON_FORMATS[format], **settings))


def decoded(decoder, data, at=()):
    edges = [0, *sorted(at), len(data) + 1000]
    samples = [sample for start, end in zip(edges, edges[1:]) for sample in decoder.feed(data[start:end])]  # noqa: B905, RUF007
    return [dict(zip(fields, values, strict=True)) for fields, values, _ in samples]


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
def test_captured_frames_in_any_chunking(shared, model, index, expected):
    with (shared / "data/frames/plantower.csv").open() as file:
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


@given(
    st.lists(
        st.tuples(st.floats(0, 999), st.sampled_from([b"\n", b"\r\n", b"\r", b"\n\n", b"\nboot v1.2\n", b'\n{"cut\n'])),
        max_size=15,
    ),
    cuts,
)
def test_lines_in_any_chunking(parts, at):
    data = b"".join(json.dumps({"pm25_cf1": value}).encode() + end for value, end in parts)
    assert decoded(lines(), data, at) == [{"pm25_cf1": value} for value, _ in parts]


@pytest.mark.parametrize(
    ("line", "fields", "refused"),
    [
        (b'{"PM25_CF1": 3, "Temp_C": "18.5", "id": "0042"}', {"pm25_cf1": 3, "temp_c": 18.5}, 0),
        (b'\0> {"pm25_cf1": 3}', {"pm25_cf1": 3}, 0),
        (b'{"pm25_cf1": 3, "temp_c": null}', {"pm25_cf1": 3}, 0),
        (b'{"pm2.5": 3, "time": 9, "lat": 51.5, "gps": {"lon": 0.1}}', {"pm25_raw": 3, "sent_time": 9}, 0),
        *(
            (b'{"pm25_cf1": 3, "temp_c": %s}' % bad, {"pm25_cf1": 3}, 1)
            for bad in (b"NaN", b"nan", b"-inf", b"1e999", b"9" * 400, b"true", b'"1,5"', b'"nan"')
        ),
        (b"[1, 2]", None, 1),
        (b"{}", None, 1),
        (b'{"a": 1' + b" " * LONGEST_LINE + b"}", None, 1),
        (b'{"a":' * 9 + b"1" + b"}" * 9, None, 1),
        (b'{"a":' * 2000 + b"1" + b"}" * 2000, None, 1),
        (json.dumps({"a": list(range(300))}).encode(), None, 1),
    ],
    ids=lambda value: str(value)[:40],
)
def test_awkward_lines(line, fields, refused):
    decoder = lines()
    assert decoded(decoder, line + b"\n") == ([fields] if fields else [])
    assert decoder.refused == refused


def test_an_endless_line_is_dropped_to_its_end():
    decoder = lines()
    data = b"x" * 100_000 + b'{"pm25_cf1": 1}\n{"pm25_cf1": 2}\n'
    assert decoded(decoder, data, range(0, 100_001, 1000)) == [{"pm25_cf1": 2}]
    assert decoder.refused == 1


def test_own_keys_win_and_are_scaled():
    decoder = lines(
        keys={"no2_we_mv": "adc.0", "temp_c": "T"}, scale={"no2_we_mv": 1000, "rh_pct": 0.5}, offset={"temp_c": -273}
    )
    line = b'{"adc": [0.25, 7], "t": 293, "temp_c": 55, "rh_pct": 100}\n'
    assert decoded(decoder, line) == [{"no2_we_mv": 250, "adc_1": 7, "temp_c": 20, "rh_pct": 50}]


@pytest.mark.parametrize(
    ("format", "message", "fields"),
    [
        (
            "airgradient",
            {
                "pm02": 9,
                "pm02Standard": 10,
                "pm02Compensated": 5,
                "atmp": 20,
                "atmpCompensated": 18,
                "rco2": 450,
                "wifi": -50,
            },
            {"pm25_atm": 9, "pm25_cf1": 10, "temp_c": 20, "co2_ppm": 450},
        ),
        (
            "airgradient",
            {"pm02": 9, "channels": {"1": {"pm02": 8}, "2": {"pm02": 10}}},
            {"pm25_atm": 8, "pm25_atm_b": 10},
        ),
        (
            "tasmota",
            {
                "Time": "2027-01-02T07:00:00",
                "PMS5003": {"CF2.5": 10, "PM2.5": 9, "Temperature": 68, "Humidity": 40},
                "TempUnit": "F",
            },
            {"pm25_cf1": 10, "pm25_atm": 9, "temp_c": 20, "rh_pct": 40},
        ),
        (
            "airrohr",
            {
                "sensordatavalues": [
                    {"value_type": k, "value": v}
                    for k, v in {"PMS_P1": "12.5", "PMS_P2": "9", "BME280_pressure": "101300", "signal": "-60"}.items()
                ]
            },
            {"pm10_atm": 12.5, "pm25_atm": 9, "pressure_hpa": 1013},
        ),
        (
            "purpleair",
            {
                "lat": 38.0,
                "lon": -78.5,
                "ssid": "home",
                "pm2_5_cf_1": 10,
                "pm2_5_cf_1_b": 11,
                "current_temp_f": 68,
                "current_humidity": 40,
            },
            {"pm25_cf1": 10, "pm25_cf1_b": 11, "temp_c": 20, "rh_pct": 40},
        ),
    ],
)
def test_ready_formats(format, message, fields):
    assert decoded(lines(format), json.dumps(message).encode() + b"\n") == [pytest.approx(fields)]
