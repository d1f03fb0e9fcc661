"""Simulated BLE nodes behind a stand-in for BlueZ, on a private D-Bus."""

import json
import subprocess
import sys
from pathlib import Path

from tests.support.rig import AIR, program

NUS = "6e40000{}-b5a3-f393-e0a9-e50e24dcca9e"
HM10 = "0000ffe{}-0000-1000-8000-00805f9b34fb"
ST = "d973f2e{}-b19e-11e2-9e96-0800200c9a66"
OWN = "12345678-0000-0000-0000-00000000000{}"
MICROCHIP_DATA, MICROCHIP_CONTROL = "49535343-1e4d-4bd9-ba61-23c647249616", "49535343-4c8a-39b3-2f49-511cff073b7e"
# Each is a service, its characteristics with their properties, and the one that carries the data.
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
        self.rig = rig
        self.output = rig.folder / "bluez"
        socket = rig.folder / "bus"
        rig.env["DBUS_SYSTEM_BUS_ADDRESS"] = address = f"unix:path={socket}"
        rig.spawn([program("dbus-daemon"), "--session", "--nofork", f"--address={address}"], stderr=subprocess.DEVNULL)
        rig.until(socket.exists)
        self.start()

    def start(self):
        with self.output.open("w") as out:
            command = [sys.executable, Path(__file__).with_name("fake_bluez.py"), json.dumps(self.layouts)]
            self.process = self.rig.spawn(command, self.rig.env, stdin=subprocess.PIPE, stdout=out, bufsize=0)
        self.rig.until(lambda: "ready" in self.output.read_text())

    def do(self, verb, subject, data=b""):
        self.process.stdin.write(f"{verb} {ADDRESSES.get(subject, subject)} {data.hex()}\n".encode())

    def connections(self, name):
        return self.output.read_text().count(f"notifying {ADDRESSES[name]}")

    def add(self, name, **settings):
        self.rig.configure(name, **{"url": f"ble://{ADDRESSES[name]}"} | settings)
