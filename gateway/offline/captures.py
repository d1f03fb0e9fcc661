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
from firmware_bridge.protocols.formats import FORMATS
from firmware_bridge.tables import capture
from firmware_bridge.transports.address import Address
from firmware_bridge.transports.port import Port
from gateway.config.nodes import open_ports
from gateway.config.settings import NodeSettings, Settings
from gateway.daemon.clock import Clock
from gateway.diagnostics.listen import listen

WINDOWS_A_BLOCK = 1440


def record(settings: Settings, nodes: list[str], seconds: float, path: Path) -> None:
    groups = open_ports(settings, lambda *_: None)
    if unknown := set(nodes) - groups.keys():
        raise InputError(f"there is no node {', '.join(sorted(unknown))}; the settings have {', '.join(groups)}")
    ports, clock = [port for node in nodes or groups for port in groups[node]], Clock()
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
        print(f"{port.spec.name}: {f'{port.samples} samples' if port.samples else port.diagnosis()}", file=sys.stderr)
    if is_empty:
        path.unlink()
        raise InputError("nothing was heard, so there is no file")


def play(paths: list[Path], settings: Settings, length: int) -> Iterator[Block]:
    """A port that the settings name is read with their format and keys, so a mended setting can be tried."""
    chunks = capture.read(paths)
    recorded = {name: model for _, name, model, _ in chunks}
    if unknown := set(recorded.values()).difference(FORMATS):
        raise InputError(f"the capture's model {unknown.pop()!r} is not one of {', '.join(FORMATS)}")
    nodes = {name: NodeSettings(format=model) for name, model in recorded.items()} | settings.nodes
    nodes = {name: node.model_copy(update={"url": Address("serial", "capture")}) for name, node in nodes.items()}
    settings = settings.model_copy(update={"nodes": nodes})
    window, now = OpenWindow((), 0, length), 0
    groups = open_ports(settings, lambda node, samples: window.add(node, now, samples))
    ports = {port.spec.name: port for group in groups.values() for port in group}

    def windows() -> Iterator[Block]:
        nonlocal window, now
        for start, within in groupby(chunks, lambda chunk: chunk[0] // length * length):
            window = OpenWindow(settings.node_names, start, length)
            for port in ports.values():
                port.new_window()
                port.lift_rate_limit()
            for now, name, _, data in within:  # noqa: B007, as the ports' callback reads it
                ports[name].received(data)
            if block := window.close():
                yield block

    blocks = windows()
    while run := list(islice(blocks, WINDOWS_A_BLOCK)):
        yield join(run)
    if not any(port.samples for port in ports.values()):
        raise InputError("; ".join(f"{name}: {ports[name].diagnosis()}" for name in recorded))
