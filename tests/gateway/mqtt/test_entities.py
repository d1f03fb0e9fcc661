"""The entities' templates, under Jinja. scripts/consumers_check.sh tries them in a real Home Assistant."""

import json

import jinja2
import pytest

from gateway.mqtt.home_assistant.devices import FEEDS, AnnouncedDevice, DeviceKey
from gateway.mqtt.home_assistant.entities import parts_shown

READING = {
    "samples": 26,
    "pm25": {"value": 11.4, "low": 1.8, "high": 21.0, "by": "black", "drift": "ok", "basis": "stock"},
    "pm10": {"value": 24.0},
    "index": {
        "us_aqi_instant": 55,
        "us_aqi_instant_pollutant": "pm25",
        "us_aqi_nowcast": None,
        "european_name": "fair",
    },
    "raw": {"pm1_cf1": 15, "pm1_atm": 13.04, "pm25_cf1": 21, "pm25_atm": 20.26, "rh_pct": 61.4131, "co2_ppm": 612.7},
    "flags": [],
}
HEALTH = {"clock_synchronised": True, "backlog": 3, "lost": 0, "store": {"state": "ok", "mb": 1.25}}


def components(node, parts):
    device = AnnouncedDevice(DeviceKey("homeassistant", "roof", node), frozenset(parts))
    return json.loads(device.config(300))["components"]


def shown(payload, node="kitchen", parts=None):
    return {
        key: jinja2.Template(part["value_template"], undefined=jinja2.StrictUndefined).render(value_json=payload)
        for key, part in components(node, parts or parts_shown(READING)).items()
    }


def test_a_reading_s_entities():
    expected = {"pm25": "11.4", "pm10": "24.0", "pm1_raw": "13.0", "pm25_raw": "20.3", "rh_pct": "61.4"}
    expected |= {"co2_ppm": "613", "us_aqi_instant": "55", "us_aqi_nowcast": "None", "category": "Moderate"}
    expected |= {"pollutant": "PM2.5", "fault": "OFF", "pm25_drift": "OFF", "flags": "none"}
    assert shown(READING).items() >= expected.items()


def test_what_a_reading_lacks_is_unknown():
    states = shown({"raw": {}, "flags": ["fault_silent:pm25"], "samples": 1})
    assert {states[key] for key in ("pm25", "pm1_raw", "rh_pct", "category", "pollutant", "us_aqi_instant")} == {"None"}
    assert states["fault"] == "ON"


@pytest.mark.parametrize(
    ("aqi", "words"),
    [(0, "Good"), (50, "Good"), (51, "Moderate"), (200, "Unhealthy"), (300, "Very unhealthy"), (900, "Hazardous")],
)
def test_the_category_in_words(aqi, words):
    assert shown(READING | {"index": {"us_aqi_instant": aqi}})["category"] == words


@pytest.mark.parametrize(("cause", "problem"), [("beyond_calibration", "OFF"), ("neighbours", "ON")])
def test_smoke_is_no_problem_of_the_sensor(cause, problem):
    assert shown(READING | {"pm25": {"drift": "drifted", "cause": cause}})["pm25_drift"] == problem


def test_the_first_release_s_entities_keep_their_ids_and_names():
    names = {"pm25": "PM2.5", "pm25_drift": "PM2.5 drift", "pm25_low": "PM2.5 interval low", "pm25_by": "PM2.5 model"}
    names |= {"pm25_high": "PM2.5 interval high", "pm25_basis": "PM2.5 calibration", "european": "European index"}
    names |= {"us_aqi_nowcast": "US AQI (NowCast)", "us_aqi_instant": "US AQI (instant)", "rh_pct": "Humidity"}
    names |= {"co2_ppm": "CO₂", "fault": "Sensor fault", "flags": "Flags", "samples": "Samples"}
    found = {part["unique_id"]: part["name"] for part in components("kitchen", parts_shown(READING)).values()}
    assert found.items() >= {f"aqgate_roof__kitchen_{key}": name for key, name in names.items()}.items()


def test_the_gateway_s_entities():
    def of(**changes):
        return shown(HEALTH | changes, "", {FEEDS})

    well = {"store_problem": "OFF", "backlog": "3", "clock_problem": "OFF", "feed_problem": "OFF", "feeds": "ok"}
    assert of(feeds={"city": None}).items() >= well.items()
    assert of(clock_synchronised=False)["clock_problem"] == "ON"
    assert of(store={"state": "memory", "mb": 1})["store_problem"] == "ON"
    assert of(feeds={"city": "HTTP 401"}).items() >= {"feed_problem": "ON", "feeds": "city: HTTP 401"}.items()
    silent = {"is_problem": True, "message": "city is silent"}
    assert of(repair=[silent, silent]).items() >= {"feed_problem": "ON", "feeds": "city is silent"}.items()
