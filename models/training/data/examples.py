"""Turns nodes and a reference into examples, through the same checks and features as serving."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Block, Floats, Ints, join
from firmware_bridge.errors import InputError
from firmware_bridge.fields import other_channel
from firmware_bridge.flags import Effect
from firmware_bridge.means import coarsen, covered
from firmware_bridge.recording import Windows
from firmware_bridge.reference import station_of_each
from firmware_bridge.times import DAY, HOUR, MINUTE, Duration, Time
from firmware_bridge.validity import affected
from models.calibration.manifest import Input
from models.core import prepare
from models.state import State
from models.training.data.table import Examples
from models.training.options import TrainOptions

LEAST_SHARE = 0.5  # of an averaging period, for its mean to count
# The longest averaging time for which the overlap gives enough examples.
AVERAGING_FROM_OVERLAP = {HOUR: 48 * HOUR, 10 * MINUTE: 8 * HOUR, MINUTE: 0}
SPARSE_FROM = 1.5  # windows for each value, of a node that speaks only every few minutes
WINDOWS_A_CHUNK = 20_000  # bounds the memory that inputs with steps take
CELLS_A_CHUNK = 50_000  # and that many nodes take
_TRUTH = "/reference"

Chosen = tuple[tuple[Input, ...], tuple[Input, ...]]  # a node's plain inputs and its extra ones


class Averaging(NamedTuple):
    """What the examples are means over."""

    length: Duration
    phase: Duration  # a station in India starts its hours at half past, and any station its days at its own midnight


class Overlap(NamedTuple):
    """How long one node and the reference both have values."""

    covered: float  # a node that speaks seldom covers the time between its values too
    in_windows: int


def truth_for(nodes: Block, reference: Block, target: str) -> Floats:
    """[node, window]: the reference's value there, NaN where there is none."""
    if target not in reference.fields or np.isnan(reference.fields[target]).all():
        held = [name for name, values in reference.fields.items() if not np.isnan(values).all()]
        raise InputError(f"the reference has no values of {target}; it has {', '.join(held) or 'none at all'}")
    truth = np.full(nodes.shape, np.nan)
    for row, node in enumerate(nodes.nodes):
        station = station_of_each([node], reference, target)
        truth[row] = _mean_during(station, target, nodes.time, int(nodes.duration[row]))
    return truth


def without(nodes: Block, periods: Mapping[str, Sequence[tuple[Time, Time]]]) -> Block:
    """Each node's periods blanked, so that they do not linger in the history of later examples either."""
    if not any(periods.values()):
        return nodes
    blank = np.zeros(nodes.shape, bool)
    for row, node in enumerate(nodes.nodes):
        for start, end in periods.get(node, ()):
            earliest_overlapping = start - nodes.duration[row] + 1
            first, after = np.searchsorted(nodes.time, [earliest_overlapping, end])
            blank[row, first:after] = True
    fields = {name: np.where(blank, np.nan, values) for name, values in nodes.fields.items()}
    return replace(nodes, samples=np.where(blank, 0, nodes.samples), fields=fields)


def overlaps(nodes: Block, truth: Floats) -> list[Overlap]:
    paired = ~np.isnan(truth) & (nodes.samples > 0)
    first_of_hours = np.flatnonzero(np.diff(nodes.time // HOUR, prepend=-1))
    time_covered = covered(nodes.time, nodes.duration, paired, first_of_hours).sum(axis=1)
    return list(map(Overlap, time_covered, paired.sum(axis=1) * nodes.duration))


def periods_for(nodes: Windows, reference: Block, of_nodes: Sequence[Overlap]) -> Averaging:
    """The averaging time that the longest overlap allows, in phase with the coarser of the two sources."""
    overlap = max(each.covered for each in of_nodes)
    wanted = next(period for period, least in AVERAGING_FROM_OVERLAP.items() if overlap >= least)
    if overlap > SPARSE_FROM * max(each.in_windows for each in of_nodes):
        wanted = HOUR  # a shorter period may hold too few of its values
    averaging = int(max(wanted, nodes.duration.max(), reference.duration.max()))
    if averaging > DAY:
        raise InputError("the rows are more than a day apart; a calibration needs daily values at least")
    coarser = nodes if nodes.duration.max() > reference.duration.max() else reference
    minutes_past = coarser.time % coarser.duration.max() // MINUTE
    commonest = int(np.bincount(minutes_past).argmax())
    return Averaging(averaging, commonest * MINUTE)


def build_examples(
    nodes: Block, truth: Floats, target: str, chosen: Mapping[str, Chosen], periods: Averaging, options: TrainOptions
) -> Iterator[Examples]:
    """The examples of each chosen node, before any cleaning."""
    shifted_time = nodes.time - periods.phase
    means, key_values = _period_means(nodes, shifted_time, truth, chosen, periods.length)
    first_windows = np.searchsorted(shifted_time, means.time)
    for node, (plain, extra) in chosen.items():
        row = nodes.nodes.index(node)
        every_period = Examples(
            node=node,
            target=target,
            averaging=periods.length,
            plain=plain,
            extra=extra,
            time=means.time + periods.phase,
            x={spec.name: _gathered(means, spec, row) for spec in (*plain, *extra)},
            y=means.fields[_TRUTH][row],
            weight=np.ones(len(means.time)),
            own=np.ones(len(means.time), bool),
            lowest=np.fmin.reduceat(key_values[row], first_windows),
            highest=np.fmax.reduceat(key_values[row], first_windows),
            cell=options.cells.get(node),
            pm_sensor=nodes.pm_sensors.get(node),
        )
        paired = every_period.rows(~np.isnan(every_period.y))
        if options.weights and len(paired):
            paired = replace(paired, weight=np.asarray(options.weights(node, paired.time), float))
        yield paired.rows(paired.weight > 0)


def _period_means(
    nodes: Block, shifted_time: Ints, truth: Floats, chosen: Mapping[str, Chosen], averaging: Duration
) -> tuple[Block, Floats]:
    """The means of the inputs and the truth over the usable windows, and the key's value in each such window.

    A window is usable if it has a reference value and a healthy key. Periods begin on the clock of `shifted_time`.
    """
    specs = {spec.name: spec for plain, extra in chosen.values() for spec in (*plain, *extra)}
    needed = {name for spec in specs.values() for name in (spec.field, other_channel(spec.field))}
    nodes = replace(nodes, fields={name: values for name, values in nodes.fields.items() if name in needed})
    keys = {nodes.nodes.index(node): plain[0].field for node, (plain, _) in chosen.items()}
    state = State(list(nodes.nodes))
    key_values = np.full(nodes.shape, np.nan)
    parts = []
    for chunk in _chunks(shifted_time, min(WINDOWS_A_CHUNK, CELLS_A_CHUNK // len(nodes.nodes))):
        block = _inputs(state, nodes.windows(chunk), list(specs.values()))
        for row, key in keys.items():
            healthy = ~affected(block, key, Effect.SPOILS_LEARNING)[row]
            usable = healthy & ~np.isnan(truth[row, chunk])
            key_values[row, chunk] = np.where(usable, block.fields[key][row], np.nan)
        unused = np.isnan(key_values[:, chunk])
        fields = block.fields | {_TRUTH: truth[:, chunk]}
        fields = {name: np.where(unused, np.nan, values) for name, values in fields.items()}
        used = replace(block, time=shifted_time[chunk], fields=fields, flags={})
        parts.append(coarsen(used, averaging, LEAST_SHARE))
    return join(parts), key_values


def _mean_during(station: Block, target: str, starts: Ints, duration: Duration) -> Floats:
    """Weighted by overlap, so that either may be the coarser, and neither need start on the hour."""
    values = station.fields[target][0]
    begins = station.time
    ends = np.minimum(begins + station.duration[0], [*begins[1:], np.inf])
    edges = np.column_stack([begins, ends]).ravel()

    def integral_over_windows(rate: Floats) -> Floats:
        gains_at_edges = np.column_stack([np.zeros(len(rate)), rate * (ends - begins)])
        running = np.cumsum(gains_at_edges)
        integral: Floats = np.interp(starts + duration, edges, running) - np.interp(starts, edges, running)
        return integral

    total = integral_over_windows(np.nan_to_num(values))
    known_time = integral_over_windows(np.where(np.isnan(values), 0.0, 1.0))
    known_time[known_time < LEAST_SHARE * duration] = 0
    return np.round(ratio(total, known_time), 5)  # without the running sum's rounding errors, equal values stay equal


def _chunks(time: Ints, windows: int) -> Iterator[slice]:
    """Cut at midnight, so that no averaging period is split."""
    starts = np.unique(np.searchsorted(time, time[:: max(windows, 1)] // DAY * DAY))
    return map(slice, starts, [*starts[1:], len(time)])


def _inputs(state: State, block: Block, specs: Sequence[Input]) -> Block:
    """A block whose fields are the inputs, with one field for each step of those that have steps."""
    checked, features = prepare(state, block.in_double_precision(), [spec.field for spec in specs if spec.span_s])
    fields: dict[str, Floats] = {}
    for spec in specs:
        values = features.values(spec)
        if spec.steps:
            fields |= {f"{spec.name}/{step}": values[:, :, step] for step in range(spec.steps)}
        else:
            fields[spec.name] = values
    return replace(checked.block, fields=fields)


def _gathered(means: Block, spec: Input, row: int) -> Floats:
    if spec.steps:
        return np.column_stack([means.fields[f"{spec.name}/{i}"][row] for i in range(spec.steps)])
    values: Floats = means.fields[spec.name][row]
    return values
