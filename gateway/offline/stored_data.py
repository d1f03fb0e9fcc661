"""A gateway's store as the source of `train`: its readings, and what its stations delivered."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.recording import Recording, in_pieces
from firmware_bridge.times import DAY, EVER, MINUTE, SECOND, Period
from gateway.store import queries, references, windows
from gateway.store.schema import FILE_NAME
from gateway.terminal import show_progress
from models.calibration.manifest import LONGEST_HISTORY_S
from models.calibration.registry import Registry
from models.deployment import Stay
from models.repair.reference import beside_node

HISTORY_NEEDED = LONGEST_HISTORY_S * SECOND
LARGEST_LAG = DAY  # that the check for a wrong time zone looks for


def state_folder(sources: Sequence[Path]) -> Path | None:
    """If the sources are a gateway's state folder, a backup of one, or the store in it."""
    folders = [path if path.is_dir() else path.parent for path in sources if path.is_dir() or path.name == FILE_NAME]
    if folders and len(sources) > 1:
        raise InputError("give either files or one gateway's state folder")
    return folders[0].absolute() if folders else None


def stored_windows(state_dir: Path, nodes: Sequence[str], period: Period, reference: Block | None) -> Recording:
    """Only those around a reference's values. Windows under a minute become minutes, as fine as training looks."""
    needed = _around(reference) if reference else [Period(period.start - HISTORY_NEEDED, period.end)]
    lengths = {MINUTE}

    def heard(database: sqlite3.Connection) -> Iterator[Block]:
        stored = queries.extent(database) or period
        first = max(needed[0].start, stored.start)
        length = max(min(needed[-1].end, period.end, stored.end) - first, 1)
        for start, end in needed:
            for block in queries.blocks(database, nodes, start, min(end, period.end)):
                show_progress("reading the store", (int(block.time[0]) - first) / length)
                lengths.add(int(block.duration.max()))
                yield windows.as_heard(block)

    with queries.opened(state_dir) as database:
        recording = Recording.of_means(heard(database) if needed else [], MINUTE)
    if not recording.time.size:
        raise InputError(f"the store in {state_dir} has no such readings at the times of the reference in that period")
    longest = max(lengths)  # the setting may have changed
    return recording if longest == MINUTE else Recording.of_means(in_pieces([recording]), longest)


def _around(reference: Block) -> list[Period]:
    times = reference.time[(reference.samples > 0).any(axis=0)]
    periods: list[Period] = []
    for time in times.tolist():
        start = time - HISTORY_NEEDED
        if periods and start <= periods[-1].end:
            start = periods.pop().start
        periods.append(Period(start, time + int(reference.duration.max()) + LARGEST_LAG))
    return periods


def stored_reference(
    state_dir: Path, registry: Registry, nodes: Sequence[str], target: str, station: str | None
) -> Block:
    """A row for each node that has stood beside a station, with that station's values of the time."""
    with queries.opened(state_dir) as database:
        values = [value for value in references.between(database, -EVER, EVER) if value.target == target]
        nodes = nodes or queries.nodes(database)
    rows: list[Block] = []
    for node in nodes:
        stays = [Stay(-EVER, EVER, (station,))] if station else registry.stays(node)
        with suppress(InputError):
            rows.append(beside_node(node, target, values, stays))
    if not rows:
        stations = ", ".join(sorted({value.station for value in values})) or "none"
        raise InputError(
            f"the store has no {target} from a station that these nodes stood beside (it has it from {stations}); "
            "name one with --station, or give --reference"
        )
    time = np.unique(np.concatenate([row.time for row in rows]))
    means = np.full((len(rows), len(time)), np.nan)
    for series, row in zip(means, rows, strict=True):
        series[np.searchsorted(time, row.time)] = row.fields[target][0]
    names = tuple(row.nodes[0] for row in rows)
    durations = np.concatenate([row.duration for row in rows])
    # An empty row, so that a node without a station is not given another's.
    return Block(names, time, durations, (~np.isnan(means)).astype(int), {target: means}).for_nodes(nodes)
