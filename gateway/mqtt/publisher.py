"""Keeps the connection to the broker, and moves messages from the outbox to their topics."""

import asyncio
import contextlib
import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from time import monotonic

from paho.mqtt.client import MQTTMessage

from firmware_bridge.transports.mqtt import BrokerError, Connection, connect
from gateway.config.nodes import broker_at
from gateway.config.settings import Settings
from gateway.daemon.worker import Worker
from gateway.mqtt.home_assistant import Discovery
from gateway.mqtt.outbox import MOST_IN_FLIGHT, Outbox
from gateway.store.schema import READING, Message, Stream

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.25, 5.0
FAREWELL_SECONDS = 2.0

log = logging.getLogger(__name__)


class Publisher:
    def __init__(self, settings: Settings, outbox: Outbox, worker: Worker) -> None:
        self.connection: Connection | None = None
        self._root = f"aqgate/{settings.id}"
        will = f"{self._root}/status", "offline"
        self._broker = replace(broker_at(settings, settings.mqtt_url), client_id=f"aqgate-{settings.id}", will=will)
        self._outbox, self._worker = outbox, worker
        self._removed = sorted({node for node, kind in outbox.queues if kind == READING} - set(settings.node_names))
        self._discovery = Discovery(settings) if settings.home_assistant else None
        self._retained: dict[str, str] = {}  # by topic, to be said again on each connection
        self._answers: list[tuple[Message, bool]] = []
        self._unanswered = 0
        self._wake = asyncio.Event()
        self._is_idle = False
        self.set_online(dict.fromkeys([*settings.node_names, *self._removed], False))

    def topic(self, stream: Stream) -> str:
        node, kind = stream
        return f"{self._root}/nodes/{node}/{kind}" if node else f"{self._root}/{kind}"

    def wake(self) -> None:
        """The outbox may have something new."""
        self._is_idle = False
        self._wake.set()

    def set_online(self, nodes: dict[str, bool]) -> None:
        for node, is_online in nodes.items():
            self.retain((node, "status"), "online" if is_online else "offline")

    def retain(self, stream: Stream, payload: str) -> None:
        topic = self.topic(stream)
        if self._retained.get(topic) != payload:
            self._retained[topic] = payload
            self._say([(topic, payload)])

    async def run(self) -> None:
        delay = FIRST_RETRY_SECONDS
        while True:
            began = monotonic()
            try:
                async with connect(self._broker) as connection:
                    log.info("connected to %s with MQTT %s", self._broker.address, connection.protocol)
                    await self._serve(connection)
            except* BrokerError as errors:
                log.warning("the broker %s is not available: %s", self._broker.address, errors.exceptions[0])
            delay = FIRST_RETRY_SECONDS if monotonic() - began > 60 else min(2 * delay, LAST_RETRY_SECONDS)
            await asyncio.sleep(delay)

    async def say_farewell(self) -> None:
        """Deliver what can be delivered in a moment, and go offline."""
        if not (connection := self.connection):
            return
        self.wake()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                while not self._is_idle:
                    await asyncio.sleep(0.01)
                self._say([(f"{self._root}/status", "offline")])
                while not connection.is_settled:
                    await asyncio.sleep(0.01)
                connection.close(politely=True)

    async def _serve(self, connection: Connection) -> None:
        await self._worker(self._begin, self._answers)
        self.connection, self._answers, self._unanswered = connection, [], 0
        try:
            self._say([(f"{self._root}/status", "online"), *self._retained.items()])
            if self._discovery:
                connection.on_message = self._on_birth
                connection.subscribe(self._discovery.birth_topic, is_needed=False)
                self._say([*self._discovery.removals(self._removed), *self._discovery.announced.items()])
            self.wake()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._pump(connection))
                tasks.create_task(connection.until_lost())
        finally:
            self.connection = None

    async def _pump(self, connection: Connection) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            answers, self._answers = self._answers, []
            latest, messages = await self._worker(self._exchange, answers, not connection.is_congested)
            for message in messages:
                connection.publish(self.topic(message[1:3]), message.payload, answered=partial(self._answered, message))
            self._unanswered += len(messages)
            for message in latest:
                if self._discovery:
                    self._say(self._discovery.news(message))
                # QoS 0 does not queue behind the backlog, and each new connection says it again anyway.
                connection.publish(self.topic((message.node, "latest")), message.payload, retain=True)
            self._is_idle = not self._unanswered and not self._wake.is_set()

    def _answered(self, message: Message, accepted: bool) -> None:
        self._answers.append((message, accepted))
        self._unanswered -= 1
        if not accepted:
            log.warning("the broker denies %s, so those messages wait; check its ACL", self.topic(message[1:3]))
        if not self._unanswered or len(self._answers) >= MOST_IN_FLIGHT // 2:
            self.wake()

    def _say(self, messages: Iterable[tuple[str, str]]) -> None:
        for topic, payload in messages:
            if self.connection:
                self.connection.publish(topic, payload, retain=True, answered=lambda _: None)

    def _on_birth(self, message: MQTTMessage) -> None:
        if self._discovery and message.payload == b"online":
            self._say(self._discovery.announced.items())

    # These run on the worker, which owns the outbox.

    def _begin(self, answers: list[tuple[Message, bool]]) -> None:
        self._settle(answers)
        self._outbox.connected()

    def _exchange(self, answers: list[tuple[Message, bool]], has_room: bool) -> tuple[list[Message], list[Message]]:
        now = self._settle(answers)
        return (self._outbox.take_latest(), self._outbox.take(now)) if has_room else ([], [])

    def _settle(self, answers: list[tuple[Message, bool]]) -> int:
        now = int(monotonic() * 1000)
        for message, accepted in answers:
            self._outbox.answer(message, accepted, now)
        return now
