"""Serial ports, drained in bulk: waking for each line would cost four times the CPU.

Decoding is what costs, so it waits for a drain. The bytes are collected more often than that, as the baud rate demands,
so that the kernel's buffer cannot overflow however suddenly a quiet node begins to talk.
"""

import asyncio
import errno
import os
import select
import termios
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import serial

from firmware_bridge.times import Duration
from firmware_bridge.transports.port import Port
from firmware_bridge.transports.threads import in_thread

TTY_BUFFER = 4096  # bytes that Linux holds for a port
SAFE_SHARE = 0.7  # of that buffer, which a port at full speed may fill between two collections
BITS_A_BYTE = 10  # with the start and the stop bit
READS_A_COLLECTION = 8  # so that a flooding port cannot hold up the others
MOST_COLLECTED = 64 * 1024  # bytes of one port that wait for a drain
FLOODED_SECONDS = 0.02  # between collections, while a port outruns its baud rate, as USB can
REOPEN_SECONDS = 1.0
COMMAND_SECONDS = 1.0  # between two commands to a sensor
# Between drains. The wait is short after a port has opened, so that its first sample comes soon, and grows from there.
USUAL_WAIT: Duration = 250
LONGEST_WAIT: Duration = 2000
WAIT_GROWTH = 1.2
_CONTROL_CHARACTERS = 6  # their place in the list that termios gives
_BUSY = "another program holds it; stop that one (it may be the aqgate service)"
_ADVICE: dict[int | None, str] = {
    errno.ENOENT: "it is not there; plug it in, and prefer a path under /dev/serial/by-id, which never changes",
    errno.EACCES: "permission denied; add this user to the group dialout",
    errno.EBUSY: _BUSY,
    errno.EAGAIN: _BUSY,
}


@dataclass
class _OpenPort:
    port: Port
    lost: asyncio.Event = field(default_factory=asyncio.Event)
    collected: bytes = b""

    def pass_on(self) -> None:
        if self.collected:
            self.port.received(self.collected)
            self.collected = b""


class SerialLinks:
    def __init__(self) -> None:
        self._poller = select.epoll()
        self._open: dict[int, _OpenPort] = {}
        self._wait = USUAL_WAIT
        self._fastest_baud = 0
        self._next_collection: asyncio.TimerHandle | None = None

    async def serve(self, port: Port) -> None:
        """Keep the port open until cancelled."""
        while True:
            try:
                # In a thread, since a sick USB adapter can take seconds to answer.
                descriptor = await in_thread(partial(_open, port))
            except (OSError, termios.error, ValueError) as error:
                port.failed(_ADVICE.get(getattr(error, "errno", None), f"it cannot be opened: {error}"))
            else:
                await self._hold(descriptor, port)
            await asyncio.sleep(REOPEN_SECONDS)

    def drain(self) -> Duration:
        """Pass on all that has arrived, and say how long to wait until the next drain."""
        for descriptor, opened in self._open.items():
            self._read(descriptor)  # of each port, since a poll misses bytes that the kernel has yet to hand over
            opened.pass_on()
        self._wait = min(round(WAIT_GROWTH * self._wait), LONGEST_WAIT)
        return self._wait

    def _collect(self) -> None:
        """Empty the kernel's buffers, and come back before any can be full."""
        if self._next_collection:
            self._next_collection.cancel()
        if not self._open:
            return
        most_bytes = max((self._read(descriptor) for descriptor, _ in self._poller.poll(0)), default=0)
        seconds = SAFE_SHARE * TTY_BUFFER * BITS_A_BYTE / self._fastest_baud
        if most_bytes > TTY_BUFFER // 2:
            seconds = min(seconds, FLOODED_SECONDS)
        self._next_collection = asyncio.get_running_loop().call_later(seconds, self._collect)

    def _read(self, descriptor: int) -> int:
        """Returns how many bytes there were."""
        opened = self._open[descriptor]
        total = 0
        for _ in range(READS_A_COLLECTION):
            try:
                data = os.read(descriptor, TTY_BUFFER)
            except BlockingIOError:
                break
            except OSError:
                data = b""
            if not data:
                opened.pass_on()
                opened.port.failed("it was unplugged")
                opened.lost.set()
                break
            opened.collected += data
            total += len(data)
            if len(data) < TTY_BUFFER - 1:
                break
        if len(opened.collected) > MOST_COLLECTED:
            opened.pass_on()
        return total

    async def _hold(self, descriptor: int, port: Port) -> None:
        opened = self._open[descriptor] = _OpenPort(port)
        self._poller.register(descriptor, select.EPOLLIN)
        port.opened()
        self._wait = USUAL_WAIT
        self._fastest_baud = max(self._fastest_baud, port.spec.baud)
        self._collect()
        commanding = asyncio.create_task(_send_commands(descriptor, port))
        try:
            await opened.lost.wait()
        finally:
            commanding.cancel()
            self._poller.unregister(descriptor)
            del self._open[descriptor]
            os.close(descriptor)


async def _send_commands(descriptor: int, port: Port) -> None:
    for command in port.decoder.commands():
        with suppress(OSError):  # the next read tells of an unplugged port
            os.write(descriptor, command)
        await asyncio.sleep(COMMAND_SECONDS)


def _open(port: Port) -> int:
    """pyserial sets the port up and discards old input. It holds five descriptors a port, so we keep a copy of one."""
    with serial.Serial(port.spec.address.host, port.spec.baud, exclusive=True) as device:
        descriptor = device.fileno()
        # With pyserial's VMIN of 0, an empty port would read as b"", just as an unplugged one does.
        attributes = termios.tcgetattr(descriptor)
        attributes[_CONTROL_CHARACTERS][termios.VMIN] = 1
        termios.tcsetattr(descriptor, termios.TCSANOW, attributes)
        return os.dup(descriptor)
