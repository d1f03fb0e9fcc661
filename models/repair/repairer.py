"""Repair as the core runs it, for all nodes: corrections for each block, and refits at each midnight."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Block, Floats, Ints, Mask
from firmware_bridge.fields import senses
from firmware_bridge.flags import Cause, Effect
from firmware_bridge.times import DAY, EVER, HOUR, Time
from firmware_bridge.validity import affected
from models.calibration.folder import Calibration
from models.calibration.registry import NodeTarget, Registry
from models.deployment import NodeProfile, sensors_behind
from models.estimates import Correction, Estimates, anchored
from models.events import Event
from models.features import Features
from models.repair import lending
from models.repair.announcing import first_corrections, new_calibrations
from models.repair.correcting import NodeCorrection, Repaired
from models.repair.node_repair import NodeRepair
from models.repair.online.corrector import NodeWindows
from models.repair.online.hourly_log import OPEN_DAYS
from models.repair.online.signals import CALIBRATED, read_signals
from models.repair.reference import ReferenceHours
from models.repair.refit.policy import FIRST_WAIT
from models.repair.refit.scheduler import Scheduler
from models.repair.refit.trial import Challenger, Promotion, RefitRequest
from models.repair.rules import RepairRules
from models.repair.standing import RepairState, Standing
from models.state import State

FIT_TIME = HOUR  # a challenger's trial begins this long after the request, so that a replay's begins as the daemon's
_LONGEST_SKIP_DAYS = FIRST_WAIT // 24  # a node that is not known yet can ask for a fit no sooner

_FLAG_OF = {
    RepairState.DIVERGED: Cause.REPAIR_HALTED,
    RepairState.JUMPED: Cause.REPAIR_HALTED,
    RepairState.SILENT: Cause.REFERENCE_SILENT,
    RepairState.SHIFTED: Cause.REFERENCE_SHIFTED,
    RepairState.INDOORS: Cause.SEEMS_INDOORS,
    RepairState.DEAD: Cause.DEAD,
}


class Served(NamedTuple):
    """One target's values before repair, as [node, window]."""

    value: Floats
    half_width: Floats
    served: Ints  # indexes `calibrations`; -1 for none
    calibrations: list[Calibration]


@dataclass(frozen=True)
class Repairs:
    """The same after repair."""

    value: Floats
    half_width: Floats
    correction: Ints
    bias: Ints  # 1 for too high, -1 for too low
    flags: dict[Cause, Mask] = field(default_factory=dict)

    def take(self, row: int, columns: Ints, repaired: Repaired, is_drift: bool) -> None:
        self.value[row, columns] = repaired.value
        self.half_width[row, columns] = repaired.half_width
        self.correction[row, columns] = repaired.correction
        self.bias[row, columns] = np.array([finding.bias for finding in repaired.findings])[repaired.finding_index]
        for index, finding in enumerate(repaired.findings):
            if finding.problem:
                self._raise(_FLAG_OF[finding.problem], row, columns[repaired.finding_index == index])
        if is_drift:
            self._raise(Cause.REMOTE_REPAIR, row, columns[repaired.correction == Correction.NEARBY])

    def _raise(self, cause: Cause, row: int, columns: Ints) -> None:
        if cause not in self.flags:
            self.flags[cause] = np.zeros(self.value.shape, bool)
        self.flags[cause][row, columns] = True


class Repairer:
    def __init__(self, registry: Registry, rules: RepairRules) -> None:
        self.reference = ReferenceHours()
        self.learnt: dict[NodeTarget, NodeRepair] = {}
        self._registry = registry
        self._rules = rules
        self._has_stations = False
        self._lenders: set[str] = set()
        self._day = 0

    def follow_registry(self, nodes: Sequence[str]) -> None:
        """Call it when the registry has new profiles or fallbacks."""
        registry = self._registry
        self._has_stations = any(registry.profile(node).stations for node in nodes)
        self._lenders = lending.lenders(registry, nodes)
        self._day = 0  # so that the lenders' values are taken anew
        for (node, target), repair in list(self.learnt.items()):
            if (node, target) not in registry.fallbacks:
                continue
            if repair.sensors_since != self._sensors_since(node, target):
                del self.learnt[node, target]
                continue
            repair.follow_log(registry.stays(node), registry.profile(node).moved)
            challenger, first = repair.trial.challenger, registry.first(node, target)
            # The operator has put the former champion back, or has installed a calibration during the trial.
            if challenger and first and self._is_displaced(node, challenger, first):
                repair.trial.challenger = None
            self._drop_unused_correctors(node, target, repair)

    def next_decision(self, block: Block, until: Time) -> Time:
        """The midnight at which to call `begin_day` next, if any is needed by `until`.

        Midnights that can bring no request, verdict or lender's values are skipped, since long pieces cost less. The
        last one never is, or its work would be done later in the day.
        """
        midnights = range((int(block.time[0]) // DAY + 1) * DAY, until + 1, DAY)[:_LONGEST_SKIP_DAYS]
        if not midnights or not (self._lenders or self.on_trial or self._may_refit(block)):
            return EVER
        schedulers = [
            Scheduler(self._registry, node, target, repair)
            for (node, target), repair in self.learnt.items()
            if (node, target) in self._registry.fallbacks
        ]
        for midnight in midnights[:-1]:
            if self._lenders or any(each.may_decide(self._rules.policy, midnight) for each in schedulers):
                return midnight
        return midnights[-1]

    def begin_day(self, state: State, time: Time) -> tuple[list[RefitRequest], list[Promotion]]:
        """Call it before each piece. It acts once a day."""
        requests, promotions = [], []
        day = time // DAY
        if day != self._day:
            self._day = day
            self.reference.forget_before(day - OPEN_DAYS)
            for lender in self._lenders:
                self.reference.add(lending.lent_values(state, lender, time))
        for (node, target), repair in self.learnt.items():
            if repair.day == day or (node, target) not in self._registry.fallbacks:
                continue
            is_later, repair.day = day > repair.day, day
            self._note_lender(state, node, target, repair)
            if not self._rules.refits or repair.inherited_share is not None:
                repair.trial.challenger = None
            elif is_later:
                scheduler = Scheduler(self._registry, node, target, repair)
                if promotion := scheduler.end_trial(time):
                    promotions.append(promotion)
                if request := scheduler.request(self._rules.policy, self.reference, time):
                    requests.append(request)
            self._drop_unused_correctors(node, target, repair)
        return requests, promotions

    def add_challenger(self, request: RefitRequest, calibration: Calibration | None) -> bool:
        repair = self.learnt.get((request.node, request.target))
        if not repair or repair.trial.challenger or repair.sensors_since != request.since:
            return False  # the sensor was replaced while the fit was being made
        repair.trial.alert = None
        repair.trial.fresh_hours = 0
        if calibration:
            repair.trial.challenger = Challenger(calibration, (request.time + FIT_TIME) // HOUR)
        return calibration is not None

    @property
    def watches_shifts(self) -> bool:
        return self._rules.policy.watches_shifts

    def note_shifts(self, target: str, nodes: Sequence[str], distances: Floats) -> None:
        for node, distance in zip(nodes, distances.tolist(), strict=True):
            if (node, target) in self.learnt:
                self.learnt[node, target].trial.shift_distance = distance

    @property
    def on_trial(self) -> list[Calibration]:
        challengers = (repair.trial.challenger for repair in self.learnt.values())
        return [challenger.calibration for challenger in challengers if challenger]

    def challengers(self, target: str, nodes: Sequence[str]) -> Iterator[tuple[int, Challenger]]:
        """With the rows of their nodes."""
        for row, node in enumerate(nodes if self.learnt else ()):
            repair = self.learnt.get((node, target))
            if repair and repair.trial.challenger:
                yield row, repair.trial.challenger

    def correct(
        self,
        target: str,
        features: Features,
        sensed: Mask,
        served: Served,
        challengers: Served | None,
    ) -> Repairs:
        block = features.block
        correction, bias = np.zeros((2, *block.shape), int)
        repairs = Repairs(served.value.copy(), served.half_width.copy(), correction, bias)
        if self._rules.mode == "off" or not (self._has_stations or self.learnt):
            return repairs
        signals = read_signals(target, features)
        is_healthy = ~affected(block, target, Effect.SPOILS_LEARNING)

        for row, node in enumerate(block.nodes):
            if block.duration[row] > HOUR or not (repair := self._repair_of(node, target, block.time[sensed[row]])):
                continue
            correction_of_node = NodeCorrection(
                target, repair, self._registry.profile(node), self.reference, self._rules
            )
            for source, calibration, columns in _runs(block.time, filter(None, (served, challengers)), row):
                if source is challengers and self._has_answered(calibration, served, row, columns):
                    continue
                inputs = signals[row, columns]
                inputs[:, CALIBRATED] = source.value[row, columns]
                half_width = source.half_width[row, columns]
                duration = int(block.duration[row])
                windows = NodeWindows(block.time[columns], duration, inputs, half_width, is_healthy[row, columns])
                repaired = correction_of_node.correct(calibration, windows)
                if source is served:
                    nearby = repair.nearby.get(calibration.id)
                    repairs.take(row, columns, repaired, is_drift=bool(nearby and nearby.model.only_clear_drift))
        return repairs

    def announcements(self, state: State, target: str, block: Block, estimates: Estimates) -> Iterator[Event]:
        yield from new_calibrations(state, target, block, estimates, self._registry, self.learnt)
        if self.learnt:
            yield from first_corrections(state, target, block, estimates, self._registry)

    def standings(self) -> dict[NodeTarget, Standing]:
        registry, is_frozen = self._registry, self._rules.mode == "frozen"
        return {
            (node, target): standing_of(repair, registry.profile(node), registry.fallbacks[node, target], is_frozen)
            for (node, target), repair in self.learnt.items()
            if (node, target) in registry.fallbacks
        }

    def lend(
        self, state: State, target: str, block: Block, served: Served, repairs: Repairs, half_width: Floats
    ) -> None:
        """Only values that go back to a reference instrument can stand in for one."""
        if self._lenders:
            is_fit = anchored(served.calibrations, served.served) | (repairs.correction == Correction.REPAIRED)
            is_fit &= (repairs.correction != Correction.TRANSFER) & ~affected(block, target, Effect.SPOILS_LEARNING)
            lending.record(state, target, block, np.maximum(repairs.value, 0), half_width, is_fit)

    def _may_refit(self, block: Block) -> bool:
        """Whether the policy would consider a refit for any of the block's nodes."""
        if not self._rules.refits:
            return False
        registry = self._registry
        targets = [target for target in self.reference.targets if any(senses(target, name) for name in block.fields)]
        nodes = [node for node in block.nodes if any(not stay.is_near for stay in registry.stays(node))]
        return any(self._rules.policy.considers(registry.first(node, target)) for node in nodes for target in targets)

    def _note_lender(self, state: State, node: str, target: str, repair: NodeRepair) -> None:
        """A visit's last hours are learnt after its end, so it goes by the last stay beside anything."""
        stays = [stay for stay in repair.stays if not stay.is_near and stay.start < repair.day * DAY]
        if not stays:
            return
        last = stays[-1]
        if last.stations[0] not in self._lenders:
            repair.inherited_share = None
        elif last.end > (repair.day - 2) * DAY:
            share = lending.lent_error_share(state, target, last.stations[0])
            repair.inherited_share = share or repair.inherited_share or 0.0

    def _repair_of(self, node: str, target: str, sensed_times: Ints) -> NodeRepair | None:
        profile = self._registry.profile(node)
        is_wanted = target != "pm10" or target in self.reference.targets  # every node has it, but few stations do
        if (node, target) not in self.learnt and profile.stations and sensed_times.size and is_wanted:
            hour = int(sensed_times[0]) // HOUR
            since, stays = self._sensors_since(node, target), self._registry.stays(node)
            self.learnt[node, target] = NodeRepair(hour, since, stays, hour // 24, profile.moved)
        return self.learnt.get((node, target))

    def _sensors_since(self, node: str, target: str) -> Time:
        return self._registry.profile(node).newest_sensor_since(sensors_behind(target))

    def _is_displaced(self, node: str, challenger: Challenger, first: Calibration) -> bool:
        if challenger.is_former_champion:
            return not self._registry.is_promoted(node, first)
        return not self._rules.policy.considers(first)

    def _drop_unused_correctors(self, node: str, target: str, repair: NodeRepair) -> None:
        """While a calibration's folder cannot be read, what was learnt for it waits for its return."""
        if (node, target) in self._registry.problems:
            return
        in_use = [calibration.id for calibration in self._registry.fallbacks[node, target]]
        if repair.trial.challenger:
            in_use.append(repair.trial.challenger.calibration.id)
        repair.keep_only(in_use)

    @staticmethod
    def _has_answered(calibration: Calibration, served: Served, row: int, columns: Ints) -> bool:
        """A former champion is a fallback too, and its corrector must see each window once."""
        ids = [served.calibrations[index].id for index in np.unique(served.served[row, columns]) if index >= 0]
        return calibration.id in ids


def standing_of(
    repair: NodeRepair, profile: NodeProfile, fallbacks: Sequence[Calibration], is_frozen: bool = False
) -> Standing:
    """That of the foremost calibration that has answered."""
    stations = profile.stations
    kinds = (repair.beside, repair.nearby) if profile.beside else (repair.nearby, repair.beside)
    corrector = next((kind[each.id] for each in fallbacks for kind in kinds if each.id in kind), None)
    if not corrector:
        return Standing(RepairState.WAITING, stations, 0, 0.0)
    problem, change = corrector.progress.finding.problem, corrector.mean_change
    if not stations:
        state = RepairState.KEPT
    elif problem:
        state = problem
    elif is_frozen:
        state = RepairState.FROZEN
    elif not corrector.is_ready:
        state = RepairState.WAITING
    elif corrector.model.only_clear_drift and not change:
        state = RepairState.AGREES
    else:
        state = RepairState.CORRECTING
    return Standing(state, stations, corrector.learner.live.count, change)


def _runs(time: Ints, sources: Iterable[Served], row: int) -> list[tuple[Served, Calibration, Ints]]:
    """The columns that each calibration answered for that node, day by day.

    They come in order of time, because a new corrector starts from another one's scales, and must not see later ones.
    """
    runs = []
    for source in sources:
        for index, calibration in enumerate(source.calibrations):
            columns = np.flatnonzero(source.served[row] == index)
            if columns.size:
                day_starts = np.flatnonzero(np.diff(time[columns] // DAY)) + 1
                runs += [(source, calibration, of_day) for of_day in np.split(columns, day_starts)]
    return sorted(runs, key=lambda run: run[2][0])
