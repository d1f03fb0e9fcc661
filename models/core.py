"""The one core: a Block of Windows in, Estimates and Events out.

`step` does no I/O and reads no clock. All that it remembers is in `state` and `repairer`, and any chunking of the same
windows gives the same output, so `run`, `replay` and `evaluate` cannot disagree. Call `registry.load` for a node before
its first block; with a station or a node log, cut long blocks with `pieces`.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from firmware_bridge.block import Block, Floats, Ints, Mask
from firmware_bridge.fields import TARGETS, senses
from firmware_bridge.times import DAY, HOUR
from models.calibration.folder import Calibration
from models.calibration.manifest import PREDICTION
from models.calibration.registry import Registry
from models.drift import monitors, neighbours
from models.drift import states as drift
from models.estimates import INTERVAL_STDS, Estimates, Outcome
from models.events import Event, flag_events
from models.features import Features
from models.inference import Answers, candidates, infer
from models.qc.checks import Checked, check
from models.repair.online.corrector import Corrected
from models.repair.refit.scheduler import Trials
from models.repair.repairer import Repairer
from models.repair.rules import RepairRules
from models.state import State
from models.switch import SwitchRules, switch

PROMISED_TARGETS = ("pm25", "no2")  # published as null where there is a sensor but no calibration
DOUBT_WIDENS = 1.5
LONGEST_STEP_BACK = 2 * HOUR


def prepare(state: State, block: Block, also_remembered: Iterable[str] = ()) -> tuple[Checked, Features]:
    """Check a block's signals and add them to their history. Training calls this too, so it sees what serving sees."""
    known = [key.split("/")[1] for key in state.marks if key.startswith("checks/")]
    absent = {name: np.full(block.shape, np.nan) for name in known if name not in block.fields}
    checked = check(state, replace(block, fields=block.fields | absent))
    return checked, Features(state, checked.block, list(dict.fromkeys([*checked.doubted, *also_remembered])))


class Core:
    def __init__(
        self,
        registry: Registry,
        rules: SwitchRules | None = None,
        state: State | None = None,
        repair: RepairRules | None = None,
    ) -> None:
        self.registry, self.rules, self.state = registry, rules or SwitchRules(), state or State()
        self.repairer = Repairer(registry, repair or RepairRules())
        self.trials = Trials(self.repairer)
        self._heeded: tuple[int, int] | None = None  # how many of the log's entries, and for how many nodes
        self._is_repairing = False

    def pieces(self, block: Block) -> Iterator[Block]:
        """Calibrations change between steps, so a long block is cut at the log's entries and repair's midnights."""
        cuts = self.registry.log.times
        stations = (profile.station for profile in self.registry.settings.values())
        if self.repairer.rules.mode != "off" and (self.registry.log.entries or any(stations)):
            cuts = [*cuts, *np.unique(block.time // DAY * DAY).tolist()]
        edges = np.unique([0, *np.searchsorted(block.time, cuts), len(block.time)])
        return (block.windows(slice(start, end)) for start, end in pairwise(edges))

    def begin(self, block: Block) -> None:
        """The first part of `step`. Call it ahead to refit inline, so that a challenger starts with the block."""
        state, registry, time = self.state, self.registry, int(block.time[0])
        if newcomers := set(block.nodes).difference(state.nodes):
            state.set_nodes([*state.nodes, *sorted(newcomers)])
        if (heeded := (bisect_right(registry.log.times, time), len(state.nodes))) != self._heeded:
            self._heeded = heeded
            registry.move_to(time)
            monitors.forget_former_lives(state, registry)
            self.repairer.follow_log()
            self._is_repairing = self.repairer.has_work(state.nodes)
        self.trials.begin(time)

    def step(self, block: Block) -> Outcome:
        self.begin(block)
        state = self.state
        raw = block.for_nodes(state.nodes)
        block = replace(raw, time=self._never_back(raw.time), fields=raw.fields | self._constants(raw))

        chains = {target: candidates(self.registry, state.nodes, target) for target in TARGETS}
        checked, features = prepare(state, block, _with_history(c for chain in chains.values() for c, _ in chain))
        flags, estimates = dict(checked.block.flags), {}
        events: list[Event] = []
        for target, chain in chains.items():
            sensed = self._sensed(target, chain, block)
            if sensed.any():
                answers = infer(target, chain, checked, features, sensed)
                estimates[target] = self._estimate(target, answers, checked, features, sensed)
                flags |= {name: flags.get(name, False) | raised for name, raised in answers.flags.items()}
                events += drift.drift_events(state, target, raw, answers.served >= 0, estimates[target].drift)
                events += self.trials.announcements(state, target, raw, sensed)
        events += flag_events(state, raw, flags)
        events.sort(key=lambda event: (event.time, event.node, event.kind, event.subject, event.cause))
        targets = [target for target in TARGETS if target in estimates or self._could_sense(target, raw)]
        return Outcome(raw, estimates, dict(sorted(flags.items())), events, targets)

    def _never_back(self, time: Ints) -> Ints:
        """History needs time to move on, whatever the clock does. After a long step back it is no use any more."""
        last = self.state.marks.get("time", int(time[0]))
        if last - time[0] > LONGEST_STEP_BACK:
            self.state.arrays, self.state.marks, last = {}, {}, int(time[0])
        self.state.marks["time"] = max(last, int(time[-1]))
        return np.maximum(time, last)

    def _constants(self, block: Block) -> dict[str, Floats]:
        constants: dict[str, Floats] = {}
        for row, node in enumerate(block.nodes):
            for name, value in self.registry.profile(node).constants.items():
                constants.setdefault(name, np.full(block.shape, np.nan))[row] = value
        return constants

    def _could_sense(self, target: str, block: Block) -> bool:
        served = target in PROMISED_TARGETS or target in self.registry.trained_targets
        return served and any(senses(target, name) for name in block.fields)

    def _sensed(self, target: str, chain: list[tuple[Calibration, Ints]], block: Block) -> Mask:
        """Windows that get an entry for this target: once a node has shown the sensor, its silence shows as null."""
        heard = np.zeros(block.shape, bool)
        if target in PROMISED_TARGETS:
            for name, values in block.fields.items():
                if senses(target, name):
                    heard |= ~np.isnan(values)
        for calibration, rows in chain:
            if (key := calibration.manifest.key.field) in block.fields:
                heard[rows] |= ~np.isnan(block.fields[key][rows])
        return self.state.latch(f"{target}/sensed", heard, heard) & (block.samples > 0)

    def _estimate(self, target: str, answers: Answers, checked: Checked, features: Features, sensed: Mask) -> Estimates:
        state, block, everyone, answered = self.state, features.block, np.arange(len(sensed)), answers.served >= 0
        switched = switch(state, target, block, answers, self.rules)
        has_black_box = np.array([*(calibration.has_black_box for calibration in answers.calibrations), True])
        by_white = switched.tripped | np.isnan(answers.black) | ~has_black_box[answers.served]
        mean: Floats = np.where(by_white, answers.white, answers.black)
        reach: Floats = INTERVAL_STDS * np.where(by_white, answers.white_std, answers.black_std)

        distances = monitors.shift_distances(state, self.registry, target, features, mean)
        verdicts = {drift.HANDED_OVER: switched.tripped, drift.BEYOND: switched.drifted}
        verdicts[drift.SHIFTED] = monitors.shifted(state, target, distances, mean.shape)
        if sites := monitors.sites(self.registry, state.nodes):
            verdicts[drift.PARTED] = answered & monitors.gain_changed(
                state, self.registry, target, features, mean, sites
            )
        corrected = None
        if self._is_repairing:
            self.trials.note_distances(target, state.nodes, distances)
            repairs = self.repairer.correct(target, answers, checked, features, sensed, Corrected(mean, reach))
            mean, reach, corrected = repairs.value, repairs.reach, repairs.corrected
            verdicts |= {drift.READS_HIGH: repairs.biased > 0, drift.READS_LOW: repairs.biased < 0}
            answers.flag(f"repair_halted:{target}", everyone, repairs.halted)
            answers.flag(f"remote_repair:{target}", everyone, repairs.from_afar)
        value, doubted = np.maximum(mean, 0), answers.doubted
        if sites:
            parted = verdicts[drift.PARTED] | neighbours.spiking(state, target, block.time, value, sites)
            answers.flag(f"fault_neighbours:{target}", everyone, parted)
            doubted = doubted | parted
        reach *= np.where(doubted, DOUBT_WIDENS, 1)

        self._explain_fallbacks(target, answers, sensed)
        figures = value, value - reach, value + reach, answers.white, answers.black
        value, low, high, white, black = np.round(np.maximum(figures, 0), 1)
        served = drift.gravest(verdicts), answers.served, answers.calibrations
        return Estimates(sensed, value, low, high, white, black, by_white, *served, corrected)

    def _explain_fallbacks(self, target: str, answers: Answers, sensed: Mask) -> None:
        nodes, everyone = self.state.nodes, np.arange(len(sensed))
        broken = np.array([[(node, target) in self.registry.problems] for node in nodes])
        uncalibrated = np.array([[not self.registry.chains[node, target]] for node in nodes])
        answers.flag(f"calibration_fallback:{target}", everyone, sensed & broken)
        answers.flag(f"no_calibration:{target}", everyone, sensed & uncalibrated)
        answers.flag(f"no_input:{target}", everyone, sensed & ~uncalibrated & (answers.served < 0))


def _with_history(calibrations: Iterable[Calibration]) -> Iterator[str]:
    for calibration in calibrations:
        manifest = calibration.manifest
        yield from (spec.field for spec in manifest.inputs if spec.span_s)
        if manifest.basis not in ("stock", "datasheet") and manifest.key.field != PREDICTION:
            yield manifest.key.field
