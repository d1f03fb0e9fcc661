"""The one MQTT connection: paho, driven by the asyncio loop.

A Connection lives for one TCP session and is then thrown away, so paho never keeps a queue or resends anything. Its own
loop is not used: an exception in a callback would end that thread unseen, and it cannot serve a high descriptor.
"""

import asyncio
import contextlib
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, cast

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from firmware_bridge.transports.address import Address
from firmware_bridge.transports.threads import in_thread

CONNECT_SECONDS = 10.0
LEAST_CONNACK_SECONDS = 1.5  # the wait for an answer to MQTT 5, which an old broker may never give
RESUBSCRIBE_SECONDS = 2.0
# Reason codes of MQTT 5, into which paho also turns those of 3.1.1.
_UNSUPPORTED_PROTOCOL = 132
_LOGIN_REFUSED = (134, 135)  # bad user name or password; not authorised


class BrokerError(Exception):
    """The broker cannot be reached, refuses us, or went away."""


class _ProtocolRefused(BrokerError):
    """The broker says that it does not speak this version of MQTT."""


class _NoConnack(BrokerError):
    """The broker hung up or stayed silent, without giving a reason."""


@dataclass(frozen=True)
class Broker:
    address: Address
    client_id: str = ""
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None  # for mqtts://; None trusts the system's authorities
    keepalive: int = 20
    protocol: Literal["auto", "5", "3.1.1"] = "auto"
    will: tuple[str, str] | None = None  # topic and payload, retained


class Connection:
    def __init__(self, broker: Broker, protocol: MQTTProtocolVersion) -> None:
        self.protocol: Literal["5", "3.1.1"] = "5" if protocol == MQTTProtocolVersion.MQTTv5 else "3.1.1"
        self.on_message: Callable[[MQTTMessage], None] = lambda _: None
        self._broker = broker
        self._loop = asyncio.get_running_loop()
        self._accepted: asyncio.Future[None] = self._loop.create_future()
        self._ended: asyncio.Future[BrokerError] = self._loop.create_future()
        self._awaiting: dict[int, Callable[[bool], None]] = {}  # by message id
        self._last_answer = self._loop.time()
        self._descriptor = -1
        self._flush_due = False
        self._needs_subscriptions = False
        client = self._client = Client(
            CallbackAPIVersion.VERSION2, broker.client_id, protocol=protocol, reconnect_on_failure=False
        )
        client.connect_timeout = CONNECT_SECONDS
        if user := broker.user or broker.address.user:
            client.username_pw_set(user, broker.password or broker.address.password)
        if broker.address.scheme == "mqtts":
            client.tls_set_context(broker.tls or ssl.create_default_context())
        if broker.will:
            client.will_set(*broker.will, qos=1, retain=True)

    def publish(
        self, topic: str, payload: str, retain: bool = False, answered: Callable[[bool], None] | None = None
    ) -> None:
        """Publish at QoS 0, or at QoS 1 if there is an `answered` to tell whether the broker took it."""
        message = self._client.publish(topic, payload, 1 if answered else 0, retain)
        if answered:
            if not self._awaiting:
                self._last_answer = self._loop.time()
            self._awaiting[message.mid] = answered

    def subscribe(self, topic: str, is_needed: bool = True) -> None:
        """If the broker denies one that is needed, the connection ends."""
        self._needs_subscriptions = is_needed
        self._client.subscribe(topic, 1)

    @property
    def is_settled(self) -> bool:
        """Nothing waits to be sent or answered."""
        return not self._awaiting and not self._client.want_write()

    @property
    def is_congested(self) -> bool:
        return self._client.want_write() and not self._flush_due

    async def until_lost(self) -> None:
        """Keeps the connection alive, and raises BrokerError when it ends."""
        while True:
            await asyncio.wait([self._ended], timeout=self._broker.keepalive / 4)
            if self._ended.done():
                raise self._ended.result()
            self._client.loop_misc()
            if self._awaiting and self._loop.time() - self._last_answer > 3 * self._broker.keepalive:
                self._end(BrokerError("it has stopped acknowledging"))

    async def open(self, is_probe: bool) -> None:
        """Connect and wait for the CONNACK. A probe waits only briefly, since another version can be tried."""
        client = self._client
        address = self._broker.address
        began = self._loop.time()
        try:
            await in_thread(partial(client.connect, address.host, address.port, self._broker.keepalive))
        except ssl.SSLCertVerificationError as error:
            raise BrokerError(f"its certificate is not trusted ({error.verify_message})") from None
        except OSError as error:
            raise BrokerError(f"it cannot be reached ({error.strerror or error})") from None
        sock = cast(socket.socket | None, client.socket())
        if not sock:
            raise _NoConnack("it hung up")
        client.on_connect = self._on_connect
        client.on_publish = self._on_publish
        client.on_subscribe = self._on_subscribe
        client.on_message = lambda _client, _data, message: self.on_message(message)
        client.on_socket_register_write = lambda *_: self._flush_soon()
        client.on_socket_close = lambda *_: self._end(_NoConnack("the connection was lost"))
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._descriptor = sock.fileno()
        self._loop.add_reader(self._descriptor, self._read, sock)
        outcomes: list[asyncio.Future[Any]] = [self._accepted, self._ended]
        round_trips = 10 * (self._loop.time() - began)
        patience = min(LEAST_CONNACK_SECONDS + round_trips, CONNECT_SECONDS) if is_probe else CONNECT_SECONDS
        await asyncio.wait(outcomes, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        if not self._accepted.done():
            raise self._ended.result() if self._ended.done() else _NoConnack("it does not answer")

    def close(self, politely: bool) -> None:
        """A polite close sends DISCONNECT first. Without that, the broker publishes the last will."""
        if self._descriptor >= 0 and politely:
            self._client.disconnect()
            self._client.loop_write()
        self._end(BrokerError("it was closed"))

    def _end(self, why: BrokerError) -> None:
        if not self._ended.done():
            self._ended.set_result(why)
        if self._descriptor >= 0:
            self._loop.remove_reader(self._descriptor)
            self._loop.remove_writer(self._descriptor)
            self._descriptor = -1
            if sock := self._client.socket():
                sock.close()

    def _read(self, sock: socket.socket) -> None:
        try:
            self._client.loop_read()
            while self._descriptor >= 0 and isinstance(sock, ssl.SSLSocket) and sock.pending():
                self._client.loop_read()
        except Exception as error:  # paho raises all sorts at a malformed packet
            self._end(_NoConnack(f"it does not speak MQTT ({type(error).__name__})"))

    def _flush_soon(self) -> None:
        if not self._flush_due:
            self._flush_due = True
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_due = False
        if self._descriptor < 0:
            return
        sock = cast(socket.socket, self._client.socket())
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)  # a window's messages share packets
        self._client.loop_write()
        if self._descriptor >= 0:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
            if self._client.want_write():
                self._loop.add_writer(self._descriptor, self._flush)
            else:
                self._loop.remove_writer(self._descriptor)

    def _on_connect(self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, _properties: Any) -> None:
        if not reason.is_failure:
            self._accepted.set_result(None)
        elif reason.value in _LOGIN_REFUSED:
            self._ended.set_result(BrokerError("it refuses the login; check the user and password"))
        else:
            kind = _ProtocolRefused if reason.value == _UNSUPPORTED_PROTOCOL else BrokerError
            self._ended.set_result(kind(f"it refuses the connection ({reason})"))

    def _on_publish(self, _client: Client, _data: Any, mid: int, reason: ReasonCode, _properties: Any) -> None:
        if answered := self._awaiting.pop(mid, None):
            self._last_answer = self._loop.time()
            answered(not reason.is_failure)

    def _on_subscribe(
        self, _client: Client, _data: Any, _mid: int, reasons: list[ReasonCode], _properties: Any
    ) -> None:
        if self._needs_subscriptions and any(reason.is_failure for reason in reasons):
            self._loop.call_soon(self._end, BrokerError("it denies the subscription; check its ACL"))


@contextlib.asynccontextmanager
async def connect(broker: Broker) -> AsyncIterator[Connection]:
    """Use MQTT 5 if the broker speaks it, because only that tells of a denied publish. Otherwise use 3.1.1."""
    connection = await _negotiated(broker)
    try:
        yield connection
    finally:
        connection.close(politely=not broker.will)


async def listen(
    broker: Broker, topics: list[str], on_message: Callable[[MQTTMessage], None], changed: Callable[[str], None]
) -> None:
    """Stay subscribed until cancelled. `changed` is told why the broker is lost, and "" when it is back."""
    while True:
        try:
            async with connect(broker) as connection:
                connection.on_message = on_message
                for topic in topics:
                    connection.subscribe(topic)
                changed("")
                await connection.until_lost()
        except BrokerError as error:
            changed(f"its broker is not available: {error}")
        await asyncio.sleep(RESUBSCRIBE_SECONDS)


async def _negotiated(broker: Broker) -> Connection:
    new = MQTTProtocolVersion.MQTTv5
    old = MQTTProtocolVersion.MQTTv311
    if broker.protocol != "auto":
        return await _opened(broker, new if broker.protocol == "5" else old)
    try:
        return await _opened(broker, new, is_probe=True)
    except _ProtocolRefused:
        pass
    except _NoConnack:
        # Some old brokers hang up on 5 or ignore it, but so does a new one that is restarting: ask again once it is up.
        proof_of_life = await _opened(broker, old)
        proof_of_life.close(politely=True)
        with contextlib.suppress(_ProtocolRefused, _NoConnack):
            return await _opened(broker, new, is_probe=True)
    return await _opened(broker, old)


async def _opened(broker: Broker, protocol: MQTTProtocolVersion, is_probe: bool = False) -> Connection:
    connection = Connection(broker, protocol)
    try:
        await connection.open(is_probe)
    except BaseException:
        connection.close(politely=False)
        raise
    return connection
