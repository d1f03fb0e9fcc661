"""Takes BLE notifications in bulk. A line comes in some eight of them, and waking for each would cost most of the CPU.

They all come over bleak's one D-Bus socket. Neither bleak nor asyncio has a public way to pause that, or to spare a
notification bleak's bookkeeping, so this reaches into both; where that fails, each is simply taken as bleak gives it.
"""

import asyncio
import select
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any, cast

from bleak.backends.bluezdbus.manager import get_global_bluez_manager
from bleak.backends.characteristic import BleakGATTCharacteristic

from firmware_bridge.transports.resting import READS_BETWEEN_RESTS, REST_SECONDS


class NotificationInbox:
    def __init__(self) -> None:
        self._bus: Any = None
        # By the D-Bus path of a characteristic.
        self._receivers: dict[str, Callable[[bytes], None]] = {}
        self._collected: dict[str, bytes] = {}
        self._paused_reader: Callable[[], None] | None = None
        self._alerts = 0

    @contextmanager
    def alert(self) -> Iterator[None]:
        """Do not rest meanwhile: while bleak scans, connects or disconnects, it must hear BlueZ's signals in time."""
        self._alerts += 1
        self._wake()
        try:
            yield
        finally:
            self._alerts -= 1

    @asynccontextmanager
    async def collecting(
        self, characteristic: BleakGATTCharacteristic, receive: Callable[[bytes], None]
    ) -> AsyncIterator[None]:
        manager = await get_global_bluez_manager()
        path = characteristic.obj[0]
        with suppress(AttributeError):
            if manager._bus is not self._bus:
                self._bus = manager._bus
                self._bus._user_message_handlers.insert(0, self._take)
        self._receivers[path] = receive
        try:
            yield
        finally:
            self._pass_on()
            self._receivers.pop(path, None)

    def _take(self, message: Any) -> bool:
        """Returns whether it was a notification, which bleak then does not see."""
        path = message.path
        if path not in self._receivers or message.member != "PropertiesChanged":
            return False
        value = message.body[1].get("Value")
        if value is None:
            return False
        if not self._collected:
            asyncio.get_running_loop().call_soon(self._take_all)
        self._collected[path] = self._collected.get(path, b"") + value.value
        return True

    def _take_all(self) -> None:
        if not self._alerts and not self._paused_reader:
            with suppress(AttributeError, KeyError, ValueError):
                self._empty_and_rest()
        self._pass_on()

    def _pass_on(self) -> None:
        collected = self._collected
        self._collected = {}
        for path, data in collected.items():
            self._receivers[path](data)

    def _empty_and_rest(self) -> None:
        loop = asyncio.get_running_loop()
        descriptor = self._bus._fd
        handle, _ = cast(Any, loop)._selector.get_key(descriptor).data
        read = handle._callback
        waiting = select.poll()
        waiting.register(descriptor, select.POLLIN)
        for _ in range(READS_BETWEEN_RESTS):
            if not self._bus.connected:
                return
            if not waiting.poll(0):
                loop.remove_reader(descriptor)
                self._paused_reader = read
                loop.call_later(REST_SECONDS, self._wake)
                return
            read()

    def _wake(self) -> None:
        if self._paused_reader and self._bus.connected:
            asyncio.get_running_loop().add_reader(self._bus._fd, self._paused_reader)
        self._paused_reader = None
