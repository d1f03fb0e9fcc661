"""Keeps the connection to the broker, and moves messages from the outbox to their topics.

A status turns `online` only after the `latest` that it vouches for, and `offline` at once.
"""

import asyncio
import contextlib
import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import NamedTuple

from firmware_bridge.times import SECOND
from firmware_bridge.transports.mqtt import BrokerError, Connection, connect
from firmware_bridge.transports.mqtt.broker import HungUpError, TakenOverError
from gateway.config.nodes import broker_at
from gateway.config.settings import Settings
from gateway.daemon.instance import instance_of
from gateway.daemon.latest import LatestReadings
from gateway.daemon.worker import Worker
from gateway.mqtt.home_assistant.discovery import Discovery
from gateway.mqtt.outbox import MOST_IN_FLIGHT, Outbox
from gateway.payloads import Health, Reading, encode
from gateway.store.schema import READING, Message, Stream

FIRST_RETRY_SECONDS = 0.25
LAST_RETRY_SECONDS = 5.0
STEADY_SECONDS = 3 * LAST_RETRY_SECONDS  # a gateway with our id would have taken the connection by then
BRIEF_CONNECTIONS_TO_SUSPECT = 3
FAREWELL_SECONDS = 2.0
SAME_ID = "another gateway has the id {}; give each its own AQGATE_ID"

_GATEWAY = re.compile(r'"gateway": ?"[^"]*"')

log = logging.getLogger(__name__)


class Acknowledgement(NamedTuple):
    message: Message
    is_accepted: bool


class Newest(NamedTuple):
    seq: int
    reading: Reading
    payload: str


class Batch(NamedTuple):
    latest: list[Newest]
    queued: list[Message]
    has_more: bool  # though nothing is in flight


class Publisher:
    def __init__(
        self, settings: Settings, outbox: Outbox, worker: Worker, latest: LatestReadings, discovery: Discovery
    ) -> None:
        self.connection: Connection | None = None
        self._id = settings.id
        self._root = f"aqgate/{settings.id}"
        will = f"{self._root}/status", "offline"
        self._broker = replace(broker_at(settings, settings.mqtt_url), client_id=f"aqgate-{settings.id}", will=will)
        self._outbox = outbox
        self._worker = worker
        self._removed = sorted({node for node, kind in outbox.queues if kind == READING} - set(settings.node_names))
        self._latest = latest
        self._discovery = discovery
        self._health: Health | None = None
        self._online = {""}  # nodes, and the gateway
        self._unsaid_online: set[str] = set()
        self._latest_said: dict[str, Newest] = {}  # by node
        self._retained: dict[str, str] = {}  # by topic, to be said again on each connection
        self._answers: list[Acknowledgement] = []
        self._unanswered = 0
        self._wake = asyncio.Event()
        self._is_idle = False
        self._problem = ""
        self._connected_at: float | None = None
        self._brief_connections = 0  # in a row, that the broker ended without a word
        self.retain(("", "instance"), instance_of(settings.state_dir))
        self.set_online(dict.fromkeys([*settings.node_names, *self._removed], False))

    @property
    def problem(self) -> str | None:
        """Why the last connection ended or failed, until one has held for a while."""
        return None if self._is_steady() else self._problem or None

    def topic(self, stream: Stream) -> str:
        node, kind = stream
        return f"{self._root}/nodes/{node}/{kind}" if node else f"{self._root}/{kind}"

    def wake(self) -> None:
        """The outbox may have something new."""
        self._is_idle = False
        self._wake.set()

    def set_online(self, nodes: dict[str, bool]) -> None:
        for node, is_online in nodes.items():
            if not is_online:
                self._online.discard(node)
                self._unsaid_online.discard(node)
                self.retain((node, "status"), "offline")
            elif node not in self._online:
                self._online.add(node)
                self._unsaid_online.add(node)
                del self._retained[self.topic((node, "status"))]
                self.wake()

    def set_health(self, health: Health) -> None:
        self._health = health
        if self.connection:
            self._say([(self.topic(("", "health")), encode(health | {"protocol": self.connection.protocol}))])

    def retain(self, stream: Stream, payload: str) -> None:
        topic = self.topic(stream)
        if self._retained.get(topic) != payload:
            self._retained[topic] = payload
            self._say([(topic, payload)])

    async def run(self) -> None:
        delay = FIRST_RETRY_SECONDS
        while True:
            try:
                async with connect(self._broker) as connection:
                    log.info("connected to %s with MQTT %s", self._broker.address, connection.protocol)
                    self._connected_at = monotonic()
                    await self._serve(connection)
            except* BrokerError as errors:
                self._problem = self._explained(errors.exceptions[0])
                log.warning("the broker %s is not available: %s", self._broker.address, self._problem)
            delay = FIRST_RETRY_SECONDS if self._is_steady() else min(2 * delay, LAST_RETRY_SECONDS)
            self._connected_at = None
            await asyncio.sleep(delay)

    async def say_farewell(self) -> None:
        """Deliver what can be delivered in a moment, and go offline."""
        connection = self.connection
        if not connection:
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

    def _is_steady(self) -> bool:
        return self._connected_at is not None and monotonic() - self._connected_at > STEADY_SECONDS

    def _explained(self, error: BaseException) -> str:
        """Older brokers do not say that they have given our session to another client; they only keep hanging up."""
        if isinstance(error, TakenOverError):
            return f"{error}: {SAME_ID.format(self._id)}"
        was_brief = self._connected_at is not None and not self._is_steady()
        is_unexplained = isinstance(error, HungUpError) and not self._outbox.denied and self._is_idle
        if not was_brief:
            self._brief_connections = 0
        elif is_unexplained:
            self._brief_connections += 1
        if self._brief_connections >= BRIEF_CONNECTIONS_TO_SUSPECT:
            return f"{error} again and again, as happens when {SAME_ID.format(self._id)}"
        return str(error)

    async def _serve(self, connection: Connection) -> None:
        await self._worker(self._begin, self._answers)
        self.connection = connection
        self._answers = []
        self._unanswered = 0
        try:
            self._say(self._retained.items())
            if self._health:
                self.set_health(self._health)
            self._unsaid_online = self._online.copy()
            self.wake()
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._pump(connection))
                tasks.create_task(self._discovery.serve(connection, self._repeat_latest))
                tasks.create_task(connection.until_lost())
        finally:
            self.connection = None

    async def _pump(self, connection: Connection) -> None:
        while True:
            await self._wake.wait()
            self._wake.clear()
            answers = self._answers
            self._answers = []
            has_room = not connection.is_congested
            vouched_for = self._unsaid_online.copy() if has_room else set()
            batch = await self._worker(self._exchange, answers, connection, has_room)
            self._unanswered += len(batch.queued)
            for message in batch.queued:
                answered = partial(self._answered, message)
                connection.publish(self.topic(message.stream), self._payload(message), answered=answered)
            # After the queues: a broker that hangs up at a denial gets that answer out only if no other is ahead of it.
            self._say_latest(batch.latest, connection)
            self._say_online(vouched_for & self._unsaid_online)
            if batch.has_more:
                self.wake()
            self._is_idle = not self._unanswered and not self._wake.is_set()

    def _say_latest(self, latest: list[Newest], connection: Connection) -> None:
        for newest in latest:
            node = newest.reading["node"]
            said = self._latest_said.get(node)
            if node not in self._online and said and said.seq == newest.seq:  # it would look like news
                continue
            self._latest_said[node] = newest
            self._discovery.notice(newest.reading)
            # QoS 0 does not queue behind the backlog, and each new connection says it again anyway.
            connection.publish(self.topic((node, "latest")), newest.payload, retain=True)

    def _repeat_latest(self, node: str) -> None:
        if self.connection:
            self._say_latest([self._latest_said[node]], self.connection)

    def _say_online(self, nodes: set[str]) -> None:
        self._unsaid_online -= nodes
        self._say((self.topic((node, "status")), "online") for node in sorted(nodes))

    def _payload(self, message: Message) -> str:
        """What was made under an earlier id goes out under today's, which is the one that the broker knows us by."""
        own = f'"gateway":"{self._id}"'
        return message.payload if own in message.payload else _GATEWAY.sub(own, message.payload, count=1)

    def _answered(self, message: Message, is_accepted: bool) -> None:
        self._answers.append(Acknowledgement(message, is_accepted))
        self._unanswered -= 1
        if not is_accepted:
            log.warning("the broker denies %s, so those messages wait; check its ACL", self.topic(message.stream))
        if not self._unanswered or len(self._answers) >= MOST_IN_FLIGHT // 2:
            self.wake()

    def _say(self, messages: Iterable[tuple[str, str]]) -> None:
        connection = self.connection
        if not connection:
            return
        for topic, payload in messages:
            if connection.fits(topic, payload):
                connection.publish(topic, payload, retain=True, answered=lambda _: None)
            else:
                _warn_too_large(connection, topic, "is not sent")

    # These run on the worker, which owns the outbox.

    def _begin(self, answers: list[Acknowledgement]) -> None:
        self._settle(answers)
        self._outbox.connected()

    def _exchange(self, answers: list[Acknowledgement], connection: Connection, has_room: bool) -> Batch:
        now = self._settle(answers)
        if not has_room:
            return Batch([], [], has_more=False)
        lost = self._outbox.lost
        latest = [
            Newest(message.seq, self._latest.by_node[message.node], self._latest.payload(message.node, message.payload))
            for message in self._outbox.take_latest()
            if message.node in self._latest.by_node  # an earlier run's reading is no news
        ]
        queued = self._that_fit(self._outbox.take(now), connection, now)
        return Batch(latest, queued, has_more=self._outbox.is_searching or self._outbox.lost > lost)

    def _that_fit(self, messages: list[Message], connection: Connection, now: int) -> list[Message]:
        """One that is too large for the broker waits, as if denied, until it would hold up one that is not."""

        def fits(message: Message) -> bool:
            return connection.fits(self.topic(message.stream), self._payload(message))

        if connection.largest_packet is None:
            return messages
        fitting = []
        waiting: set[Stream] = set()
        for message in messages:
            newest = self._outbox.queues[message.stream].newest
            if message.stream in waiting:
                continue
            if fits(message):
                fitting.append(message)
            elif newest and fits(newest):
                _warn_too_large(connection, self.topic(message.stream), "is left out, and counted in `lost`")
                self._outbox.pass_over(message, now)
            else:
                _warn_too_large(connection, self.topic(message.stream), "waits")
                self._outbox.hold_back(message, now)
                waiting.add(message.stream)
        return fitting

    def _settle(self, answers: list[Acknowledgement]) -> int:
        now = int(monotonic() * SECOND)
        for message, is_accepted in answers:
            self._outbox.answer(message, is_accepted, now)
        return now


def _warn_too_large(connection: Connection, topic: str, outcome: str) -> None:
    log.warning(
        "a message on %s is over the broker's maximum packet size of %d bytes, so it %s; raise that limit",
        topic,
        connection.largest_packet,
        outcome,
    )
