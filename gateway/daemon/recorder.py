"""The worker's side of the daemon: each closed window goes through the core and into the store.

Every method runs on the one worker thread. The core's state is saved every few hours, because saving it each window
would wear the card; after a crash it is caught up from the readings stored since.
"""

import logging
from collections.abc import Iterable
from typing import Any, cast

from pydantic_core import from_json

from firmware_bridge.block import Block, Floats
from firmware_bridge.flags import Cause, Flag
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import HOUR, SECOND
from gateway.config.settings import Settings
from gateway.daemon.live_pipeline import Upkeep
from gateway.readings import event_payload, readings
from gateway.store.database import Metadata
from gateway.store.schema import EVENT, READING
from gateway.store.store import UNSYNCHRONISED, NewMessage, Store
from gateway.store.watch import StoreWatch
from gateway.store.windows import blocks
from models.core import Core
from models.estimates import Outcome
from models.events import Event
from models.indices import indices
from models.state import State

CHECKPOINT_EVERY, MOST_WINDOWS_TO_CATCH_UP = 4 * HOUR, 720

log = logging.getLogger(__name__)


class Recorder:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store(settings.state_dir, int(settings.store_max_mb * 1e6))
        self.readings = 0
        self._since_checkpoint = 0
        self._has_failed = False
        self._unsynchronised_after: int | None = None  # the seq before this process's run of such readings
        self.watch = StoreWatch(self.store)
        self.upkeep = Upkeep(settings, self.store)
        self._adopt(self.upkeep.build(None))
        self._restore()

    def reload(self) -> None:
        """Look for calibrations and the node log anew."""
        self._adopt(self.upkeep.build(self.core))

    def _adopt(self, core: Core) -> None:
        self.core = core
        if self.settings.models_warning:
            log.warning("%s", self.settings.models_warning)
        self.core.registry.load([*self.settings.node_names, *self.core.state.nodes])
        for problem in dict.fromkeys(self.core.registry.problems.values()):
            log.error("%s; the next calibration in line serves", problem)

    def reference(self, values: list[ReferenceValue]) -> None:
        """Take what a feed has delivered, in any order."""
        self.upkeep.inbox.take(values)

    def record(self, time: int, block: Block | None, events: list[Event], notes: Metadata) -> None:
        entries = []
        if block:
            if self.upkeep.is_outdated():
                self.reload()
            outcome, found = self._step(block)
            for reading in readings(self.settings.id, outcome, found):
                entries.append(NewMessage(reading["node"], READING, int(block.time[0]), cast(dict[str, Any], reading)))
            self.readings += len(entries)
            self._since_checkpoint += int(block.duration[0])
            if UNSYNCHRONISED not in block.flags:
                self._unsynchronised_after = None
            elif self._unsynchronised_after is None:
                self._unsynchronised_after = self.store.last_seq
            events = [*events, *announced(outcome.events)]
        for event in [*events, *announced(self.watch.events(time))]:
            content = {"gateway": self.settings.id, **event_payload(event)}
            entries.append(NewMessage(event.node, EVENT, event.time, content))
        self.store.record(entries, notes)
        if block:
            self.upkeep.tend_refits(self.core)

    def clock_stepped(self, shift: int, is_synchronised: bool) -> None:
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
        self.upkeep.close()
        self.checkpoint()
        self.store.close()

    @property
    def checkpoint_is_due(self) -> bool:
        longest = min(CHECKPOINT_EVERY, MOST_WINDOWS_TO_CATCH_UP * self.settings.window_seconds * SECOND)
        return self._since_checkpoint >= longest or self.upkeep.has_news

    def checkpoint(self) -> None:
        self._since_checkpoint = 0
        self.store.checkpoint({"state": self.core.state.to_bytes(), **self.upkeep.notes(self.core)})

    def _step(self, block: Block, is_past: bool = False) -> tuple[Outcome, dict[str, Floats]]:
        try:
            self.core.registry.load(set(block.nodes).difference(self.core.state.nodes))
            self.upkeep.inbox.deliver(self.core.repairer.stations, int(block.time[0]))
            outcome = self.core.step(block)
            self.upkeep.after_step(self.core, None if is_past else outcome)
            self._has_failed = False
            return outcome, indices(self.core.state, outcome)
        except Exception:  # our own fault must not cost the raw values, from which the rest can be made again
            log.exception("the window could not be corrected; its raw fields go out, and the monitors start afresh")
            self.core.state = State()
            if self._has_failed:  # months of learning go only if the monitors were not the cause
                self.core.repairer.tracks.clear()
            self._has_failed = True
            return Outcome(block, {}, block.flags | {Flag.of(Cause.NOT_CORRECTED): block.samples > 0}, [], []), {}

    def _restore(self) -> None:
        try:
            if saved := self.store.note("state"):
                self.core.state = State.from_bytes(saved)
        except Exception as error:  # zip, zlib and numpy each have their own
            log.warning("the monitors' saved state cannot be read, so they start afresh: %s", error)
        self.core.state.set_nodes(self.settings.node_names)
        self.upkeep.restore(self.core)
        stored = self.store.since(self.store.note("checkpoint") or 0)
        ours = (message for message in stored if message.kind == READING and message.node in self.settings.nodes)
        for block in blocks((message.time, from_json(message.payload)) for message in ours):
            for piece in self.core.pieces(block):
                self._step(piece, is_past=True)
            self._since_checkpoint += len(block.time) * int(block.duration[0])


def announced(events: Iterable[Event]) -> list[Event]:
    """The same events, each now in the log."""
    events = list(events)
    for event in events:
        level = logging.WARNING if event.state in ("raised", "drifted") else logging.INFO
        log.log(level, "%s: %s", event.node or "gateway", event.message)
    return events
