"""A relay before mosquitto that enforces what some brokers do and mosquitto does not."""

import asyncio
import threading

from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers

from firmware_bridge.transports.mqtt.packets import Splitter
from tests.support.rig import free_port

RECEIVE_MAXIMUM_EXCEEDED, PACKET_TOO_LARGE = 147, 149


class StrictBroker:
    """It announces its limits in the CONNACK, and disconnects a client that goes past one, as HiveMQ does."""

    def __init__(self, rig, **limits):
        self.limits, self.violations, self.connections = limits, [], 0
        self._behind, self._clients = rig.port, []
        self._loop = asyncio.new_event_loop()
        port = free_port()
        self._loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", port))
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        rig.callback(self._loop.call_soon_threadsafe, self._loop.stop)
        rig.env["AQGATE_MQTT_URL"] = f"mqtt://127.0.0.1:{port}"

    def disconnect(self, code, words=""):
        properties = Properties(PacketTypes.DISCONNECT)
        if words:
            properties.ReasonString = words
        body = bytes([code]) + (properties.pack() if words else b"")
        self._loop.call_soon_threadsafe(self._clients[-1].write, _packet(PacketTypes.DISCONNECT, body))
        self._loop.call_soon_threadsafe(self._clients[-1].close)

    async def _serve(self, from_client, to_client):
        self.connections += 1
        self._clients.append(to_client)
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", self._behind)
        unanswered = []

        async def answer():
            async for packet in _packets(from_broker):
                if packet[0] >> 4 == PacketTypes.CONNACK:
                    properties = Properties(PacketTypes.CONNACK)
                    for name, value in self.limits.items():
                        setattr(properties, name, value)
                    packet = _packet(PacketTypes.CONNACK, b"\0\0" + properties.pack())
                elif packet[0] >> 4 == PacketTypes.PUBACK:
                    unanswered.pop()
                to_client.write(packet)

        answering = asyncio.create_task(answer())
        async for packet in _packets(from_client):
            if packet[0] & 0xF6 == 0x32:  # PUBLISH at QoS 1
                unanswered.append(packet)
            if len(packet) > self.limits.get("MaximumPacketSize", len(packet)):
                self.violations.append(PACKET_TOO_LARGE)
            elif len(unanswered) > self.limits.get("ReceiveMaximum", 65535):
                self.violations.append(RECEIVE_MAXIMUM_EXCEEDED)
            else:
                to_broker.write(packet)
                continue
            self.disconnect(self.violations[-1])
            break
        answering.cancel()
        to_broker.close()


async def _packets(reader):
    splitter = Splitter()
    try:
        while data := await reader.read(65536):
            for packet in splitter.feed(data):
                yield packet
    except ConnectionError:
        return


def _packet(kind, body):
    return bytes([kind << 4]) + VariableByteIntegers.encode(len(body)) + body
