"""A stand-in for a Nucleo's pins, for the MicroPython interpreter. The JSON file named by $BENCH says what is wired."""

import json
import os
import struct


def bench():
    with open(os.getenv("BENCH")) as file:  # noqa: PTH123, since MicroPython has no pathlib
        return json.load(file)


class Pin:
    IN = 0
    PULL_UP = 1

    class cpu:
        A0, A1, A8, B8, B9, C0, C1 = "A0", "A1", "A8", "B8", "B9", "C0", "C1"

    def __init__(self, name, mode, pull):
        assert (name, mode, pull) == ("A8", Pin.IN, Pin.PULL_UP)

    def value(self):
        return 0 if bench()["jumper"] else 1


class ADC:
    """Twelve bits, with a step of noise."""

    def __init__(self, pin):
        self.steps = bench()["adc_mv"][pin] / 3300 * 4095
        self.reads = 0

    def read_u16(self):
        self.reads += 1
        steps = int(self.steps + self.reads * 0.618 % 1)
        return steps << 4 | steps >> 8


class SoftI2C:
    def __init__(self, scl, sda, freq):
        assert (scl, sda) == ("B8", "B9")
        self.converted = 0
        self.measured = b""

    def chip(self, name):
        if not bench()[name]:
            raise OSError(19)  # as for a chip that does not acknowledge
        return bench()[name]

    def writeto_mem(self, address, register, data):
        (config,) = struct.unpack(">H", data)
        starts_one_conversion = config & 0x8100 == 0x8100
        assert (address, register, starts_one_conversion) == (0x48, 1, True)
        against_ground = {4: 0, 5: 1, 6: 2, 7: 3}[config >> 12 & 7]
        full_scale_mv = (6144, 4096, 2048, 1024, 512, 256)[config >> 9 & 7]
        self.converted = round(self.chip("ads1115_mv")[against_ground] / full_scale_mv * 32768)

    def readfrom_mem(self, address, register, size):
        assert (address, register, size) == (0x48, 0, 2)
        return struct.pack(">h", self.converted)

    def writeto(self, address, data):
        assert (address, data) == (0x44, b"\x24\x00")
        self.measured = bytes.fromhex(self.chip("sht3x_reply"))

    def readfrom(self, address, size):
        return self.measured[:size]


class UART:
    """It repeats the bench's bytes, and cuts them at another place each time."""

    def __init__(self, name, baud, rxbuf):
        assert baud == 9600
        self.waiting = b""

    def read(self):
        self.waiting += bytes.fromhex(bench()["uart"])
        cut = len(self.waiting) * 3 // 4 + 1
        data = self.waiting[:cut]
        self.waiting = self.waiting[cut:]
        return data or None


class WDT:
    def __init__(self, timeout):
        pass

    def feed(self):
        pass
