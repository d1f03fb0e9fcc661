"""Decides what to publish next. It does no I/O of its own.

Each node's readings, and its events, are a queue: in order, at least once, and delivered only by a successful
acknowledgement. A queue that the broker denies waits alone. At most MOST_IN_FLIGHT messages are out at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from gateway.store.schema import READING, Message, Stream

MOST_IN_FLIGHT = 1000
RETRY_DENIED_AFTER = 5000  # ms

Pager = Callable[[Stream, int, int, int], list[Message]]  # stream, after, until, limit


@dataclass
class Queue:
    delivered: int = 0  # the seq up to which all is acknowledged
    last: int = 0
    waiting: int = 0
    handed: int = 0  # the seq up to which the world may have seen this queue
    retry_at: int | None = None  # set while the broker denies it
    in_flight: dict[Message, bool] = field(default_factory=dict)  # whether each is acknowledged
    newest: Message | None = None
    before_newest: int = 0

    @property
    def sent(self) -> int:
        return next(reversed(self.in_flight)).seq if self.in_flight else self.delivered


class Outbox:
    def __init__(self, pager: Pager) -> None:
        self.queues: dict[Stream, Queue] = {}
        self.changed: set[Stream] = set()  # whose cursors are not saved yet
        self._pager = pager
        self._unsent_latest: set[Stream] = set()

    def add(self, message: Message) -> None:
        stream = message.node, message.kind
        if (queue := self.queues.get(stream)) is None:
            queue = self.queues[stream] = Queue(message.seq - 1, message.seq - 1)
        queue.before_newest, queue.last, queue.newest = queue.last, message.seq, message
        queue.waiting += 1
        self.changed.add(stream)
        self._unsent_latest.add(stream)

    def replace_queues(self, queues: dict[Stream, Queue]) -> None:
        self.queues, self.changed, self._unsent_latest = queues, set(), set(queues)

    def connected(self) -> None:
        """A new connection knows nothing of the last one's messages."""
        for queue in self.queues.values():
            queue.in_flight.clear()
        self._unsent_latest = set(self.queues)

    def take_latest(self) -> list[Message]:
        """Each node's newest reading, once a connection. It never waits behind the backlog."""
        queues = [self.queues[stream] for stream in sorted(self._unsent_latest) if stream[1] == READING]
        self._unsent_latest.clear()
        for queue in queues:
            queue.handed = queue.last
        return [queue.newest for queue in queues if queue.newest]

    def take(self, now: int) -> list[Message]:
        room = MOST_IN_FLIGHT - sum(len(queue.in_flight) for queue in self.queues.values())
        behind = [(stream, queue) for stream, queue in self.queues.items() if queue.sent < queue.last]
        ready = [(stream, queue) for stream, queue in behind if queue.retry_at is None]
        if not ready and room == MOST_IN_FLIGHT:  # alone, because some brokers hang up after a denial
            ready = [(stream, queue) for stream, queue in behind if now >= (queue.retry_at or 0)]
        taken: list[Message] = []
        for stream, queue in sorted(ready, key=lambda entry: entry[1].sent)[:room]:
            if queue.newest and queue.sent == queue.before_newest:
                messages = [queue.newest]
            else:
                share = max(room // len(ready), 1) if queue.retry_at is None else 1
                messages = self._pager(stream, queue.sent, queue.last, share)
            queue.in_flight |= dict.fromkeys(messages, False)
            queue.handed = max(queue.handed, queue.sent)
            taken += messages
        return taken

    def answer(self, message: Message, accepted: bool, now: int) -> None:
        stream = message.node, message.kind
        queue = self.queues.get(stream)
        if not queue or message not in queue.in_flight:
            return
        if not accepted:
            queue.in_flight.clear()
            queue.retry_at = now + RETRY_DENIED_AFTER
            return
        queue.in_flight[message], queue.retry_at = True, None
        while queue.in_flight and queue.in_flight[first := next(iter(queue.in_flight))]:
            del queue.in_flight[first]
            queue.delivered = first.seq
            queue.waiting = max(queue.waiting - 1, 1) if queue.delivered < queue.last else 0
        self.changed.add(stream)

    @property
    def backlog(self) -> int:
        return sum(queue.waiting for queue in self.queues.values())

    @property
    def denied(self) -> list[Stream]:
        return [stream for stream, queue in self.queues.items() if queue.retry_at is not None]
