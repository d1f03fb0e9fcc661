"""Messages as well-known firmwares send them, through a port."""

import json
from statistics import mean

import pytest

from firmware_bridge.transports.port import Port
from gateway.config.environment import parse_settings
from gateway.config.nodes import port_spec
from tests.support import cases


class Node:
    def __init__(self, format, *messages, **settings):
        settings = {"URL": "serial:///never/opened", "FORMAT": format, **settings}
        parsed = parse_settings({f"AQGATE_NODES__A__{name}": value for name, value in settings.items()})
        self.samples = []
        self.port = Port(port_spec(parsed, "a"), self.samples.extend)
        for message in messages:
            self.port.received(message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n")

    @property
    def means(self):
        values = {}
        for fields, numbers, _ in self.samples:
            for field, number in zip(fields, numbers, strict=True):
                values.setdefault(field, []).append(number)
        return {field: mean(numbers) for field, numbers in values.items()}

    @property
    def flags(self):
        return {flag for _, _, flags in self.samples for flag in flags}


def airrohr(**values):
    return {"sensordatavalues": [{"value_type": key, "value": str(value)} for key, value in values.items()]}


@pytest.mark.parametrize("name", cases.MESSAGES)
def test_cases(name):
    case = cases.MESSAGES[name]
    data = (cases.FOLDER / name).read_bytes()
    messages = [data + b"\n"]
    if case["format"] == "esphome":
        messages = [{topic.split("/")[2]: float(value)} for topic, value in map(str.split, data.decode().splitlines())]
    node = Node(case["format"], *messages)
    cases.assert_holds(node.means, case["fields"])
    assert node.port.is_understood


@pytest.mark.parametrize(
    ("format", "message", "fields", "sensor"),
    [
        ("tasmota", {"StatusSNS": {"SDS0X1": {"PM2.5": 4}}}, {"pm25_raw": 4}, "sds011"),
        ("tasmota", {"VINDRIKTNING": {"PM2.5": 4}, "ESP32": {"Temperature": 51}}, {"pm25_raw": 4}, None),
        (
            "tasmota",
            {
                "PMS5003T": {"CF1": 1, "CF10": 6, "PM2.5": 4, "PB0.3": 700, "Temperature": 25, "Humidity": 40},
                "DS18B20": {"Id": "0123", "Temperature": 3},
                "BME280": {"Temperature": 21, "Humidity": 50, "DewPoint": 9, "Pressure": 750, "SeaPressure": 760},
                "PressureUnit": "mmHg",
            },
            {"pm1_cf1": 1, "pm10_cf1": 6, "pm25_atm": 4, "count_0_3um": 700}
            | {"temp_c": 21, "rh_pct": 50, "pressure_hpa": 999.915},
            "plantower",
        ),
        ("airrohr", airrohr(SPS30_P2=4, SPS30_N25=90, HECA_temperature=35), {"pm25_raw": 4}, "sps30"),
        ("airrohr", airrohr(NPM_P2=4, temperature=-1, humidity=-1), {"pm25_raw": 4, "temp_c": -1}, None),
        ("airrohr", airrohr(HPM_P1=4, HPM_P2=10), {"pm25_raw": 4, "pm10_raw": 10}, None),
        ("airgradient", {"pm02Compensated": 4, "atmp": -1}, {"pm25_raw": 4, "temp_c": -1}, "corrected"),
        (
            "purpleair",
            {"pm2_5_atm": 4, "pm2.5_aqi": 17, "current_humidity_680": 30, "current_humidity": 78},
            {"pm25_atm": 4, "rh_pct": 78, "rh_ambient_pct": 97.5},
            "plantower",
        ),
        ("json", {"pm10_standard": 1, "pm100_standard": 6}, {"pm1_cf1": 1, "pm10_cf1": 6}, None),
        ("json", {"pm25": "4 ug/m3", "temp": "68 °F"}, {"pm25_raw": 4, "temp_c": 20}, None),
        ("json", {"sps30": {"pm2.5": 4}, "pressure": 99000}, {"pm25_raw": 4, "pressure_hpa": 990}, "sps30"),
        ("json", {"air": {"temperature": {"value": 68, "unit": "F"}}}, {"temp_c": 20}, None),
        ("json", {"all": [{"name": "PM2.5", "value": 0.004, "unit": "mg/m3"}]}, {"pm25_raw": 4}, None),
        (
            "json",
            {"pm25": 4, "temperature": 20, "temperature_unit": "fahrenheit", "linkquality": 90},
            {"pm25_raw": 4, "temp_c": 20, "linkquality": 90},
            None,
        ),
        ("json", b"{'pm25': 4, 'rh': None}\n", {"pm25_raw": 4}, None),
        ("json", b'{\n"pm25": 1,\n{\n "a": {\n  "pm25": 4,\n }\n}\n', {"pm25_raw": 4}, None),
    ],
)
def test_fields_and_the_kind_of_sensor(format, message, fields, sensor):
    node = Node(format, message)
    assert node.means == pytest.approx(fields)
    assert node.port.decoder.pm_sensor == sensor


@pytest.mark.parametrize(
    ("more", "ambient"),
    [({"model": "O-1PST"}, 95.47), ({}, 95.47), ({"model": "I-9PSL"}, 70), ({"rhumCompensated": 91}, 91)],
)
def test_airgradient_gives_ambient_humidity_beside_its_own(more, ambient):
    means = Node("airgradient", {"pm02": 9, "rhum": 70, **more}).means
    assert means == pytest.approx({"pm25_atm": 9, "rh_pct": 70, "rh_ambient_pct": ambient})


@pytest.mark.parametrize(
    ("channels", "living", "dead"),
    [
        ({"1": {"pm02": -1}, "2": {"pm02": 9}}, "pm25_atm_b", "pm25_atm"),
        ({"2": {"pm02": 9}}, "pm25_atm_b", "pm25_atm"),
        ({"1": {"pm02": 9}, "2": {}}, "pm25_atm", "pm25_atm_b"),
    ],
)
def test_a_dead_airgradient_channel_is_flagged(channels, living, dead):
    node = Node("airgradient", {"pm02": 9, "channels": channels})
    assert node.means == {living: 9}
    assert node.flags == {f"fault_channel:{dead}"}


def test_two_sensors_on_their_own_topics_are_not_averaged():
    node = Node("esphome", *[{"temperature": 20}, {"bmp280_temperature": 30}] * 2)
    assert node.means == {"temp_c": 20, "bmp280_temperature": 30}


def test_an_unknown_particle_sensor_is_a_problem_that_its_advice_mends():
    message = {"BME280": {"Temperature": 20}, "GP2Y": {"Dust": 14}}
    port = Node("tasmota", message).port
    assert not port.is_understood
    assert port.diagnosis().endswith("AQGATE_NODES__A__FIELDS__PM25_RAW=GP2Y.Dust")
    mended = Node("tasmota", message, FIELDS__PM25_RAW="GP2Y.Dust")
    assert mended.port.is_understood
    assert mended.means == {"temp_c": 20, "pm25_raw": 14}


def test_what_is_dropped_is_named_with_its_setting():
    port = Node("purpleair", {"pm2_5_atm": 4, "rssi": -60, "lat": 51.5, "ssid": "home"}).port
    assert port.omissions().splitlines()[1:] == ["  left out: AQGATE_NODES__A__FIELDS__RSSI=rssi"]


def test_a_temperature_that_must_be_fahrenheit_is_not_taken_as_celsius():
    node = Node("json", {"pm25": 4, "temperature": 68}, {"pm25": 4, "temperature": 50})
    assert node.means == {"pm25_raw": 4, "temperature": 59}
    assert node.port.omissions().endswith("FIELDS__TEMP_C=temperature:F")
    assert Node("json", {"temperature": 68}, FIELDS__TEMP_C="temperature:F").means == pytest.approx({"temp_c": 20})


def test_a_scale_replaces_the_unit_in_a_mapped_key():
    message = {"out_mg_m3": 0.004}
    assert Node("json", message, FIELDS__PM25_RAW="out_mg_m3").means == {"pm25_raw": 4}
    assert Node("json", message, FIELDS__PM25_RAW="out_mg_m3", SCALE__PM25_RAW="1000").means == {"pm25_raw": 4}
