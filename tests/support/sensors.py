"""Simulated particle sensors that obey their commands, and folders like those of the kernel's drivers."""

import re
import struct

SDS011_FRAME = bytes.fromhex("aac00600060058d93dab")  # 0.6 and 0.6
SDS011_WAKE = bytes.fromhex("aab406010100000000000000000000ffff06ab")
SDS011_STREAM = bytes.fromhex("aab402010000000000000000000000ffff01ab")
SPS30_NUMBERS = (5.25, 9.5, 12.5, 13.25, 26, 36, 41, 42, 42.5, 0.75)
BME280 = {"in_temp_input": 18250, "in_humidityrelative_input": 61413, "in_pressure_input": "101.325000000"}


def sds011_frame(pm25_tenths, pm10_tenths):
    body = struct.pack("<3H", pm25_tenths, pm10_tenths, 0xD958)
    return b"\xaa\xc0" + body + bytes([sum(body) % 256, 0xAB])


def sps30_reply(command, state=0, data=b""):
    body = bytes([0, command, state, len(data)]) + data
    body += bytes([~sum(body) % 256])
    escaped = re.sub(rb"[\x7e\x7d\x11\x13]", lambda match: bytes([0x7D, match[0][0] ^ 0x20]), body)
    return b"\x7e" + escaped + b"\x7e"


def sps30_values(numbers=SPS30_NUMBERS, state=0):
    return sps30_reply(3, state, struct.pack(">10f", *numbers))


class Sps30:
    """Its state is asleep, idle, floats or integers."""

    def __init__(self, state="idle"):
        self.state = state

    def answer(self, request):
        if self.state == "asleep":
            if request.hex() != "ff7e007d3100ee7e":
                return b""
            self.state = "idle"
            return sps30_reply(0x11)
        match request.hex(), self.state:
            case "", _:
                return b""
            case "7e0000020103f97e", "idle":
                self.state = "floats"
                return sps30_reply(0)
            case "7e000100fe7e", _:
                self.state = "idle"
                return sps30_reply(1)
            case "7e000300fc7e", "floats":
                return sps30_values()
            case "7e000300fc7e", "integers":
                return sps30_reply(3, 0, struct.pack(">10H", *map(round, SPS30_NUMBERS)))
        return sps30_reply(request[2], 0x43)


class SleepingSds011:
    """Another program has left it asleep, and answering only when asked."""

    def __init__(self):
        self.heard = b""

    def answer(self, request):
        self.heard += request
        return SDS011_FRAME if SDS011_WAKE + SDS011_STREAM in self.heard else b""


def wire(rig, sensor, port):
    return rig.keep_sending(lambda: port.write(sensor.answer(port.read())), every=0.02)


def kernel_device(sysfs, link, chip, place, files):
    """`link` is its name in the kernel's list, such as iio:device0 or hwmon2."""
    device = sysfs / "devices" / place
    is_iio = link.startswith("iio")
    folder = device / link if is_iio else device / "hwmon" / link
    folder.mkdir(parents=True)
    for name, value in {"name": chip, **files}.items():
        (folder / name).write_text(f"{value}\n")
    if not is_iio:
        (folder / "device").symlink_to(device)
    listed = sysfs / ("bus/iio/devices" if is_iio else "class/hwmon") / link
    listed.parent.mkdir(parents=True, exist_ok=True)
    listed.symlink_to(folder)
    return listed
