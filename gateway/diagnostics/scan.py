"""Finds out what is on the serial ports, on the gateway's own pins and in Bluetooth range.

It writes nothing to a device, unless the user lets it probe; and then only to serial ports that are silent.
"""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from serial.tools.list_ports import comports

from firmware_bridge.protocols.serial_sensors import SERIAL_SENSORS, format_heard
from firmware_bridge.transports.kernel import KernelSensor, kernel_sensors
from firmware_bridge.transports.port import Port
from gateway.config.environment import parse_settings
from gateway.config.nodes import open_ports
from gateway.config.settings import JSON_BAUD
from gateway.diagnostics.listen import listen

BAUD_RATES = (9600, JSON_BAUD, 57600, 38400, 19200)  # the likeliest first
BLE_CONNECT_SECONDS = 10.0
# How long each may take to answer: an SPS30 is woken only after a round of reads, and the others start a fan.
PROBE_SECONDS = {"sps30": 8.0, "sds011": 5.0, "pms5003": 5.0}
STABLE_PATHS = ("serial/by-id/*", "serial/by-path/*", "serial0")
PLACEHOLDER = "FOUND"  # a node's name while it is tried


@dataclass
class Finding:
    remark: str
    settings: dict[str, str] = field(default_factory=dict)  # empty where there is no node to set up
    is_final: bool = True  # false where another baud rate is worth trying
    is_silent: bool = False
    is_part: bool = False  # it gives only weather, so it belongs with a particle sensor


def serial_ports(dev: Path = Path("/dev")) -> list[Path]:
    """List each port once, by its most stable name."""
    by_device: dict[Path, Path] = {}
    stable = [path for pattern in STABLE_PATHS for path in sorted(dev.glob(pattern))]
    if (dev / "ttyAMA10").exists():  # a Pi 5, whose serial0 is that debug connector, and not the pins
        stable += dev.glob("ttyAMA0")
    usb = [Path(port.device) for port in comports() if port.vid]
    for path in stable + usb:
        by_device.setdefault(path.resolve(), path)
    return list(by_device.values())


async def serial_nodes(paths: list[Path], seconds: float, may_probe: bool) -> list[Finding]:
    if not paths:
        return [Finding("There is no serial port. For a Pi's own pins, see docs/install.md.")]
    in_use = _open_files()

    async def examine(path: Path) -> Finding:
        if str(path.resolve()) in in_use:  # another baud rate would break that program's link
            return Finding(f"{path}: another program has it open (it may be the aqgate service), so it is left alone")
        url = f"serial://{path.absolute()}"
        failures = []
        for baud in BAUD_RATES:
            finding = await _hear({"URL": url, "BAUD": str(baud)}, seconds)
            if finding.is_final:
                return finding
            failures.append(finding)
        spoken = [finding for finding in failures if not finding.is_silent]
        if spoken:
            return min(spoken, key=lambda finding: "noise" in finding.remark)
        if may_probe:
            return await _probe(url) or Finding(f"{failures[0].remark}. No sensor answered the probe")
        return Finding(f"{failures[0].remark}. An SPS30, or a sensor left asleep, speaks only to `aqgate scan --probe`")

    return await asyncio.gather(*map(examine, paths))


async def kernel_nodes(folders: list[Path], seconds: float) -> list[Finding]:
    """Try the sensors in those folders or, without any, all that measure the air."""
    names = [str(folder.absolute()) for folder in folders]
    if not folders:
        sensors = kernel_sensors()
        names = [_shortest_name(sensor, sensors) for sensor in sensors if sensor.measures_air]
    if not names:
        return [Finding("The kernel drives no weather sensor. For a BME280 on a Pi's own pins, see docs/nodes.md.")]
    return [await _hear({"URL": f"kernel://{name}"}, seconds) for name in names]


async def ble_nodes(seconds: float) -> list[Finding]:
    from bleak import BleakScanner

    from firmware_bridge.transports.ble import CALL_SECONDS, SERIAL_SERVICES, explain

    try:
        seen = await asyncio.wait_for(BleakScanner.discover(seconds, return_adv=True), seconds + CALL_SECONDS)
    except Exception as error:  # bleak lets D-Bus errors of many kinds through
        return [Finding(f"No BLE scan: {explain(error)}")]
    found = [] if seen else [Finding("No BLE device is in range.")]
    for address, (device, advertised) in sorted(seen.items()):
        if SERIAL_SERVICES.keys() & set(advertised.service_uuids):
            found.append(await _hear({"URL": f"ble://{address}"}, seconds + BLE_CONNECT_SECONDS))
        elif device.name:
            found.append(
                Finding(f"ble://{address} {device.name!r}, {advertised.rssi} dBm: announces no serial profile")
            )
    return found


def env_lines(findings: list[Finding]) -> Iterator[str]:
    nodes = [finding for finding in findings if finding.settings]
    wholes = [f"node{number}" for number, finding in enumerate(nodes, 1) if not finding.is_part]
    number = 0
    for finding in findings:
        if finding.settings:
            number += 1
        prefix = f"AQGATE_NODES__NODE{number}__"
        yield f"# {finding.remark.replace(f'__{PLACEHOLDER}__', '__<NAME>__')}"
        yield from (f"{prefix}{name}={value}" for name, value in finding.settings.items())
        if finding.is_part:
            # Only the user knows whether the two breathe the same air, and another's humidity would spoil the PM2.5.
            yield "# If it stands beside a particle sensor, make it part of that node, for the humidity correction:"
            yield f"#{prefix}PART_OF={wholes[0] if wholes else '<that node>'}"


def _shortest_name(sensor: KernelSensor, sensors: list[KernelSensor]) -> str:
    is_alone = sum(other.chip == sensor.chip for other in sensors) == 1
    return sensor.chip if is_alone else f"{sensor.chip}@{sensor.place}"


async def _probe(url: str) -> Finding | None:
    """Speak to the port as the daemon would to each kind of sensor."""
    for model, seconds in PROBE_SECONDS.items():
        finding = await _hear({"URL": url, "FORMAT": model}, seconds)
        if finding.settings:
            return finding
    return None


async def _hear(node: dict[str, str], seconds: float) -> Finding:
    """Listen to a port with these settings, and say what it sends."""
    settings = parse_settings({f"AQGATE_NODES__{PLACEHOLDER}__{name}": value for name, value in node.items()})
    (port,) = open_ports(settings, lambda *_: None)[PLACEHOLDER.lower()]
    await listen(settings, [port], seconds, lambda: bool(port.samples or port.failure or _sensor_heard(port)))
    if model := _sensor_heard(port):
        sensor = SERIAL_SENSORS[model]
        alike = "; for a PMS5003T or S, write that model instead" if model == "pms5003" else ""
        finding = Finding(f"{sensor.name} frames{alike}", node | {"FORMAT": model})
        usual_baud = sensor.baud
    elif port.samples:
        is_own = port.spec.address.scheme == "kernel"
        said = f"{'A sensor of the kernel' if is_own else 'JSON'} with {', '.join(sorted(port.fields))}"
        finding = Finding(said if port.is_understood else port.diagnosis(), dict(node), is_part=is_own)
        usual_baud = JSON_BAUD
    else:
        return Finding(f"{node['URL']}: {port.diagnosis()}", is_final=bool(port.failure), is_silent=not port.heard)
    if node.get("BAUD") == str(usual_baud):
        del finding.settings["BAUD"]
    return finding


def _sensor_heard(port: Port) -> str | None:
    if port.samples and port.spec.format in SERIAL_SENSORS:
        return port.spec.format
    return format_heard(port.heard)


def _open_files() -> set[str]:
    """List the open files that this user may see, but not pseudo-terminals, which their far end always has open."""
    names = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            names |= {os.path.realpath(link) for link in (process / "fd").iterdir()}
    return {name for name in names if not name.startswith("/dev/pts/")}
