"""What repair does once a day: match a remote station, judge the rivals, and ask for refits."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Block, Floats, Mask
from firmware_bridge.times import HOUR
from models.calibration.folder import Calibration
from models.calibration.manifest import PREDICTION
from models.calibration.registry import NodeTarget, trained_period
from models.deployment import Period
from models.events import Event, changes
from models.repair.online.corrector import REMEMBERED_HOURS
from models.repair.refit.trial import FIRST_WAIT, Track, Verdict
from models.repair.repairer import Repairer
from models.state import State

# How far past the alert a method's reference values must reach.
HOURS_AFTER_ALERT = {"last": 0, "mixed": 84, "next": 168, "stacking": 0}
PROVEN_HOURS = 72
LOOKS_BACK = REMEMBERED_HOURS * HOUR


@dataclass(frozen=True)
class Refit:
    """A request for a challenger."""

    node: str
    target: str
    time: int
    alert: int
    since: int  # when the newest of its sensors was put in
    rejected: list[Period]  # in which the node and its station parted


class Swap(NamedTuple):
    node: str
    target: str
    time: int
    outcome: str
    calibration: Calibration
    reason: str


class Trials:
    """Whoever drives the core takes `refits` and `swaps` away, and brings the results of the former to `challenge`."""

    def __init__(self, repairer: Repairer) -> None:
        self.repairer = repairer
        self.refits: list[Refit] = []
        self.swaps: list[Swap] = []
        self.distances: dict[NodeTarget, float] = {}  # for the paper's trigger

    def begin(self, time: int) -> None:
        repairer, hour = self.repairer, time // HOUR
        for (node, _), track in repairer.tracks.items():
            if track.day >= hour // 24:
                continue
            repairer.reach_hour(node, track, hour)
            track.day = hour // 24
            if repairer.rules.mode != "frozen":
                track.follow_remote(repairer.stations, plain=repairer.rules.method == "moments")
            if repairer.rules.refits:
                self._judge(node, track, time)
                self._ask(node, track, time)
            else:
                track.rival = None
            if not track.rival:
                repairer.rivals.pop((node, track.target), None)

    def challenge(self, refit: Refit, calibration: Calibration) -> bool:
        """Put it on trial, unless the sensor was replaced while it was being fitted."""
        track = self.repairer.tracks.get((refit.node, refit.target))
        if not track or track.rival or track.first_hour * HOUR >= refit.time:
            return False
        self.repairer.rivals[refit.node, refit.target] = calibration
        track.challenge(calibration.id)
        return True

    def note_distances(self, target: str, nodes: list[str], distances: dict[str, Floats]) -> None:
        watched = [distances[name][:, -1] for name in ("temp_c", PREDICTION) if name in distances]
        if watched and self.repairer.rules.trigger == "shift":
            self.distances |= zip(((node, target) for node in nodes), np.fmax.reduce(watched).tolist(), strict=True)

    def announcements(self, state: State, target: str, block: Block, sensed: Mask) -> Iterator[Event]:
        """Of changes to the first in line, not to whichever answered: a passing fallback has its own flag and event."""
        firsts = [self.repairer.registry.first(node, target) for node in block.nodes]
        ids = np.broadcast_to([[int(first.id, 16) if first else 0] for first in firsts], block.shape)
        for row, column, _ in changes(state, f"{target}/calibration", sensed, ids, at_first=np.nan):
            if first := firsts[row]:
                node, (cause, reason) = block.nodes[row], ("calibration_changed", "")
                if (track := self.repairer.tracks.get((node, target))) and track.news:
                    cause, reason, track.news = track.news[0], f" {track.news[1]}", []
                message = f"Calibration {first.id} ({first.manifest.basis}) now serves {target}.{reason} Nothing to do."
                yield Event(int(block.time[column]), node, "calibration", "changed", cause, target, message)

    def _judge(self, node: str, track: Track, time: int) -> None:
        repairer, key = self.repairer, (node, track.target)
        former = repairer.calibration(node, track.serving) if track.serving else None
        verdict = track.judge(repairer.stations)
        if not verdict or verdict.outcome == "dropped":
            return
        winner, track.best_seen = repairer.rivals.pop(key), None
        repairer.registry.put_first(*key, winner)
        if former:
            repairer.rivals[key] = former
        track.news = [f"calibration_{verdict.outcome}", _reason(verdict, former)]
        self.swaps.append(Swap(*key, time, verdict.outcome, winner, track.news[1]))

    def _ask(self, node: str, track: Track, time: int) -> None:
        repairer, rules, lane = self.repairer, self.repairer.rules, track.serving
        serving = repairer.calibration(node, lane) if lane else None
        is_fitted = bool(serving and serving.manifest.basis in ("colocation", "repaired"))
        if serving and is_fitted and (period := trained_period(serving)):
            track.fitted_until = max(track.fitted_until, period[1] // HOUR)
        track.count_fresh(repairer.stations)
        # A data sheet may never follow the station, where a fit would.
        is_proven = is_fitted or bool(lane and lane.live.count >= PROVEN_HOURS)
        if track.rival or (lane and lane.halted and is_proven) or not repairer.registry.profile(node).station:
            track.alert = None
            return
        if rules.trigger == "shift" and is_fitted:
            is_due = track.fresh_hours >= FIRST_WAIT and self.distances.get((node, track.target), 0) > rules.distance
        else:
            is_due = track.fresh_hours >= (track.wait if lane else FIRST_WAIT)
        if is_due and track.alert is None:
            track.alert = track.hour
        if track.alert is not None and track.fitted_until >= track.alert + HOURS_AFTER_ALERT.get(
            rules.method, -(2**40)
        ):
            rejected = track.rejected_periods() if is_proven else []
            self.refits.append(Refit(node, track.target, time, track.alert * HOUR, track.sensors_since, rejected))
            track.alert, track.fresh_hours = None, 0


def _reason(verdict: Verdict, former: Calibration | None) -> str:
    return (
        f"Over {verdict.hours} later hours its mean error was {verdict.rival_error:.2f} µg/m³, against "
        f"{verdict.serving_error:.2f} for {former.id if former else 'a constant'}."
    )
