"""The reference firmware, unchanged, on the real MicroPython interpreter with stand-ins for pins, into the daemon."""

import json
import subprocess
import threading
from pathlib import Path
from uuid import UUID

import pytest

import firmware_bridge
from firmware_bridge.protocols import plantower
from tests.support.radio import Radio
from tests.support.rig import program

FIRMWARE = Path(firmware_bridge.__file__).parent / "nucleo/main.py"
STAND_INS = Path(__file__).parents[1] / "support/board"
ADDRESS = "AA:BB:CC:DD:EE:55"
PARTICLES = {"pm1_cf1": 14, "pm25_cf1": 21, "pm10_cf1": 25, "pm1_atm": 13, "pm25_atm": 20, "pm10_atm": 24}
PARTICLES |= {"count_0_3um": 2400}
FRAME = plantower.encode("pms5003", PARTICLES)
DAMAGED_FRAME = FRAME[:6] + b"\x7f" + FRAME[7:]
WEATHER = {"temp_c": 25.0, "rh_pct": 74.58}
BENCH = {
    "jumper": False,
    "radio": False,
    "ads1115_mv": [231.4, 224.0, 260.2, 240.9],
    "adc_mv": {"A0": 331.4, "A1": 324.0, "C0": 0, "C1": 0},
    "sht3x_reply": "666693beef92",  # the second word and its checksum are the example in Sensirion's data sheet
    "uart": (b"B" + FRAME + DAMAGED_FRAME + FRAME).hex(),
}


class Board:
    def __init__(self, rig, name, **wiring):
        self.bench = rig.folder / f"{name}.json"
        self.rewire(**wiring)
        env = {"BENCH": str(self.bench), "MICROPYPATH": str(STAND_INS)}
        self.process = rig.spawn(
            [program("micropython"), FIRMWARE], env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )

    def rewire(self, **wiring):
        draft = self.bench.with_suffix(".new")
        draft.write_text(json.dumps(BENCH | wiring))
        draft.replace(self.bench)

    def plug_into(self, port):
        in_background(lambda: [port.write(line) for line in self.process.stdout])

    def transmission(self):
        line = self.process.stderr.readline().decode()
        word, _, data = line.partition(" ")
        return word, bytes.fromhex(data)


def in_background(work):
    threading.Thread(target=work, daemon=True).start()


def whole(rig, node):
    return next((reading for reading in rig.readings(node) if "pm25_atm" in reading["raw"]), None)


def test_the_firmware_feeds_the_daemon_over_serial_and_ble(rig):
    cell = {"no2_cell": "no2-a43f", "no2_we_zero_mv": 220, "no2_ae_zero_mv": 222, "no2_mv_per_ppb": 0.3}
    usb = Board(rig, "usb")
    usb.plug_into(rig.node("usb", **cell))
    wireless = Board(rig, "wireless", jumper=True, radio=True, ads1115_mv=None)
    service, characteristic = (str(UUID(bytes=wireless.transmission()[1][::-1])) for _ in range(2))
    assert UUID(service).bytes[::-1] in wireless.transmission()[1]
    radio = Radio(rig, {ADDRESS: [service, {characteristic: ["notify"]}, characteristic]})
    rig.configure("wireless", url=f"ble://{ADDRESS}")
    advertisements = []

    def relay():
        for word, data in iter(wireless.transmission, ("", b"")):
            if word == "advertise":
                advertisements.append(data)
            elif radio.process.poll() is None:
                radio.do("send", ADDRESS, data)

    in_background(relay)
    rig.callback(wireless.process.kill)
    rig.start_broker()
    rig.start()

    reading = rig.until(lambda: whole(rig, "usb"))
    cells = {"no2_we_mv": 231.4, "no2_ae_mv": 224.0, "o3_we_mv": 260.2, "o3_ae_mv": 240.9}
    assert reading["raw"] == pytest.approx(cells | WEATHER | PARTICLES, abs=0.04)
    assert reading["pm25"]["value"] > 0
    assert reading["no2"]["basis"] == "datasheet"
    reading = rig.until(lambda: whole(rig, "wireless"))
    assert reading["raw"] == pytest.approx({"no2_we_mv": 331.4, "no2_ae_mv": 324.0} | WEATHER | PARTICLES, abs=0.06)
    assert len(advertisements) == 1  # again, after the link dropped

    usb.rewire(sht3x_reply="666693beef00", uart=DAMAGED_FRAME.hex())
    wireless.rewire(jumper=False, ads1115_mv=None, uart="")
    rig.until(lambda: rig.readings("usb")[-1]["raw"].keys() == cells.keys())
    rig.until(lambda: rig.readings("wireless")[-1]["raw"] == WEATHER)
    assert {reading["raw"].get("pm25_cf1") for reading in rig.readings("usb")} == {21, None}
