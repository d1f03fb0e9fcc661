"""Between a Snapshot and its stored form."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic_core import to_json

from firmware_bridge.sensors import PmSensor
from models.calibration.folder import Calibration
from models.deployment import Stay
from models.repair.node_repair import NodeRepair
from models.repair.online.corrector import OnlineCorrector
from models.repair.online.hourly_log import HourlyLog
from models.repair.online.intervals import ErrorBound
from models.repair.online.kalman import Dynamics, KalmanFilter
from models.repair.online.priors import MODELS
from models.repair.online.review import Progress, StationFinding
from models.repair.online.signals import Scales, signal_roles
from models.repair.refit.trial import Challenger, Trial
from models.repair.standing import RepairState
from models.snapshot.records import Snapshot
from models.snapshot.schema import (
    FORMAT,
    SavedChallenger,
    SavedCorrector,
    SavedFilter,
    SavedLog,
    SavedProgress,
    SavedRepair,
    SavedSnapshot,
    SavedState,
    SavedStay,
    SavedTrial,
)
from models.state import Owner, State, StateKey

FindCalibration = Callable[[str], Calibration]


@dataclass
class Decoded:
    snapshot: Snapshot = field(default_factory=Snapshot)
    problems: list[str] = field(default_factory=list)  # what could not be read, and why

    @contextmanager
    def reading(self, part: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # gzip, zip, numpy and pydantic each have their own
            self.problems.append(f"{part} cannot be read: {str(error)[:200]}")


def encode(snapshot: Snapshot) -> bytes:
    repairs = [_saved_repair(node, target, repair) for (node, target), repair in snapshot.repairs.items()]
    content = {"format": FORMAT, "state": _saved_state(snapshot.state), "repairs": repairs}
    content["pm_sensors"] = snapshot.pm_sensors
    return gzip.compress(to_json(content), compresslevel=3)


def decode(data: bytes, find_calibration: FindCalibration) -> Decoded:
    """Never raises: whatever cannot be read is left out and named."""
    decoded = Decoded()
    with decoded.reading("the saved state"):
        saved = SavedSnapshot.model_validate_json(gzip.decompress(data))
        if saved.format > FORMAT:
            raise ValueError(f"its format {saved.format} is newer than this aqgate's {FORMAT}")
        named = saved.pm_sensors.items()
        decoded.snapshot.pm_sensors = {node: PmSensor(kind) for node, kind in named if kind in tuple(PmSensor)}
        with decoded.reading("the monitors' state"):
            decoded.snapshot.state = _state(SavedState.model_validate(saved.state))
        for content in saved.repairs:
            with decoded.reading("a node's online correction"):
                repair = SavedRepair.model_validate(content)
                decoded.snapshot.repairs[repair.node, repair.target] = _repair(repair, decoded, find_calibration)
    return decoded


def _saved_state(state: State) -> SavedState:
    return SavedState(
        nodes=state.nodes,
        arrays=[(*key, array) for key, array in state.arrays.items()],
        times=[(*key, array) for key, array in state.times.items()],
        marks=[(*key, time) for key, time in state.marks.items()],
    )


def _state(saved: SavedState) -> State:
    def keyed(entries: list[tuple[str, str, str, Any]]) -> dict[StateKey, Any]:
        known = [entry for entry in entries if entry[0] in tuple(Owner)]
        return {StateKey(Owner(owner), subject, name): value for owner, subject, name, value in known}

    return State(saved.nodes, keyed(saved.arrays), keyed(saved.times), keyed(saved.marks))


def _saved_repair(node: str, target: str, repair: NodeRepair) -> SavedRepair:
    trial, challenger = repair.trial, None
    if trial.challenger:
        challenger = SavedChallenger(
            calibration=trial.challenger.calibration.id,
            since_hour=trial.challenger.since,
            is_former_champion=trial.challenger.is_former_champion,
        )
    return SavedRepair(
        node=node,
        target=target,
        first_hour=repair.first_hour,
        sensors_since=repair.sensors_since,
        day=repair.day,
        moved=repair.moved,
        inherited_share=repair.inherited_share,
        stays=[
            SavedStay(start=stay.start, end=stay.end, stations=list(stay.stations), is_near=stay.is_near)
            for stay in repair.stays
        ],
        correctors=[_saved_corrector(name, each) for name, each in (*repair.beside.items(), *repair.nearby.items())],
        trial=SavedTrial(
            challenger=challenger,
            counted_until_hour=trial.counted_until,
            fresh_hours=trial.fresh_hours,
            wait_hours=trial.wait,
            alert_hour=trial.alert,
            shift_distance=trial.shift_distance,
            unannounced=trial.unannounced,
        ),
    )


def _repair(saved: SavedRepair, decoded: Decoded, find_calibration: FindCalibration) -> NodeRepair:
    stays = [Stay(stay.start, stay.end, tuple(stay.stations), stay.is_near) for stay in saved.stays]
    repair = NodeRepair(saved.first_hour, saved.sensors_since, stays, saved.day, saved.moved)
    repair.inherited_share = saved.inherited_share
    for each in saved.correctors:
        corrector = _corrector(saved.target, each)
        kind = repair.nearby if corrector.model.is_nearby else repair.beside
        kind[each.calibration] = corrector
    trial = saved.trial
    repair.trial = Trial(
        counted_until=trial.counted_until_hour,
        fresh_hours=trial.fresh_hours,
        wait=trial.wait_hours,
        alert=trial.alert_hour,
        shift_distance=trial.shift_distance,
        unannounced=trial.unannounced,
    )
    if challenger := trial.challenger:
        with decoded.reading(f"the calibration on trial for {saved.node}"):
            calibration = find_calibration(challenger.calibration)
            repair.trial.challenger = Challenger(calibration, challenger.since_hour, challenger.is_former_champion)
    return repair


def _saved_corrector(calibration_id: str, corrector: OnlineCorrector) -> SavedCorrector:
    settled, progress = corrector.settled, corrector.progress
    return SavedCorrector(
        calibration=calibration_id,
        model=corrector.model.name,
        settled=SavedFilter(
            coefficients=list(settled.dynamics.names),
            mean=settled.mean,
            covariance=settled.covariance,
            hour=settled.hour,
            count=settled.count,
            hours_learnt=settled.hours_learnt,
            typical_innovation=settled.typical_innovation,
            highest_level=settled.highest_level,
            lean=settled.lean,
        ),
        log=_saved_log(corrector.target, corrector.log),
        progress=SavedProgress(
            hour=progress.hour,
            learns_from=progress.learns_from,
            newest_reference=progress.newest_reference,
            silent_hours=progress.silent_hours,
            hindsight_until=progress.hindsight_until,
            stale_hour=progress.stale_hour,
            stale_hours=progress.stale_hours,
            reviewed_day=progress.reviewed_day,
            is_shifted=progress.is_shifted,
            seems_indoors=progress.seems_indoors,
            problem=progress.finding.problem,
            bias=progress.finding.bias,
            unseen_level=progress.finding.unseen_level,
            bound=progress.bound,
            expected_bound=progress.expected_bound,
        ),
    )


def _corrector(target: str, saved: SavedCorrector) -> OnlineCorrector:
    then, progress = saved.settled, saved.progress
    # Only the names matter here: the corrector gives the coefficients today's dynamics.
    ones = np.ones(len(then.coefficients))
    settled = KalmanFilter(
        dynamics=Dynamics(tuple(then.coefficients), ones, ones, huber_limit=1),
        mean=then.mean,
        covariance=then.covariance,
        hour=then.hour,
        count=then.count,
        hours_learnt=then.hours_learnt,
        typical_innovation=then.typical_innovation,
        highest_level=then.highest_level,
        lean=then.lean,
    )
    problem = next((state for state in RepairState if state == progress.problem), None)
    resumed = Progress(
        hour=progress.hour,
        learns_from=progress.learns_from,
        newest_reference=progress.newest_reference,
        silent_hours=progress.silent_hours,
        hindsight_until=progress.hindsight_until,
        stale_hour=progress.stale_hour,
        stale_hours=progress.stale_hours,
        reviewed_day=progress.reviewed_day,
        is_shifted=progress.is_shifted,
        seems_indoors=progress.seems_indoors,
        finding=StationFinding(problem, progress.bias, progress.unseen_level),
        bound=ErrorBound(*progress.bound),
        expected_bound=ErrorBound(*progress.expected_bound),
    )
    return OnlineCorrector(target, MODELS[saved.model], _log(target, saved.log), resumed, settled)


def _hourly_arrays(log: HourlyLog) -> dict[str, NDArray[Any]]:
    """By their stored names. They are the log's own, not copies."""
    own_half_width, published = log.outputs.T
    return {
        "own_half_width": own_half_width,
        "published": published,
        "expected": log.expected,
        "tolerance": log.tolerance,
        "is_mature": log.is_mature,
        "accepted": log.accepted,
        "learnt": log.learnt,
        "lengths": log.lengths,
        "station_changes": log.station_changes,
        "rejected": log.rejected,
        "was_rejected": log.was_rejected,
        "heard_minutes": log.heard_minutes,
    }


def _saved_log(target: str, log: HourlyLog) -> SavedLog:
    names = list(signal_roles(target))
    return SavedLog(
        day=log.day,
        signal_names=names,
        scale_count=log.scales.count,
        scale_centre=log.scales.centre,
        scale_deviation=log.scales.deviation,
        day_scales=log.day_scales,
        signals=log.signals,
        signal_sums=log.sums[:, :, : len(names)],
        output_sums=log.sums[:, :, len(names) :],
        hourly=_hourly_arrays(log),
    )


def _log(target: str, saved: SavedLog) -> HourlyLog:
    names = list(signal_roles(target))

    def by_signal(array: NDArray[Any], empty: float = 0) -> NDArray[Any]:
        return select_signals(array, saved.signal_names, names, empty)

    scales = Scales(by_signal(saved.scale_count), by_signal(saved.scale_centre), by_signal(saved.scale_deviation))
    log = HourlyLog.blank(saved.day, scales)
    fill_newest(log.day_scales, by_signal(saved.day_scales, np.nan))
    fill_newest(log.signals, by_signal(saved.signals, np.nan))
    log.sums[:] = np.concatenate([by_signal(saved.signal_sums), saved.output_sums], axis=2)
    for name, array in _hourly_arrays(log).items():
        if name in saved.hourly:
            fill_newest(array, saved.hourly[name])
    return log


def select_signals(array: NDArray[Any], saved_names: list[str], names: list[str], empty: float) -> NDArray[Any]:
    """Along the last axis, with `empty` for a signal that was not saved."""
    padded = np.concatenate([array, np.full((*array.shape[:-1], 1), empty)], axis=-1)
    return padded[..., [saved_names.index(name) if name in saved_names else -1 for name in names]]


def fill_newest(rows: NDArray[Any], saved: NDArray[Any]) -> None:
    """Another release may have kept more rows, or fewer."""
    count = min(len(rows), len(saved))
    rows[len(rows) - count :] = saved[len(saved) - count :]
