"""What `latest` adds to a reading."""

import json
from copy import deepcopy

import pytest

from firmware_bridge.times import MINUTE, format_time
from gateway.daemon.latest import LatestReadings, stored_latest
from gateway.store import queries
from gateway.store.store import NewMessage, Store

NOTHING = {"value": None, "basis": None}
WEATHER = {"temp_c": 18.0}


def reading(minute, pm25=None, raw=WEATHER, flags=(), **more):
    made = {"time": format_time(minute * MINUTE), "node": "a", "seconds": 60, "raw": dict(raw), "flags": list(flags)}
    if pm25 is None:
        return made | {"pm25": NOTHING, "flags": [*flags, "no_input:pm25"]} | more
    made["raw"]["pm25_atm"] = 2 * pm25
    return made | {"pm25": {"value": pm25, "basis": "stock"}, "index": {"us_aqi_instant": 99}} | more


def latest_of(readings):
    """By minute."""
    latest = LatestReadings()
    found = {}
    for minute, each in readings.items():
        before = deepcopy(each)
        latest.add(each, minute * MINUTE)
        assert each == before
        found[minute] = json.loads(latest.payload("a", json.dumps(each)))
    return found


def with_pm_at(minutes, until):
    return latest_of({minute: reading(minute, 10 + minute if minute in minutes else None) for minute in range(until)})


def test_a_slow_value_is_carried_with_its_own_time():
    found = with_pm_at({0, 5, 10}, until=15)
    assert [each["pm25"]["value"] for each in found.values()] == [10] * 5 + [15] * 5 + [20] * 5
    own_time = format_time(5 * MINUTE)
    assert found[5] == reading(5, 15)
    assert found[9] == reading(9, 15) | {
        "pm25": {"value": 15, "basis": "stock", "time": own_time},
        "index": {"us_aqi_instant": 99, "time": own_time},
        "raw_times": {"pm25_atm": own_time},
    }


@pytest.mark.parametrize("interval", [1, 2, 5, 15])
def test_after_two_intervals_the_sensor_is_silent(interval):
    last = 3 * interval
    found = with_pm_at(range(0, last + 1, interval), until=last + 3 * interval)
    assert all(found[minute]["pm25"]["value"] for minute in range(interval, last + 2 * interval))
    assert not any("fault_silent:pm25" in found[minute]["flags"] for minute in range(last + 2 * interval))
    dead = last + 2 * interval
    assert found[dead] == reading(dead) | {"flags": ["no_input:pm25", "fault_silent:pm25"]}


def test_neither_an_outage_nor_a_message_across_two_windows_sets_the_interval():
    assert with_pm_at({*range(8), 20}, until=23)[22]["pm25"]["value"] is None
    found = with_pm_at({0, 1, 5, 6, 10, 11, 15, 16}, until=20)
    assert all(found[minute]["pm25"]["value"] for minute in range(5, 20))


def test_a_sensor_that_has_not_spoken_since_the_start_is_silent_only_after_the_slowest_pace():
    found = with_pm_at(set(), until=21)
    assert [minute for minute, each in found.items() if "fault_silent:pm25" in each["flags"]] == [20]


def test_a_carried_value_keeps_its_flags():
    found = latest_of({0: reading(0, 900, flags=["saturated:pm25_atm", "fog", "partial"]), 1: reading(1)})
    assert set(found[1]["flags"]) == {"saturated:pm25_atm", "fog"}


@pytest.mark.parametrize(("flags", "aqi", "pollutant"), [([], 151, "pm25"), (["fault_stuck:pm25_atm"], 20, "no2")])
def test_a_valid_carried_value_counts_in_the_index(flags, aqi, pollutant):
    of_no2 = {"us_aqi_instant": 20, "us_aqi_instant_pollutant": "no2"}
    found = latest_of({0: reading(0, 55.5, flags=flags), 1: reading(1, index=of_no2)})
    assert found[1]["index"] == {"us_aqi_instant": aqi, "us_aqi_instant_pollutant": pollutant}


def test_slow_weather_is_carried_too():
    found = latest_of({0: reading(0, 10), 1: reading(1, 11, raw={})})
    assert (found[1]["raw"]["temp_c"], found[1]["raw_times"]) == (18, {"temp_c": format_time(0)})


def test_nothing_is_carried_across_a_step_back_of_the_clock():
    assert latest_of({50: reading(50, 10), 51: reading(51, 10), 3: reading(3)})[3] == reading(3)


def test_what_the_store_changed_is_kept():
    latest = LatestReadings()
    latest.add(reading(0, 10, flags=["clock_unsynchronised"]), 0, silent_ports=["bme"])
    sent = json.loads(latest.payload("a", json.dumps(reading(7, 10, flags=["clock_restamped"]))))
    assert sent == reading(7, 10, flags=["fault_silent:bme", "clock_restamped"])


def test_the_store_gives_the_same_latest(tmp_path):
    store = Store(tmp_path, 10**8)
    for minute in range(8):
        store.record(
            [NewMessage("a", "reading", minute * MINUTE, reading(minute, None if minute % 5 else 10 + minute))], {}
        )
    store.close()
    with queries.opened(tmp_path) as database:
        assert stored_latest(database) == {"a": with_pm_at({0, 5}, until=8)[7]}
