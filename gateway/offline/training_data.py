"""What `train` reads: files or a gateway's store, less what the node log rules out."""

import argparse
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from firmware_bridge.block import Block, join
from firmware_bridge.errors import InputError
from firmware_bridge.means import coarsen
from firmware_bridge.times import EVER, MINUTE, SECOND, format_time
from gateway.calibrations import node_log
from gateway.cli import reading
from gateway.pipeline import file_log, file_settings, profiles
from gateway.store import queries, references, windows
from gateway.store.schema import FILE_NAME
from models.calibration.manifest import LONGEST_HISTORY_S
from models.calibration.registry import Registry
from models.deployment import WEATHER_SENSOR, NodeProfile, Period, Stay, sensor_of, sensors_behind
from models.repair.reference import beside_node, outside


class TrainingData:
    def __init__(self, args: argparse.Namespace, period: Period) -> None:
        self.args, self.period, settings = args, period, file_settings(args)
        self.state_dir = _state_folder(args.nodes)
        if not self.state_dir and not args.reference:
            raise InputError("--reference is needed, unless NODES is a gateway's state folder")
        own_log = self.state_dir and not args.node_log and self.state_dir / node_log.FILE_NAME
        self.registry = Registry(
            None, profiles(settings), node_log.read_log(own_log) if own_log else file_log(args, settings)
        )
        self.registry.move_to(period[1] - 1)

    def nodes(self) -> Block:
        """The windows of the period and of the history before it."""
        start, end = self.period[0] - LONGEST_HISTORY_S * SECOND, self.period[1]
        if self.state_dir:
            return stored_windows(self.state_dir, self.args.node, start, end)
        # By a mask, since a slice would keep the whole file's blocks in memory.
        return join([b.windows((b.time >= start) & (b.time < end)) for b in reading.node_files(self.args).blocks()])

    def reference(self, nodes: Sequence[str]) -> Block:
        if self.args.reference or not self.state_dir:
            return reading.reference_files(self.args).block().between(*self.period)
        station = self.args.station[0].lower() if self.args.station else None
        return _stored_reference(self.state_dir, self.registry, nodes, self.args.target, station).between(*self.period)

    def ruled_out(self, node: str, nodes: Block, reference: Block) -> list[Period]:
        """When the node was away from the station, or had other sensors than when the two last stood together."""
        log, row = self.registry.log, nodes.nodes.index(node)
        heard = nodes.time[(nodes.samples[row] > 0) & (nodes.time >= self.period[0])]
        if node not in log.entries or not heard.size or not reference.time.size:
            return []
        start, end = max(int(heard[0]), int(reference.time[0])), min(int(heard[-1]), int(reference.time[-1])) + 1
        periods = log.away(node, self.registry.settings.get(node, NodeProfile()))
        if self.args.reference or self.args.station:
            named = [name.lower() for name in self.args.station or reference.nodes]
            periods += self._at_other_stations(node, named, start, end)
        together = heard[(heard < end) & outside(heard, periods)]
        inputs = {sensor_of(name.strip()) for name in (self.args.inputs or "").split(",") if name.strip()}
        sensors = (inputs - {WEATHER_SENSOR}) or sensors_behind(self.args.target)
        periods += [(-EVER, log.last_replaced(node, sensors, int(last))) for last in together[-1:]]
        periods = [(low, high) for low, high in periods if low < end and high > start]
        if periods:
            print(f"{node}: by its log, leaving out the time {_described(periods)}", file=sys.stderr)
        return periods

    def _at_other_stations(self, node: str, named: list[str], start: int, end: int) -> list[Period]:
        stays = [s for s in self.registry.stints(node) if not s.remote and s.start < end and s.end > start]
        stations = {stay.station for stay in stays}
        if not stations.isdisjoint(named):
            return [(stay.start, stay.end) for stay in stays if stay.station not in named]
        if len(stations) > 1 and node not in named:
            raise InputError(
                f"by its log {node} stood beside {' and '.join(sorted(stations))} in that period, and the reference "
                "does not say which it is; choose one stay with --from and --until"
            )
        return []


def without_former_lives(nodes: Block, ruled_out: Mapping[str, Sequence[Period]]) -> Block:
    """What came before must not even be history: by the old cell's past, the checks would call the new one failed."""
    starts = [[max((end for start, end in ruled_out[node] if start == -EVER), default=-EVER)] for node in nodes.nodes]
    if (kept := nodes.time >= np.array(starts)).all():
        return nodes
    fields = {name: np.where(kept, values, np.nan) for name, values in nodes.fields.items()}
    return replace(nodes, samples=nodes.samples * kept, fields=fields)


def _state_folder(sources: Sequence[Path]) -> Path | None:
    """If the sources are a gateway's state folder, a backup of one, or the store in it."""
    folders = [path if path.is_dir() else path.parent for path in sources if path.is_dir() or path.name == FILE_NAME]
    if folders and len(sources) > 1:
        raise InputError("give either files or one gateway's state folder")
    return folders[0].absolute() if folders else None


def stored_windows(state_dir: Path, nodes: list[str] | None, start: int, end: int) -> Block:
    """Windows under a minute become minutes, which bounds the memory and is as fine as training looks."""
    with queries.opened(state_dir) as database:
        blocks = [coarsen(block, MINUTE) for block in windows.blocks(queries.readings(database, nodes, start, end))]
    if not blocks:
        raise InputError(f"the store in {state_dir} has no such readings in that period")
    longest = max(int(block.duration.max()) for block in blocks)  # the setting may have changed
    whole = coarsen(join(blocks), longest)
    # A node that speaks every few minutes leaves most windows empty, and would seem to be absent from every hour.
    paces = (np.median(np.diff(whole.time[heard])) for heard in whole.samples > 0 if heard.sum() > 1)
    return coarsen(whole, 10 * MINUTE) if max(paces, default=0) > longest and longest < 10 * MINUTE else whole


def _stored_reference(
    state_dir: Path, registry: Registry, nodes: Sequence[str], target: str, station: str | None
) -> Block:
    """A row for each node that has stood beside a station, with that station's values of the time."""
    with queries.opened(state_dir) as database:
        values = [value for value in references.between(database, -EVER, EVER) if value.target == target]
    rows: list[Block] = []
    for node in nodes:
        stints = [Stay(-EVER, EVER, station, False)] if station else registry.stints(node)
        with suppress(InputError):
            rows.append(beside_node(node, target, values, stints))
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
    names, durations = tuple(row.nodes[0] for row in rows), np.concatenate([row.duration for row in rows])
    # An empty row, so that a node without a station is not given another's.
    return Block(names, time, durations, (~np.isnan(means)).astype(int), {target: means}).for_nodes(nodes)


def _described(periods: Sequence[Period]) -> str:
    def one(start: int, end: int) -> str:
        if start == -EVER:
            return f"until {format_time(end)}"
        return f"from {format_time(start)}" + ("" if end == EVER else f" to {format_time(end)}")

    return "; ".join(one(*period) for period in sorted(periods))
