import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.protocols.formats import JSON_FORMATS
from firmware_bridge.protocols.json_lines import LONGEST_LINE, JsonDecoder
from firmware_bridge.protocols.keys import KeyMap
from tests.support.decoding import cuts, decoded


def lines(format="json", **settings):
    return JsonDecoder(KeyMap(JSON_FORMATS[format], **settings))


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
            {"pm25_cf1": 10, "pm25_cf1_b": 11, "temp_c": 20, "rh_pct": 40, "rh_ambient_pct": 50},
        ),
    ],
)
def test_ready_formats(format, message, fields):
    assert decoded(lines(format), json.dumps(message).encode() + b"\n") == [pytest.approx(fields)]
