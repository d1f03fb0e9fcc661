"""Decides what to publish next. It does no I/O of its own.

Each node's readings, and its events, are a lane: in order, at least once, and delivered only by a successful
acknowledgement. A lane that the broker denies waits alone. At most MOST_IN_FLIGHT messages are out at a time.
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
    handed: int = 0  # the seq up to which the world may have seen this lane
    retry_at: int | None = None  # set while the broker denies it
    in_flight: dict[Message, bool] = field(default_factory=dict)  # whether each is acknowledged
    newest: Message | None = None
    before_newest: int = 0

    @property
    def sent(self) -> int:
        return next(reversed(self.in_flight)).seq if self.in_flight else self.delivered


class Outbox:
    def __init__(self, pager: Pager) -> None:
        self.lanes: dict[Stream, Queue] = {}
        self.changed: set[Stream] = set()  # whose cursors are not saved yet
        self._pager = pager
        self._unsent_latest: set[Stream] = set()

    def add(self, message: Message) -> None:
        stream = message.node, message.kind
        if (lane := self.lanes.get(stream)) is None:
            lane = self.lanes[stream] = Queue(message.seq - 1, message.seq - 1)
        lane.before_newest, lane.last, lane.newest = lane.last, message.seq, message
        lane.waiting += 1
        self.changed.add(stream)
        self._unsent_latest.add(stream)

    def replace_lanes(self, lanes: dict[Stream, Queue]) -> None:
        self.lanes, self.changed, self._unsent_latest = lanes, set(), set(lanes)

    def connected(self) -> None:
        """A new connection knows nothing of the last one's messages."""
        for lane in self.lanes.values():
            lane.in_flight.clear()
        self._unsent_latest = set(self.lanes)

    def take_latest(self) -> list[Message]:
        """Each node's newest reading, once a connection. It never waits behind the backlog."""
        lanes = [self.lanes[stream] for stream in sorted(self._unsent_latest) if stream[1] == READING]
        self._unsent_latest.clear()
        for lane in lanes:
            lane.handed = lane.last
        return [lane.newest for lane in lanes if lane.newest]

    def take(self, now: int) -> list[Message]:
        room = MOST_IN_FLIGHT - sum(len(lane.in_flight) for lane in self.lanes.values())
        behind = [(stream, lane) for stream, lane in self.lanes.items() if lane.sent < lane.last]
        ready = [(stream, lane) for stream, lane in behind if lane.retry_at is None]
        if not ready and room == MOST_IN_FLIGHT:  # alone, because some brokers hang up after a denial
            ready = [(stream, lane) for stream, lane in behind if now >= (lane.retry_at or 0)]
        taken: list[Message] = []
        for stream, lane in sorted(ready, key=lambda entry: entry[1].sent)[:room]:
            if lane.newest and lane.sent == lane.before_newest:
                messages = [lane.newest]
            else:
                share = max(room // len(ready), 1) if lane.retry_at is None else 1
                messages = self._pager(stream, lane.sent, lane.last, share)
            lane.in_flight |= dict.fromkeys(messages, False)
            lane.handed = max(lane.handed, lane.sent)
            taken += messages
        return taken

    def answer(self, message: Message, accepted: bool, now: int) -> None:
        stream = message.node, message.kind
        lane = self.lanes.get(stream)
        if not lane or message not in lane.in_flight:
            return
        if not accepted:
            lane.in_flight.clear()
            lane.retry_at = now + RETRY_DENIED_AFTER
            return
        lane.in_flight[message], lane.retry_at = True, None
        while lane.in_flight and lane.in_flight[first := next(iter(lane.in_flight))]:
            del lane.in_flight[first]
            lane.delivered = first.seq
            lane.waiting = max(lane.waiting - 1, 1) if lane.delivered < lane.last else 0
        self.changed.add(stream)

    @property
    def backlog(self) -> int:
        return sum(lane.waiting for lane in self.lanes.values())

    @property
    def denied(self) -> list[Stream]:
        return [stream for stream, lane in self.lanes.items() if lane.retry_at is not None]
