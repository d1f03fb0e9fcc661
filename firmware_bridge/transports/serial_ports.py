"""Serial ports, drained in bulk: waking for each line would cost four times the CPU.

Decoding is what costs, so it waits for a drain. Until then the collector holds the bytes.
"""

import asyncio
import errno
import os
import termios
from contextlib import suppress
from functools import partial

import serial

from firmware_bridge.times import Duration
from firmware_bridge.transports.port import Port
from firmware_bridge.transports.serial_collector import Collector
from firmware_bridge.transports.threads import in_thread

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


class SerialLinks:
    def __init__(self) -> None:
        self._collector = Collector()
        self._open: dict[int, Port] = {}  # by descriptor
        self._wait = USUAL_WAIT

    async def serve(self, port: Port) -> None:
        """Keep the port open until cancelled."""
        self._collector.keep_up_with(port.spec.baud)
        while True:
            try:
                # In a thread, since a sick USB adapter can take seconds to answer.
                descriptor = await in_thread(partial(_open, port))
            except (OSError, termios.error, ValueError) as error:
                port.failed(_ADVICE.get(getattr(error, "errno", None), f"it cannot be opened: {error}"))
            else:
                await self._hold(descriptor, port)
            await asyncio.sleep(REOPEN_SECONDS)

    def drain(self, is_last: bool = False) -> Duration:
        """Pass on all that has arrived, and say how long to wait until the next drain."""
        self._collector.collect(from_every_port=is_last)
        self._pass_on()
        self._wait = min(round(WAIT_GROWTH * self._wait), LONGEST_WAIT)
        return self._wait

    def _pass_on(self) -> None:
        for descriptor, data in self._collector.take().items():
            if data:
                self._open[descriptor].received(data)

    async def _hold(self, descriptor: int, port: Port) -> None:
        loop = asyncio.get_running_loop()
        needs_attention = asyncio.Event()
        self._open[descriptor] = port
        self._collector.add(descriptor, alert=partial(loop.call_soon_threadsafe, needs_attention.set))
        port.opened()
        self._wait = USUAL_WAIT
        commanding = asyncio.create_task(_send_commands(descriptor, port))
        try:
            while self._collector.is_plugged_in(descriptor):
                await needs_attention.wait()
                needs_attention.clear()
                self._pass_on()
            self._pass_on()
            port.failed("it was unplugged")
        finally:
            commanding.cancel()
            self._collector.remove(descriptor)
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
