"""How repair stands for one node and target, in words for `health`, `status` and the page."""

from enum import StrEnum
from typing import NamedTuple


class RepairState(StrEnum):
    WAITING = "waiting"
    CORRECTING = "correcting"
    AGREES = "agrees"
    KEPT = "kept"
    FROZEN = "frozen"
    SILENT = "silent"
    SHIFTED = "shifted"
    DIVERGED = "diverged"
    JUMPED = "jumped"
    INDOORS = "indoors"
    DEAD = "dead"


_MESSAGES = {
    RepairState.WAITING: "Waiting for enough hours in common with {stations}: {count} so far.",
    RepairState.CORRECTING: "Learnt from {count} values of {stations}. {change}",
    RepairState.AGREES: "Compared with {count} values of {stations}. No clear drift, so its calibration stands.",
    RepairState.KEPT: "It has no station now, and keeps what it learnt from {count} values. {change}",
    RepairState.FROZEN: "Repair is frozen, and keeps what it learnt from {count} values.",
    RepairState.SILENT: "Nothing has come from {stations} for days, so nothing is learnt. Check the feed.",
    RepairState.SHIFTED: "The values of {stations} seem an hour or more out of step. Check the feed's time zone.",
    RepairState.DIVERGED: "It does not follow {stations}, so nothing is learnt. Check the feed and the sensor.",
    RepairState.JUMPED: "It suddenly differs from {stations} by a large factor, so nothing is learnt for now. Check "
    "the feed's unit and the sensor.",
    RepairState.INDOORS: "Its temperature is as steady as a room's, so nothing is learnt from {stations}.",
    RepairState.DEAD: "The sensor reads nothing while the air at {stations} is not clean. Check the sensor.",
}
_WELL = (RepairState.WAITING, RepairState.CORRECTING, RepairState.AGREES, RepairState.KEPT, RepairState.FROZEN)


class Standing(NamedTuple):
    state: RepairState
    stations: tuple[str, ...]
    values_learnt: int
    change: float  # the mean correction over the last day, in µg/m³

    @property
    def is_problem(self) -> bool:
        return self.state not in _WELL

    @property
    def message(self) -> str:
        direction = "raises" if self.change > 0 else "lowers"
        change = f"It now {direction} the value by {abs(self.change):.1f} µg/m³ on average."
        return _MESSAGES[self.state].format(stations=", ".join(self.stations), count=self.values_learnt, change=change)
