"""Weather sensors on the gateway's own pins, read through the files of the kernel's IIO and hwmon drivers."""

import asyncio
import json
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from firmware_bridge.fields import FIELDS
from firmware_bridge.transports.port import Port
from firmware_bridge.transports.threads import in_thread

SYSFS = Path("/sys")
_DEVICES = ("bus/iio/devices/iio:device*", "class/hwmon/hwmon*")
TRIES = 3  # a DHT22 fails one read in a few
RETRY_SECONDS = 0.5
READ_SECONDS = 10.0
_IN_WHOLE_DEGREES = ("hts221",)  # its driver departs from the kernel's thousandths


def _percent(number: float) -> float:
    """The kernel's unit is thousandths, but some drivers give percent. No air is as dry as 0.1 %."""
    return number / 1000 if number > FIELDS["rh_pct"].high else number


def _hectopascals(number: float) -> float:
    """The kernel's unit is kPa, but some drivers give hPa."""
    return number * 10 if number < FIELDS["pressure_hpa"].low else number


class SensorChannel(NamedTuple):
    field: str
    stems: tuple[str, ...]  # of its files
    convert: Callable[[float], float]


_CHANNELS = (
    SensorChannel("temp_c", ("in_temp", "in_temp0", "temp1"), lambda number: number / 1000),
    SensorChannel("rh_pct", ("in_humidityrelative", "in_humidityrelative0", "humidity1"), _percent),
    SensorChannel("pressure_hpa", ("in_pressure", "in_pressure0"), _hectopascals),
)


class KernelSensor(NamedTuple):
    folder: Path
    chip: str
    place: str  # its bus and address, such as 1-0076; the folder's own number can change at a boot

    @classmethod
    def at(cls, folder: Path) -> "KernelSensor":
        device = folder / "device"
        parent = device.resolve() if device.exists() else folder.resolve().parent
        return cls(folder, (folder / "name").read_text().strip(), parent.name)

    @property
    def measures_air(self) -> bool:
        """A temperature alone is usually a processor's."""
        return any(self._stem(channel) for channel in _CHANNELS if channel.field != "temp_c")

    def read(self) -> dict[str, float]:
        values = {}
        for channel in _CHANNELS:
            if stem := self._stem(channel):
                values[channel.field] = channel.convert(self._number(stem))
        if "temp_c" in values and self.chip in _IN_WHOLE_DEGREES:
            values["temp_c"] *= 1000
        return values

    def _stem(self, channel: SensorChannel) -> str | None:
        for stem in channel.stems:
            if (self.folder / f"{stem}_input").exists() or (self.folder / f"{stem}_raw").exists():
                return stem
        return None

    def _number(self, stem: str) -> float:
        def part(name: str) -> float:
            return float((self.folder / f"{stem}_{name}").read_text())

        with suppress(FileNotFoundError):
            return part("input")
        offset = 0.0
        with suppress(FileNotFoundError):
            offset = part("offset")
        return (part("raw") + offset) * part("scale")


def kernel_sensors() -> list[KernelSensor]:
    sensors = []
    for pattern in _DEVICES:
        for folder in sorted(SYSFS.glob(pattern)):
            with suppress(OSError):  # not every device has a name
                sensors.append(KernelSensor.at(folder))
    return sensors


async def poll_sensor(port: Port) -> None:
    """Read the sensor again and again, until cancelled."""
    while True:
        try:
            async with asyncio.timeout(READ_SECONDS):
                values = await in_thread(partial(_read, port.spec.address.host))
        except LookupError as error:
            port.failed(str(error))
        except (OSError, ValueError) as error:
            port.failed(f"it cannot be read ({str(error) or 'its driver does not answer'}); check its wiring")
        else:
            if not port.is_open:
                port.opened()
            port.received_message(json.dumps(values).encode())
        await asyncio.sleep(port.spec.poll_seconds)


def _read(name: str) -> dict[str, float]:
    sensor = _named(name)
    for _ in range(TRIES - 1):
        with suppress(OSError):
            return sensor.read()
        time.sleep(RETRY_SECONDS)
    return sensor.read()


def _named(name: str) -> KernelSensor:
    """A name is a chip, a chip `@` its place, or a folder."""
    if name.startswith("/"):
        return KernelSensor.at(Path(name))
    sensors = kernel_sensors()
    wanted = name.lower().rstrip("/")
    found = [each for each in sensors if wanted in (each.chip.lower(), f"{each.chip}@{each.place}".lower())]
    if len(found) > 1:
        choices = " or ".join(f"kernel://{each.chip}@{each.place}" for each in found)
        raise LookupError(f"there are {len(found)} of them; write {choices}")
    if not found:
        others = ", ".join(each.chip for each in sensors if each.measures_air) or "none"
        raise LookupError(
            f"the kernel has no such sensor (it has {others}); check the wiring, and that config.txt has a line such "
            "as dtoverlay=i2c-sensor,bme280"
        )
    return found[0]
