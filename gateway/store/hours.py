"""A node's past as points for a chart. Whole hours come from the segments' summaries, so a year is quick to draw."""

import sqlite3
from math import isnan
from typing import NamedTuple

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats
from firmware_bridge.fields import TARGETS, fields_of
from firmware_bridge.times import HOUR, Duration, Period, Time
from gateway.payloads import Reading
from gateway.store import queries
from gateway.store.selection import Selection
from gateway.store.summaries import Entries, summarise


class Point(NamedTuple):
    """One target of one node, in a window or over a longer time."""

    value: float | None
    low: float | None
    high: float | None
    raw: float | None  # the sensor's own signal
    by_white: float | None  # as a share of the windows
    drift: int  # indexes DRIFT_STATES; the worst
    least: float | None  # of the valid values
    most: float | None


def raw_field(reading: Reading, target: str) -> str | None:
    return next(iter(fields_of(target, reading["raw"], prefer="atm")), None)


def series(
    database: sqlite3.Connection, node: str, start: Time, end: Time, step: Duration
) -> dict[str, list[tuple[Time, Point]]]:
    """Each target's points, for incomplete steps too.

    Invalid values stay out, but a step no longer than the window gives the readings as they are. Where the step is of
    whole hours, so is the period: it takes in the hours that it touches.
    """
    if step % HOUR:
        summaries = iter([summarise(queries.blocks(database, [node], start, end), step)])
        period = Period(start // step * step, end)
    else:
        period = Period(start // HOUR * HOUR, -(-end // HOUR) * HOUR)
        summaries = Selection(database, [node], period).hourly()
    parts: dict[str, list[Entries]] = {}
    for summary in summaries:
        for target, entries in summary.of_node(node).items():
            parts.setdefault(target, []).append(entries)
    found = {target: _points(np.concatenate(parts[target]), period, step) for target in TARGETS if target in parts}
    return {target: points for target, points in found.items() if points}


def _points(entries: Entries, period: Period, step: Duration) -> list[tuple[Time, Point]]:
    entries = entries[(entries["time"] >= period.start) & (entries["time"] < period.end)]
    if not entries.size:
        return []
    entries = entries[np.argsort(entries["time"])]
    times, first = np.unique(entries["time"] // step * step, return_index=True)

    def mean(name: str, count: str = "count") -> Floats:
        """Of means, each weighted by the windows in it."""
        weights = np.where(np.isnan(entries[name]), 0.0, entries[count]).astype(float)
        return ratio(np.add.reduceat(np.nan_to_num(entries[name]) * weights, first), np.add.reduceat(weights, first))

    points = map(
        Point,
        _listed(mean("value")),
        _listed(mean("low")),
        _listed(mean("high")),
        _listed(mean("raw", "raw_count")),
        _listed(mean("by_white")),
        np.maximum.reduceat(entries["drift"], first).astype(int).tolist(),
        _listed(np.fmin.reduceat(entries["least"], first)),
        _listed(np.fmax.reduceat(entries["most"], first)),
    )
    return list(zip(times.tolist(), points, strict=True))


def _listed(values: Floats) -> list[float | None]:
    return [None if isnan(value) else value for value in values.astype(float).round(2).tolist()]
