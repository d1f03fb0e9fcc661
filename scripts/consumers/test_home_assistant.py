"""The daemon, on simulated nodes, into a real Home Assistant."""

import json
import os
import re
import signal
import textwrap
import time
from pathlib import Path

import pytest

from firmware_bridge.protocols import plantower
from tests.support.rig import free_port

PM25 = "sensor.kitchen_pm2_5"
FAULT = "binary_sensor.kitchen_sensor_fault"
CLEAN = 10
SMOKE = 300
BIRTH_SECONDS = 90


class HomeAssistant:
    def __init__(self, rig, automations):
        self.rig = rig
        self.folder = rig.folder / "home-assistant"
        self.folder.mkdir()
        (self.folder / "configuration.yaml").write_text("automation: !include automations.yaml\n")
        (self.folder / "automations.yaml").write_text(automations)
        self.log = self.folder / "log"
        self.process = None

    def start(self):
        births = self.rig.payloads("homeassistant/status").count("online")
        (self.folder / "shown.json").unlink(missing_ok=True)
        script = Path(__file__).with_name("run_home_assistant.py")
        command = [os.environ["HOME_ASSISTANT_PYTHON"], "-I", script, self.folder, self.rig.open_port]
        with self.log.open("a") as log:
            self.process = self.rig.spawn(command, stdout=log, stderr=log)

        def is_born():
            assert self.process.poll() is None, self.log.read_text()
            return self.rig.payloads("homeassistant/status").count("online") > births

        self.rig.until(lambda: is_born() and (self.folder / "shown.json").exists(), BIRTH_SECONDS)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def shown(self, what):
        return json.loads((self.folder / "shown.json").read_text())[what]

    def state(self, entity):
        return self.shown("states").get(entity)

    def number(self, entity):
        state = self.state(entity)
        return float(state) if state and state[0].isdigit() else None

    def history(self, entity):
        return [state for name, state in self.shown("history") if name == entity]

    def complaints(self):
        """On its first start the automation has no entity yet, and says so."""
        lines = [line for line in self.log.read_text().splitlines() if "unknown entity" not in line]
        return [line for line in lines if re.search("(WARNING|ERROR).*(mqtt|template|sensor|automation|device)", line)]


class Kitchen:
    """A Plantower, and a weather port that is part of it. `pm25` is None while the Plantower is dead."""

    def __init__(self, rig):
        self.pm25 = CLEAN
        self.has_weather = True
        self.particles = rig.node("kitchen", format="pms5003", timeout_seconds=3)
        self.weather = rig.node("weather", part_of="kitchen", timeout_seconds=3)
        rig.keep_sending(self.send)

    def send(self):
        if pm25 := self.pm25:
            masses = {"pm1_atm": pm25 - 3, "pm25_atm": pm25, "pm10_atm": pm25 + 2, "count_0_3um": 900}
            self.particles.write(plantower.encode("pms5003", masses | {"pm25_cf1": pm25, "pm10_cf1": pm25 + 2}))
        if self.has_weather:
            self.weather.send({"temp_c": 18.2345, "rh_pct": 61.4131})


@pytest.fixture
def kitchen(rig):
    return Kitchen(rig)


@pytest.fixture
def home(rig, kitchen, example):
    """Home Assistant and the gateway both run, and the gateway's broker has the documented ACL."""
    topics = (Path(__file__).parents[2] / "docs/topics.md").read_text()
    acl = textwrap.dedent(re.search(r"# the ACL file\n(.*?)\n\n", topics, re.DOTALL)[1])
    (rig.folder / "acl").write_text(f"{acl}\n")
    rig.start_broker(f"allow_anonymous true\nacl_file {rig.folder}/acl")
    rig.env |= {"AQGATE_HOME_ASSISTANT": "true", "AQGATE_MQTT_USERNAME": "test"}
    rig.env["AQGATE_STATIONS__CITY__URL"] = f"mqtt://127.0.0.1:{free_port()}/city"
    rig.set_clock(synchronised=False)
    home = HomeAssistant(rig, example("Close the windows"))
    home.start()
    rig.start()
    rig.until(lambda: home.number(PM25) and home.number("sensor.kitchen_humidity"))
    yield home
    assert home.complaints() == []


def test_the_entities(rig, home, kitchen):
    expected = {
        "sensor.kitchen_pm1": "7.0",
        "sensor.kitchen_pm2_5_raw": "10.0",
        "sensor.kitchen_humidity": "61.4",
        "sensor.kitchen_temperature": "18.2",
        "sensor.kitchen_air_quality": "Good",
        "sensor.kitchen_main_pollutant": "PM2.5",
        "sensor.kitchen_pm2_5_calibration": "stock",
        "sensor.kitchen_us_aqi_nowcast": "unknown",
        "sensor.kitchen_european_index": "unknown",
        "binary_sensor.kitchen_pm2_5_drift": "off",
        FAULT: "off",
        "sensor.aqgate_test_store": "ok",
        "sensor.aqgate_test_backlog": "0",
        "sensor.aqgate_test_lost_messages": "0",
        "binary_sensor.aqgate_test_store_problem": "off",
        "binary_sensor.aqgate_test_clock_problem": "on",
        "binary_sensor.aqgate_test_feed_problem": "on",
    }
    time.sleep(3)
    assert {entity: home.state(entity) for entity in expected} == expected
    assert home.number("sensor.kitchen_pm10") > home.number(PM25)
    assert home.number("sensor.kitchen_us_aqi_instant") <= 50
    assert home.number("sensor.aqgate_test_store_size") is not None
    assert home.state("sensor.aqgate_test_feeds").startswith("city: ")
    assert home.shown("devices") == ["aqgate test", "kitchen"]

    kitchen.pm25 = None
    rig.until(lambda: home.state(FAULT) == "on" and home.state(PM25) == "unknown")
    assert home.state("sensor.kitchen_humidity") == "61.4"
    kitchen.pm25 = CLEAN
    rig.until(lambda: home.state(FAULT) == "off")


def test_old_smoke_never_shows_and_only_a_rise_fires_the_automation(rig, home, kitchen):
    def rise():
        fired = len(home.shown("notifications"))
        kitchen.pm25 = SMOKE
        rig.until(lambda: len(home.shown("notifications")) > fired and home.number(PM25) > 200)
        assert home.state("sensor.kitchen_air_quality") == "Hazardous"

    def come_back_in_clean_air(start):
        rig.until(lambda: home.state(PM25) == "unavailable")
        before = len(home.history(PM25))
        kitchen.pm25 = CLEAN
        kitchen.has_weather = True
        time.sleep(1)
        start()
        rig.until(lambda: home.number(PM25))
        assert max(float(state) for state in home.history(PM25)[before:] if state[0].isdigit()) < 35

    for number in (signal.SIGTERM, signal.SIGKILL):
        rise()
        rig.stop(number)
        come_back_in_clean_air(rig.start)
    rise()
    kitchen.pm25 = None
    kitchen.has_weather = False
    come_back_in_clean_air(lambda: None)
    assert len(home.shown("notifications")) == 3

    rise()
    rig.stop()
    rig.until(lambda: home.state(PM25) == "unavailable")
    rig.start()
    rig.until(lambda: home.number(PM25))
    rig.stop_broker()
    rig.until(lambda: home.state(PM25) == "unavailable")
    rig.start_broker(f"allow_anonymous true\nacl_file {rig.folder}/acl")
    rig.until(lambda: home.number(PM25))
    time.sleep(2)
    assert len(home.shown("notifications")) == 4
    home.stop()
    home.log.write_text("")  # it has complained of the broker's restart
    home.start()
    rig.until(lambda: home.number(PM25))
    time.sleep(2)
    assert home.shown("notifications") == []


def test_no_ghost_is_left(rig, home):
    def restart(devices, **changes):
        rig.stop()
        rig.env |= changes
        rig.start()
        rig.until(lambda: home.shown("devices") == devices)

    porch = rig.node("porch")
    rig.keep_sending(lambda: porch.send({"pm25_cf1": 5}))
    restart(["aqgate test", "kitchen", "porch"])

    home.stop()
    rig.stop()
    del rig.env["AQGATE_NODES__PORCH__URL"]
    rig.start()
    rig.until(lambda: rig.last("homeassistant/device/aqgate_test__porch/config") == "")
    home.start()
    rig.until(lambda: home.shown("devices") == ["aqgate test", "kitchen"])
    assert not [entity for entity in home.shown("states") if "porch" in entity]
    restart(["aqgate test", "kitchen"])
    rig.until(lambda: home.number(PM25))

    restart(["aqgate roof", "kitchen"], AQGATE_ID="roof", AQGATE_MQTT_USERNAME="roof")
    rig.until(lambda: home.number(PM25))
    assert not [entity for entity in home.shown("states") if entity.endswith("_2")]
    home.stop()
    home.start()
    time.sleep(6)  # the ghosts are shown and withdrawn once more
    assert home.shown("devices") == ["aqgate roof", "kitchen"]
    assert home.number(PM25)

    restart([], AQGATE_HOME_ASSISTANT="false")
    restart([])
    time.sleep(2)


def test_a_slow_node_neither_flaps_nor_expires(rig, home):
    """Its 15 windows between messages are a quarter of an hour under default settings."""
    slow = rig.node("slow")
    rig.stop()
    rig.start()
    for value in (5, 15, 25):
        slow.send({"pm25_cf1": value})
        time.sleep(15)
    history = home.history("sensor.slow_pm2_5_raw")
    assert history[history.index("5.0") :] == ["5.0", "15.0", "25.0"]
