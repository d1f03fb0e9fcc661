"""From checked signals to one target's estimates: infer, switch, monitor, repair, and size the interval."""

from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.flags import Cause, Flag
from firmware_bridge.times import HOUR
from models.calibration.manifest import PREDICTION
from models.calibration.registry import Registry
from models.drift import shift, states
from models.drift.neighbours import diverged
from models.drift.spike import spiking
from models.drift.unfamiliar import unfamiliar
from models.estimates import Correction, Estimates
from models.features import Features
from models.history import History
from models.inference import Answers, Candidate, infer
from models.qc.checks import Checked
from models.repair.repairer import Repairer, Served
from models.state import Owner, State, StateKey
from models.switch import SwitchRules, switch

DOUBT_WIDENS = 1.5
# At the top of its range a sensor says little more than that the air is very bad, and no curve has been tried there.
LEAST_SHARE_WHEN_SATURATED = 0.4  # of the raw value
MOST_TIMES_WHEN_SATURATED = 5.0  # of the value; smoke chambers have shown about that much


@dataclass(frozen=True)
class Estimator:
    """For one block."""

    state: State
    registry: Registry
    switch_rules: SwitchRules
    repairer: Repairer
    checked: Checked
    features: Features

    def estimate(self, target: str, line_up: list[Candidate], sensed: Mask) -> tuple[Estimates, dict[Flag, Mask]]:
        block = self.features.block
        answers = infer(target, line_up, self.checked, self.features, sensed)
        switched = switch(self.state, StateKey(Owner.MONITOR, target, "switch"), block, answers, self.switch_rules)
        verdicts = {states.HANDED_OVER: switched.tripped, states.BEYOND: switched.drifted}

        firsts = [self.registry.first(node, target) for node in block.nodes]
        key = StateKey(Owner.MONITOR, target, "prediction")
        predictions = History(self.state, key, block.time, switched.value, HOUR, shift.WEEK_HOURS)
        verdicts[states.SHIFTED] = unfamiliar(self.state, target, predictions, firsts)
        if self.repairer.watches_shifts:
            distances = shift.largest_distance(target, self.features.hours | {PREDICTION: predictions}, firsts)
            self.repairer.note_shifts(target, block.nodes, distances)

        served = Served(switched.value, switched.half_width, answers.served, answers.calibrations)
        repairs = self.repairer.correct(target, self.features, sensed, served, self._challengers(target, sensed))
        verdicts[states.READS_HIGH] = repairs.bias > 0
        verdicts[states.READS_LOW] = repairs.bias < 0
        for cause, raised in repairs.flags.items():
            answers.raise_flag(cause, target, raised)
        value = np.maximum(repairs.value, 0)

        doubted = answers.doubted
        if sites := self._sites():
            has_diverged = answers.answered & diverged(self.state, target, self.features, switched.value, firsts, sites)
            stands_out = has_diverged | spiking(self.state, target, block.time, value, sites)
            verdicts[states.DIVERGED] = has_diverged
            answers.raise_flag(Cause.NEIGHBOURS, target, stands_out)
            doubted = doubted | stands_out
        is_corrected = repairs.correction != Correction.NONE
        half_width = repairs.half_width * np.where(doubted, DOUBT_WIDENS, 1)
        self.repairer.lend(self.state, target, block, served, repairs, half_width)
        low, high = _interval(value, half_width, is_corrected, answers)
        withheld = np.zeros(block.shape, bool)
        for index, calibration in enumerate(answers.calibrations):
            if calibration.manifest.is_for_unknown_sensor:
                answers.raise_flag(Cause.UNKNOWN_SENSOR, target, (answers.served == index) & ~is_corrected)
            if calibration.manifest.needs_station:
                withheld |= (answers.served == index) & ~is_corrected
        answers.raise_flag(Cause.NO_CALIBRATION, target, withheld)

        self._explain_fallbacks(target, answers, sensed)
        estimates = Estimates(
            sensed=sensed,
            value=_published(value),
            low=_published(low),
            high=_published(high),
            white=_published(answers.boxes.white),
            black=_published(switched.black),
            by_white=switched.by_white,
            drift=states.gravest(verdicts),
            correction=repairs.correction,
            served=answers.served,
            calibrations=answers.calibrations,
        )
        return estimates.without(withheld), answers.flags

    def _challengers(self, target: str, sensed: Mask) -> Served | None:
        """The values of the calibrations on trial, as they would be served."""
        block = self.features.block
        line_up = []
        wanted = sensed.copy()
        for row, challenger in self.repairer.challengers(target, block.nodes):
            line_up.append(Candidate(challenger.calibration, np.array([row])))
            wanted[row] &= block.time >= challenger.since * HOUR
        if not line_up:
            return None
        answers = infer(target, line_up, self.checked, self.features, wanted)
        switched = switch(self.state, StateKey(Owner.MONITOR, target, "challenger"), block, answers, self.switch_rules)
        return Served(switched.value, switched.half_width, answers.served, answers.calibrations)

    def _sites(self) -> list[Ints]:
        """The rows of each site's nodes."""
        rows: dict[str, list[int]] = {}
        for row, node in enumerate(self.state.nodes):
            if site := self.registry.profile(node).site:
                rows.setdefault(site, []).append(row)
        return [np.array(members) for members in rows.values()]

    def _explain_fallbacks(self, target: str, answers: Answers, sensed: Mask) -> None:
        nodes = self.state.nodes
        is_broken = np.array([[(node, target) in self.registry.problems] for node in nodes])
        is_uncalibrated = np.array([[not self.registry.fallbacks[node, target]] for node in nodes])
        answers.raise_flag(Cause.FALLBACK, target, sensed & is_broken)
        answers.raise_flag(Cause.NO_CALIBRATION, target, sensed & is_uncalibrated)
        answers.raise_flag(Cause.NO_INPUT, target, sensed & ~is_uncalibrated & ~answers.answered)


def _interval(value: Floats, half_width: Floats, is_corrected: Mask, answers: Answers) -> tuple[Floats, Floats]:
    """Where two channels disagree, either may be right, so it spans both. A station's word makes it even."""
    low = np.fmin(value - half_width, answers.other_channel)
    high = np.fmax(value + half_width * np.where(is_corrected, 1, answers.upward), answers.other_channel)
    low = np.where(answers.saturated, np.minimum(low, LEAST_SHARE_WHEN_SATURATED * answers.key), low)
    return low, np.where(answers.saturated, np.maximum(high, MOST_TIMES_WHEN_SATURATED * value), high)


def _published(values: Floats) -> Floats:
    return np.round(np.maximum(values, 0), 1)
