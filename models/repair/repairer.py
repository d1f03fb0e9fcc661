"""Repair as the core runs it: each hour the lanes learn, and each window is corrected. `trials` adds the daily part."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.fields import senses
from firmware_bridge.flags import Flag
from firmware_bridge.times import EVER, HOUR
from models.calibration.folder import Calibration
from models.calibration.registry import NodeTarget, Registry
from models.deployment import sensors_behind
from models.estimates import INTERVAL_STDS
from models.features import Features
from models.inference import Answers, infer
from models.qc.checks import Checked
from models.repair.online.corrector import Corrected, Lane
from models.repair.online.terms import BASE, layout
from models.repair.reference import Stations
from models.repair.refit.trial import Track
from models.repair.rules import RepairRules

SPOILS = ("warm_up", "saturated", "fault_stuck", "fault_cell")


@dataclass(frozen=True)
class Repairs:
    """One target's results as [node, window]."""

    value: Floats
    reach: Floats
    corrected: Mask
    biased: Ints  # 1 for too high, -1 for too low
    halted: Mask
    from_afar: Mask


class Repairer:
    def __init__(self, registry: Registry, rules: RepairRules) -> None:
        self.registry, self.rules, self.stations = registry, rules, Stations()
        self.tracks: dict[NodeTarget, Track] = {}
        self.rivals: dict[NodeTarget, Calibration] = {}

    def has_work(self, nodes: list[str]) -> bool:
        return self.rules.mode != "off" and (bool(self.tracks) or any(self.registry.profile(n).station for n in nodes))

    def follow_log(self) -> None:
        """Call it when the library has new profiles or chains."""
        for (node, target), track in list(self.tracks.items()):
            if (node, target) not in self.registry.chains or track.sensors_since != self._sensors_since(node, target):
                del self.tracks[node, target]
                continue
            track.follow(self.registry.stints(node))
            if track.serving and not self.calibration(node, track.serving):
                returning = track.rival if track.rival and self.calibration(node, track.rival) else None
                track.serving, track.rival, track.best_seen = returning, None, None
            rival = self.rivals.get((node, target))
            if track.rival and (not rival or rival.id != track.rival.calibration):
                track.rival = None

    def calibration(self, node: str, lane: Lane) -> Calibration | None:
        return next((c for c in self.registry.chains[node, lane.target] if c.id == lane.calibration), None)

    def reach_hour(self, node: str, track: Track, hour: int) -> None:
        """Close the open hour, and learn from all that is known as the new one begins."""
        if hour < track.hour:
            track.fall_behind(hour)
        if hour <= track.hour:
            return
        track.hour, track.behind = hour, [0, 0]
        reference, lengths = self.stations.seen_from(track.stints, track.target, hour, remote=False)
        for lane in track.lanes:
            lane.advance(hour)
            calibration = self.calibration(node, lane) or self.rivals.get((node, track.target))
            validated = calibration.manifest.scores.get("mae") if calibration else None
            lane.compare(reference, lengths, validated, self.rules.learns_lightly)
        if track.best_seen and track.serving and track.best_seen != track.serving.calibration:
            track.serve(track.best_seen)
        track.best_seen = None

    def correct(
        self, target: str, answers: Answers, checked: Checked, features: Features, sensed: Mask, served: Corrected
    ) -> Repairs:
        block, shape = features.block, sensed.shape
        corrected, halted, from_afar = np.zeros((3, *shape), bool)
        repairs = Repairs(served.value.copy(), served.reach.copy(), corrected, np.zeros(shape, int), halted, from_afar)
        signals, sound = layout(target).signals(features), ~_spoilt(target, block.flags, shape)
        rivals = self._rival_values(target, checked, features, sensed)
        ids = np.array([*(calibration.id for calibration in answers.calibrations), ""])
        plain, fine = self.rules.method == "moments", sensed & (block.duration <= HOUR)[:, None]
        for hour, run in _hours(block.time):  # outermost, because the stations' values become known in this order
            for row, node in enumerate(block.nodes):
                if not (track := self._track(node, target, hour, bool(fine[row, run].any()))):
                    continue
                self.reach_hour(node, track, hour)
                profile, answering = self.registry.profile(node), ids[answers.served[row, run]]
                beside = bool(profile.station) and not profile.remote
                self._note_answers(node, track, answering.tolist())
                for lane in track.lanes:
                    serves = lane is track.serving
                    given = Corrected(served.value[row], served.reach[row]) if serves else rivals.get(row)
                    if not given:
                        continue
                    used = answering == lane.calibration if serves else ~np.isnan(given.value[run])
                    if not (columns := run.start + np.flatnonzero(used)).size:
                        continue
                    inputs = signals[row, columns]
                    inputs[:, BASE] = given.value[columns]
                    share = block.duration[row] / HOUR
                    result = lane.correct(
                        inputs, given.reach[columns], sound[row, columns] & (hour == track.hour), share, beside, plain
                    )
                    if serves:
                        repairs.value[row, columns], repairs.reach[row, columns] = result
                        corrected[row, columns], from_afar[row, columns] = lane.is_correcting, bool(lane.remote.gain)
                        repairs.biased[row, columns] = lane.biased * beside
                        halted[row, columns] = lane.halted if beside else lane.remote.halted
        return repairs

    def _track(self, node: str, target: str, hour: int, may_start: bool) -> Track | None:
        if may_start and (node, target) not in self.tracks and self.registry.profile(node).station:
            stints = self.registry.stints(node)
            self.tracks[node, target] = Track(
                target, hour, hour, self._sensors_since(node, target), stints, day=hour // 24
            )
        return self.tracks.get((node, target))

    def _sensors_since(self, node: str, target: str) -> int:
        replaced = self.registry.profile(node).replaced
        return max(replaced.get(sensor, -EVER) for sensor in sensors_behind(target))

    def _note_answers(self, node: str, track: Track, answering: list[str]) -> None:
        """The serving lane belongs to the foremost calibration that answers at all; a passing fallback has none."""
        if not (seen := [name for name in dict.fromkeys(answering) if name]):
            return
        if not track.serving:
            track.serve(seen[0])
        known = {*seen, track.best_seen, track.serving and track.serving.calibration}
        track.best_seen = next(c.id for c in self.registry.chains[node, track.target] if c.id in known)

    def _rival_values(self, target: str, checked: Checked, features: Features, sensed: Mask) -> dict[int, Corrected]:
        """As they would be served, but for Algorithm 1's memory."""
        keys = enumerate((node, target) for node in features.block.nodes)
        chain = [
            (self.rivals[key], np.array([row])) for row, key in keys if key in self.tracks and self.tracks[key].rival
        ]
        if not chain:
            return {}
        answers, values = infer(target, chain, checked, features, sensed), {}
        for calibration, (row,) in chain:
            (low, high), key = calibration.manifest.key.seen, answers.key[row]
            by_black = np.abs(answers.black[row] - answers.white[row]) <= calibration.manifest.residual_limit
            by_black &= (key >= low) & (key <= high)
            std = np.where(by_black, answers.black_std[row], answers.white_std[row])
            values[int(row)] = Corrected(
                np.where(by_black, answers.black[row], answers.white[row]), INTERVAL_STDS * std
            )
        return values


def _hours(time: Ints) -> Iterator[tuple[int, slice]]:
    hours = time // HOUR
    edges = [0, *(np.flatnonzero(np.diff(hours)) + 1).tolist(), len(time)]
    return ((int(hours[start]), slice(start, end)) for start, end in pairwise(edges))


def _spoilt(target: str, flags: dict[Flag, Mask], shape: tuple[int, ...]) -> Mask:
    spoilt = np.zeros(shape, bool)
    for name, raised in flags.items():
        cause, _, subject = name.partition(":")
        if cause in SPOILS and senses(target, subject):
            spoilt |= raised
    return spoilt
