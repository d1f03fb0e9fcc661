"""A reference instrument's values: singly, as a feed delivers them, and as a Block with a row for each station."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.times import Time


class ReferenceValue(NamedTuple):
    """A later one for the same station, target and start revises the earlier; NaN withdraws it."""

    station: str
    target: str
    start: Time
    end: Time
    ugm3: float


def station_of_each(nodes: Sequence[str], reference: Block, target: str) -> Block:
    """A row of the target for each node: from the station that bears its name, or from the only one with values."""
    values = reference.fields[target]
    measuring = [name for name, row in zip(reference.nodes, values, strict=True) if not np.isnan(row).all()]
    if len(measuring) > 1 and not set(nodes) <= set(reference.nodes):
        raise InputError(f"the reference has several stations ({', '.join(measuring)}); choose one with --station")
    only_one = (measuring or reference.nodes)[0]
    stations = [node if node in reference.nodes else only_one for node in nodes]
    of_target = replace(reference, fields={target: values}, flags={})
    return replace(of_target.for_nodes(stations), nodes=tuple(nodes))
