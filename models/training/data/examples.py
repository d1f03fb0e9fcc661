"""Turns nodes and a reference into examples, through the same checks and features as serving."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Block, Floats, Ints, join
from firmware_bridge.errors import InputError
from firmware_bridge.flags import Effect
from firmware_bridge.means import coarsen
from firmware_bridge.times import DAY, HOUR, MINUTE
from firmware_bridge.validity import affected
from models.calibration.manifest import Input
from models.core import prepare
from models.state import State
from models.training.data.table import Examples
from models.training.options import TrainOptions

LEAST_SHARE = 0.5  # of an averaging period, for its mean to count
# The longest averaging time for which the overlap gives enough examples.
AVERAGING_FROM_OVERLAP = {HOUR: 48 * HOUR, 10 * MINUTE: 8 * HOUR, MINUTE: 0}
WINDOWS_A_CHUNK = 20_000  # bounds the memory that inputs with steps take
_TRUTH = "/reference"

Chosen = tuple[tuple[Input, ...], tuple[Input, ...]]  # a Examples's plain and extra inputs


class Periods(NamedTuple):
    """What the examples are means over."""

    length: int
    phase: int  # a station in India starts its hours at half past, and any station its days at its own midnight


def truth_for(nodes: Block, reference: Block, target: str) -> Floats:
    """[node, window]: the reference's value there, NaN where there is none."""
    if target not in reference.fields or np.isnan(reference.fields[target]).all():
        held = [name for name, values in reference.fields.items() if not np.isnan(values).all()]
        raise InputError(f"the reference has no values of {target}; it has {', '.join(held) or 'none at all'}")
    truth = np.full(nodes.shape, np.nan)
    for row, node in enumerate(nodes.nodes):
        truth[row] = _mean_during(_station(reference, node, target), target, nodes.time, int(nodes.duration[row]))
    return truth


def without(nodes: Block, periods: Mapping[str, Sequence[tuple[int, int]]]) -> Block:
    """Each node's periods blanked, so that they do not linger in the history of later examples either."""
    if not any(periods.values()):
        return nodes
    blank = np.zeros(nodes.shape, bool)
    for row, node in enumerate(nodes.nodes):
        for start, end in periods.get(node, ()):
            blank[row, slice(*np.searchsorted(nodes.time, [start - nodes.duration[row] + 1, end]))] = True
    fields = {name: np.where(blank, np.nan, values) for name, values in nodes.fields.items()}
    return replace(nodes, samples=np.where(blank, 0, nodes.samples), fields=fields)


def periods_for(nodes: Block, reference: Block, truth: Floats) -> Periods:
    overlap = ((~np.isnan(truth) & (nodes.samples > 0)).sum(axis=1) * nodes.duration).max()
    wanted = next(period for period, least in AVERAGING_FROM_OVERLAP.items() if overlap >= least)
    averaging = int(max(wanted, nodes.duration.max(), reference.duration.max()))
    if averaging > DAY:
        raise InputError("the rows are more than a day apart; a calibration needs daily values at least")
    coarser = max(reference, nodes, key=lambda block: block.duration.max())
    return Periods(averaging, int(np.bincount(coarser.time % coarser.duration.max() // MINUTE).argmax()) * MINUTE)


def examples(
    nodes: Block, truth: Floats, target: str, chosen: Mapping[str, Chosen], periods: Periods, options: TrainOptions
) -> Iterator[Examples]:
    specs = {spec.name: spec for plain, extra in chosen.values() for spec in (*plain, *extra)}
    keys = {nodes.nodes.index(node): plain[0].field for node, (plain, _) in chosen.items()}
    averaging, shifted = periods.length, nodes.time - periods.phase
    state, parts, key_values = State(list(nodes.nodes)), [], np.full(nodes.shape, np.nan)
    for chunk in _chunks(shifted):
        block = _inputs(state, nodes.windows(chunk), list(specs.values()))
        for row, key in keys.items():
            sound = ~np.isnan(truth[row, chunk]) & ~affected(block, key, Effect.SPOILS_LEARNING)[row]
            key_values[row, chunk] = np.where(sound, block.fields[key][row], np.nan)
        unused = np.isnan(key_values[:, chunk])
        fields = {name: np.where(unused, np.nan, v) for name, v in (block.fields | {_TRUTH: truth[:, chunk]}).items()}
        parts.append(coarsen(replace(block, time=shifted[chunk], fields=fields, flags={}), averaging, LEAST_SHARE))
    means = join(parts)
    first = np.searchsorted(shifted, means.time)
    for node, (plain, extra) in chosen.items():
        row = nodes.nodes.index(node)
        x = {spec.name: _gathered(means, spec, row) for spec in (*plain, *extra)}
        y, ones = means.fields[_TRUTH][row], np.ones(len(means.time))
        extremes = np.fmin.reduceat(key_values[row], first), np.fmax.reduceat(key_values[row], first)
        table = Examples(
            node, target, averaging, plain, extra, means.time + periods.phase, x, y, ones, ones > 0, *extremes
        )
        table = replace(table, cell=options.cells.get(node)).rows(~np.isnan(y))
        if options.weights and len(table):
            table = replace(table, weight=np.asarray(options.weights(node, table.time), float))
        yield table.rows(table.weight > 0)


def _station(reference: Block, node: str, target: str) -> Block:
    """The only station, or the one that bears the node's name."""
    stations = [name for name, row in zip(reference.nodes, reference.fields[target], strict=True) if (row == row).any()]
    if node not in reference.nodes and len(stations) > 1:
        raise InputError(f"the reference has several stations ({', '.join(stations)}); choose one with --station")
    alone = replace(reference, fields={target: reference.fields[target]}, flags={})
    return alone.for_nodes([node] if node in reference.nodes else stations)


def _mean_during(station: Block, target: str, starts: Ints, duration: int) -> Floats:
    """Weighted by overlap, so that either may be the coarser, and neither need start on the hour."""
    values, begins = station.fields[target][0], station.time
    ends = np.minimum(begins + station.duration[0], [*begins[1:], np.inf])
    edges, totals = np.column_stack([begins, ends]).ravel(), []
    for amount in (np.nan_to_num(values), ~np.isnan(values)):
        integral = np.cumsum(np.column_stack([0 * amount, amount * (ends - begins)]))
        totals.append(np.interp(starts + duration, edges, integral) - np.interp(starts, edges, integral))
    return np.round(ratio(totals[0], totals[1] * (totals[1] >= LEAST_SHARE * duration)), 5)


def _chunks(time: Ints) -> Iterator[slice]:
    """Cut at midnight, so that no averaging period is split."""
    starts = np.unique(np.searchsorted(time, time[::WINDOWS_A_CHUNK] // DAY * DAY))
    return map(slice, starts, [*starts[1:], len(time)])


def _inputs(state: State, block: Block, specs: Sequence[Input]) -> Block:
    """A block whose fields are the inputs, with one field for each step of those that have steps."""
    checked, features = prepare(state, block, [spec.field for spec in specs if spec.span_s])
    fields: dict[str, Floats] = {}
    for spec in specs:
        values = features.values(spec)
        fields |= (
            {f"{spec.name}/{i}": values[:, :, i] for i in range(spec.steps)} if spec.steps else {spec.name: values}
        )
    return replace(checked.block, fields=fields)


def _gathered(means: Block, spec: Input, row: int) -> Floats:
    if spec.steps:
        return np.column_stack([means.fields[f"{spec.name}/{i}"][row] for i in range(spec.steps)])
    values: Floats = means.fields[spec.name][row]
    return values
