"""A reference instrument's value, as a feed delivers it."""

from typing import NamedTuple

from firmware_bridge.times import Time


class ReferenceValue(NamedTuple):
    """A later one for the same station, target and start revises the earlier; NaN withdraws it."""

    station: str
    target: str
    start: Time
    end: Time
    ugm3: float
