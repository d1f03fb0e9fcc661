"""Decides what to publish next. It does no I/O of its own.

Each node's readings, and its events, are a queue: in order, at least once, and delivered only by a successful
acknowledgement. A queue that the broker denies waits alone. At most MOST_IN_FLIGHT messages are out at a time.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from firmware_bridge.times import SECOND
from gateway.store.schema import READING, Cursor, Message, Stream

MOST_IN_FLIGHT = 1000
SMALLEST_PAGE = 64  # the store unpacks that many at once anyway
MOST_PAGES_A_TAKE = 32  # so that a take is short, even where the pages are empty
RETRY_DENIED_AFTER = 5 * SECOND


class Page(NamedTuple):
    messages: list[Message]
    reached: int  # the seq up to which there are no others; a search is bounded, so a page may be empty


Pager = Callable[[Stream, int, int, int], Page]  # stream, after, until, limit


@dataclass
class Queue:
    delivered: int = 0  # the seq up to which all is acknowledged
    last: int = 0
    waiting: int = 0
    handed: int = 0  # the seq up to which the world may have seen this queue
    sent: int = 0  # the seq up to which all is acknowledged or in flight
    retry_at: int | None = None  # set while the broker denies it
    in_flight: dict[Message, bool] = field(default_factory=dict)  # whether each is acknowledged
    newest: Message | None = None
    before_newest: int | None = None  # a seq after which the newest is the only message

    def __post_init__(self) -> None:
        self.sent = self.delivered

    def rewind(self) -> None:
        self.in_flight.clear()
        self.sent = self.delivered

    @property
    def needs_only_newest(self) -> bool:
        return self.before_newest is not None and self.sent >= self.before_newest


class Outbox:
    def __init__(self, pager: Pager) -> None:
        self.queues: dict[Stream, Queue] = {}
        self.changed: set[Stream] = set()  # whose cursors are not saved yet
        self.lost = 0  # messages that were gone before they could be delivered
        self.is_searching = False  # the last take found nothing for a queue, but another may
        self._pager = pager
        self._unsent_latest: set[Stream] = set()

    def add(self, message: Message) -> None:
        queue = self.queues.setdefault(message.stream, Queue())
        # What lies between two messages of a queue need never be searched.
        if queue.delivered >= queue.last:
            queue.delivered = message.seq - 1
        if queue.sent >= queue.last:
            queue.sent = message.seq - 1
        queue.before_newest = queue.last
        queue.last = message.seq
        queue.newest = message
        queue.waiting += 1
        self.changed.add(message.stream)
        self._unsent_latest.add(message.stream)

    def revise(self, message: Message) -> None:
        """The store has changed a message that was not handed out yet."""
        queue = self.queues[message.stream]
        if queue.last == message.seq:
            queue.newest = message

    def lose(self, stream: Stream, count: int) -> None:
        """The store has dropped that many of the stream's undelivered messages."""
        self.lost += count
        if stream in self.queues:
            queue = self.queues[stream]
            queue.waiting = max(queue.waiting - count, 0)
            self.changed.add(stream)

    def replace_queues(self, queues: dict[Stream, Queue]) -> None:
        self.queues = queues
        self.changed = set()
        self._unsent_latest = set(queues)

    def connected(self) -> None:
        """A new connection knows nothing of the last one's messages."""
        for queue in self.queues.values():
            queue.rewind()
        self._unsent_latest = set(self.queues)

    def take_latest(self) -> list[Message]:
        """Each node's newest reading, once a connection. It never waits behind the backlog."""
        queues = [self.queues[node, kind] for node, kind in sorted(self._unsent_latest) if kind == READING]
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
        ready.sort(key=lambda entry: (not entry[1].needs_only_newest, entry[1].sent))
        share = max(room // max(len(ready), 1), SMALLEST_PAGE)
        taken: list[Message] = []
        pages = 0
        self.is_searching = False
        for stream, queue in ready:
            if len(taken) >= room or pages == MOST_PAGES_A_TAKE:
                break
            if queue.newest and queue.needs_only_newest:
                page = Page([queue.newest], queue.last)
            else:
                page = self._page(stream, queue, min(share, room - len(taken)) if queue.retry_at is None else 1)
                pages += 1
            self.is_searching |= not page.messages and page.reached > queue.sent
            queue.in_flight |= dict.fromkeys(page.messages, False)
            queue.sent = page.reached
            if page.messages:
                queue.handed = max(queue.handed, page.messages[-1].seq)
            self._advance(stream, queue)
            taken += page.messages
        return taken

    def answer(self, message: Message, accepted: bool, now: int) -> None:
        queue = self.queues.get(message.stream)
        if not queue or message not in queue.in_flight:
            return
        if accepted:
            queue.in_flight[message] = True
            queue.retry_at = None
            self._advance(message.stream, queue)
        else:
            queue.rewind()
            queue.retry_at = now + RETRY_DENIED_AFTER

    def hold_back(self, message: Message, now: int) -> None:
        """Take back a message that was not sent after all, and those behind it. The queue waits as if denied."""
        queue = self.queues[message.stream]
        queue.in_flight = {each: state for each, state in queue.in_flight.items() if each.seq < message.seq}
        queue.sent = message.seq - 1
        queue.retry_at = now + RETRY_DENIED_AFTER

    def pass_over(self, message: Message, now: int) -> None:
        """Give up a message in flight that can never be delivered."""
        self.lost += 1
        self.answer(message, True, now)

    def cursor(self, stream: Stream, last_seq: int) -> Cursor:
        """A stream that has no message yet begins after `last_seq`."""
        queue = self.queues.get(stream) or Queue(last_seq, last_seq)
        return Cursor(*stream, queue.delivered, queue.last, queue.waiting)

    def delivered(self, stream: Stream) -> int:
        return self.queues[stream].delivered if stream in self.queues else 0

    @property
    def all_delivered_until(self) -> int:
        behind = [queue.delivered for queue in self.queues.values() if queue.delivered < queue.last]
        return min(behind) if behind else max((queue.last for queue in self.queues.values()), default=0)

    @property
    def backlog(self) -> int:
        return sum(queue.waiting for queue in self.queues.values())

    @property
    def denied(self) -> list[Stream]:
        return [stream for stream, queue in self.queues.items() if queue.retry_at is not None]

    def _page(self, stream: Stream, queue: Queue, limit: int) -> Page:
        messages, reached = self._pager(stream, queue.sent, queue.last, limit)
        if len(messages) > limit:
            return Page(messages[:limit], messages[limit - 1].seq)
        return Page(messages, min(reached, queue.last))

    def _advance(self, stream: Stream, queue: Queue) -> None:
        """Move the cursor over what is acknowledged, and over what was searched in vain."""
        former = queue.delivered
        while queue.in_flight:
            first, is_acknowledged = next(iter(queue.in_flight.items()))
            if not is_acknowledged:
                queue.delivered = max(queue.delivered, first.seq - 1)
                break
            del queue.in_flight[first]
            queue.waiting = max(queue.waiting - 1, 0)
        else:
            queue.delivered = queue.sent
        if queue.delivered >= queue.last:
            self.lost += queue.waiting  # damage has taken them
            queue.waiting = 0
            queue.retry_at = None
        if queue.delivered != former:
            self.changed.add(stream)
