"""The daemon's CPU and memory through each transport, with simulated nodes that send one line a second."""

import ctypes
import json
import time
from typing import NamedTuple

import psutil

from benchmarks.daemon import LINE, rig_of
from tests.support.http_server import serve_http
from tests.support.radio import PROFILES, Radio

WINDOW = 10  # seconds
MEASURED_SECONDS = 2 * WINDOW  # whole windows, since samples are counted as each closes
TEXT = json.dumps(LINE)


class Cost(NamedTuple):
    cpu_seconds: float  # a 1,000 lines
    mib: float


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
    """By the kernel's clock for that process, since psutil's ticks are too coarse for five nodes."""
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(process.pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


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
        return Cost(1000 * cpu / samples, process.memory_info().rss / 2**20)


if __name__ == "__main__":
    print("nodes  transport  CPU a 1,000 lines  over serial  memory")
    for nodes in (5, 50):
        of_serial = cost(serial, nodes)
        for transport in (serial, ble, mqtt, http):
            found = of_serial if transport is serial else cost(transport, nodes)
            ratio = found.cpu_seconds / of_serial.cpu_seconds
            print(
                f"{nodes:5}  {transport.__name__:9}{found.cpu_seconds:17.3f} s{ratio:13.1f}{found.mib:4.0f} MiB",
                flush=True,
            )
