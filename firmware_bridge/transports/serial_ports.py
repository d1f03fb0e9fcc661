"""Serial ports, drained in bulk: waking for each line would cost four times the CPU."""

import asyncio
import errno
import os
import select
import termios
from functools import partial

import serial

from firmware_bridge.protocols.formats import PLANTOWER_MODELS
from firmware_bridge.protocols.plantower import WAKE_AND_STREAM
from firmware_bridge.times import Duration
from firmware_bridge.transports.port import Port
from firmware_bridge.transports.threads import in_thread

TTY_BUFFER = 4096  # bytes that Linux holds for a port
READS_A_DRAIN = 8  # so that a flooding port cannot hold up the others
REOPEN_SECONDS = 1.0
# Milliseconds between drains. At 115,200 baud a tty's buffer fills in 355, so the wait grows beyond the usual one only
# by steps, while every port would still fill a quarter of its buffer at most.
FLOODED_WAIT: Duration = 20
USUAL_WAIT: Duration = 250
LONGEST_WAIT: Duration = 2000
DRAINS_A_STEP = 4  # quiet drains before the wait doubles
DRAINS_AFTER_A_BURST = 20_000  # over an hour, since a node that has burst once will do so again
_CONTROL_CHARACTERS = 6  # their place in the list that termios gives
_BUSY = "another program holds it; stop that one (it may be the aqgate service)"
_ADVICE: dict[int | None, str] = {
    errno.ENOENT: "it is not there; plug it in, and prefer a path under /dev/serial/by-id, which never changes",
    errno.EACCES: "permission denied; add this user to the group dialout",
    errno.EBUSY: _BUSY,
    errno.EAGAIN: _BUSY,
}


class SerialLinks:
    def __init__(self) -> None:
        self._poller = select.epoll()
        self._open: dict[int, tuple[Port, asyncio.Event]] = {}
        self._wait = USUAL_WAIT
        self._drains_to_next_step = DRAINS_A_STEP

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
        largest_read = 0
        for descriptor, _ in self._poller.poll(0):
            port, lost = self._open[descriptor]
            for _ in range(READS_A_DRAIN):
                try:
                    data = os.read(descriptor, TTY_BUFFER)
                except BlockingIOError:
                    break
                except OSError:
                    data = b""
                if not data:
                    port.failed("it was unplugged")
                    lost.set()
                    break
                port.received(data)
                largest_read = max(largest_read, len(data))
                if len(data) < TTY_BUFFER - 1:
                    break
        return self._next_wait(largest_read)

    def _next_wait(self, most_bytes: int) -> Duration:
        self._drains_to_next_step -= 1
        if most_bytes > TTY_BUFFER // 4:
            self._wait = USUAL_WAIT
            self._drains_to_next_step = DRAINS_AFTER_A_BURST
        elif most_bytes > TTY_BUFFER // 8:
            self._drains_to_next_step = max(self._drains_to_next_step, DRAINS_A_STEP)
        elif self._drains_to_next_step <= 0:
            self._wait = min(2 * self._wait, LONGEST_WAIT)
            self._drains_to_next_step = DRAINS_A_STEP
        return FLOODED_WAIT if most_bytes > TTY_BUFFER // 2 else self._wait

    async def _hold(self, descriptor: int, port: Port) -> None:
        lost = asyncio.Event()
        self._open[descriptor] = port, lost
        self._poller.register(descriptor, select.EPOLLIN)
        port.opened()
        self._wait = USUAL_WAIT
        try:
            await lost.wait()
        finally:
            self._poller.unregister(descriptor)
            del self._open[descriptor]
            os.close(descriptor)


def _open(port: Port) -> int:
    """pyserial sets the port up and discards old input. It holds five descriptors a port, so we keep a copy of one."""
    with serial.Serial(port.spec.address.host, port.spec.baud, exclusive=True) as device:
        descriptor = device.fileno()
        # With pyserial's VMIN of 0, an empty port would read as b"", just as an unplugged one does.
        attributes = termios.tcgetattr(descriptor)
        attributes[_CONTROL_CHARACTERS][termios.VMIN] = 1
        termios.tcsetattr(descriptor, termios.TCSANOW, attributes)
        if port.spec.format in PLANTOWER_MODELS:
            os.write(descriptor, WAKE_AND_STREAM)
        return os.dup(descriptor)
