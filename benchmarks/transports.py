"""The daemon's CPU and memory through each transport, with simulated nodes that send one line a second."""

import json
import time

import psutil

from benchmarks.daemon import LINE, rig_of
from tests.support.http_server import serve_http
from tests.support.radio import PROFILES, Radio

WINDOW = 10  # seconds
MEASURED_SECONDS = 2 * WINDOW  # whole windows, since samples are counted as each closes
TEXT = json.dumps(LINE)


def serial(rig, names):
    ports = [rig.node(name) for name in names]
    return lambda: [port.send(LINE) for port in ports]


def ble(rig, names):
    addresses = [f"AA:BB:CC:DD:00:{number:02X}" for number in range(len(names))]
    radio = Radio(rig, dict.fromkeys(addresses, PROFILES["nordic"]))
    for name, address in zip(names, addresses, strict=True):
        rig.configure(name, url=f"ble://{address}")
    return lambda: [radio.do("send", address, f"{TEXT}\n".encode()) for address in addresses]


def mqtt(rig, names):
    for name in names:
        rig.configure(name, url=f"mqtt://127.0.0.1:{rig.port}/nodes/{name}")
    return lambda: [rig.client.publish(f"nodes/{name}", TEXT) for name in names]


def http(rig, names):
    for name in names:
        rig.configure(name, url=f"http://{serve_http(rig, lambda _: (200, {}, LINE))}/", poll_seconds=1)
    return lambda: None


def cpu_seconds(process):
    times = process.cpu_times()
    return times.user + times.system


def cost(transport, nodes):
    names = [f"n{number}" for number in range(nodes)]
    with rig_of(0) as rig:
        rig.start_broker()
        rig.env["AQGATE_WINDOW_SECONDS"] = str(WINDOW)
        rig.keep_sending(transport(rig, names), every=1)
        process = psutil.Process(rig.start().pid)
        rig.until(lambda: all(rig.readings(name) for name in names))
        time.sleep(WINDOW / 2)
        cpu_before = cpu_seconds(process)
        samples_before = sum(map(rig.samples, names))
        time.sleep(MEASURED_SECONDS)
        cpu = cpu_seconds(process) - cpu_before
        samples = sum(map(rig.samples, names)) - samples_before
        return f"{1000 * cpu / samples:13.2f} s{process.memory_info().rss / 2**20:5.0f} MiB"


if __name__ == "__main__":
    print(f"{'CPU a 1,000 lines':20}{'5 nodes':>24}{'50 nodes':>24}")
    for transport in (serial, ble, mqtt, http):
        print(f"{transport.__name__:20}{cost(transport, 5)}{cost(transport, 50)}", flush=True)
