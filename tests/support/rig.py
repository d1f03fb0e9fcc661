"""The real daemon between real parts: mosquitto, pseudo-terminals and a subscriber. See the `rig` fixture."""

import contextlib
import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import paho.mqtt.client as mqtt
import pytest

from firmware_bridge.transports.simulated import PseudoPort
from gateway.store import queries

AIR = {"pm25_cf1": 20.0, "temp_c": 18.0, "rh_pct": 50.0}
PATIENCE = 40


def program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    if not path:
        pytest.skip(f"{name} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Rig(contextlib.ExitStack):
    """The broker has two listeners: the gateway's, which tests configure, and an open one for the subscriber."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.state = folder, folder / "state"
        self.port, self.open_port = free_port(), free_port()
        self.messages = []  # (topic under aqgate/test/, payload, retained)
        self.broker = self.gateway = self.client = None
        self.log_file = self.enter_context((folder / "log").open("a"))
        self.env = {
            "AQGATE_ID": "test",
            "AQGATE_WINDOW_SECONDS": "1",
            "AQGATE_STATE_DIR": str(self.state),
            "AQGATE_MQTT_URL": f"mqtt://127.0.0.1:{self.port}",
        }

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def until(self, condition, seconds=PATIENCE):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, f"gave up waiting\n{self.log[-3000:]}\n{self.messages[-5:]}"
            time.sleep(0.02)
        return result

    def spawn(self, command, env=None, **options):
        options = {"stdout": self.log_file, "stderr": self.log_file} | options
        process = subprocess.Popen(list(map(str, command)), env=os.environ | (env or {}), **options)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def start_broker(self, listener="allow_anonymous true"):
        """With the subscriber's session saved, so that it misses nothing across a restart of the broker."""
        config = self.folder / "mosquitto.conf"
        config.write_text(
            f"per_listener_settings true\nuser {getpass.getuser()}\nlog_dest none\nmax_queued_messages 1000000\n"
            f"persistence true\npersistence_location {self.folder}/\n"
            f"listener {self.port} 127.0.0.1\n{listener}\n"
            f"listener {self.open_port} 127.0.0.1\nallow_anonymous true\n"
        )
        self.broker = self.spawn([program("mosquitto"), "-c", config], stderr=subprocess.DEVNULL)
        self.until(lambda: is_listening(self.open_port))
        self.client = self.client or self.subscribe(self.open_port)

    def stop_broker(self):
        self.broker.terminate()
        self.broker.wait()

    def subscribe(self, port):
        subscribed = threading.Event()
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "subscriber", clean_session=False)
        client.on_connect = lambda *_: client.subscribe("#", 1)
        client.on_subscribe = lambda *_: subscribed.set()
        client.on_message = lambda _client, _data, message: self.messages.append(
            (message.topic.removeprefix("aqgate/test/"), message.payload.decode(errors="replace"), message.retain)
        )
        client.reconnect_delay_set(0.1, 0.5)
        client.connect_async("127.0.0.1", port)
        client.loop_start()
        self.callback(client.disconnect)
        self.until(subscribed.is_set)
        return client

    def node(self, name, plugged=True, **settings):
        port = PseudoPort(self.folder / f"tty-{name}", plugged)
        self.callback(port.unplug)
        self.configure(name, url=port.url, **settings)
        return port

    def configure(self, name, **settings):
        self.env |= {f"AQGATE_NODES__{name}__{key}".upper(): str(value) for key, value in settings.items()}

    def set_clock(self, offset_seconds=0, synchronised=True, speed=1):
        """Call it before `start` to have the daemon's clock follow later calls."""
        draft = self.folder / "clock.new"
        draft.write_text(json.dumps([offset_seconds * 1000, synchronised, speed]))
        draft.replace(self.folder / "clock")

    def start(self, wait=True, settle=0.3, **options):
        """Waits until the daemon says that it is ready and its ports have had a moment to open."""
        clock = self.folder / "clock"
        command = [Path(__file__).with_name("steered_daemon.py"), clock] if clock.exists() else ["-m", "gateway", "run"]
        started = self.log.count(" reading ")
        self.gateway = self.spawn([sys.executable, *command], self.env, **options)
        if wait:
            self.until(lambda: self.log.count(" reading ") > started)
            time.sleep(settle)
        return self.gateway

    def stop(self, number=signal.SIGTERM):
        self.gateway.send_signal(number)
        return self.gateway.wait(PATIENCE)

    def keep_sending(self, send, every=0.1):
        """Calls `send` from a thread until the function that this returns is called."""
        done = threading.Event()

        def repeat():
            while not done.wait(every):
                send()

        thread = threading.Thread(target=repeat, daemon=True)
        thread.start()

        def stop():
            done.set()
            thread.join()

        self.callback(stop)
        return stop

    def payloads(self, topic):
        return [payload for name, payload, _ in list(self.messages) if name == topic]

    def last(self, topic):
        return next(reversed(self.payloads(topic)), None)

    def readings(self, node):
        """In order of first arrival. One that comes again must come unchanged."""
        first = {}
        for reading in map(json.loads, self.payloads(f"nodes/{node}/reading")):
            assert first.setdefault(reading["time"], reading) == reading
        return list(first.values())

    def samples(self, node):
        return sum(reading["samples"] for reading in self.readings(node))

    def events(self, node=None, cause=None):
        events = map(json.loads, dict.fromkeys(self.payloads(f"nodes/{node}/event" if node else "event")))
        return [event for event in events if cause in (None, event["cause"])]

    def health(self):
        return json.loads(self.last("health") or "{}")

    def stored(self, node):
        """In the order in which they were made."""
        with queries.opened(self.state) as database:
            tables = list(queries.tables(database, [node]))
        by_seq = sorted(pair for table in tables for pair in zip(table.seq.tolist(), table.payloads(), strict=True))
        return [json.loads(payload) for _, payload in by_seq]
