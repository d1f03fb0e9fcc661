"""Listens to nodes for a moment without the daemon, for `scan`, `check` and `capture`."""

import asyncio
from collections.abc import Callable
from time import monotonic

from firmware_bridge.transports.port import Port
from firmware_bridge.transports.serial_ports import SerialLinks
from gateway.config.nodes import links
from gateway.config.settings import Settings

DRAIN_SECONDS = 0.05


async def listen(settings: Settings, ports: list[Port], seconds: float, is_enough: Callable[[], bool]) -> None:
    serial = SerialLinks()
    deadline = monotonic() + seconds
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(link) for link in links(settings, ports, serial)]
        while monotonic() < deadline and not is_enough():
            await asyncio.sleep(DRAIN_SECONDS)
            serial.drain()
        for task in tasks:
            task.cancel()
