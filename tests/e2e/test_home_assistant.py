"""What Home Assistant, or any subscriber, is told. scripts/consumers_check.sh tries the same on a real one."""

import json
import shutil
import signal
import time

import pytest

from tests.support.rig import AIR

SMOKE = AIR | {"pm25_cf1": 400.0}
GATEWAY = "homeassistant/device/aqgate_test/config"


def topic(node, gateway="test"):
    return f"homeassistant/device/aqgate_{gateway}__{node}/config"


def shown_as_current(messages, node):
    """The raw PM2.5 that a subscriber would hold as current, after each message."""
    state = {}
    for name, payload, _ in messages:
        state[name] = payload
        if state.get("status") == state.get(f"nodes/{node}/status") == "online":
            yield json.loads(state[f"nodes/{node}/latest"])["raw"]["pm25_cf1"]
        else:
            yield None


def latest(rig, node):
    return json.loads(rig.last(f"nodes/{node}/latest") or '{"flags": [], "raw": {}}')


@pytest.mark.parametrize("gap", ["stop", "crash", "silence", "silence without a broker"])
def test_the_value_from_before_a_gap_never_looks_current(rig, gap):
    rig.start_broker()
    port = rig.node("a", timeout_seconds=2)
    rig.start()
    stop_smoke = rig.keep_sending(lambda: port.send(SMOKE))
    rig.until(lambda: rig.last("nodes/a/status") == "online")
    if gap in ("stop", "crash"):
        rig.stop(signal.SIGTERM if gap == "stop" else signal.SIGKILL)
        rig.until(lambda: rig.last("status") == "offline")
        stop_smoke()
        time.sleep(1)
    elif gap == "silence":
        stop_smoke()
        rig.until(lambda: rig.last("nodes/a/status") == "offline")
    else:
        rig.stop_broker()
        stop_smoke()
        rig.until(lambda: "it is silent" in rig.log)
    before = len(rig.messages)
    rig.keep_sending(lambda: port.send(AIR))
    if gap in ("stop", "crash"):
        rig.start()
    elif gap != "silence":
        rig.until(lambda: rig.stored("a")[-1]["raw"]["pm25_cf1"] == 20)
        rig.start_broker()
    rig.until(lambda: list(shown_as_current(rig.messages, "a"))[-1] == 20)
    if gap == "silence without a broker":  # the broker itself first gives out what it had retained
        before = max(index for index, message in enumerate(rig.messages) if message[:2] == ("status", "offline"))
    assert set(list(shown_as_current(rig.messages, "a"))[before:]) == {None, 20}
    news = [payload for name, payload, retained in rig.messages[before:] if name == "nodes/a/latest" and not retained]
    assert {json.loads(payload)["raw"]["pm25_cf1"] for payload in news} == {20}


def test_a_slow_sensor_is_carried_in_latest_alone_and_a_dead_one_is_a_fault(rig):
    rig.start_broker()
    particles = rig.node("a")
    weather = rig.node("weather", part_of="a", timeout_seconds=2)
    rig.start()
    stop_weather = rig.keep_sending(lambda: weather.send({"temp_c": 18, "rh_pct": 50}))
    stop_particles = rig.keep_sending(lambda: particles.send({"pm25_cf1": 20}), every=2)
    carried = rig.until(lambda: latest(rig, "a").get("raw_times") and latest(rig, "a"))
    rig.until(lambda: rig.readings("a")[-1]["time"] >= carried["time"])
    readings = {reading["time"]: reading for reading in rig.readings("a")}
    assert carried["pm25"]["value"] == readings[carried["pm25"]["time"]]["pm25"]["value"] > 0
    assert readings[carried["time"]]["pm25"]["value"] is None

    stop_weather()
    rig.until(lambda: "fault_silent:weather" in latest(rig, "a")["flags"])
    rig.keep_sending(lambda: weather.send({"temp_c": 18, "rh_pct": 50}))
    stop_particles()
    rig.until(lambda: "fault_silent:pm25" in latest(rig, "a")["flags"])
    assert latest(rig, "a")["pm25"]["value"] is None
    assert rig.last("nodes/a/status") == "online"


@pytest.fixture
def announced(rig):
    """The gateway has run with two nodes, and is stopped."""
    rig.start_broker()
    rig.env["AQGATE_HOME_ASSISTANT"] = "true"
    ports = rig.node("kitchen"), rig.node("old")
    rig.keep_sending(lambda: [port.send(AIR) for port in ports])
    rig.start()
    rig.until(lambda: rig.last(topic("old")) and rig.last(topic("kitchen")) and rig.last(GATEWAY))
    rig.until(lambda: '"old"' in (rig.state / "home-assistant.json").read_text())
    rig.stop()
    return rig


def restarted(rig):
    rig.stop()
    rig.start()
    uptime = rig.until(lambda: rig.health()["uptime_seconds"] < 2 and rig.health())["uptime_seconds"]
    rig.until(lambda: rig.health()["uptime_seconds"] > uptime)


def test_a_removed_node_is_withdrawn_once_and_again_for_a_home_assistant_that_was_down(announced):
    rig = announced
    config = json.loads(rig.last(topic("kitchen")))
    assert [each["topic"] for each in config["availability"]] == [
        "aqgate/test/status",
        "aqgate/test/nodes/kitchen/status",
    ]
    del rig.env["AQGATE_NODES__OLD__URL"]
    rig.start()
    rig.until(lambda: rig.last(topic("old")) == "")
    said = len(rig.payloads(topic("old")))
    restarted(rig)
    assert len(rig.payloads(topic("old"))) == said

    for _ in range(2):
        of_kitchen = len(rig.payloads(topic("kitchen")))
        rig.client.publish("homeassistant/status", "online")
        rig.until(lambda: len(rig.payloads(topic("kitchen"))) > of_kitchen)  # noqa: B023
        assert [bool(payload) for payload in rig.payloads(topic("old"))[said:]] == [True, False]


@pytest.mark.parametrize("has_record", [True, False], ids=["", "after release 0.1.0"])
def test_a_changed_id_leaves_no_ghost(announced, has_record):
    rig = announced
    if not has_record:
        (rig.state / "home-assistant.json").unlink()
    rig.env["AQGATE_ID"] = "roof"
    rig.start()
    rig.until(lambda: rig.last(topic("kitchen", "roof")))
    assert rig.last(topic("kitchen")) == rig.last(topic("old")) == ""
    assert not has_record or rig.last(GATEWAY) == ""


def test_a_copied_card_with_a_new_id_leaves_the_original_s_devices(announced):
    rig = announced
    shutil.copytree(rig.state, rig.folder / "copy")
    rig.start()
    rig.until(lambda: rig.last("status") == "online")
    rig.env |= {"AQGATE_ID": "roof", "AQGATE_STATE_DIR": str(rig.folder / "copy")}
    rig.start()
    rig.until(lambda: rig.last("homeassistant/device/aqgate_roof/config"))
    assert all(rig.payloads(topic("kitchen")) + rig.payloads(GATEWAY))


def test_turning_discovery_off_removes_the_devices(announced):
    rig = announced
    rig.env["AQGATE_HOME_ASSISTANT"] = "false"
    rig.start()
    rig.until(lambda: rig.last(topic("kitchen")) == rig.last(topic("old")) == rig.last(GATEWAY) == "")


def test_denied_discovery_is_told_and_tried_again(rig, aqgate):
    acl = rig.folder / "acl"
    acl.write_text("topic write aqgate/test/#\n")
    rig.start_broker(f"allow_anonymous true\nacl_file {acl}")
    rig.env["AQGATE_HOME_ASSISTANT"] = "true"
    port = rig.node("kitchen")
    rig.keep_sending(lambda: port.send(AIR))
    settings = rig.folder / "aqgate.env"
    settings.write_text("".join(f"{name}={value}\n" for name, value in rig.env.items()))
    assert "FAIL  Home Assistant: the broker denies" in aqgate("check", "--env-file", settings, status=2).out
    rig.start()
    rig.until(lambda: rig.health().get("denied") == [GATEWAY, topic("kitchen")])
    assert "let this user write homeassistant/device/# in its ACL" in rig.log

    acl.write_text("topic write aqgate/test/#\ntopic write homeassistant/device/#\n")
    rig.broker.send_signal(signal.SIGHUP)
    rig.until(lambda: rig.last(topic("kitchen")) and rig.health()["denied"] == [])
