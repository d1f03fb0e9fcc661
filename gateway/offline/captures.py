"""Records nodes' raw bytes, and plays them back through the daemon's own ports and resampler."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby, islice
from pathlib import Path

from firmware_bridge.block import Block, join
from firmware_bridge.errors import InputError
from firmware_bridge.open_window import OpenWindow
from firmware_bridge.protocols.decoder import Sample
from firmware_bridge.protocols.serial_sensors import FORMATS
from firmware_bridge.tables import capture
from firmware_bridge.times import Duration, Time
from firmware_bridge.transports.address import Address
from firmware_bridge.transports.port import Port
from gateway.config.core_setup import named_pm_sensors
from gateway.config.nodes import open_ports
from gateway.config.settings import NodeSettings, Settings
from gateway.daemon.clock import Clock
from gateway.diagnostics.listen import listen
from gateway.outputs import check_expendable

WINDOWS_A_BLOCK = 1440


def record(settings: Settings, nodes: list[str], seconds: float, path: Path) -> None:
    groups = open_ports(settings, lambda *_: None)
    unknown = set(nodes) - groups.keys()
    if unknown:
        raise InputError(f"there is no node {', '.join(sorted(unknown))}; the settings have {', '.join(groups)}")
    ports = [port for node in nodes or groups for port in groups[node]]
    clock = Clock()
    check_expendable(path)
    with path.open("x", encoding="ascii", buffering=1) as out:

        def write(port: Port, data: bytes) -> None:
            out.write(capture.line(clock.now(), port.spec.format, data, port.spec.name))

        out.write(capture.HEADER)
        for port in ports:
            port.tap = partial(write, port)
        with suppress(KeyboardInterrupt):
            asyncio.run(listen(settings, ports, seconds, lambda: False))
        is_empty = out.tell() == len(capture.HEADER)
    for port in ports:
        outcome = f"{port.samples} samples" if port.samples else port.diagnosis()
        print(f"{port.spec.name}: {outcome}", file=sys.stderr)
    if is_empty:
        path.unlink()
        raise InputError("nothing was heard, so there is no file")


def play(paths: list[Path], settings: Settings, length: Duration) -> Iterator[Block]:
    """A port that the settings name is read with their format and keys, so a mended setting can be tried."""
    recording = capture.read(paths)
    formats = {received.port: received.format for received in recording}
    player = _Player(_with_recorded_ports(settings, formats), length)
    blocks = player.windows(recording)
    while run := list(islice(blocks, WINDOWS_A_BLOCK)):
        yield join(run)
    if not any(port.samples for port in player.ports.values()):
        raise InputError("; ".join(f"{name}: {player.ports[name].diagnosis()}" for name in formats))


def _with_recorded_ports(settings: Settings, formats: dict[str, str]) -> Settings:
    unknown = set(formats.values()).difference(FORMATS)
    if unknown:
        raise InputError(f"the capture's model {unknown.pop()!r} is not one of {', '.join(FORMATS)}")
    nodes = {name: NodeSettings(format=model) for name, model in formats.items()} | settings.nodes
    never_opened = Address("serial", "capture")  # a port needs an address
    nodes = {name: node.model_copy(update={"url": never_opened}) for name, node in nodes.items()}
    return settings.model_copy(update={"nodes": nodes})


class _Player:
    """Stands in for the daemon: it feeds the ports, and stamps their samples with the recorded time."""

    def __init__(self, settings: Settings, length: Duration) -> None:
        self._nodes = settings.node_names
        self._length = length
        self._window = OpenWindow(self._nodes, 0, length)
        self._now: Time = 0
        self._groups = open_ports(settings, self._take)
        self.ports = {port.spec.name: port for group in self._groups.values() for port in group}

    def windows(self, recording: list[capture.Received]) -> Iterator[Block]:
        for number, within in groupby(recording, lambda received: received.time // self._length):
            self._window = OpenWindow(self._nodes, number * self._length, self._length)
            for port in self.ports.values():
                port.new_window()
                port.lift_rate_limit()
            for received in within:
                self._now = received.time
                self.ports[received.port].received(received.data)
            self._window.pm_sensors = named_pm_sensors(self._groups)
            if block := self._window.close():
                yield block

    def _take(self, node: int, samples: list[Sample]) -> None:
        self._window.add(node, self._now, samples)
