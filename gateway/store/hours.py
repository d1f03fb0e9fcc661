"""Hourly summaries of the readings, so that a year can be drawn without reading half a million rows."""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import isnan
from typing import Any, NamedTuple

import numpy as np
from pydantic_core import from_json

from firmware_bridge.block import Block
from firmware_bridge.fields import TARGETS, fields_of
from firmware_bridge.flags import Effect, Flag
from firmware_bridge.means import coarsen
from firmware_bridge.times import HOUR, Duration, Time
from firmware_bridge.validity import impossible, valid_values
from gateway.store import queries
from gateway.store.windows import blocks

DRIFT_STATES = ("ok", "watch", "drifted")
AVERAGED = ("value", "low", "high", "raw", "by_white")  # a Point's fields but `drift`


class Point(NamedTuple):
    """One target of one node, in a window or over a longer time."""

    value: float | None
    low: float | None
    high: float | None
    raw: float | None  # the sensor's own signal
    by_white: float | None  # as a share of the windows
    drift: int  # indexes DRIFT_STATES; the worst
    least: float | None = None  # of the values
    most: float | None = None


def raw_field(reading: dict[str, Any], target: str) -> str | None:
    return next(iter(fields_of(target, reading["raw"], prefer="atm")), None)


def points(reading: dict[str, Any], for_mean: bool = True) -> Iterator[tuple[str, Point]]:
    """Each target's point. One that is for a mean lacks the values that must stay out of means."""
    for target in TARGETS:
        estimate = reading.get(target)
        if not estimate:
            continue
        field = raw_field(reading, target)
        by_white = estimate["by"] and float(estimate["by"] == "white")
        drift = DRIFT_STATES.index(estimate["drift"] or "ok")
        point = Point(estimate["value"], estimate["low"], estimate["high"], reading["raw"].get(field), by_white, drift)
        if for_mean and field and point.raw is not None and _is_invalid(reading, field, point.raw):
            point = point._replace(raw=None)
        if for_mean and point.value is not None and _is_invalid(reading, target, point.value):
            point = point._replace(value=None, low=None, high=None, by_white=None)
        yield target, point


def _is_invalid(reading: dict[str, Any], name: str, value: float) -> bool:
    values = np.array([[value]], float)
    flags = [flag for flag in map(Flag, reading["flags"]) if flag.has(Effect.INVALIDATES)]
    if not flags:  # nearly always, which spares making a block
        return bool(impossible(name, values).item())
    block = replace(next(blocks([(0, reading)])), flags=dict.fromkeys(flags, np.ones((1, 1), bool)))
    return bool(np.isnan(valid_values(block, name, values)).item())


def mean_points(timed: list[tuple[Time, Point]], step: Duration) -> Iterator[tuple[Time, Point]]:
    """One point for each step that has any, with its worst drift state. A chart shows incomplete steps too."""
    times = np.array([time for time, _ in timed])
    fields = {name: np.array([[getattr(point, name) for _, point in timed]], float) for name in AVERAGED}
    means = coarsen(Block(("",), times, np.ones(1, int), np.ones((1, len(times)), int), fields), step)
    drifts = np.maximum.reduceat([point.drift for _, point in timed], np.searchsorted(times, means.time))
    for column, time in enumerate(means.time.tolist()):
        figures = (float(means.fields[name][0, column]) for name in AVERAGED)
        value, low, high, raw, by_white = (None if isnan(figure) else round(figure, 2) for figure in figures)
        within = [point.value for at, point in timed if time <= at < time + step and point.value is not None]
        extremes = min(within, default=None), max(within, default=None)
        yield time, Point(value, low, high, raw, by_white, int(drifts[column]), *extremes)


def series(
    database: sqlite3.Connection, node: str, start: Time, end: Time, step: Duration
) -> dict[str, list[tuple[Time, Point]]]:
    """Each target's points. A step no longer than the window gives the readings as they are, invalid ones too."""
    by_step: dict[tuple[str, Time], list[tuple[Time, Point]]] = {}
    for time, reading in queries.readings(database, [node], start, end):
        for target, point in points(reading, for_mean=step > reading["seconds"] * 1000):
            by_step.setdefault((target, time // step), []).append((time, point))
    by_target: dict[str, list[tuple[Time, Point]]] = {}
    for (target, _), timed in by_step.items():
        by_target.setdefault(target, []).extend(mean_points(timed, step))
    return by_target


def summarise(database: sqlite3.Connection, hours: Iterable[Time]) -> None:
    """Make these hours' summaries anew."""
    query = "SELECT time, node, payload FROM messages WHERE kind = 'reading' AND time >= ? AND time < ? ORDER BY time"
    for hour in hours:
        series: dict[tuple[str, str], list[tuple[Time, Point]]] = {}
        for time, node, payload in database.execute(query, [hour, hour + HOUR]):
            for target, point in points(from_json(payload)):
                series.setdefault((node, target), []).append((time, point))
        database.execute("DELETE FROM hours WHERE time = ?", [hour])
        for (node, target), timed in series.items():
            for _, mean in mean_points(timed, HOUR):
                database.execute(
                    "INSERT INTO hours VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (hour, node, target, *mean[:6])
                )


def hours_since(database: sqlite3.Connection, seq: int) -> list[int]:
    query = "SELECT DISTINCT time / ?1 * ?1 FROM messages WHERE seq > ?2"
    return [hour for (hour,) in database.execute(query, [HOUR, seq])]
