"""An MQTT connection: paho, driven by the asyncio loop.

A Connection lives for one TCP session and is then thrown away, so nothing is ever queued or resent. paho's own
loop is not used: an exception in a callback would end that thread unseen, and it cannot serve a high descriptor.
"""

import asyncio
import io
import socket
import ssl
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, NamedTuple, cast

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from firmware_bridge.transports.mqtt.broker import Broker, BrokerError, HungUpError, ProtocolRefusedError
from firmware_bridge.transports.mqtt.packets import (
    DISCONNECT,
    Splitter,
    acknowledgement,
    disconnect_error,
    is_disconnect,
    plain_message,
    publish_packet,
    publish_size,
)
from firmware_bridge.transports.resting import READS_BETWEEN_RESTS, REST_SECONDS
from firmware_bridge.transports.threads import in_thread
from firmware_bridge.transports.tls import trusting

CONNECT_SECONDS = 10.0
LEAST_CONNACK_SECONDS = 1.5  # the wait for an answer to MQTT 5, which an old broker may never give
FIRST_PACKET_ID = 2**15  # the lower ones are left to paho, for subscriptions
MOST_UNANSWERED = 20  # unless the broker allows fewer
READ_BYTES = 64 * 1024  # more than a TLS record, so that none stays unseen in the TLS layer
# Reason codes of MQTT 5, into which paho also turns those of 3.1.1.
_UNSUPPORTED_PROTOCOL = 132
_LOGIN_REFUSED = (134, 135)  # bad user name or password; not authorised
_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class _Publication(NamedTuple):
    topic: str
    payload: str
    retain: bool
    answered: Callable[[bool], None]


class _FedClient(Client):
    """Opens the socket, and then reads and writes only these buffers. It would read a packet of any size."""

    incoming = io.BytesIO()
    outgoing: bytearray

    def _sock_send(self, buf: bytes | bytearray) -> int:
        self.outgoing += buf
        return len(buf)

    def _sock_recv(self, bufsize: int) -> bytes:
        data = self.incoming.read(bufsize)
        if not data:
            raise BlockingIOError
        return data


class Connection:
    def __init__(self, broker: Broker, protocol: MQTTProtocolVersion) -> None:
        self.protocol: Literal["5", "3.1.1"] = "5" if protocol == MQTTProtocolVersion.MQTTv5 else "3.1.1"
        self.on_message: Callable[[MQTTMessage], None] = lambda _: None
        self.largest_packet: int | None = None  # that the broker takes
        self.demanded_keepalive = 0
        self._broker = broker
        self._most_unanswered = MOST_UNANSWERED
        self._held_back: deque[_Publication] = deque()
        self._splitter = Splitter()
        self._loop = asyncio.get_running_loop()
        self._accepted: asyncio.Future[None] = self._loop.create_future()
        self._ended: asyncio.Future[BrokerError] = self._loop.create_future()
        self._awaiting: dict[int, Callable[[bool], None]] = {}  # by packet id
        self._packets_sent = 0
        self._outgoing = bytearray()
        self._last_answer = self._loop.time()
        self._descriptor = -1
        self._flush_due = False
        self.is_congested = False  # the socket takes no more for now
        self._needs_subscriptions = False
        client = self._client = _FedClient(
            CallbackAPIVersion.VERSION2, broker.client_id, protocol=protocol, reconnect_on_failure=False
        )
        client.outgoing = self._outgoing
        client.connect_timeout = CONNECT_SECONDS
        user = broker.user or broker.address.user
        if user:
            client.username_pw_set(user, broker.password or broker.address.password)
        if broker.address.scheme == "mqtts":
            client.tls_set_context(broker.tls or trusting())
        if broker.will:
            client.will_set(*broker.will, qos=1, retain=True)

    def publish(
        self, topic: str, payload: str, retain: bool = False, answered: Callable[[bool], None] | None = None
    ) -> None:
        """Publish at QoS 0, or at QoS 1 if there is an `answered` to tell whether the broker took it.

        The broker would hang up on a message that does not fit, so that counts as not taken.
        """
        if not self.fits(topic, payload):
            if answered:
                answered(False)
        elif answered:
            if not self._awaiting:
                self._last_answer = self._loop.time()
            self._held_back.append(_Publication(topic, payload, retain, answered))
            self._send_held_back()
        else:
            self._send(publish_packet(topic, payload, retain, None, self.protocol == "5"))

    def fits(self, topic: str, payload: str) -> bool:
        return self.largest_packet is None or publish_size(topic, payload) <= self.largest_packet

    def subscribe(self, topic: str, is_needed: bool = True, qos: int = 1) -> None:
        """If the broker denies one that is needed, the connection ends."""
        self._needs_subscriptions = is_needed
        self._client.subscribe(topic, qos)
        self._flush_soon()

    def read_in_bulk(self) -> None:
        """Rest after each read, since waking for a message costs more than decoding it. Answers then come late too."""
        sock = self._client.socket()
        if self._descriptor >= 0:
            self._loop.add_reader(self._descriptor, self._read_all_and_rest, cast(socket.socket, sock))

    @property
    def is_settled(self) -> bool:
        """Nothing waits to be sent or answered."""
        return not self._awaiting and not self._held_back and not self._outgoing

    async def until_lost(self) -> None:
        """Keeps the connection alive, and raises BrokerError when it ends."""
        while True:
            await asyncio.wait([self._ended], timeout=self._broker.keepalive / 4)
            if self._ended.done():
                raise self._ended.result()
            silence = self._loop.time() - self._last_answer
            if silence > 0.75 * self._broker.keepalive:  # paho does not see the acknowledgements, which spare a ping
                self._client.loop_misc()
                self._flush()
            if self._awaiting and silence > 3 * self._broker.keepalive:
                self._end(BrokerError("it has stopped acknowledging"))

    async def open(self, is_probe: bool) -> None:
        """Connect and wait for the CONNACK. A probe waits only briefly, since another version can be tried."""
        client = self._client
        address = self._broker.address
        began = self._loop.time()
        try:
            async with asyncio.timeout(3 * CONNECT_SECONDS):  # for the name, the connection and TLS
                await in_thread(partial(client.connect, address.host, address.port, self._broker.keepalive))
        except ssl.SSLCertVerificationError as error:
            raise BrokerError(f"its certificate is not trusted ({error.verify_message})") from None
        except OSError as error:
            raise BrokerError(f"it cannot be reached ({error.strerror or str(error) or 'timed out'})") from None
        sock = cast(socket.socket | None, client.socket())
        if not sock:
            raise HungUpError("it hung up")
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = lambda _client, _data, message: self.on_message(message)
        client.on_socket_close = lambda _client, _data, _socket: self._on_close(sock)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._descriptor = sock.fileno()
        self._loop.add_reader(self._descriptor, self._read, sock)
        self._flush()
        outcomes: list[asyncio.Future[Any]] = [self._accepted, self._ended]
        round_trips = 10 * (self._loop.time() - began)
        patience = min(LEAST_CONNACK_SECONDS + round_trips, CONNECT_SECONDS) if is_probe else CONNECT_SECONDS
        await asyncio.wait(outcomes, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
        if not self._accepted.done():
            raise self._ended.result() if self._ended.done() else HungUpError("it does not answer")

    def close(self, politely: bool) -> None:
        """A polite close sends DISCONNECT first. Without that, the broker publishes the last will."""
        if self._descriptor >= 0 and politely:
            self._outgoing += DISCONNECT
            self._flush()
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

    def _read_all_and_rest(self, sock: socket.socket) -> None:
        for _ in range(READS_BETWEEN_RESTS):
            size = self._read(sock)
            if self._descriptor < 0 or size == READ_BYTES:
                return
            if not size:
                self._loop.remove_reader(self._descriptor)
                self._loop.call_later(REST_SECONDS, self.read_in_bulk)
                return

    def _read(self, sock: socket.socket) -> int:
        """Returns how many bytes there were."""
        try:
            data = sock.recv(READ_BYTES)
        except _NOT_NOW:
            return 0
        except ssl.SSLError as error:
            self._end(HungUpError(f"it ended the TLS session ({error.reason})"))
            return 0
        except OSError:
            data = b""
        if not data:
            self._end(HungUpError("the connection was lost"))
            return 0
        try:
            for packet in self._splitter.feed(data):
                if self._descriptor < 0:
                    break
                self._take(packet)
        except Exception as error:  # paho raises all sorts at a malformed packet
            self._end(HungUpError(f"it does not speak MQTT ({type(error).__name__})"))
        self._send_held_back()
        return len(data)

    def _take(self, packet: bytes) -> None:
        if answer := acknowledgement(packet):
            self._on_answer(*answer)
        elif message := plain_message(packet, self.protocol == "5"):
            self.on_message(message)
        elif is_disconnect(packet):
            self._end(disconnect_error(packet))
        else:
            self._client.incoming = io.BytesIO(packet)
            self._client.loop_read()
            self._flush_soon()

    def _send_held_back(self) -> None:
        while self._held_back and len(self._awaiting) < self._most_unanswered and self._descriptor >= 0:
            topic, payload, retain, answered = self._held_back.popleft()
            self._packets_sent += 1
            packet_id = FIRST_PACKET_ID + self._packets_sent % FIRST_PACKET_ID
            self._awaiting[packet_id] = answered
            self._send(publish_packet(topic, payload, retain, packet_id, self.protocol == "5"))

    def _send(self, packet: bytes) -> None:
        self._outgoing += packet
        self._flush_soon()

    def _flush_soon(self) -> None:
        """Not at once, so that a window's messages share a write."""
        if not self._flush_due:
            self._flush_due = True
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        self._flush_due = False
        if self._client.want_write():
            self._client.loop_write()
        if self._descriptor < 0 or not self._outgoing:
            return
        sock = cast(socket.socket, self._client.socket())
        try:
            while self._outgoing:
                sent = sock.send(self._outgoing)
                del self._outgoing[:sent]
        except _NOT_NOW:
            pass
        except OSError:
            self._on_close(sock)
            return
        if self._outgoing:
            self._loop.add_writer(self._descriptor, self._flush)
        elif self.is_congested:
            self._loop.remove_writer(self._descriptor)
        self.is_congested = bool(self._outgoing)

    def _on_close(self, sock: socket.socket) -> None:
        """A write can fail before we have read why the broker hung up."""
        why: BrokerError = HungUpError("the connection was lost")
        if not self._ended.done():
            with suppress(OSError, ValueError):
                last_words = filter(is_disconnect, self._splitter.feed(sock.recv(READ_BYTES)))
                why = next(map(disconnect_error, last_words), why)
        self._end(why)

    def _on_connect(
        self, _client: Client, _data: Any, _flags: Any, reason: ReasonCode, properties: Properties | None
    ) -> None:
        if not reason.is_failure:
            self._most_unanswered = min(getattr(properties, "ReceiveMaximum", MOST_UNANSWERED), MOST_UNANSWERED)
            self.largest_packet = getattr(properties, "MaximumPacketSize", None)
            self.demanded_keepalive = getattr(properties, "ServerKeepAlive", 0)
            self._accepted.set_result(None)
        elif reason.value in _LOGIN_REFUSED:
            self._ended.set_result(BrokerError("it refuses the login; check the user and password"))
        else:
            kind = ProtocolRefusedError if reason.value == _UNSUPPORTED_PROTOCOL else BrokerError
            self._ended.set_result(kind(f"it refuses the connection ({reason})"))

    def _on_answer(self, packet_id: int, is_accepted: bool) -> None:
        if answered := self._awaiting.pop(packet_id, None):
            self._last_answer = self._loop.time()
            answered(is_accepted)

    def _on_subscribe(
        self, _client: Client, _data: Any, _mid: int, reasons: list[ReasonCode], _properties: Any
    ) -> None:
        if self._needs_subscriptions and any(reason.is_failure for reason in reasons):
            self._loop.call_soon(self._end, BrokerError("it denies the subscription; check its ACL"))
