"""What `train` reads: files or a gateway's store, less what the node log rules out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.recording import Recording, in_pieces
from firmware_bridge.sensors import PmSensor
from firmware_bridge.times import EVER, SECOND, Period, format_time
from gateway.calibrations import node_log
from gateway.calibrations.saved_learning import last_saved
from gateway.offline.files import NodeFiles, ReferenceFiles, sha256_of
from gateway.offline.setup import FileSetup
from gateway.offline.stored_data import state_folder, stored_reference, stored_windows
from gateway.pipeline import Pipeline
from gateway.terminal import say, show_progress
from models.calibration.manifest import LONGEST_HISTORY_S
from models.calibration.registry import DEFAULT, Registry
from models.deployment import WEATHER_SENSOR, NodeProfile, sensor_of, sensors_behind
from models.outcome import Outcome
from models.repair.reference import outside
from models.training.options import Inheritance, TrainOptions
from models.training.transfer import from_golden_node, from_median


@dataclass(frozen=True)
class TrainingRequest:
    node_files: NodeFiles  # or one state folder
    reference_files: ReferenceFiles
    setup: FileSetup
    target: str
    period: Period
    nodes: Sequence[str] = ()  # empty for all
    excluded: Sequence[Period] = ()
    reference_node: str | None = None  # a calibrated node that stands in for a reference
    harmonise: bool = False  # the nodes' median does

    @property
    def is_transfer(self) -> bool:
        return bool(self.reference_node or self.harmonise)

    @property
    def stations(self) -> list[str]:
        return [name.lower() for name in self.reference_files.options.only]


class TrainingData(NamedTuple):
    nodes: Recording  # with the history before the period
    reference: Block
    options: TrainOptions


def read_training_data(request: TrainingRequest, options: TrainOptions) -> TrainingData:
    """The options come back with what the settings and the node log say of each node."""
    state_dir = state_folder(request.node_files.paths)
    if request.is_transfer and request.reference_files.paths:
        raise InputError("--reference-node and --harmonise take the place of --reference; give only one of them")
    if not state_dir and not request.reference_files.paths and not request.is_transfer:
        raise InputError("--reference or --reference-node is needed, unless NODES is a gateway's state folder")
    registry = _registry(request, state_dir)
    if request.is_transfer:
        nodes, reference, inheritance = _for_transfer(request, state_dir, registry)
        options = replace(options, basis="transfer", inheritance=inheritance)
    elif state_dir:
        reference = _reference_for_store(request, state_dir, registry).between(*request.period)
        nodes = _chosen(stored_windows(state_dir, request.nodes, request.period, reference), request.nodes)
        if not request.reference_files.paths:
            reference = reference.for_nodes(nodes.nodes)
    else:
        nodes = _chosen(_windows(request), request.nodes)
        reference = request.reference_files.block().between(*request.period)

    nodes = replace(nodes, pm_sensors=_pm_sensors(request, registry, state_dir, nodes))
    sensors = {sensor_of(field) for field in options.inputs} - {WEATHER_SENSOR} or set(sensors_behind(request.target))
    ruled_out = {
        node: _ruled_out(request, registry, sensors, nodes.for_nodes([node]), reference) for node in nodes.nodes
    }
    files = [*request.node_files.paths, *request.reference_files.paths]
    options = replace(
        options,
        cells={node: cell for node in nodes.nodes if (cell := registry.profile(node).no2_cell)},
        excluded={node: [*request.excluded, *ruled_out[node]] for node in nodes.nodes},
        held_out=request.excluded,
        sources={path.name: sha256_of(path) for path in files if path.is_file()},
    )
    return TrainingData(_without_former_lives(nodes, ruled_out), reference, options)


def _registry(request: TrainingRequest, state_dir: Path | None) -> Registry:
    setup = request.setup
    if state_dir and not setup.node_log and (state_dir / node_log.FILE_NAME).exists():
        setup = replace(setup, node_log=state_dir / node_log.FILE_NAME)
    if state_dir and not setup.env_file and not setup.models and (state_dir / "models").is_dir():
        setup = replace(setup, models=state_dir / "models")
    registry = setup.registry()
    registry.move_to(request.period.end - 1)
    return registry


def _for_transfer(
    request: TrainingRequest, state_dir: Path | None, registry: Registry
) -> tuple[Recording, Block, Inheritance]:
    """The nodes to calibrate, and the reference that the corrected values make."""
    golden, target = request.reference_node, request.target
    wanted = [*request.nodes, *([golden] if golden else [])] if request.nodes else []
    everyone = stored_windows(state_dir, wanted, request.period, None) if state_dir else _windows(request)
    if not everyone.time.size:
        raise InputError("the nodes have no data in that period")
    everyone = replace(everyone, pm_sensors=_pm_sensors(request, registry, state_dir, everyone))
    lenders = _chosen(everyone, [golden] if golden else request.nodes)
    outcomes = _corrected(lenders, Pipeline(registry))
    reference, inheritance = from_golden_node(outcomes, target, lenders) if golden else from_median(outcomes, target)
    others = [node for node in request.nodes or everyone.nodes if node != golden]
    if not others:
        raise InputError(f"there is no node but {golden} to calibrate")
    return _chosen(everyone, others), reference.between(*request.period), inheritance


def _corrected(nodes: Recording, pipeline: Pipeline) -> Iterator[Outcome]:
    for block in in_pieces([nodes]):
        show_progress("correcting", float(nodes.time.searchsorted(block.time[0]) / len(nodes.time)))
        yield from pipeline.feed(block)


def _pm_sensors(
    request: TrainingRequest, registry: Registry, state_dir: Path | None, nodes: Recording
) -> dict[str, PmSensor]:
    registry.note_pm_sensors(last_saved(state_dir).snapshot.pm_sensors if state_dir else nodes.pm_sensors)
    if request.node_files.pm_sensor:
        registry.note_pm_sensors(dict.fromkeys(nodes.nodes, request.node_files.pm_sensor))
    return {node: sensor for node in nodes.nodes if (sensor := registry.pm_sensor(node))}


def _reference_for_store(request: TrainingRequest, state_dir: Path, registry: Registry) -> Block:
    if request.reference_files.paths:
        return request.reference_files.block()
    return stored_reference(state_dir, registry, request.nodes, request.target, next(iter(request.stations), None))


def _windows(request: TrainingRequest) -> Recording:
    start, end = request.period.start - LONGEST_HISTORY_S * SECOND, request.period.end
    return Recording.of(block.between(start, end) for block in request.node_files.blocks())


def _chosen(nodes: Recording, wanted: Sequence[str]) -> Recording:
    if absent := set(wanted).difference(nodes.nodes):
        raise InputError(f"there is no node {', '.join(sorted(absent))}; the nodes are {', '.join(nodes.nodes)}")
    nodes = nodes.for_nodes(list(dict.fromkeys(wanted or nodes.nodes)))
    for node in nodes.nodes:
        if not re.fullmatch(r"[^./\\][^/\\]{0,59}", node):
            raise InputError(f"the node {node!r} cannot name a folder; rename it, or choose the others with --node")
        if node == DEFAULT:
            say("warning: installed under the name `default`, it serves every node that has none")
        elif not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", node):
            say(f"warning: no gateway's node can be called {node!r}; install it with --node")
    return nodes


def _ruled_out(
    request: TrainingRequest, registry: Registry, sensors: set[str], own: Recording, reference: Block
) -> list[Period]:
    """When the node was away from the station, or had other sensors than when the two last stood together."""
    node, log = own.nodes[0], registry.log
    if node not in log.entries or not reference.time.size:
        return []
    windows = own.between(request.period.start, EVER)
    heard = windows.time[windows.samples[0] > 0]
    if not heard.size:
        return []
    overlap = Period(max(int(heard[0]), int(reference.time[0])), min(int(heard[-1]), int(reference.time[-1])) + 1)
    periods = log.away(node, registry.settings.get(node, NodeProfile()))
    if request.is_transfer:
        visited = any(stay.stations == (request.reference_node,) for stay in registry.stays(node))
        periods = periods + _at_other_stations(registry, node, list(reference.nodes), overlap) if visited else []
    elif request.reference_files.paths or request.stations:
        periods += _at_other_stations(registry, node, request.stations or list(reference.nodes), overlap)
    together = heard[(heard < overlap.end) & outside(heard, periods)]
    if together.size:
        periods.append(Period(-EVER, log.last_replaced(node, sensors, int(together[-1]))))
    periods = [period for period in periods if period.start < overlap.end and period.end > overlap.start]
    if periods:
        say(f"{node}: by its log, leaving out the time {'; '.join(map(_described, sorted(periods)))}")
    return periods


def _at_other_stations(registry: Registry, node: str, named: list[str], overlap: Period) -> list[Period]:
    stays = [stay for stay in registry.stays(node) if not stay.is_near]
    stays = [stay for stay in stays if stay.start < overlap.end and stay.end > overlap.start]
    stations = {stay.stations[0] for stay in stays}
    if not stations.isdisjoint(named):
        return [Period(stay.start, stay.end) for stay in stays if stay.stations[0] not in named]
    if len(stations) > 1 and node not in named:
        raise InputError(
            f"by its log {node} stood beside {' and '.join(sorted(stations))} in that period, and the reference "
            "does not say which it is; choose one stay with --from and --until"
        )
    return []


def _without_former_lives(nodes: Recording, ruled_out: Mapping[str, Sequence[Period]]) -> Recording:
    """What came before must not even be history: by the old cell's past, the checks would call the new one failed."""
    starts = {
        node: max((end for start, end in periods if start == -EVER), default=-EVER)
        for node, periods in ruled_out.items()
    }
    return replace(nodes, starts=starts)


def _described(period: Period) -> str:
    if period.start == -EVER:
        return f"until {format_time(period.end)}"
    return f"from {format_time(period.start)}" + ("" if period.end == EVER else f" to {format_time(period.end)}")
