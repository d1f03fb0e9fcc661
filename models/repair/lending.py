"""A calibrated node stands in for a station, for the nodes that are placed beside it.

Its hourly values are lent from the next midnight on, so that the order in which nodes are corrected does not matter.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from firmware_bridge.block import Block, Floats, Mask
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, HOUR, Time
from models.calibration.registry import Registry
from models.history import History
from models.repair.online.hourly_log import OPEN_HOURS
from models.state import Owner, State, StateKey

_VALUES = "lent"
_HALF_WIDTHS = "lent_half_width"


def lenders(registry: Registry, nodes: Sequence[str]) -> set[str]:
    """The nodes that another one has stood beside. A name that is also a station's means the station."""
    named = {
        stay.stations[0]
        for node in nodes
        for stay in registry.stays(node)
        if not stay.is_near and stay.stations[0] != node
    }
    return named.intersection(nodes) - registry.station_names


def record(state: State, target: str, block: Block, value: Floats, half_width: Floats, is_fit: Mask) -> None:
    """They are kept through the lender's moves, as a rover's must be."""
    for name, values in ((_VALUES, value), (_HALF_WIDTHS, half_width)):
        History(state, _key(target, name), block.time, np.where(is_fit, values, np.nan), HOUR, OPEN_HOURS)


def lent_values(state: State, node: str, now: Time) -> Iterator[ReferenceValue]:
    """Those of the hours that were known to be over at the last midnight."""
    for key, open_hour in state.marks.items():
        if key == _key(key.subject, _VALUES):
            starts = open_hour + HOUR * np.arange(-OPEN_HOURS, 0)
            means = _hourly_means(state, key, node)
            is_lent = ~np.isnan(means) & (starts + HOUR < now // DAY * DAY)
            for start, ugm3 in zip(starts[is_lent].tolist(), means[is_lent].tolist(), strict=True):
                yield ReferenceValue(node, key.subject, start, start + HOUR, ugm3)


def lent_error_share(state: State, target: str, node: str) -> float | None:
    """The lender's half-width as a share of its value, over the last weeks."""
    values = _hourly_means(state, _key(target, _VALUES), node)
    if np.isnan(values).all():
        return None
    return float(np.nansum(_hourly_means(state, _key(target, _HALF_WIDTHS), node)) / (np.nansum(values) + 1e-9))


def _key(target: str, name: str) -> StateKey:
    return StateKey(Owner.NODE, target, name)


def _hourly_means(state: State, key: StateKey, node: str) -> Floats:
    means: Floats = state.array(key.part("means"), OPEN_HOURS)[state.nodes.index(node)]
    return means
