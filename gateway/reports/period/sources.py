"""Where a report's readings come from: a gateway's store, exports, or raw files that are corrected on the way."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo

import numpy as np

from firmware_bridge.block import Block, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.local_time import local_periods
from firmware_bridge.tables.capture import is_capture
from firmware_bridge.tables.losses import listing
from firmware_bridge.tables.read import holds_corrected
from firmware_bridge.times import HOUR, Period, Time, parse_time
from gateway.calibrations import node_log
from gateway.config.settings import Settings
from gateway.offline.files import NodeFiles
from gateway.offline.replay import replay
from gateway.offline.setup import FileSetup
from gateway.payloads import EventPayload, estimates_of
from gateway.reports.period.tally import Serving, Stretch, Tally, has_interval
from gateway.store import queries
from gateway.store.columns import Columns
from gateway.store.rows import DRIFT_STATES
from gateway.terminal import show_progress
from models.drift.states import STATES
from models.outcome import Outcome

MOST_EVENTS = 300  # of each node


@dataclass(frozen=True)
class ReportRequest:
    nodes: Sequence[str]  # empty for all
    period: Period  # either end may be open
    zone: tzinfo
    now: Time
    title: str = ""
    about: str = ""

    def tally(self, stretches: Iterable[Stretch]) -> Tally:
        return Tally(stretches, local_periods(HOUR, self.zone, self.now))


@dataclass
class Record:
    """All that is known of the period."""

    tally: Tally
    nodes: list[str]  # with those that gave nothing
    known_until: Time | None  # the last sign of life of the gateway, or of any node in the files
    origin: str
    is_of_a_store: bool = False
    events: dict[str, list[EventPayload]] = field(default_factory=dict)  # by node, the newest first
    log: list[node_log.LogLine] = field(default_factory=list)


def from_store(settings: Settings, request: ReportRequest) -> Record:
    wanted = request.nodes
    period = request.period
    with queries.opened(settings.state_dir) as database:
        known = list(dict.fromkeys([*settings.node_names, *queries.nodes(database)]))
        _check_known(wanted, known, "the store")
        extent = queries.extent(database)
        tally = request.tally(_stored_stretches(database, request, extent) if extent else ())
        # A node that was taken out of the settings belongs only to the periods in which it worked.
        nodes = list(wanted) or [node for node in known if node in settings.node_names or node in tally.nodes]
        events = {node: queries.events(database, node, period.start, MOST_EVENTS, period.end) for node in nodes}
        health = queries.health(database)
    signs_of_life = [parse_time(health["time"])] if health else []
    if extent:
        signs_of_life.append(extent.end)
    log = node_log.read_lines(settings.state_dir / node_log.FILE_NAME)
    return Record(
        tally, nodes, max(signs_of_life, default=None), f"The store of gateway {settings.id}", True, events, log
    )


def from_files(files: NodeFiles, setup: FileSetup, request: ReportRequest) -> Record:
    """Corrected values are taken as they are, unless the setup has other calibrations for them."""
    are_corrected = [not is_capture(path) and holds_corrected(path, files.options) for path in files.paths]
    names = listing([path.name for path in files.paths], 20)
    stretches: Iterator[Stretch]
    if setup.models or not any(are_corrected):
        stretches = map(_replayed_stretch, replay(setup, files.blocks(setup.window)))
        origin = f"{names}, corrected for this report"
    elif all(are_corrected):
        # aqgate writes its stamps in UTC, so a time zone can only be meant for the days.
        files = replace(files, options=replace(files.options, timezone=None))
        stretches = map(_exported_stretch, files.blocks(role="corrected"))
        origin = f"{names}, with the corrected values that they hold"
    else:
        raw = files.paths[are_corrected.index(False)]
        raise InputError(f"{raw} has no corrected values, unlike the other files; run `aqgate replay` on it first")

    wanted = request.nodes
    period = request.period
    known: dict[str, None] = {}
    ends = []

    def chosen() -> Iterator[Stretch]:
        for block, served in stretches:
            known.update(dict.fromkeys(block.nodes))
            _check_known(wanted, list(known), "the files")
            ends.append(int(block.time[-1] + block.duration[block.samples[:, -1] > 0].max(initial=0)))
            within = (block.time >= period.start) & (block.time < period.end)
            yield Stretch(block.windows(within), {key: holds[:, within] for key, holds in served.items()})

    tally = request.tally(chosen())
    return Record(tally, list(wanted or known), max(ends), origin)


def _check_known(wanted: Sequence[str], known: list[str], where: str) -> None:
    for node in wanted:
        if node not in known:
            raise InputError(f"there is no node {node} in {where}; its nodes are {listing(known, 50) or 'none'}")


def _stored_stretches(database: sqlite3.Connection, request: ReportRequest, extent: Period) -> Iterator[Stretch]:
    start = max(extent.start, request.period.start)
    end = min(extent.end, request.period.end)
    for table in queries.tables(database, request.nodes or None, *request.period):
        show_progress("reading the store", (int(table.time[0]) - start) / (end - start))
        for block in table.blocks():
            within = np.searchsorted(table.time, [block.time[0], block.time[-1] + 1])
            yield Stretch(block, _served(table.take(slice(*within)), block))
    show_progress("", 1)


def _served(table: Columns, block: Block) -> dict[Serving, Mask]:
    """`block` holds the table's readings."""
    node_codes, names = table.nodes()
    rows = np.array([block.nodes.index(name) if name in block.nodes else -1 for name in names])[node_codes]
    columns = np.searchsorted(block.time, table.time)
    served: dict[Serving, Mask] = {}
    for code in np.unique(table.shape).tolist():
        of_shape = table.shape == code
        for target, estimate in estimates_of(table.shapes[code].content).items():
            if estimate["calibration"] and estimate["basis"]:
                key = Serving(target, estimate["calibration"], estimate["basis"])
                if key not in served:
                    served[key] = np.zeros(block.shape, bool)
                served[key][rows[of_shape], columns[of_shape]] = True
    return served


def _exported_stretch(block: Block) -> Stretch:
    for target in TARGETS:
        if target in block.fields and not has_interval(block, target):
            raise InputError(f"the files have {target} without {target}_low and {target}_high; export them again")
    return Stretch(block, {})


def _replayed_stretch(outcome: Outcome) -> Stretch:
    fields = dict(outcome.block.fields)
    served: dict[Serving, Mask] = {}
    drift_states = np.array([DRIFT_STATES.index(drift.state) for drift in STATES])
    for target, estimates in outcome.estimates.items():
        fields[target] = estimates.value
        fields[f"{target}_low"] = estimates.low
        fields[f"{target}_high"] = estimates.high
        fields[f"{target}_drift"] = drift_states[estimates.drift]
        for index, calibration in enumerate(estimates.calibrations):
            served[Serving(target, calibration.id, calibration.manifest.basis)] = estimates.served == index
    return Stretch(replace(outcome.block, fields=fields, flags=outcome.flags), served)
