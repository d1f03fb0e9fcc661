"""Owns org.bluez on the bus in DBUS_SYSTEM_BUS_ADDRESS, so that unpatched bleak runs without a radio.

Its argument is JSON: {address: [service, {characteristic: flags}, the one that speaks]}. It obeys lines on standard
input: `send ADDRESS HEX`, `drop ADDRESS`, `hide ADDRESS`, `show ADDRESS`, `power 0|1`, and `flaky ADDRESS HEX`, which
sends that and drops each time notifications start. It prints `notifying ADDRESS` when they do.
"""

import asyncio
import json
import sys

from dbus_fast import BusType, DBusError
from dbus_fast.aio import MessageBus
from dbus_fast.service import PropertyAccess, ServiceInterface, dbus_property, method

ADAPTER = "/org/bluez/hci0"


def interface(name, properties, methods=()):
    """`properties` gives each one's signature and value, and `methods` each one's function."""

    def reader(key, signature):
        def read(self):
            return self.values[key]

        read.__name__, read.__annotations__ = key, {"return": signature}
        return dbus_property(PropertyAccess.READ, name=key)(read)

    def caller(key, act):
        def plain(self):
            act()

        def with_options(self, options):
            act()

        with_options.__annotations__ = {"options": "a{sv}"}
        call = with_options if key == "SetDiscoveryFilter" else plain
        call.__name__ = key
        return method(name=key)(call)

    def change(self, **values):
        self.values |= values
        self.emit_properties_changed(values)

    members = {key: reader(key, signature) for key, (signature, _) in properties.items()}
    members |= {key: caller(key, act) for key, act in dict(methods).items()}
    made = type(name, (ServiceInterface,), members | {"change": change})(f"org.bluez.{name}")
    made.values = {key: value for key, (_, value) in properties.items()}
    return made


class Node:
    def __init__(self, bus, address, service, characteristics, speaker):
        self.address, self.in_range, self.notifying, self.flaky = address, True, False, None
        self.bus, self.path = bus, f"{ADAPTER}/dev_{address.replace(':', '_')}"
        name = ("s", f"node-{address[-2:]}")
        properties = {"Address": ("s", address), "Name": name, "Alias": name, "Adapter": ("o", ADAPTER)}
        properties |= dict.fromkeys(("Connected", "ServicesResolved", "Paired"), ("b", False))
        properties |= {"UUIDs": ("as", [service]), "RSSI": ("n", -60)}
        self.device = interface("Device1", properties, {"Connect": self.connect, "Disconnect": self.drop})
        service_path = f"{self.path}/service0010"
        properties = {"UUID": ("s", service), "Device": ("o", self.path), "Primary": ("b", True)}
        self.unannounced = {self.path: self.device, service_path: interface("GattService1", properties)}
        for index, (uuid, flags) in enumerate(characteristics.items()):
            properties = {"UUID": ("s", uuid), "Service": ("o", service_path), "Flags": ("as", flags)}
            properties |= {"Value": ("ay", b""), "MTU": ("q", 23)}
            methods = {"StartNotify": self.start if uuid == speaker else int, "StopNotify": int}
            made = self.unannounced[f"{service_path}/char00{11 + index}"] = interface(
                "GattCharacteristic1", properties, methods
            )
            if uuid == speaker:
                self.speaker = made

    def advertise(self):
        if self.in_range and not self.device.values["Connected"]:
            for path in list(self.unannounced):
                self.bus.export(path, self.unannounced.pop(path))
            self.device.change(RSSI=-121 - self.device.values["RSSI"])

    def connect(self):
        if not self.in_range:
            raise DBusError("org.bluez.Error.Failed", "Software caused connection abort")
        self.device.change(Connected=True, ServicesResolved=True)

    def drop(self):
        self.notifying = False
        self.device.change(Connected=False, ServicesResolved=False)

    def start(self):
        self.notifying = True
        print("notifying", self.address, flush=True)
        if self.flaky:
            asyncio.get_running_loop().call_later(0.003, lambda: (self.send(self.flaky), self.drop()))

    def send(self, data):
        for start in range(0, len(data) if self.notifying else 0, 20):
            self.speaker.change(Value=data[start : start + 20])


async def main():
    bus = await MessageBus(bus_type=BusType.SYSTEM).connect()
    nodes = {address: Node(bus, address, *layout) for address, layout in json.loads(sys.argv[1]).items()}
    scans = []
    properties = {"Address": ("s", "00:11:22:33:44:55"), "Powered": ("b", True), "Roles": ("as", ["central"])}

    def start_scan():
        if scans:
            raise DBusError("org.bluez.Error.InProgress", "Operation already in progress")
        scans.append(1)

    adapter = interface(
        "Adapter1", properties, {"SetDiscoveryFilter": int, "StartDiscovery": start_scan, "StopDiscovery": scans.clear}
    )
    bus.export(ADAPTER, adapter)
    await bus.request_name("org.bluez")

    def obey(verb, subject, data=""):
        if verb == "power":
            adapter.change(Powered=subject == "1")
        for node in nodes.values() if verb == "power" else [nodes[subject]]:
            node.in_range = {"hide": False, "show": True, "power": subject == "1"}.get(verb, node.in_range)
            if verb == "send":
                node.send(bytes.fromhex(data))
            elif verb == "flaky":
                node.flaky = bytes.fromhex(data)
            elif verb == "drop" or not node.in_range:
                node.drop()

    async def advertise():
        while True:
            for node in nodes.values():
                await asyncio.sleep(0.002)
                if scans:
                    node.advertise()

    commands, advertising = asyncio.StreamReader(), asyncio.create_task(advertise())
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(commands), sys.stdin)
    print("ready", flush=True)
    async for line in commands:
        obey(*line.decode().split())
        await asyncio.sleep(0.002)  # dbus-fast gives up on a full socket
    advertising.cancel()


asyncio.run(main())
