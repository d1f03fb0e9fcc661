"""What the daemon costs on simulated nodes: start-up, delay, writes, memory over a year, draining, and the web page.

CPU and memory beside a plain script are measured by load.py.
"""

import json
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

from firmware_bridge.block import Block
from firmware_bridge.times import DAY, HOUR, MINUTE, parse_time
from gateway.config.environment import parse_settings
from gateway.daemon.clock import Clock
from gateway.daemon.recorder import Recorder
from gateway.store import queries
from gateway.store.store import NewMessage, Store
from tests.support.rig import Rig, free_port
from tests.support.stores import deliver, tend

LINE = {"pm25_cf1": 20, "pm25_atm": 19, "pm10_cf1": 26, "no2_we_mv": 231, "no2_ae_mv": 224}
LINE |= {"o3_we_mv": 260, "o3_ae_mv": 240, "temp_c": 21, "rh_pct": 48}
CELL = {"no2_cell": "no2-a43f", "no2_we_zero_mv": 200, "no2_ae_zero_mv": 210, "no2_mv_per_ppb": 0.25}
LIBRARIES = "import bleak, paho.mqtt.client, numpy, onnxruntime, serial; from pydantic import BaseModel"


@contextmanager
def rig_of(nodes):
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        rig.ports = [rig.node(f"n{number}", **CELL) for number in range(nodes)]
        yield rig


def record(recorder, times, length=MINUTE):
    """Simulated windows, through the daemon's own recorder, with a broker that takes everything."""
    nodes, noise = tuple(recorder.settings.node_names), np.random.default_rng(len(times))
    for start in times:
        swing = 1 + 0.03 * np.sin(start / HOUR / 4)
        fields = {name: noise.normal(mean * swing, 0.5, (len(nodes), 1)).round(4) for name, mean in LINE.items()}
        block = Block(nodes, np.array([start]), np.full(len(nodes), length), np.full((len(nodes), 1), 60), fields)
        health = json.dumps({"ports": dict.fromkeys(nodes, "x" * 70), "protocol": "5", "time": start})
        recorder.record(start, block, [], {"benchmark": health})
        for message in recorder.store.outbox.take(0):
            recorder.store.outbox.answer(message, True, 0)
        if recorder.checkpoint_is_due:
            recorder.checkpoint()
        tend(recorder.store)


def fill(rig, days):
    """A store of that many days up to now, none of it delivered: one recorded hour, repeated."""
    recorder, end = (
        Recorder(parse_settings(rig.env | {"AQGATE_STATE_DIR": str(rig.folder)})),
        Clock().now() // HOUR * HOUR,
    )
    record(recorder, range(0, HOUR, MINUTE))
    with queries.opened(rig.folder) as database:
        hour = [(reading["node"], time, reading) for time, reading in queries.readings(database)]
    rig.state.mkdir()
    recorder = Recorder(parse_settings(rig.env))
    for day in range(end - days * DAY, end, DAY):
        entries = []
        for start in range(day, day + DAY, HOUR):
            stamps = np.datetime_as_string((start + np.arange(0, HOUR, MINUTE)).astype("M8[ms]"), "s", "UTC").tolist()
            entries += [
                NewMessage(node, "reading", start + t, c | {"time": stamps[t // MINUTE]}) for node, t, c in hour
            ]
        recorder.store.record(entries, {})
        recorder.checkpoint()
        tend(recorder.store)
    recorder.close()
    return days * 24 * len(hour)


def start_and_delay():
    with rig_of(10) as rig, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        rig.env["NOTIFY_SOCKET"] = str(rig.folder / "notify")
        systemd.bind(rig.env["NOTIFY_SOCKET"])
        rig.start_broker()
        imports, starts = [], []
        for _ in range(15):
            began = time.perf_counter()
            subprocess.run([sys.executable, "-c", f"{LIBRARIES}; import os; os._exit(0)"], check=True)
            imports.append(time.perf_counter() - began)
            began = time.perf_counter()
            rig.start(wait=False)
            while systemd.recv(200) != b"READY=1":
                pass
            starts.append(time.perf_counter() - began)
            rig.stop()
        ready, loading = statistics.median(starts), statistics.median(imports)
        print(f"ready in {ready:.2f} s, {ready / loading:.2f} times the import of its six libraries")
    for nodes in (10, 500):
        with rig_of(nodes) as rig:
            print(
                f"{nodes} nodes: a reading reaches the subscriber {longest_delay(rig):.3f} s after its window at most"
            )


def longest_delay(rig, seconds=10):
    rig.start_broker()
    rig.env["AQGATE_WINDOW_SECONDS"] = "2"
    rig.start(settle=3)
    delays = []
    rig.client.message_callback_add(
        "aqgate/test/nodes/+/reading",
        lambda _c, _d, message: delays.append(time.time() - 2 - parse_time(json.loads(message.payload)["time"]) / 1000),
    )
    rig.keep_sending(lambda: [port.send(LINE) for port in rig.ports], every=1)
    time.sleep(seconds)
    return max(delays)


def writes_and_memory():
    process = psutil.Process()
    with rig_of(10) as rig:
        rig.state.mkdir()
        recorder = Recorder(parse_settings(rig.env | {"AQGATE_WINDOW_SECONDS": "60"}))
        record(recorder, range(0, 15 * DAY, HOUR), HOUR)  # until every history is full
        written = process.io_counters().write_chars
        record(recorder, range(15 * DAY, 16 * DAY, MINUTE))
        written = process.io_counters().write_chars - written
        print(f"10 nodes write {written / 1e6:.0f} MB a day")
        memory = []
        for month in range(12):
            record(recorder, range((16 + 30 * month) * DAY, (46 + 30 * month) * DAY, HOUR // 6), HOUR // 6)
            memory.append(f"{process.memory_info().rss / 2**20:.0f}")
        print(f"MiB after each month of a simulated year in ten-minute windows: {' '.join(memory)}")


def drain():
    with rig_of(10) as rig:
        waiting = fill(rig, days=7)
        rig.start_broker()
        began, process = time.perf_counter(), psutil.Process(rig.start(settle=0).pid)
        rig.until(lambda: len(rig.messages) >= waiting, seconds=300)
        seconds, memory = time.perf_counter() - began, process.memory_info().rss / 2**20
        print(f"a week's backlog of 10 nodes, {waiting} readings, drains in {seconds:.0f} s, in {memory:.0f} MiB")


def page():
    with rig_of(10) as rig:
        fill(rig, days=31)
        plain = psutil.Process(rig.start(settle=2).pid).memory_info().rss
        rig.stop()
        rig.env["AQGATE_WEB_ADDRESS"] = address = f"127.0.0.1:{free_port()}"
        process, slowest = psutil.Process(rig.start().pid), 0
        for path in [
            "api/nodes",
            "metrics",
            *(f"api/series?node=n1&span={span}" for span in ("day", "month", "year")),
        ] * 20:
            began = time.perf_counter()
            urllib.request.urlopen(f"http://{address}/{path}").read()
            slowest = max(slowest, time.perf_counter() - began)
        added = (process.memory_info().rss - plain) / 2**20
        print(f"the page adds {added:.1f} MiB; its slowest answer took {slowest:.2f} s")
        rig.stop()
        store = Store(rig.state, 10**11)
        deliver(store)
        store.record([], {})
        store.close()
        rig.keep_sending(lambda: visit(address), every=0)
        print(f"while it is asked without a pause, the longest delay is {longest_delay(rig):.3f} s")


def visit(address):
    try:
        urllib.request.urlopen(f"http://{address}/api/series?node=n1&span=day").read()
    except OSError:
        time.sleep(0.1)


if __name__ == "__main__":
    for part in (start_and_delay, writes_and_memory, drain, page):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
