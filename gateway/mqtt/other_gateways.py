"""Every gateway on the broker, as its retained topics show it."""

import asyncio
from dataclasses import dataclass, field
from typing import TypeVar

from paho.mqtt.client import MQTTMessage
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json

from firmware_bridge.errors import InputError
from firmware_bridge.times import MINUTE, SECOND, Time, parse_time
from firmware_bridge.transports.mqtt import Broker, BrokerError, connect, listen
from gateway.overview import GatewayFacts, silence_of
from gateway.payloads import Health, Reading

TOPICS = ["aqgate/+/status", "aqgate/+/health", "aqgate/+/nodes/+/latest"]
MOST_TOPICS = 10_000
LARGEST_PAYLOAD = 500_000  # bytes; the health of a gateway with the most ports allowed fits
QUIET_SECONDS = 0.7  # MQTT does not say when the last retained message has come
LONGEST_WAIT_SECONDS = 10
# Of readings and of health, at any depth. Every release sends them.
NEEDED_KEYS = frozenset(
    {
        *("time", "node", "samples", "seconds", "raw", "flags"),
        *("value", "low", "high", "by", "white", "black", "drift", "calibration", "basis"),
        *("uptime_seconds", "clock_synchronised", "protocol", "backlog", "lost", "denied", "store", "state"),
        *("ports", "online", "problem", "target", "is_problem", "message"),
    }
)

Payload = TypeVar("Payload", Health, Reading)


@dataclass
class _Heard:
    is_offline: bool = False
    health: Health | None = None
    latest: dict[str, Reading] = field(default_factory=dict)
    unreadable: set[str] = field(default_factory=set)  # topics


class BrokerGateways:
    """One thread may `hear` while others ask for the `facts`."""

    def __init__(self) -> None:
        self.topics: set[str] = set()
        self.problem = ""  # why the broker is lost
        self._heard: dict[str, _Heard] = {}
        self._health = TypeAdapter(Health)
        self._reading = TypeAdapter(Reading)

    def hear(self, message: MQTTMessage) -> None:
        if len(self.topics) >= MOST_TOPICS and message.topic not in self.topics:
            self.problem = f"it has over {MOST_TOPICS:,} topics of gateways, and the rest are left out"
            return
        self.topics.add(message.topic)
        _, gateway, *path = message.topic.split("/")
        heard = self._heard.setdefault(gateway, _Heard())
        heard.unreadable.discard(message.topic)
        try:
            self._take(heard, path, bytes(message.payload))
        except (ValueError, InputError):
            self._take(heard, path, b"")
            heard.unreadable.add(message.topic)

    async def follow(self, broker: Broker) -> None:
        """Until cancelled."""

        def changed(problem: str) -> None:
            self.problem = problem

        await listen(broker, TOPICS, self.hear, changed)

    def facts(self, now: Time) -> list[GatewayFacts]:
        found = [_facts(name, heard, now) for name, heard in sorted(self._heard.copy().items())]
        return [facts for facts in found if facts.health or facts.latest or facts.unreadable]

    def _take(self, heard: _Heard, path: list[str], payload: bytes) -> None:
        """An empty payload clears a retained topic."""
        if len(payload) > LARGEST_PAYLOAD:
            raise ValueError("too large")
        if path == ["status"]:
            heard.is_offline = payload == b"offline"
        elif path == ["health"]:
            heard.health = _checked(self._health, payload) if payload else None
        elif payload:
            heard.latest[path[1]] = _checked(self._reading, payload)
        else:
            heard.latest.pop(path[1], None)


def _checked(adapter: TypeAdapter[Payload], payload: bytes) -> Payload:
    """A newer release may have values that this one does not know, and an older one lacks keys that are not shown."""
    try:
        content = adapter.validate_json(payload, strict=True)
    except ValidationError as error:
        for each in error.errors():
            is_dispensable = each["type"] == "missing" and each["loc"][-1] not in NEEDED_KEYS
            if each["type"] != "literal_error" and not is_dispensable:
                raise
        content = from_json(payload)
    parse_time(content["time"])
    return content


def _facts(name: str, heard: _Heard, now: Time) -> GatewayFacts:
    health = heard.health
    stored = heard.latest.copy()
    # A node that was taken out of the settings leaves its last reading on the broker.
    nodes = [port for port, state in health["ports"].items() if not state.get("part_of")] if health else sorted(stored)
    windows = [reading["seconds"] * SECOND for reading in stored.values()]
    silence = silence_of(health, max(windows, default=MINUTE), now)
    if heard.is_offline:
        silence = "It is offline, so its values are old."
    return GatewayFacts(name, health, {node: stored.get(node) for node in nodes}, silence, sorted(heard.unreadable))


def ask_broker(broker: Broker) -> BrokerGateways:
    try:
        return asyncio.run(_retained(broker))
    except BrokerError as error:
        raise InputError(f"the broker {broker.address}: {error}") from None


async def _retained(broker: Broker) -> BrokerGateways:
    gateways = BrokerGateways()
    async with connect(broker) as connection:
        connection.on_message = gateways.hear
        for topic in TOPICS:
            connection.subscribe(topic)
        lost = asyncio.create_task(connection.until_lost())
        for _ in range(round(LONGEST_WAIT_SECONDS / QUIET_SECONDS)):
            known = len(gateways.topics)
            await asyncio.wait([lost], timeout=QUIET_SECONDS)
            if lost.done():
                lost.result()
            if len(gateways.topics) == known:
                break
        lost.cancel()
    return gateways
