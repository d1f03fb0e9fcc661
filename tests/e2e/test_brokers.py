"""Brokers that are stricter than mosquitto's defaults, gateways that share an id, and peers that send too much."""

import json
import socket
import subprocess
import sys
import threading
import time

import psutil
import pytest

from firmware_bridge.transports import http
from tests.support.rig import AIR, program
from tests.support.stores import event, fill, history, reading
from tests.support.strict_broker import StrictBroker


def check(rig, env=None):
    process = rig.spawn([sys.executable, "-m", "gateway", "check"], env or rig.env, stdout=subprocess.PIPE, text=True)
    return process.communicate()[0]


def test_ten_nodes_deliver_under_a_receive_maximum_of_ten(rig):
    names = [f"n{number}" for number in range(10)]
    fill(rig.state, history(names, 100))
    rig.start_broker()
    broker = StrictBroker(rig, ReceiveMaximum=10)
    ports = [rig.node(name) for name in names]
    rig.start()
    rig.keep_sending(lambda: [port.send(AIR) for port in ports])
    rig.until(lambda: all(len(rig.readings(name)) > 101 for name in names))
    assert (broker.violations, broker.connections) == ([], 1)


def test_a_message_over_the_broker_s_packet_size_holds_up_no_other(rig):
    large = {"raw": {f"field_{number}": 1.5 for number in range(100)}}
    fill(rig.state, [reading("a", 0), reading("a", 1, **large), reading("a", 2), event("a", 2)])
    rig.start_broker()
    broker = StrictBroker(rig, MaximumPacketSize=1200)
    rig.env["AQGATE_HOME_ASSISTANT"] = "true"
    port, wide = rig.node("a"), rig.node("wide")
    rig.start()
    rig.keep_sending(lambda: (port.send(AIR), wide.send(AIR | {f"a_long_name_for_a_field_{n}": 1 for n in range(40)})))
    rig.until(lambda: len(rig.readings("a")) > 3 and rig.health().get("denied"))
    denied = [topic for topic in rig.health()["denied"] if not topic.startswith("homeassistant/")]
    assert (rig.health()["lost"], denied) == (1, ["aqgate/test/nodes/wide/reading"])
    assert (broker.violations, broker.connections) == ([], 1)
    assert "over the broker's maximum packet size of 1200 bytes" in rig.log
    stored = len(rig.stored("wide"))
    broker.limits.clear()
    broker.disconnect(139)
    rig.until(lambda: len(rig.readings("wide")) > stored)
    assert rig.readings("wide")[0] == rig.stored("wide")[0]


def test_the_broker_s_reason_for_a_disconnect_is_told(rig):
    rig.start_broker()
    broker = StrictBroker(rig, ServerKeepAlive=5)
    rig.node("a")
    rig.start()
    rig.until(lambda: "connected to" in rig.log)
    broker.disconnect(151, "10,000 messages a day\x1b[2J")
    rig.until(lambda: "Quota exceeded, code 151: '10,000 messages a day" in rig.log)
    rig.until(lambda: rig.log.count("connected to") == 1 and broker.connections == 4 and rig.last("status") == "online")
    broker.disconnect(142)
    rig.until(lambda: "another gateway has the id test" in (rig.health().get("broker_problem") or ""))
    assert "\x1b" not in rig.log


def test_two_gateways_with_one_id_are_named(rig):
    rig.start_broker()
    port = rig.node("a")
    rig.start()
    rig.keep_sending(lambda: port.send(AIR))
    rig.until(lambda: rig.readings("a"))
    assert "id:" not in check(rig)
    other = rig.env | {"AQGATE_STATE_DIR": str(rig.folder / "other")}
    assert "FAIL  id: another gateway has the id test" in check(rig, other | {"AQGATE_NODES__A__URL": "serial:///none"})
    rig.spawn([sys.executable, "-m", "gateway", "run"], other)
    rig.until(lambda: "another gateway has the id test; give each its own AQGATE_ID" in rig.log)
    assert "FAIL  id:" in check(rig)


def test_a_backlog_goes_out_under_the_new_id_in_topic_and_payload(rig):
    fill(rig.state, history("a", 100), unpacked=20)
    rig.start_broker()
    rig.node("a")
    rig.env["AQGATE_ID"] = "roof"
    rig.start()
    rig.until(lambda: len(rig.payloads("aqgate/roof/nodes/a/reading")) == 100)
    for name in ("reading", "event"):
        payloads = rig.until(lambda: rig.payloads(f"aqgate/roof/nodes/a/{name}"))  # noqa: B023
        assert {json.loads(payload)["gateway"] for payload in payloads} == {"roof"}


def test_an_authority_made_as_mosquitto_s_manual_says_is_trusted(rig):
    """It lacks the key usage extension, which Python demands from 3.13 on."""
    for line in (
        "req -new -x509 -days 2 -extensions v3_ca -newkey rsa:2048 -nodes -keyout ca.key -out ca.crt -subj /CN=home",
        "req -new -newkey rsa:2048 -nodes -keyout server.key -out server.csr -subj /CN=localhost",
        "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt -days 2",
    ):
        subprocess.run([program("openssl"), *line.split()], cwd=rig.folder, check=True, capture_output=True)
    rig.start_broker(f"allow_anonymous true\ncertfile {rig.folder}/server.crt\nkeyfile {rig.folder}/server.key")
    port = rig.node("a")
    rig.env |= {"AQGATE_MQTT_URL": f"mqtts://localhost:{rig.port}", "AQGATE_MQTT_CA_FILE": str(rig.folder / "ca.crt")}
    rig.start()
    rig.keep_sending(lambda: port.send(AIR))
    rig.until(lambda: rig.readings("a"))
    assert "not trusted" in check(rig, rig.env | {"AQGATE_MQTT_URL": f"mqtts://127.0.0.1:{rig.port}"})


@pytest.mark.parametrize("protocol", ["5", "3.1.1"])
def test_a_message_of_100_mb_is_refused_without_being_held(rig, protocol):
    rig.start_broker()
    rig.env["AQGATE_MQTT_PROTOCOL"] = protocol
    rig.configure("a", url=f"mqtt://127.0.0.1:{rig.port}/$node/a")  # the subscriber's `#` leaves out `$` topics
    process = psutil.Process(rig.start().pid)
    rig.keep_sending(lambda: rig.client.publish("$node/a", json.dumps(AIR)))
    rig.until(lambda: rig.readings("a"))
    before = peak_mib(process)
    rig.client.publish("$node/a", b"x" * 100_000_000, qos=1)
    rig.until(lambda: rig.health()["ports"]["a"]["refused"])
    arrived = len(rig.readings("a"))
    rig.until(lambda: len(rig.readings("a")) > arrived + 1)
    assert peak_mib(process) - before < 20


def peak_mib(process):
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.0 200 OK\r\n\r\n{"])
def test_an_http_node_that_drips_is_given_up_in_time(rig, start):
    server = rig.enter_context(socket.create_server(("127.0.0.1", 0)))
    hung_up = threading.Event()

    def drip():
        with server.accept()[0] as connection:
            try:
                connection.send(start)
                while connection.send(b" "):
                    time.sleep(0.1)
            except OSError:
                hung_up.set()

    threading.Thread(target=drip, daemon=True).start()
    rig.configure("a", url=f"http://127.0.0.1:{server.getsockname()[1]}/json")
    quicker = f"import {http.__name__} as http, gateway.cli.main as cli; http.TIMEOUT_SECONDS = 1; cli.main(['run'])"
    rig.spawn([sys.executable, "-c", quicker], rig.env)
    rig.until(lambda: "no whole answer within 1 s" in rig.log and hung_up.is_set(), seconds=15)
