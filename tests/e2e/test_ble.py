"""Unpatched bleak in the real process, against a private D-Bus."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.rig import AIR, program

NUS = "6e40000{}-b5a3-f393-e0a9-e50e24dcca9e"
HM10 = "0000ffe{}-0000-1000-8000-00805f9b34fb"
ST = "d973f2e{}-b19e-11e2-9e96-0800200c9a66"
OWN = "12345678-0000-0000-0000-00000000000{}"
MICROCHIP_DATA, MICROCHIP_CONTROL = "49535343-1e4d-4bd9-ba61-23c647249616", "49535343-4c8a-39b3-2f49-511cff073b7e"
PROFILES = {
    "nordic": [NUS.format(1), {NUS.format(2): ["write"], NUS.format(3): ["notify"]}, NUS.format(3)],
    "microbit": [NUS.format(1), {NUS.format(2): ["indicate"], NUS.format(3): ["write"]}, NUS.format(2)],
    "hm10": [HM10.format(0), {HM10.format(1): ["notify", "write"]}, HM10.format(1)],
    "microchip": [
        "49535343-fe7d-4ae5-8fa9-9fafd205e455",
        {MICROCHIP_CONTROL: ["notify"], MICROCHIP_DATA: ["notify"]},
        MICROCHIP_DATA,
    ],
    "st": [ST.format(0), {ST.format(1): ["notify"]}, ST.format(1)],
    "own": [OWN.format(0), {OWN.format(1): ["notify"], OWN.format(2): ["notify"]}, OWN.format(2)],
    "unknown": [OWN.format(0), {OWN.format(1): ["notify"]}, OWN.format(1)],
}
ADDRESSES = {name: f"AA:BB:CC:DD:EE:0{index}" for index, name in enumerate(PROFILES)}
LINE = json.dumps(AIR).encode() + b"\n"


class Radio:
    def __init__(self, rig, layouts=None):
        self.layouts = layouts or {ADDRESSES[name]: layout for name, layout in PROFILES.items()}
        self.rig, self.output = rig, rig.folder / "bluez"
        socket = rig.folder / "bus"
        rig.env["DBUS_SYSTEM_BUS_ADDRESS"] = address = f"unix:path={socket}"
        rig.spawn([program("dbus-daemon"), "--session", "--nofork", f"--address={address}"], stderr=subprocess.DEVNULL)
        rig.until(socket.exists)
        self.start()

    def start(self):
        with self.output.open("w") as out:
            command = [sys.executable, Path(__file__).parents[1] / "support/fake_bluez.py", json.dumps(self.layouts)]
            self.process = self.rig.spawn(command, self.rig.env, stdin=subprocess.PIPE, stdout=out, bufsize=0)
        self.rig.until(lambda: "ready" in self.output.read_text())

    def do(self, verb, subject, data=b""):
        self.process.stdin.write(f"{verb} {ADDRESSES.get(subject, subject)} {data.hex()}\n".encode())

    def connections(self, name):
        return self.output.read_text().count(f"notifying {ADDRESSES[name]}")

    def add(self, name, **settings):
        self.rig.configure(name, **{"url": f"ble://{ADDRESSES[name]}"} | settings)


@pytest.fixture
def radio(rig):
    return Radio(rig)


def test_every_profile_is_found_while_another_node_is_out_of_range(rig, radio):
    rig.start_broker()
    rig.configure("away", url="ble://AA:BB:CC:DD:EE:FF")
    for name in PROFILES:
        radio.add(name)
    radio.add("own", characteristic=OWN.format(2))
    radio.add("hm10", url="ble://node-02")
    rig.start()
    rig.keep_sending(lambda: [radio.do("send", name, LINE) for name in PROFILES])
    rig.until(lambda: all(rig.readings(name) for name in PROFILES.keys() - {"unknown"}))
    assert not rig.events("away")
    assert rig.readings("microchip")[0]["raw"] == AIR
    assert OWN.format(1) in rig.until(lambda: rig.events("unknown"))[0]["message"]
    assert "out of range" in rig.until(lambda: rig.events("away"))[0]["message"]


def test_a_drop_mid_line_the_adapter_off_bluez_killed_and_a_crash(rig, radio):
    rig.start_broker()
    radio.add("nordic", timeout_seconds=2)
    rig.start()

    def says(value, after_connection):
        rig.until(lambda: radio.connections("nordic") >= after_connection)
        stop = rig.keep_sending(lambda: radio.do("send", "nordic", b'9}\n{"pm25_cf1": %d}\n' % value))
        rig.until(lambda: any(reading["raw"]["pm25_cf1"] == value for reading in rig.readings("nordic")))
        stop()
        radio.do("send", "nordic", b'\n{"pm25_cf1": 9')  # would make 99 with the start of the next

    says(1, 1)
    radio.do("drop", "nordic")
    says(2, 2)
    radio.do("power", "0")
    assert "powered" in rig.until(lambda: rig.events("nordic", "link_down"))[-1]["message"]
    radio.do("power", "1")
    says(3, 3)
    radio.process.kill()
    radio.start()
    says(4, 1)
    rig.stop(signal.SIGKILL)
    rig.start()
    says(5, 2)
    assert max(reading["raw"]["pm25_cf1"] for reading in rig.readings("nordic")) == 5


def test_500_drops_leak_no_descriptor(rig, radio):
    rig.start_broker()
    names = ["nordic", "microbit", "hm10", "microchip", "st"]
    for name in names:
        radio.add(name)
        radio.do("flaky", name, LINE)
    process = psutil.Process(rig.start().pid)

    def cycles():
        return sum(map(radio.connections, names))

    rig.until(lambda: cycles() >= 20)
    before = process.num_fds()
    rig.until(lambda: cycles() >= 520, seconds=150)
    assert process.num_fds() <= before + len(names)  # those that are connected just now
    assert sum(map(rig.samples, names)) > 450
