"""A new sensor has no past, and a moved node has no usual air or neighbours."""

import numpy as np

from firmware_bridge.times import EVER, Time
from models.calibration.registry import Registry
from models.deployment import SENSORS, sensor_of
from models.state import Owner, State, StateKey


def forget_what_the_log_outdates(state: State, registry: Registry) -> None:
    for row, node in enumerate(state.nodes):
        if node not in registry.log.entries:
            continue
        profile = registry.profile(node)
        has_moved = _is_news(state, row, "moved", profile.moved)
        replaced = {
            sensor
            for sensor in SENSORS
            if _is_news(state, row, f"replaced/{sensor}", profile.replaced.get(sensor, -EVER))
        }
        for key in state.all_keys():
            if _is_outdated(key, has_moved, replaced):
                state.forget(key, row)


def _is_news(state: State, row: int, name: str, time: Time) -> bool:
    """Whether the log's time of that change is later than the one that was last heeded. It is heeded from now on."""
    heeded = state.array(StateKey(Owner.NODE, "", name))
    is_later = time > np.nan_to_num(heeded[row], nan=-EVER)
    heeded[row] = time
    return bool(is_later)


def _is_outdated(key: StateKey, has_moved: bool, replaced: set[str]) -> bool:
    if key.owner is Owner.SENSOR:
        return sensor_of(key.subject) in replaced
    if key.owner in (Owner.AIR, Owner.MONITOR):
        return has_moved or sensor_of(key.subject) in replaced
    return False
