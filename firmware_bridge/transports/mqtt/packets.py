"""What paho leaves undone with MQTT's packets: a limit on their size, and a disconnect's reason.

The few kinds that come and go for every reading are also read and written here, at a fraction of paho's cost.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from paho.mqtt.client import MQTTMessage
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers
from paho.mqtt.reasoncodes import ReasonCode

from firmware_bridge.transports.mqtt.broker import BrokerError, TakenOverError

# Above a station's 1 MiB with the longest topic, so that whoever gets a cut message sees that it is too long.
LONGEST_PACKET = 2**20 + 2**17
DISCONNECT = b"\xe0\0"
_MOST_LENGTH_BYTES = 4
_PLAIN_PUBLISH = 0x30  # a first byte: QoS 0, and not retained
_QOS_1 = 0x02
_NO_PROPERTIES = b"\0"
_PUBACK = 0x40
_FIRST_FAILURE = 0x80  # of the reason codes
_TAKEN_OVER = 142
_LONGEST_REASON = 200


class Splitter:
    """Turns a stream into whole packets. One that is too long is cut, and its rest is never held in memory."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._to_skip = 0

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Raises ValueError if this is no MQTT."""
        self._buffer += data
        while True:
            skipped = min(self._to_skip, len(self._buffer))
            del self._buffer[:skipped]
            self._to_skip -= skipped
            header = _fixed_header(self._buffer)
            if not header:
                return
            start, length = header
            kept = min(length, LONGEST_PACKET)
            if len(self._buffer) < start + kept:
                return
            packet = self._buffer[: start + kept]
            if kept < length:
                packet[1:start] = _encoded(kept)
            self._to_skip = start + length
            yield bytes(packet)


def publish_size(topic: str, payload: str) -> int:
    """In bytes, of the packet under MQTT 5 at QoS 1."""
    topic_length, packet_id, properties = 2, 2, 1
    length = topic_length + len(topic.encode()) + packet_id + properties + len(payload.encode())
    return 1 + len(_encoded(length)) + length


def publish_packet(topic: str, payload: str, retain: bool, packet_id: int | None, is_mqtt5: bool) -> bytes:
    """At QoS 1 if it has an id, and otherwise at QoS 0."""
    first_byte = _PLAIN_PUBLISH | retain
    name = topic.encode()
    body = len(name).to_bytes(2) + name
    if packet_id:
        first_byte |= _QOS_1
        body += packet_id.to_bytes(2)
    if is_mqtt5:
        body += _NO_PROPERTIES
    body += payload.encode()
    return first_byte.to_bytes() + _encoded(len(body)) + body


def acknowledgement(packet: bytes) -> tuple[int, bool] | None:
    """The id that a PUBACK answers, and whether the broker took the message. None for any other packet."""
    if packet[0] != _PUBACK:
        return None
    start, length = _fixed_header(packet) or (0, 0)
    if length < 2:
        raise ValueError("an acknowledgement has no id")
    reason = packet[start + 2] if length > 2 else 0
    return int.from_bytes(packet[start : start + 2]), reason < _FIRST_FAILURE


def plain_message(packet: bytes, is_mqtt5: bool) -> MQTTMessage | None:
    """Read the commonest kind of message, which needs no answer. None for all else."""
    if packet[0] != _PLAIN_PUBLISH:
        return None
    start, _ = _fixed_header(packet) or (0, 0)
    topic_start = start + 2
    topic_end = topic_start + int.from_bytes(packet[start:topic_start])
    properties = _NO_PROPERTIES if is_mqtt5 else b""
    if topic_end == topic_start or topic_end > len(packet) or not packet.startswith(properties, topic_end):
        return None
    message = MQTTMessage(topic=packet[topic_start:topic_end])
    message.payload = packet[topic_end + len(properties) :]
    return message


def is_disconnect(packet: bytes) -> bool:
    return packet[0] >> 4 == PacketTypes.DISCONNECT


def disconnect_error(packet: bytes) -> BrokerError:
    start, _ = _fixed_header(packet) or (0, 0)
    code = int.from_bytes(packet[start : start + 1])
    words = f"code {code}"
    with suppress(Exception):  # paho raises all sorts for a code or a property that it does not know
        words = f"{ReasonCode(PacketTypes.DISCONNECT, identifier=code)}, {words}"
        properties, _ = Properties(PacketTypes.DISCONNECT).unpack(packet[start + 1 :])  # type: ignore[no-untyped-call]
        words += f": {properties.ReasonString[:_LONGEST_REASON]!r}"
    kind = TakenOverError if code == _TAKEN_OVER else BrokerError
    return kind(f"it ended the connection ({words})")


@lru_cache(maxsize=1024)
def _encoded(length: int) -> bytes:
    return bytes(VariableByteIntegers.encode(length))  # type: ignore[no-untyped-call]


def _fixed_header(data: bytes | bytearray) -> tuple[int, int] | None:
    """Its own length and that of the rest of the packet, once it is whole."""
    length = 0
    for index, byte in enumerate(data[1 : 1 + _MOST_LENGTH_BYTES]):
        length |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return index + 2, length
    if len(data) > _MOST_LENGTH_BYTES:
        raise ValueError("a packet's length does not end")
    return None
