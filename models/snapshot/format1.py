"""Reads format 1 of the saved state: two .npz files, one of the monitors and one of the online corrections."""

import io
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from firmware_bridge.fields import TARGETS
from firmware_bridge.times import EVER, HOUR, MINUTE
from models.deployment import Stay
from models.repair.node_repair import NodeRepair
from models.repair.refit.trial import Challenger, Trial
from models.snapshot.codec import Decoded, FindCalibration
from models.snapshot.format1_lanes import corrector_beside, corrector_nearby
from models.state import Owner, State, StateKey

_TIME_NAMES = ("heard", "returned", "ordinary", "uneasy", "handed_over", "raised")
_SWITCH_NAMES = ("residual", "uneasy", "tripped", "outliers", "was_tripped", "handed_over", "drifted")
_TEN_MINUTE_BINS = ("fine", "switch/residual", "switch/outliers", "value")
_LIFE_COLUMNS = ("moved", *(f"replaced/{name}" for name in ("pm", "no2", "o3", "no", "co", "so2", "weather")))
_FIELD_OWNERS = {"checks": Owner.SENSOR, "channels": Owner.SENSOR, "hours": Owner.AIR, "fine": Owner.AIR}


def decode_format1(monitors: bytes | None, corrections: bytes | None, find_calibration: FindCalibration) -> Decoded:
    """Never raises. Refits that were waiting are not read: one that is still due is asked for again."""
    decoded = Decoded()
    if monitors:
        with decoded.reading("the monitors' state"):
            decoded.snapshot.state = _state(monitors)
    if corrections:
        with decoded.reading("the online corrections"):
            for node, track in _tracks(corrections):
                with decoded.reading(f"the online correction of {node}"):
                    decoded.snapshot.repairs[node, track["target"]] = _repair(track, decoded, find_calibration)
    return decoded


def _state(data: bytes) -> State:
    with np.load(io.BytesIO(data)) as saved:
        header = json.loads(str(saved["header"]))
        arrays = {name: saved[f"arr_{index}"] for index, name in enumerate(header["keys"])}
    state = State(header["nodes"])
    if "life" in arrays:
        for name, column in zip(_LIFE_COLUMNS, arrays.pop("life").T, strict=True):
            state.arrays[StateKey(Owner.NODE, "", name)] = column.copy()
    for name, array in arrays.items():
        kind = state.times if name.endswith(tuple(f"/{time}" for time in _TIME_NAMES)) else state.arrays
        kind[_key(name)] = array
    for name, mark in header["marks"].items():
        if name == "time":
            state.marks[StateKey(Owner.NODE, "", "time")] = mark
        else:  # the number of a bin
            key = _key(name)
            state.marks[key] = mark * (10 * MINUTE if key.name in _TEN_MINUTE_BINS else HOUR)
    return state


def _key(path: str) -> StateKey:
    first, second, *rest = path.split("/")
    if first == "flag":
        return StateKey(Owner.FLAG, second, "/".join(rest))
    if first not in TARGETS:
        return StateKey(_FIELD_OWNERS[first], second, "/".join([first, *rest]))
    if second in ("sensed", "drift", "calibration"):
        return StateKey(Owner.ANNOUNCED, first, second)
    name = "/".join([second, *rest])
    return StateKey(Owner.MONITOR, first, f"switch/{name}" if second in _SWITCH_NAMES else name)


def _tracks(data: bytes) -> list[tuple[str, Mapping[str, Any]]]:
    with np.load(io.BytesIO(data)) as saved:

        def with_array(part: dict[str, Any]) -> Any:
            return saved[f"arr_{part['array']}"] if "array" in part else part

        version, tracks = json.loads(str(saved["header"]), object_hook=with_array)
    if version != 1:
        raise ValueError(f"they have format {version}")
    return [(node, track) for node, track in tracks]


def _repair(track: Mapping[str, Any], decoded: Decoded, find_calibration: FindCalibration) -> NodeRepair:
    stays = [Stay(start, end, (station,), is_near) for start, end, station, is_near in track["stints"]]
    # Any move that the log holds has been heeded, so none is news.
    repair = NodeRepair(track["first_hour"], track["sensors_since"], stays, track["day"], moved=EVER)
    for lane in filter(None, [track["serving"], track["rival"]]):
        if corrector := corrector_beside(lane):
            repair.beside[lane["calibration"]] = corrector
        if corrector := corrector_nearby(lane):
            repair.nearby[lane["calibration"]] = corrector
    repair.trial = Trial(
        counted_until=track["fitted_until"],
        fresh_hours=track["fresh_hours"],
        wait=track["wait"],
        unannounced=tuple(track["news"]) or None,
    )
    if track["rival"]:
        with decoded.reading("a calibration on trial"):
            # Its hours so far cannot be compared any more, so its trial begins anew.
            calibration = find_calibration(track["rival"]["calibration"])
            repair.trial.challenger = Challenger(calibration, track["hour"] + 1, track["on_probation"])
    return repair
