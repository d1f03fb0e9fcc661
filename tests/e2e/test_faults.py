"""What goes wrong around an unattended gateway, done to the real process."""

import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import time

import numpy as np
import psutil
import pytest

from firmware_bridge.times import parse_time
from models.calibration.folder import Calibration, sha256
from models.calibration.stock import STOCK, stock
from models.training.onnx.graph import Graph
from tests.support.rig import AIR, program


def counting(rig, port):
    """Sends numbered lines. The function returned stops that, and says how many there were."""
    sent = []
    stop = rig.keep_sending(lambda: (sent.append(1), port.send(AIR | {"number": len(sent)})), every=0.05)
    return lambda: (stop(), len(sent))[1]


def assert_all_arrive_in_order(rig, node, sent):
    rig.until(lambda: rig.samples(node) >= sent)
    numbers = [reading["raw"]["number"] for reading in rig.readings(node)]
    assert (rig.samples(node), numbers) == (sent, sorted(numbers))
    latest = [json.loads(payload)["raw"]["number"] for payload in rig.payloads(f"nodes/{node}/latest")]
    assert latest == sorted(latest)


def test_a_broker_that_is_absent_then_restarted_then_frozen(rig):
    rig.start_broker()
    rig.stop_broker()
    port = rig.node("a")
    rig.env["AQGATE_MQTT_KEEPALIVE_SECONDS"] = "1"
    rig.start()
    stop = counting(rig, port)
    rig.until(lambda: len(rig.stored("a")) >= 2)
    rig.start_broker()
    rig.until(lambda: rig.readings("a"))
    rig.stop_broker()
    time.sleep(1.2)
    rig.start_broker()
    arrived = len(rig.readings("a"))
    rig.until(lambda: len(rig.readings("a")) > arrived + 1)
    connections = psutil.Process(rig.gateway.pid).net_connections
    (before,) = [connection.laddr for connection in connections()]
    rig.broker.send_signal(signal.SIGSTOP)
    rig.until(lambda: before not in [connection.laddr for connection in connections()])
    rig.broker.send_signal(signal.SIGCONT)
    assert_all_arrive_in_order(rig, "a", stop())
    assert rig.log.count("cannot be reached") == 1


def test_a_refused_login_loses_nothing(rig):
    passwords = rig.folder / "passwords"
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", passwords, "roof", "another"], check=True)
    rig.start_broker(f"password_file {passwords}")
    port = rig.node("a")
    rig.env |= {"AQGATE_MQTT_USERNAME": "roof", "AQGATE_MQTT_PASSWORD": "hunter2"}
    rig.start()
    stop = counting(rig, port)
    rig.until(lambda: "refuses the login" in rig.log and rig.stored("a"))
    subprocess.run([program("mosquitto_passwd"), "-b", passwords, "roof", "hunter2"], check=True)
    rig.broker.send_signal(signal.SIGHUP)
    assert_all_arrive_in_order(rig, "a", stop())
    assert "hunter2" not in rig.log


# Without a limit on its queue, mosquitto 2.0.11 also hangs up after each denial.
@pytest.mark.parametrize("quirk", ["", "max_queued_messages 0"])
def test_a_denied_topic_waits_and_holds_up_no_other_node(rig, quirk):
    acl = rig.folder / "acl"
    acl.write_text("topic readwrite #\ntopic deny aqgate/test/nodes/a/reading\n")
    rig.start_broker(f"allow_anonymous true\nacl_file {acl}\n{quirk}")
    a, b = rig.node("a"), rig.node("b")
    rig.start()
    stop_a, stop_b = counting(rig, a), counting(rig, b)
    rig.until(lambda: rig.health().get("denied") == ["aqgate/test/nodes/a/reading"] and rig.health()["backlog"] > 1)
    assert_all_arrive_in_order(rig, "b", stop_b())
    assert not rig.readings("a")
    assert rig.last("nodes/a/latest")
    acl.write_text("topic readwrite #\n")
    rig.broker.send_signal(signal.SIGHUP)
    assert_all_arrive_in_order(rig, "a", stop_a())
    rig.until(lambda: rig.health()["denied"] == [] and rig.health()["backlog"] == 0)


def test_a_port_that_is_absent_then_plugged_then_unplugged_mid_line(rig):
    rig.start_broker()
    port = rig.node("a", plugged=False)
    rig.start()
    assert "/dev/serial/by-id" in rig.until(lambda: rig.events("a"))[0]["message"]
    for value in (11, 22):
        port.plug()
        port.send({"pm25_cf1": 999})  # stale by the time the port is opened
        rig.until(lambda: rig.log.count("gives samples again") >= value // 22 and is_held(rig, port))  # noqa: B023
        time.sleep(0.2)
        port.write(b'5}\n{"pm25_cf1": %d}\n{"pm25_cf1": 77' % value)
        rig.until(lambda: rig.samples("a") == value // 11 and rig.last("nodes/a/status") == "online")  # noqa: B023
        port.unplug()
        rig.until(lambda: rig.last("nodes/a/status") == "offline")
    assert [reading["raw"]["pm25_cf1"] for reading in rig.readings("a")] == [11, 22]


def is_held(rig, port):
    folder = f"/proc/{rig.gateway.pid}/fd"
    return port.path.resolve().as_posix() in [os.path.realpath(entry) for entry in os.scandir(folder)]


def test_floods_and_monstrous_lines_are_counted_with_memory_flat(rig):
    rig.start_broker()
    wild, tame = rig.node("wild"), rig.node("tame")
    process = psutil.Process(rig.start().pid)
    stop = counting(rig, tame)
    rig.until(lambda: rig.readings("tame"))
    memory = process.memory_info().rss
    monsters = [
        b"x" * 300_000,
        b"\n" + b'{"a":' * 3000 + b"\n",
        json.dumps({f"k{number}": 1 for number in range(1200)}).encode() + b"\n",
        b"".join(b'{"key%d": 1}\n' % number for number in range(5000)),
        b'{"pm25_cf1": NaN}\n{"pm25_cf1": 1e999}\n{"pm25_cf1": "high"}\n' * 300,
        b'{"pm25_cf1": 20}\n' * 100_000,
    ]
    for data in monsters:
        while data:
            data = data[wild.write(data[:8192]) :]
    assert_all_arrive_in_order(rig, "tame", stop())
    rig.until(lambda: rig.health()["ports"]["wild"]["refused"] > 1000)
    assert {reading["raw"].get("pm25_cf1", 20) for reading in rig.readings("wild")} == {20}
    assert max(len(reading["raw"]) for reading in rig.readings("wild")) <= 49
    assert process.memory_info().rss - memory < 30 * 2**20


def test_a_late_clock_restamps_what_nobody_has_seen(rig):
    rig.start_broker()
    port = rig.node("a")
    rig.set_clock(-86400, synchronised=False)
    rig.start()
    stop = counting(rig, port)
    rig.until(lambda: rig.readings("a"))
    rig.stop_broker()
    rig.until(lambda: "not available" in rig.log)
    seen = len(rig.stored("a"))
    rig.until(lambda: len(rig.stored("a")) >= seen + 3)
    rig.set_clock(0)
    rig.until(lambda: not {"clock_unsynchronised", "clock_restamped"} & {*rig.stored("a")[-1]["flags"]})
    rig.start_broker()
    assert_all_arrive_in_order(rig, "a", stop())

    readings = rig.readings("a")
    assert readings == rig.stored("a")
    assert "clock_unsynchronised" in readings[0]["flags"]
    assert all("clock_restamped" in reading["flags"] for reading in readings[seen : seen + 3])
    for reading in readings:
        is_stale = time.time() - parse_time(reading["time"]) / 1000 > 80000
        assert is_stale == ("clock_unsynchronised" in reading["flags"])


def test_a_clock_that_steps_back_repeats_no_time(rig):
    rig.start_broker()
    port = rig.node("a")
    rig.set_clock(0)
    rig.start()
    stop = counting(rig, port)
    rig.until(lambda: len(rig.readings("a")) >= 3)
    rig.set_clock(-3)
    repeated = rig.until(lambda: [reading for reading in rig.readings("a") if "clock_repeated" in reading["flags"]])
    assert repeated[0]["time"].endswith(".001Z")
    rig.set_clock(-400 * 86400)
    rig.until(lambda: parse_time(rig.readings("a")[-1]["time"]) / 1000 < time.time() - 86400)
    assert_all_arrive_in_order(rig, "a", stop())
    assert all(reading["pm25"]["white"] == 11.9 for reading in rig.readings("a"))


def own_calibration(mean, field="pm25_cf1"):
    graph = Graph()
    value = graph.input(field)
    data = graph.export(mean=value * 0 + mean, std=value * 0 + 1)
    manifest = stock("pm25-cf1").manifest
    box = manifest.white.model_copy(update={"sha256": sha256(data)})
    inputs = [manifest.inputs[0].model_copy(update={"name": field, "field": field})]
    changes = {
        "basis": "colocation",
        "white": box,
        "black": box,
        "inputs": inputs,
        "key": manifest.key.model_copy(update={"field": field}),
    }
    return Calibration(manifest.model_copy(update=changes), data, data)


def test_unusable_calibrations_fall_back_and_say_so(rig):
    models = rig.state / "models"
    for name in ("corrupt", "newer"):
        shutil.copytree(STOCK / "pm25-cf1", models / name / "pm25")
    (models / "corrupt/pm25/black.onnx").write_bytes(b"\0" * 100)
    manifest = models / "newer/pm25/manifest.json"
    manifest.write_text(manifest.read_text().replace('"format": 2', '"format": 99'))
    own_calibration(5, field="pm25_atm").save(models / "other/pm25")
    own_calibration(np.nan).save(models / "nan/pm25")
    own_calibration(5).save(models / "sound/pm25")
    rig.start_broker()
    ports = {name: rig.node(name) for name in ("corrupt", "newer", "other", "nan", "sound")}
    rig.start()
    rig.keep_sending(lambda: [port.send(AIR) for port in ports.values()])
    for name in ("corrupt", "newer", "other", "nan"):
        rig.until(lambda: rig.events(name, "calibration_fallback"))  # noqa: B023
        reading = rig.until(lambda: rig.readings(name))[0]  # noqa: B023
        assert (reading["pm25"]["basis"], reading["pm25"]["white"]) == ("stock", 11.9)
        assert "calibration_fallback:pm25" in reading["flags"]
    assert "black.onnx is damaged" in rig.log
    assert "format 99 is newer" in rig.log
    assert rig.until(lambda: rig.readings("sound"))[0]["pm25"]["value"] == 5

    own_calibration(7).save(models / "corrupt/pm25")
    rig.gateway.send_signal(signal.SIGHUP)
    rig.until(
        lambda: rig.readings("corrupt")[-1]["pm25"]["value"] == 7 and rig.events("corrupt", "calibration_changed")
    )


def test_a_full_disk_does_not_stop_publishing_and_is_caught_up_with(rig):
    rig.start_broker()
    port = rig.node("a")
    process = psutil.Process(rig.start().pid)
    stop = counting(rig, port)
    rig.until(lambda: rig.readings("a"))
    process.rlimit(resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    rig.until(lambda: sum("not_stored" in reading["flags"] for reading in rig.readings("a")) >= 2)
    rig.until(lambda: rig.health()["store"]["state"] == "memory" and rig.events(cause="store_memory"))
    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    rig.until(lambda: rig.health()["store"]["state"] == "ok")
    assert_all_arrive_in_order(rig, "a", stop())
    assert rig.stored("a") == rig.readings("a")


def test_a_store_that_cannot_be_opened_and_then_proves_damaged(rig):
    store = rig.state / "store.sqlite"
    store.mkdir(parents=True)  # root may write anywhere, but cannot open a folder as a file
    rig.start_broker()
    port = rig.node("a")
    rig.start()
    stop = counting(rig, port)
    assert "not_stored" in rig.until(lambda: rig.readings("a"))[0]["flags"]
    rig.gateway.send_signal(signal.SIGSTOP)
    store.rmdir()
    store.write_bytes(b"not a database" * 1000)
    rig.gateway.send_signal(signal.SIGCONT)
    rig.until(lambda: rig.events(cause="store_damaged"))
    assert_all_arrive_in_order(rig, "a", stop())
    assert rig.stored("a") == rig.readings("a")
    assert (rig.state / "damaged-1.sqlite").read_bytes() == b"not a database" * 1000


def test_a_store_of_a_newer_format_is_left_alone(rig):
    rig.state.mkdir()
    with sqlite3.connect(rig.state / "store.sqlite") as store:
        store.execute("PRAGMA user_version = 99")
    before = (rig.state / "store.sqlite").read_bytes()
    rig.node("a")
    assert rig.start(wait=False).wait(30) == 2
    assert "format 99" in rig.log
    assert (rig.state / "store.sqlite").read_bytes() == before


def test_every_committed_reading_arrives_through_100_kills(rig):
    rig.start_broker()
    ports = {name: rig.node(name) for name in "abc"}
    rig.keep_sending(lambda: [port.send(AIR) for port in ports.values()], every=0.002)
    chance = random.Random(1)
    for life in range(100):
        rig.set_clock(life * 3600, speed=100)  # a window each 10 ms, so that kills land inside commits
        rig.start(settle=chance.uniform(0, 0.25))
        rig.stop(signal.SIGKILL)
    rig.set_clock(100 * 3600)
    rig.start()
    for name in ports:
        committed = rig.stored(name)
        assert len(committed) > 300
        rig.until(lambda: len(rig.readings(name)) >= len(committed))  # noqa: B023
        assert rig.readings(name)[: len(committed)] == committed
