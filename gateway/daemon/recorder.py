"""The worker's side of the daemon: each closed window goes through the pipeline and into the store.

Every method runs on the one worker thread. The core's state is saved every few hours, because saving it each window
would wear the card; after a crash it is caught up from the readings stored since.
"""

import logging
from collections.abc import Iterable, Sequence

from pydantic_core import from_json

from firmware_bridge.block import Block
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import HOUR, SECOND, Duration, Time
from gateway.config.settings import Settings
from gateway.daemon.latest import LatestReadings
from gateway.daemon.live_pipeline import LivePipeline
from gateway.payloads import EventPayload, RepairHealth
from gateway.readings import event_payload, readings, repair_health
from gateway.store.database import Metadata
from gateway.store.housekeeping import MOST_ROWS_A_NODE
from gateway.store.schema import CHECKPOINT, EVENT, READING
from gateway.store.store import UNSYNCHRONISED, NewMessage, Store
from gateway.store.watch import StoreWatch
from gateway.store.windows import blocks
from models.events import Event

CHECKPOINT_EVERY = 4 * HOUR
MOST_WINDOWS_TO_CATCH_UP = 720

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings.state_dir, int(settings.store_max_mb * 1e6))
        self.readings = 0
        self.latest = LatestReadings()  # whether or not they could be stored
        self.repair: list[RepairHealth] = []  # as of the last window
        self._since_checkpoint: Duration = 0
        self._unsynchronised_after: int | None = None  # the seq before this process's run of such readings
        self.watch = StoreWatch(self.store)
        self.live = LivePipeline(settings, self.store)
        self._catch_up()

    def reload(self) -> None:
        """Look for calibrations and the node log anew."""
        self.live.reload()

    def reference(self, values: list[ReferenceValue]) -> None:
        """Take what a feed has delivered, in any order."""
        self.live.inbox.take(values)

    def record(
        self, time: Time, block: Block | None, events: list[Event], metadata: Metadata, silent_ports: Sequence[str] = ()
    ) -> None:
        entries = []
        if block:
            outcome = self.live.step(block)
            for reading in readings(self.settings.id, outcome):
                own = [port for port in silent_ports if reading["node"] == (self.settings.nodes[port].part_of or port)]
                self.latest.add(reading, int(block.time[0]), own)
                entries.append(NewMessage(reading["node"], READING, int(block.time[0]), reading))
            self.readings += len(entries)
            self.repair = repair_health(outcome)
            self._since_checkpoint += int(block.duration[0])
            if UNSYNCHRONISED not in block.flags:
                self._unsynchronised_after = None
            elif self._unsynchronised_after is None:
                self._unsynchronised_after = self.store.last_seq
            events = [*events, *announced(outcome.events)]
        for event in [*events, *announced(self.watch.events(time))]:
            content: EventPayload = {"gateway": self.settings.id, **event_payload(event)}
            entries.append(NewMessage(event.node, EVENT, event.time, content))
        self.store.record(entries, metadata)
        if block:
            self.live.refitter.start_next()

    def clock_stepped(self, shift: Duration, is_synchronised: bool) -> None:
        if self._unsynchronised_after is not None:
            self.store.restamp(self._unsynchronised_after, shift, is_synchronised)
        if is_synchronised:
            self.trust_times_so_far()
        self.checkpoint()

    def trust_times_so_far(self) -> None:
        """No later step of the clock says anything about the readings made until now."""
        self._unsynchronised_after = None

    def close(self) -> None:
        self.store.record([], {})  # the last acknowledgements
        self.live.refitter.stop()
        self.checkpoint()
        self.store.close()

    @property
    def checkpoint_is_due(self) -> bool:
        longest = min(CHECKPOINT_EVERY, MOST_WINDOWS_TO_CATCH_UP * self.settings.window_seconds * SECOND)
        return self._since_checkpoint >= longest or self.live.has_news

    def checkpoint(self) -> None:
        self._since_checkpoint = 0
        self.store.checkpoint(self.live.metadata_to_save())

    def _catch_up(self) -> None:
        checkpoint = self.store.read_metadata(CHECKPOINT) or 0
        # Damage may have taken the checkpoint, and a start must stay quick all the same.
        most = MOST_ROWS_A_NODE * len(self.settings.node_names)
        stored = self.store.since(max(checkpoint, self.store.last_seq - most))
        ours = (message for message in stored if message.kind == READING and message.node in self.settings.nodes)
        for block in blocks((message.time, from_json(message.payload)) for message in ours):
            self.live.catch_up(block)
            self._since_checkpoint += len(block.time) * int(block.duration[0])


def announced(events: Iterable[Event]) -> list[Event]:
    """The same events, each now in the log."""
    events = list(events)
    for event in events:
        level = logging.WARNING if event.state in ("raised", "drifted") else logging.INFO
        log.log(level, "%s: %s", event.node or "gateway", event.message)
    return events
