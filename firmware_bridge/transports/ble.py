"""Serial data over Bluetooth Low Energy.

BlueZ can hang or die without a word, so every call has a time limit, silence counts as a drop, and only one user scans
or connects at a time.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from time import monotonic

from bleak import BleakClient, BleakScanner
from bleak.backends.bluezdbus.manager import get_global_bluez_manager
from bleak.backends.characteristic import BleakGATTCharacteristic
from bleak.backends.device import BLEDevice
from bleak.uuids import normalize_uuid_str

from firmware_bridge.transports.ble_inbox import NotificationInbox
from firmware_bridge.transports.port import Port

SERIAL_SERVICES = {
    "6e400001-b5a3-f393-e0a9-e50e24dcca9e": "Nordic UART",
    "0000ffe0-0000-1000-8000-00805f9b34fb": "HM-10",
    "49535343-fe7d-4ae5-8fa9-9fafd205e455": "Microchip RN4870",
    "d973f2e0-b19e-11e2-9e96-0800200c9a66": "ST BlueNRG",
}
# Microchip's service has a second notifying characteristic, for flow control.
_PREFERRED = "49535343-1e4d-4bd9-ba61-23c647249616"
SCAN_SECONDS = 5.0  # a node that is not seen in this time counts as out of range
CALL_SECONDS = 20.0  # the limit on any one call to BlueZ
FIRST_RETRY_SECONDS = 0.2  # the delay doubles with each connection that gives no sample
LAST_RETRY_SECONDS = 15.0
SETTLING_SECONDS = 1.0  # a weak link tends to drop at once, and is then made again without delay


class LinkError(Exception):
    """Its text tells the user why a node cannot be heard."""


class BleLinks:
    def __init__(self) -> None:
        self._adapter = asyncio.Lock()
        self._inbox = NotificationInbox()
        self._sought: dict[str, BLEDevice | None] = {}
        self._seconds_scanned = 0.0  # time spent waiting while others connect does not count against a node

    async def serve(self, port: Port) -> None:
        """Keep the node connected until cancelled."""
        delay = FIRST_RETRY_SECONDS
        while True:
            samples = port.samples
            try:
                await self.listen(port)
            except Exception as error:  # bleak lets D-Bus errors of many kinds through
                port.failed(explain(error))
            delay = FIRST_RETRY_SECONDS if port.samples > samples else min(2 * delay, LAST_RETRY_SECONDS)
            await asyncio.sleep(delay)

    async def listen(self, port: Port) -> None:
        """Find the node, connect, and pass on its bytes. It ends only by raising, when the node is lost."""
        dropped = asyncio.Event()
        heard = asyncio.Event()

        def receive(data: bytes) -> None:
            heard.set()
            port.received(data)

        async with contextlib.AsyncExitStack() as stack:
            with self._inbox.alert():
                client = await stack.enter_async_context(self._connected(port.spec.address.host, dropped))
                characteristic = _serial_characteristic(client, port.spec.characteristic)
                async with asyncio.timeout(CALL_SECONDS):
                    await stack.enter_async_context(self._inbox.collecting(characteristic, receive))
                    await client.start_notify(characteristic, lambda _, data: receive(bytes(data)))
                port.opened()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(dropped.wait(), SETTLING_SECONDS)
            while True:
                heard.clear()
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(dropped.wait(), port.timeout_seconds)
                    raise LinkError("the connection dropped")
                if not heard.is_set():
                    raise LinkError("it is connected but silent")

    @contextlib.asynccontextmanager
    async def _connected(self, name: str, dropped: asyncio.Event) -> AsyncIterator[BleakClient]:
        client = BleakClient(await self._find(name), lambda _: dropped.set(), timeout=CALL_SECONDS)
        try:
            async with self._adapter, asyncio.timeout(CALL_SECONDS):
                await client.connect()
            yield client
        finally:  # also after a drop, or bleak leaks a descriptor
            with contextlib.suppress(Exception), self._inbox.alert():
                await asyncio.wait_for(client.disconnect(), SCAN_SECONDS)

    async def _find(self, name: str) -> BLEDevice:
        """One scan looks for every node that is sought, so one that is out of range holds up no other."""
        enough = self._seconds_scanned + SCAN_SECONDS
        self._sought[name] = None
        try:
            while not self._sought[name] and self._seconds_scanned < enough:
                async with self._adapter, asyncio.timeout(CALL_SECONDS):
                    if not any(self._sought.values()) and self._seconds_scanned < enough:
                        began = monotonic()
                        await BleakScanner.find_device_by_filter(self._notice, SCAN_SECONDS)
                        self._seconds_scanned += monotonic() - began
                await asyncio.sleep(0.01)
            device = self._sought[name] or await asyncio.wait_for(_left_connected(name), CALL_SECONDS)
        finally:
            del self._sought[name]
        if not device:
            raise LinkError("it is out of range, switched off, or connected to something else")
        return device

    def _notice(self, device: BLEDevice, _: object) -> bool:
        found = {name: device for name in self._sought if _answers_to(device, name)}
        self._sought.update(found)
        return bool(found)


def explain(error: Exception) -> str:
    if isinstance(error, LinkError):
        return str(error)
    if isinstance(error, TimeoutError):
        return "Bluetooth does not answer; if that lasts, restart it: sudo systemctl restart bluetooth"
    if isinstance(error, FileNotFoundError | ConnectionRefusedError):
        return "there is no system D-Bus; install and start bluez"
    return f"Bluetooth says: {error.args[0] if error.args else type(error).__name__}; see `bluetoothctl show`"


def _answers_to(device: BLEDevice, name: str) -> bool:
    return name.lower() in (device.address.lower(), (device.name or "").lower())


async def _left_connected(name: str) -> BLEDevice | None:
    """BlueZ keeps a link up after its client crashes, and a connected node does not advertise."""
    manager = await get_global_bluez_manager()
    for path, interfaces in manager._properties.items():  # bleak has no public way to list them
        properties = interfaces.get("org.bluez.Device1", {})
        if properties.get("Connected"):
            device = BLEDevice(properties["Address"], properties.get("Name"), {"path": path, "props": properties})
            if _answers_to(device, name):
                return device
    return None


def _serial_characteristic(client: BleakClient, wanted: str | None) -> BleakGATTCharacteristic:
    """Choose by property, not by UUID, because the micro:bit swaps Nordic's two."""
    notifying = [
        characteristic
        for service in client.services
        for characteristic in service.characteristics
        if "notify" in characteristic.properties or "indicate" in characteristic.properties
    ]
    if wanted:
        matches = [each for each in notifying if each.uuid == normalize_uuid_str(wanted)]
    else:
        matches = [each for each in notifying if each.service_uuid in SERIAL_SERVICES]
    if not matches:
        offered = ", ".join(each.uuid for each in notifying) or "none"
        raise LinkError(
            f"it has no {wanted or 'known serial profile'}; set its CHARACTERISTIC to one that notifies: {offered}"
        )
    return max(matches, key=lambda each: each.uuid == _PREFERRED)
