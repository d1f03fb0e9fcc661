"""Nodes that are on the network: they publish to a broker, or answer over HTTP."""

import asyncio
import json
from functools import lru_cache
from http import HTTPStatus

from paho.mqtt.client import MQTTMessage, topic_matches_sub

from firmware_bridge.protocols.json_lines import LONGEST_LINE
from firmware_bridge.transports.http import get
from firmware_bridge.transports.mqtt import Broker, listen
from firmware_bridge.transports.port import Port

MOST_TOPICS = 4096  # whose ports are remembered


def topic_filter(port: Port) -> str:
    topic = port.spec.address.path.removeprefix("/")
    if port.spec.format == "esphome" and "+" not in topic:
        return f"{topic.rstrip('/')}/sensor/+/state"
    return topic


async def subscribe(broker: Broker, ports: list[Port]) -> None:
    """Serve all the nodes that publish to one broker, until cancelled."""

    @lru_cache(MOST_TOPICS)
    def ports_on(topic: str) -> list[Port]:
        return [port for port in ports if topic_matches_sub(topic_filter(port), topic)]

    def on_message(message: MQTTMessage) -> None:
        if message.retain:  # the broker kept it from some earlier time
            return
        for port in ports_on(message.topic):
            esphome = port.spec.format == "esphome"
            port.received_message(_as_object(message) if esphome else bytes(message.payload))

    def changed(failure: str) -> None:
        for port in ports:
            if failure:
                port.failed(failure)
            else:
                port.opened()

    await listen(broker, [topic_filter(port) for port in ports], on_message, changed, in_bulk=True)


async def poll(port: Port) -> None:
    """Ask the node again and again, until cancelled."""
    loop = asyncio.get_running_loop()
    first_beat = loop.time()
    while True:
        try:
            response = await get(port.spec.address, LONGEST_LINE + 1)
            if response.status != HTTPStatus.OK:
                raise OSError(f"HTTP status {response.status}")
        except OSError as error:
            port.failed(f"it cannot be read: {error}")
        else:
            if not port.is_open:
                port.opened()
            port.received_message(response.body)
        # On the beat, so that one wake serves all nodes.
        await asyncio.sleep(port.spec.poll_seconds - (loop.time() - first_beat) % port.spec.poll_seconds)


def _as_object(message: MQTTMessage) -> bytes:
    """Turn ESPHome's bare value into a JSON object, whose key is the sensor's name from the topic."""
    sensor = message.topic.removesuffix("/state").rpartition("/")[2]
    try:
        return json.dumps({sensor: float(message.payload[:64])}).encode()
    except ValueError:  # a text sensor
        return b""
