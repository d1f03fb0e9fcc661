"""Reference firmware for a Nucleo F401RE, F411RE or WB55, in MicroPython. docs/nucleo.md has the wiring.

Each second it sends one JSON line of uncorrected values, over USB and, where the board has a radio, over BLE. A sensor
that is absent or has failed is left out of the line: an old value or a zero would look like a measurement.
"""

import json
import struct
import sys
import time

from machine import ADC, UART, WDT, Pin, SoftI2C

try:
    import bluetooth
except ImportError:
    bluetooth = None

LINE_MS = 1000
WATCHDOG_MS = 8000
CELLS = ("no2", "o3")  # each takes two inputs: its working electrode, then its auxiliary one
GROUNDED_MV = 10  # the inputs of a cell that is not fitted are tied to ground

ADC_PINS = (Pin.cpu.A0, Pin.cpu.A1, Pin.cpu.C0, Pin.cpu.C1)
ADC_JUMPER = Pin.cpu.A8  # tied to ground if the cells are on those pins, and not on an ADS1115
ADC_FULL_SCALE_MV = 3300
ADC_READS = 256  # one step of the ADC is some 3 ppb, so its noise is averaged

ADS1115 = 0x48
ADS1115_CONVERT = 0xC563  # once, input 0 against ground, ±2.048 V, 64 a second
ADS1115_MV_A_STEP = 2048 / 32768
SHT3X = 0x44
CONVERSION_MS = 20  # enough for either chip

PLANTOWER_UART = "LP1" if "WB55" in sys.implementation._machine else 6
PLANTOWER_HEAD = b"BM\x00\x1c"
PLANTOWER_SIZE = 32
PLANTOWER_FIELDS = ("pm1_cf1", "pm25_cf1", "pm10_cf1", "pm1_atm", "pm25_atm", "pm10_atm", "count_0_3um")

NORDIC_UART = "6e400001-b5a3-f393-e0a9-e50e24dcca9e"
NORDIC_UART_TX = "6e400003-b5a3-f393-e0a9-e50e24dcca9e"
BLE_NAME = b"aqnode"
BLE_CHUNK = 20  # bytes that every link can carry
BLE_ADVERTISE_US = 250_000
BLE_CONNECTED = 1
BLE_DISCONNECTED = 2


def adc_millivolts(index):
    adc = ADC(ADC_PINS[index])
    return sum(adc.read_u16() for _ in range(ADC_READS)) / ADC_READS * ADC_FULL_SCALE_MV / 65535


def ads1115_millivolts(index):
    i2c.writeto_mem(ADS1115, 1, struct.pack(">H", ADS1115_CONVERT | index << 12))
    time.sleep_ms(CONVERSION_MS)
    return struct.unpack(">h", i2c.readfrom_mem(ADS1115, 0, 2))[0] * ADS1115_MV_A_STEP


def read_cells():
    millivolts = ads1115_millivolts if jumper.value() else adc_millivolts
    values = {}
    for number, gas in enumerate(CELLS):
        working = millivolts(2 * number)
        auxiliary = millivolts(2 * number + 1)
        if max(working, auxiliary) > GROUNDED_MV:
            values[gas + "_we_mv"] = round(working, 2)
            values[gas + "_ae_mv"] = round(auxiliary, 2)
    return values


def crc8(data):
    crc = 0xFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1 ^ 0x131) if crc & 0x80 else crc << 1
    return crc


def read_weather():
    i2c.writeto(SHT3X, b"\x24\x00")  # measure once, at the best repeatability
    time.sleep_ms(CONVERSION_MS)
    reply = i2c.readfrom(SHT3X, 6)
    temperature, first_crc, humidity, second_crc = struct.unpack(">HBHB", reply)
    if first_crc != crc8(reply[0:2]) or second_crc != crc8(reply[3:5]):
        return {}
    return {"temp_c": round(175 * temperature / 65535 - 45, 2), "rh_pct": round(100 * humidity / 65535, 2)}


class Plantower:
    def __init__(self):
        self.uart = UART(PLANTOWER_UART, 9600, rxbuf=512)
        self.unread = b""

    def read(self):
        """Give the newest sound frame since the last call."""
        data = self.unread + (self.uart.read() or b"")
        values = {}
        start = data.find(PLANTOWER_HEAD)
        while 0 <= start <= len(data) - PLANTOWER_SIZE:
            frame = data[start : start + PLANTOWER_SIZE]
            words = struct.unpack(">4x14H", frame)
            if sum(frame[:-2]) == words[-1]:
                values = {field: words[index] for index, field in enumerate(PLANTOWER_FIELDS)}
            start = data.find(PLANTOWER_HEAD, start + 1)
        self.unread = data[1 - PLANTOWER_SIZE :]  # it may hold the beginning of a frame, but never a whole one
        return values


class Radio:
    def __init__(self):
        self.connection = None
        self.ble = bluetooth.BLE()
        self.ble.active(True)
        self.ble.irq(self.on_event)
        characteristic = bluetooth.UUID(NORDIC_UART_TX), bluetooth.FLAG_NOTIFY
        ((self.handle,),) = self.ble.gatts_register_services([(bluetooth.UUID(NORDIC_UART), [characteristic])])
        self.advertise()

    def advertise(self):
        flags = b"\x02\x01\x06"
        service = b"\x11\x07" + bytes(bluetooth.UUID(NORDIC_UART))
        name = bytes([len(BLE_NAME) + 1, 0x09]) + BLE_NAME
        self.ble.gap_advertise(BLE_ADVERTISE_US, adv_data=flags + service, resp_data=name)

    def on_event(self, event, data):
        if event == BLE_CONNECTED:
            self.connection = data[0]
        elif event == BLE_DISCONNECTED:
            self.connection = None
            self.advertise()

    def send(self, line):
        """The newline in front ends a line that was cut short, which would otherwise run into this one."""
        connection = self.connection
        if connection is None:
            return
        data = ("\n" + line + "\n").encode()
        try:
            for start in range(0, len(data), BLE_CHUNK):
                self.ble.gatts_notify(connection, self.handle, data[start : start + BLE_CHUNK])
                time.sleep_ms(10)
        except OSError:  # the link is congested, or has just dropped
            return


i2c = SoftI2C(scl=Pin.cpu.B8, sda=Pin.cpu.B9, freq=100_000)
jumper = Pin(ADC_JUMPER, Pin.IN, Pin.PULL_UP)
sensors = read_cells, read_weather, Plantower().read
radio = Radio() if bluetooth else None
time.sleep(3)  # a moment in which to stop it from the REPL, before the watchdog runs
watchdog = WDT(timeout=WATCHDOG_MS)

while True:
    began = time.ticks_ms()
    values = {}
    for read in sensors:
        try:
            values.update(read())
        except OSError:  # the chip does not answer
            continue
    if values:
        line = json.dumps(values)
        print(line)
        if radio:
            radio.send(line)
    watchdog.feed()
    time.sleep_ms(max(LINE_MS - time.ticks_diff(time.ticks_ms(), began), 0))
