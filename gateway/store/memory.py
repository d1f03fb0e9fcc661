"""Where messages wait while the disk cannot be written."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import islice

from firmware_bridge.times import Time
from gateway.mqtt.outbox import Page
from gateway.store.schema import READING, Message, Stream

MEMORY_CAP = 16 * 2**20
OVERHEAD_BYTES = 300  # of a message, beside its payload


class Memory:
    def __init__(self) -> None:
        self.messages: list[Message] = []  # in order of seq
        self._bytes = 0
        self._times: set[tuple[str, Time]] = set()

    def add(self, messages: Iterable[Message]) -> None:
        for message in messages:
            self.messages.append(message)
            self._bytes += len(message.payload) + OVERHEAD_BYTES
            if message.kind == READING:
                self._times.add((message.node, message.time))

    def trim(self) -> list[Message]:
        """Drop the oldest until the rest fit, and return them."""
        count = 0
        while self._bytes > MEMORY_CAP:
            message = self.messages[count]
            self._bytes -= len(message.payload) + OVERHEAD_BYTES
            self._times.discard((message.node, message.time))
            count += 1
        dropped = self.messages[:count]
        del self.messages[:count]
        return dropped

    def take_all(self) -> list[Message]:
        messages = self.messages
        self.messages = []
        self._bytes = 0
        self._times.clear()
        return messages

    def since(self, after: int) -> Iterator[Message]:
        return islice(self.messages, bisect_right(self.messages, after, key=lambda message: message.seq), None)

    def page(self, stream: Stream, after: int, until: int, limit: int) -> Page:
        messages = list(islice((message for message in self.since(after) if message.stream == stream), limit))
        return Page(messages, messages[-1].seq if len(messages) == limit else until)

    def has_reading(self, node: str, time: Time) -> bool:
        return (node, time) in self._times
