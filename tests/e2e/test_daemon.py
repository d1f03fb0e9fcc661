"""The real process, from bytes on a pseudo-terminal to messages from mosquitto."""

import json
import signal
import socket
import subprocess
import sys
import time

import pytest

from firmware_bridge.protocols import plantower
from tests.support.rig import AIR, program

FRAME = plantower.encode("pms5003", {"pm25_cf1": 60, "pm25_atm": 40, "count_0_3um": 900})
CELL = {"no2_cell": "NO2-A43F", "no2_we_zero_mv": 200, "no2_ae_zero_mv": 210, "no2_mv_per_ppb": 0.25}


def test_several_kinds_of_node_at_once(rig):
    rig.start_broker()
    kitchen = rig.node("Kitchen", format="PMS5003")
    mapped = rig.node(
        "mapped", fields__pm25_atm="pm.fine", fields__temp_c="env.t", scale__temp_c=0.1, offset__temp_c=-40
    )
    nucleo, beside = rig.node("aq6", **CELL), rig.node("aq6pm", format="pms7003", part_of="AQ6")
    bare = rig.node("bare")
    rig.node("absent", plugged=False)
    rig.start()
    assert kitchen.read() == bytes.fromhex("424DE400010174 424DE100010171")

    def send():
        kitchen.write(FRAME)
        beside.write(FRAME)
        mapped.send({"pm": {"fine": 10}, "env": {"t": 582}, "rh_pct": 50, "Battery V": 3.3})
        nucleo.send({"no2_we_mv": 223, "no2_ae_mv": 220, "temp_c": 20, "rh_pct": 50})
        bare.send({"no2_we_mv": 223, "no2_ae_mv": 220})

    rig.keep_sending(send)
    rig.until(lambda: all(len(rig.readings(node)) >= 2 for node in ("kitchen", "mapped", "aq6", "bare")))

    reading = rig.readings("kitchen")[1]
    assert (reading["gateway"], reading["node"], reading["raw"]["pm25_cf1"]) == ("test", "kitchen", 60)
    assert (reading["pm25"]["white"], reading["pm25"]["by"], reading["pm25"]["basis"]) == (27.6, "black", "stock")
    assert reading["pm25"]["low"] < reading["pm25"]["value"] == reading["pm25"]["black"] < reading["pm25"]["high"]
    assert "missing:rh_pct" in reading["flags"]
    assert "no2" not in reading

    reading = rig.readings("mapped")[1]
    assert reading["raw"] == {"pm25_atm": 10, "temp_c": 18.2, "rh_pct": 50, "battery_v": 3.3}
    assert (reading["pm25"]["white"], reading["index"]["us_aqi_nowcast"]) == (6.7, None)

    reading = rig.readings("aq6")[1]
    assert (reading["no2"]["value"], reading["no2"]["basis"]) == (
        pytest.approx((23 - 1.8 * 10) / 0.25 * 1.9125, abs=0.06),
        "datasheet",
    )
    assert reading["pm25"]["white"] == 27.6
    assert "missing:rh_pct" not in reading["flags"]
    assert not rig.readings("aq6pm")

    reading = rig.readings("bare")[1]
    assert (reading["no2"]["value"], reading["raw"]["no2_we_mv"]) == (None, 223)
    assert "no_calibration:no2" in reading["flags"]

    assert json.loads(rig.until(lambda: rig.last("nodes/kitchen/latest")))["node"] == "kitchen"
    rig.until(lambda: rig.last("nodes/kitchen/status") == "online")
    assert (rig.last("status"), rig.last("nodes/absent/status"), rig.health()["protocol"]) == ("online", "offline", "5")


def test_a_node_that_says_nothing_usable_is_reported_with_what_it_said(rig):
    rig.start_broker()
    noises = {
        "frames": FRAME,
        "text": b"PM2.5 = 12 ug/m3\r\n",
        "baud": b"\xfe\x80\x00\xf8\x9e\n",
        "keys": b'{"dust": 12}\n',
        "json": b'{"pm25_cf1": 12}\n',
    }
    ports = {name: rig.node(name, format="pms5003" if name == "json" else "json") for name in noises}
    rig.node("quiet", timeout_seconds=1)
    rig.start()
    rig.keep_sending(lambda: [ports[name].write(noise) for name, noise in noises.items()])
    expected = {
        "frames": "AQGATE_NODES__FRAMES__FORMAT=pms5003",
        "text": "PM2.5 = 12 ug/m3",
        "baud": "AQGATE_NODES__BAUD__BAUD",
        "keys": "(dust)",
        "json": "it sends JSON",
        "quiet": "silent",
    }
    rig.until(lambda: all(rig.events(name) for name in expected))
    time.sleep(1.5)
    for name, words in expected.items():
        (event,) = rig.events(name)
        assert words in event["message"]
        assert rig.log.count(event["message"]) == 1
    assert rig.health()["ports"]["text"]["refused"] > 0


def test_systemd_is_told_and_sigterm_ends_cleanly(rig):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0aqgate-test-{rig.port}")
        systemd.settimeout(30)
        rig.env |= {"NOTIFY_SOCKET": f"@aqgate-test-{rig.port}", "WATCHDOG_USEC": "1500000", "JOURNAL_STREAM": "8:1"}
        rig.start_broker()
        rig.node("a")
        rig.start(wait=False)
        assert systemd.recv(200) == b"READY=1"
        while systemd.recv(200) != b"WATCHDOG=1":
            pass
        rig.until(lambda: rig.last("status") == "online")
        assert rig.stop() == 0
        while systemd.recv(200) != b"STOPPING=1":
            pass
    rig.until(lambda: rig.last("status") == "offline")
    assert all(line.startswith(("<4>", "<6>")) for line in rig.log.splitlines())


def test_the_last_will_tells_of_a_crash_and_a_second_instance_is_refused(rig):
    rig.start_broker()
    rig.node("a")
    first = rig.start()
    rig.until(lambda: rig.last("status") == "online")
    assert rig.start(wait=False).wait(30) == 2
    assert "another aqgate is already running" in rig.log
    assert rig.payloads("status") == ["online"]
    first.send_signal(signal.SIGKILL)
    rig.until(lambda: rig.last("status") == "offline")


def test_a_clean_stop_keeps_the_open_window(rig):
    rig.start_broker()
    rig.env["AQGATE_WINDOW_SECONDS"] = "3600"
    port = rig.node("a")
    into_an_hour = 60 - round(time.time()) % 3600
    rig.set_clock(into_an_hour)
    for value in (10, 30):
        rig.start()
        port.send({"pm25_cf1": value, f"run{value}": 1})
        assert rig.stop() == 0
    assert not rig.stored("a")

    rig.set_clock(into_an_hour + 7200)
    rig.start()
    (reading,) = rig.until(lambda: rig.readings("a"))
    assert (reading["samples"], reading["raw"].keys()) == (2, {"pm25_cf1", "run10", "run30"})
    assert "partial" in reading["flags"]


@pytest.fixture
def certificates(tmp_path):
    def openssl(words):
        subprocess.run([program("openssl"), *words.split()], cwd=tmp_path, check=True, capture_output=True)

    key = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2"
    for name in ("ca", "stranger"):
        openssl(f"{key} -subj /CN={name} -addext keyUsage=keyCertSign -keyout {name}.key -out {name}.pem")
    for name in ("server", "client"):
        leaf = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        openssl(f"{key} -subj /CN={name} -CA ca.pem -CAkey ca.key {leaf} -keyout {name}.key -out {name}.pem")
    return tmp_path


def test_tls_is_verified_and_secrets_stay_secret(rig, certificates):
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", rig.folder / "passwords", "roof", "s3cr3t/@"], check=True)
    rig.start_broker(
        f"password_file {rig.folder}/passwords\nrequire_certificate true\ncafile {certificates}/ca.pem\n"
        f"certfile {certificates}/server.pem\nkeyfile {certificates}/server.key"
    )
    port = rig.node("a")
    rig.env |= {
        "AQGATE_MQTT_URL": f"mqtts://roof:s3cr3t%2F%40@127.0.0.1:{rig.port}",
        "AQGATE_MQTT_CA_FILE": f"{certificates}/stranger.pem",
        "AQGATE_MQTT_CERT_FILE": f"{certificates}/client.pem",
        "AQGATE_MQTT_KEY_FILE": f"{certificates}/client.key",
        "AQGATE_LOG_LEVEL": "debug",
    }
    rig.start()
    rig.keep_sending(lambda: port.send(AIR))
    rig.until(lambda: "certificate is not trusted" in rig.log)
    assert rig.stop() == 0
    assert not rig.messages

    rig.env["AQGATE_MQTT_CA_FILE"] = f"{certificates}/ca.pem"
    rig.start()
    rig.until(lambda: len(rig.readings("a")) >= 2 and rig.health())
    assert "s3cr3t" not in rig.log + str(rig.messages)


def test_a_broker_that_speaks_only_3_1_1(rig):
    pytest.importorskip("amqtt")
    serve = f"import asyncio; from gateway.demo.broker import serve; asyncio.run(serve({rig.port}))"
    rig.spawn([sys.executable, "-c", serve], stderr=subprocess.DEVNULL)
    rig.subscribe(rig.port)
    port = rig.node("a")
    rig.start()
    rig.keep_sending(lambda: port.send(AIR))
    rig.until(lambda: rig.readings("a") and rig.health().get("protocol") == "3.1.1")
