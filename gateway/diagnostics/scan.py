"""Finds out what is on the serial ports and in Bluetooth range. It writes nothing to a device that it does not know."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from serial.tools.list_ports import comports

from firmware_bridge.protocols.plantower import model_heard
from gateway.config.environment import parse_settings
from gateway.config.nodes import open_ports
from gateway.config.settings import JSON_BAUD, PLANTOWER_BAUD
from gateway.diagnostics.listen import listen

BAUD_RATES = (PLANTOWER_BAUD, JSON_BAUD, 57600, 38400, 19200)  # the likeliest first
BLE_CONNECT_SECONDS = 10.0
STABLE_PATHS = ("serial/by-id/*", "serial/by-path/*", "serial0")
PLACEHOLDER = "FOUND"  # a node's name while it is tried


@dataclass
class Finding:
    remark: str
    settings: dict[str, str] = field(default_factory=dict)  # empty where there is no node to set up
    is_final: bool = True  # false where another baud rate is worth trying


def serial_ports(dev: Path = Path("/dev")) -> list[Path]:
    """List each port once, by its most stable name."""
    by_device: dict[Path, Path] = {}
    stable = [path for pattern in STABLE_PATHS for path in sorted(dev.glob(pattern))]
    usb = [Path(port.device) for port in comports() if port.vid]
    for path in stable + usb:
        by_device.setdefault(path.resolve(), path)
    return list(by_device.values())


async def serial_nodes(paths: list[Path], seconds: float) -> list[Finding]:
    if not paths:
        return [Finding("There is no serial port. For a Pi's own pins, see docs/install.md.")]
    in_use = _open_files()

    async def probe(path: Path) -> Finding:
        if str(path.resolve()) in in_use:  # another baud rate would break that program's link
            return Finding(f"{path}: another program has it open (it may be the aqgate service), so it is left alone")
        failures = []
        for baud in BAUD_RATES:
            finding = await _hear({"URL": f"serial://{path.absolute()}", "BAUD": str(baud)}, seconds)
            if finding.is_final:
                return finding
            failures.append(finding)
        return min(failures, key=lambda finding: "noise" in finding.remark)

    return await asyncio.gather(*map(probe, paths))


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
    number = 0
    for finding in findings:
        if finding.settings:
            number += 1
        yield f"# {finding.remark.replace(f'__{PLACEHOLDER}__', '__<NAME>__')}"
        yield from (f"AQGATE_NODES__NODE{number}__{name}={value}" for name, value in finding.settings.items())


async def _hear(node: dict[str, str], seconds: float) -> Finding:
    """Listen to a port with these settings, and say what it sends."""
    settings = parse_settings({f"AQGATE_NODES__{PLACEHOLDER}__{name}": value for name, value in node.items()})
    (port,) = open_ports(settings, lambda *_: None)[PLACEHOLDER.lower()]
    await listen(settings, [port], seconds, lambda: bool(port.samples or port.failure or model_heard(port.heard)))
    if model := model_heard(port.heard):
        alike = "; for a PMS5003T or S, write that model instead" if model == "pms5003" else ""
        finding = Finding(f"Plantower frames{alike}", node | {"FORMAT": model})
        usual_baud = PLANTOWER_BAUD
    elif port.samples:
        said = f"JSON with {', '.join(sorted(port.fields))}" if port.is_understood else port.diagnosis()
        finding = Finding(said, dict(node))
        usual_baud = JSON_BAUD
    else:
        return Finding(f"{node['URL']}: {port.diagnosis()}", is_final=bool(port.failure))
    if node.get("BAUD") == str(usual_baud):
        del finding.settings["BAUD"]
    return finding


def _open_files() -> set[str]:
    """List the open files that this user may see, but not pseudo-terminals, which their far end always has open."""
    names = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            names |= {os.path.realpath(link) for link in (process / "fd").iterdir()}
    return {name for name in names if not name.startswith("/dev/pts/")}
