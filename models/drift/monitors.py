"""Runs the slow monitors over one target's values, and forgets what they knew when a node's log says so."""

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.fields import FIELDS, SECOND_CHANNEL, TARGETS, senses
from firmware_bridge.times import EVER, HOUR
from models.calibration.manifest import PREDICTION
from models.calibration.registry import Registry
from models.deployment import SENSORS, sensor_of
from models.drift import neighbours, shift
from models.features import Features
from models.history import History
from models.state import State


def shift_distances(
    state: State, registry: Registry, target: str, features: Features, mean: Floats
) -> dict[str, Floats]:
    predicted = History(state, f"{target}/prediction", features.block.time, mean, HOUR, shift.WEEK_HOURS)
    firsts = [registry.first(node, target) for node in state.nodes]
    return shift.distances(target, features.hours | {PREDICTION: predicted}, firsts)


def shifted(state: State, target: str, distances: dict[str, Floats], shape: tuple[int, ...]) -> Mask:
    largest = np.fmax.reduce([np.zeros(shape), *distances.values()])
    return state.latch(f"{target}/shifted", largest > shift.THRESHOLD, largest < shift.CLEARS_BELOW)


def sites(registry: Registry, nodes: list[str]) -> list[Ints]:
    rows: dict[str, list[int]] = {}
    for row, node in enumerate(nodes):
        if site := registry.profile(node).site:
            rows.setdefault(site, []).append(row)
    return [np.array(members) for members in rows.values()]


def gain_changed(
    state: State, registry: Registry, target: str, features: Features, mean: Floats, sites: list[Ints]
) -> Mask:
    """PM is compared raw. Each cell answers to temperature in its own way, so gases are compared once calibrated."""
    firsts = [registry.first(node, target) for node in state.nodes]
    ids, former = (
        np.array([int(first.id, 16) if first else 0 for first in firsts]),
        state.array(f"{target}/compared_under"),
    )
    is_recalibrated, former[:] = ids != former, ids
    if target.startswith("pm"):
        signals = [
            hours
            for name, hours in features.hours.items()
            if senses(target, name) and not name.endswith(SECOND_CHANNEL)
        ]
    else:
        is_trained = np.array([[bool(first and first.manifest.basis != "datasheet")] for first in firsts])
        state.array(f"{target}/compared/means", neighbours.GAIN_HOURS)[is_recalibrated] = np.nan
        values = np.where(is_trained, mean, np.nan)
        signals = [History(state, f"{target}/compared", features.block.time, values, HOUR, neighbours.GAIN_HOURS)]
    changed = np.zeros(mean.shape, bool)
    for hours in signals:
        neighbours.forget(hours, is_recalibrated)
        changed |= neighbours.gain_changed(hours, sites)
    return changed


def forget_former_lives(state: State, registry: Registry) -> None:
    """A new sensor has no past, and a moved node has no usual air or neighbours."""
    for row, node in enumerate(state.nodes):
        if node not in registry.log.entries:
            continue
        profile, heeded = registry.profile(node), state.array("life", 1 + len(SENSORS))[row]
        times = [profile.moved, *(profile.replaced.get(sensor, -EVER) for sensor in SENSORS)]
        moved, *is_new = (np.array(times) > np.nan_to_num(heeded, nan=-EVER)).tolist()
        replaced = {sensor for sensor, new in zip(SENSORS, is_new, strict=True) if new}
        heeded[:] = times
        for key, array in state.arrays.items():
            if _is_outdated(key, moved, replaced):
                array[row] = np.nan


def _is_outdated(key: str, moved: bool, replaced: set[str]) -> bool:
    owner, subject, *_ = f"{key}/".split("/")
    if subject in FIELDS:  # the checks judge the sensor, wherever it stands
        return sensor_of(subject) in replaced or (moved and owner not in ("checks", "channels"))
    # What has been announced stays, so that its end is announced too.
    is_monitor = owner in TARGETS and subject not in ("sensed", "drift", "calibration")
    return is_monitor and (moved or sensor_of(owner) in replaced)
