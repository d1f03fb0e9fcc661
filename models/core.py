"""The one core: a Block of windows goes in, and an Outcome comes out.

`step` does no I/O and reads no clock, and any chunking of the same windows gives the same output. Beside it there are
only ways to add reference values or a challenger, and to take a snapshot and restore one. `gateway.pipeline` drives it,
for the daemon and for the commands alike.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from firmware_bridge.block import Block, Floats, Ints, Mask
from firmware_bridge.fields import TARGETS, senses
from firmware_bridge.flags import Flag
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import EVER, HOUR, Duration, Time
from models.calibration.folder import Calibration
from models.calibration.manifest import PREDICTION
from models.calibration.registry import Registry
from models.calibration.stock import PM_TARGETS
from models.drift.states import drift_events
from models.estimating import Estimator
from models.events import Event, flag_events
from models.features import Features
from models.forgetting import forget_what_the_log_outdates
from models.indices import indices
from models.inference import Candidate, candidates
from models.outcome import Outcome
from models.qc.checks import Checked, check
from models.repair.refit.trial import Promotion, RefitRequest
from models.repair.repairer import FIT_TIME, Repairer
from models.repair.rules import RepairRules
from models.snapshot.records import Snapshot
from models.state import Owner, State, StateKey
from models.switch import SwitchRules

PROMISED_TARGETS = ("pm25", "no2")  # published as null where there is a sensor but no calibration
LONGEST_STANDSTILL = 2 * HOUR  # after a shorter step back, history waits for the clock to catch up
LATEST_TIME = StateKey(Owner.NODE, "", "time")


def prepare(state: State, block: Block, also_remembered: Iterable[str] = ()) -> tuple[Checked, Features]:
    """Check a block's signals and add them to their history. Training calls this too, so it sees what serving sees.

    History is kept for every known field, used or not, so that a new calibration starts warm.
    """
    checked = check(state, block)
    remembered = list(dict.fromkeys([*checked.possible, *also_remembered]))
    return checked, Features.record(state, checked.block, remembered)


class Core:
    """The registry must have loaded a node before that node's first block."""

    def __init__(
        self, registry: Registry, switch_rules: SwitchRules | None = None, repair_rules: RepairRules | None = None
    ) -> None:
        self._registry = registry
        self._switch_rules = switch_rules or SwitchRules()
        self._state = State()
        self._repairer = Repairer(registry, repair_rules or RepairRules())
        self._heeded: object = None  # what the registry and the nodes were like when it last followed them

    def step(self, block: Block) -> Outcome:
        return Outcome.joined(list(self.steps(block)))

    def steps(self, block: Block) -> Iterator[Outcome]:
        """The same piece by piece. Calibrations change only between pieces, so that is when to add a challenger."""
        newcomers = set(block.nodes).difference(self._state.nodes)
        if newcomers:
            self._state.set_nodes([*self._state.nodes, *sorted(newcomers)])
        rest = block.for_nodes(self._state.nodes)
        while rest.time.size:
            start = int(rest.time[0])
            self._follow_log(start)
            requests, promotions = self._repairer.begin_day(self._state, start)
            end = self._next_change(rest)
            if requests:
                end = min(end, start + FIT_TIME)
            yield self._step_piece(rest.between(start, end), requests, promotions)
            rest = rest.between(end, EVER)

    def add_reference(self, values: Iterable[ReferenceValue], delay: Duration = 0) -> None:
        """No value is used until `delay` after its end."""
        self._repairer.reference.add(values, delay)

    def add_challenger(self, request: RefitRequest, calibration: Calibration | None) -> bool:
        """Answer a request, with None if nothing could be fitted. Returns whether a trial begins."""
        return self._repairer.add_challenger(request, calibration)

    def snapshot(self) -> Snapshot:
        """All that the core has learnt. It shares the core's memory, so use it before the next step."""
        repairer = self._repairer
        return Snapshot(self._state, repairer.learnt, repairer.reference, self._registry.named_pm_sensors)

    def restore(self, snapshot: Snapshot) -> None:
        self._state = snapshot.state
        self._repairer.learnt = snapshot.repairs
        self._repairer.reference = snapshot.reference
        self._heeded = None

    def _next_change(self, block: Block) -> Time:
        """The log's next entry, or a midnight at which repair has something to do."""
        start = int(block.time[0])
        change = next((time for time in self._registry.log.times if time > start), EVER)
        return min(change, self._repairer.next_decision(block, until=min(change, int(block.time[-1]))))

    def _follow_log(self, time: Time) -> None:
        heeded = bisect_right(self._registry.log.times, time), len(self._state.nodes), self._registry.version
        if heeded != self._heeded:
            self._heeded = heeded
            self._registry.move_to(time)
            forget_what_the_log_outdates(self._state, self._registry)
            self._repairer.follow_registry(self._state.nodes)

    def _step_piece(self, raw: Block, refit_requests: list[RefitRequest], promotions: list[Promotion]) -> Outcome:
        state = self._state
        block = replace(raw, time=self._never_back(raw.time), fields=raw.fields | self._constants(raw))
        line_ups = {
            target: candidates([self._registry.fallbacks[node, target] for node in state.nodes]) for target in TARGETS
        }
        in_use = [candidate.calibration for line_up in line_ups.values() for candidate in line_up]
        checked, features = prepare(state, block, _fields_with_history([*in_use, *self._repairer.on_trial]))
        estimator = Estimator(state, self._registry, self._switch_rules, self._repairer, checked, features)

        flags: dict[Flag, Mask] = dict(checked.block.flags)
        estimates = {}
        events: list[Event] = []
        for target, line_up in line_ups.items():
            sensed = self._sensed(target, line_up, block)
            if not sensed.any():
                continue
            estimates[target], raised_flags = estimator.estimate(target, line_up, sensed)
            for flag, raised in raised_flags.items():
                flags[flag] = flags.get(flag, False) | raised
            events += drift_events(state, target, raw, estimates[target].served >= 0, estimates[target].drift)
            events += self._repairer.announcements(state, target, raw, estimates[target])
        events += flag_events(state, raw, flags)
        events.sort(key=lambda event: (event.time, event.node, event.kind, event.subject, event.cause))

        return Outcome(
            block=raw,
            flags=dict(sorted(flags.items())),
            estimates=estimates,
            targets=[target for target in TARGETS if target in estimates or self._could_sense(target, raw)],
            indices=indices(state, replace(block, flags=flags), estimates),
            events=events,
            refit_requests=refit_requests,
            promotions=promotions,
            repair=self._repairer.standings(),
        )

    def _never_back(self, time: Ints) -> Ints:
        """History needs time to move on, whatever the clock does."""
        first = int(time[0])
        latest = self._state.marks.get(LATEST_TIME, first)
        if latest - first > LONGEST_STANDSTILL:
            self._state.shift_times(first - latest)
            latest = first
        self._state.marks[LATEST_TIME] = max(latest, int(time[-1]))
        return np.maximum(time, latest)

    def _constants(self, block: Block) -> dict[str, Floats]:
        constants: dict[str, Floats] = {}
        for row, node in enumerate(block.nodes):
            for name, value in self._registry.profile(node).constants.items():
                constants.setdefault(name, np.full(block.shape, np.nan))[row] = value
        return constants

    def _could_sense(self, target: str, block: Block) -> bool:
        is_served = target in (*PROMISED_TARGETS, *PM_TARGETS) or target in self._registry.trained_targets
        return is_served and any(senses(target, name) for name in block.fields)

    def _sensed(self, target: str, line_up: list[Candidate], block: Block) -> Mask:
        """Windows that get an entry for this target: once a node has shown the sensor, its silence shows as null."""
        heard = np.zeros(block.shape, bool)
        if target in PROMISED_TARGETS:
            for name, values in block.fields.items():
                if senses(target, name):
                    heard |= ~np.isnan(values)
        for calibration, rows in line_up:
            key_field = calibration.manifest.key.field
            if key_field in block.fields:
                heard[rows] |= ~np.isnan(block.fields[key_field][rows])
        return self._state.latch(StateKey(Owner.ANNOUNCED, target, "sensed"), heard, heard) & (block.samples > 0)


def _fields_with_history(calibrations: Iterable[Calibration]) -> Iterator[str]:
    """Those that the calibrations look back on, whether or not a block has them."""
    for calibration in calibrations:
        manifest = calibration.manifest
        yield from (spec.field for spec in manifest.inputs if spec.span_s)
        if manifest.is_fitted and manifest.key.field != PREDICTION:
            yield manifest.key.field
