"""Stored readings become Blocks again, to go through the core anew."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from firmware_bridge.block import Block, WindowGrid
from firmware_bridge.fields import TARGETS
from firmware_bridge.flags import Flag
from firmware_bridge.times import SECOND, Time
from gateway.payloads import Reading
from gateway.store.columns import ESTIMATE_FIELDS

READINGS_A_BLOCK = 10_000
# The core raises its other flags again by itself; these come from single samples, which are gone.
_FROM_SAMPLES = ("fault_range", "warm_up:pm")


def as_heard(published: Block) -> Block:
    """One of `queries.blocks`, without what the core added."""
    added = {f"{target}{suffix}" for target in TARGETS for suffix in ESTIMATE_FIELDS}
    fields = {name: values for name, values in published.fields.items() if name not in added}
    flags = {flag: raised for flag, raised in published.flags.items() if flag.startswith(_FROM_SAMPLES)}
    return replace(published, fields=fields, flags=flags)


def blocks(readings: Iterable[tuple[Time, Reading]]) -> Iterator[Block]:
    """A new block begins wherever the time goes back, a node repeats it, or the windows' length changes."""
    run: list[tuple[Time, Reading]] = []
    at_last_time: set[str] = set()
    for time, reading in readings:
        if run and time != run[-1][0]:
            at_last_time.clear()
        is_full = len(run) >= READINGS_A_BLOCK and not at_last_time
        has_other_length = bool(run) and reading["seconds"] != run[-1][1]["seconds"] and not at_last_time
        if run and (time < run[-1][0] or reading["node"] in at_last_time or is_full or has_other_length):
            yield _block(run)
            run = []
            at_last_time.clear()
        run.append((time, reading))
        at_last_time.add(reading["node"])
    if run:
        yield _block(run)


def _block(run: list[tuple[Time, Reading]]) -> Block:
    contents = [reading for _, reading in run]
    durations = {reading["node"]: SECOND * reading["seconds"] for reading in contents}
    row_of = {node: row for row, node in enumerate(durations)}
    rows = np.array([row_of[reading["node"]] for reading in contents])
    grid = WindowGrid(list(row_of), rows, np.array([time for time, _ in run]))
    names = dict.fromkeys(name for reading in contents for name in reading["raw"])
    flags = {Flag(flag) for reading in contents for flag in reading["flags"] if flag.startswith(_FROM_SAMPLES)}
    return Block(
        grid.nodes,
        grid.time,
        np.array(list(durations.values())),
        grid.of([reading["samples"] for reading in contents], 0),
        {name: grid.of([reading["raw"].get(name, np.nan) for reading in contents], np.nan) for name in names},
        {flag: grid.of([flag in reading["flags"] for reading in contents], False) for flag in sorted(flags)},
    )
