"""A stretch of a node's past, thinned to what a chart can show without losing its peaks."""

import sqlite3
from dataclasses import dataclass
from typing import NamedTuple

from firmware_bridge.times import DAY, HOUR, MINUTE, SECOND, WEEK, Duration, Time, parse_time
from gateway.payloads import EventPayload, Reading
from gateway.store import hours, queries
from gateway.store.hours import Point
from gateway.wording import LABELS, event_words
from models.drift.states import BEYOND
from models.indices import EUROPEAN_TOPS

MOST_EVENTS = 50


class Span(NamedTuple):
    length: Duration
    step: Duration  # the time that one point stands for


SPANS = {
    "hour": Span(HOUR, 10 * SECOND),
    "day": Span(DAY, 5 * MINUTE),
    "week": Span(WEEK, HOUR),
    "month": Span(30 * DAY, 2 * HOUR),
    "year": Span(365 * DAY, DAY),
}


@dataclass(frozen=True)
class Peak:
    time: Time
    value: float


@dataclass(frozen=True)
class TargetSeries:
    label: str
    raw_field: str | None
    category_tops: tuple[float, ...]
    points: list[tuple[Time | float | None, ...]]  # as `Series.columns` names them
    peak: Peak | None


@dataclass(frozen=True)
class EventView:
    time: Time
    words: str
    is_trouble: bool
    payload: EventPayload


@dataclass(frozen=True)
class Series:
    start: Time
    end: Time
    step: Duration
    has_earlier: bool
    has_means: bool  # whether a point may stand for several readings
    targets: dict[str, TargetSeries]
    events: list[EventView]
    columns: tuple[str, ...] = ("time", *Point._fields)


def of_node(database: sqlite3.Connection, node: str, latest: Reading | None, span: Span, end: Time) -> Series:
    window = latest["seconds"] * SECOND if latest else span.step
    step = max(span.step, window)
    stored = queries.extent(database)
    first_stored = stored.start if stored else end
    start = (end - span.length) // step * step
    if start < first_stored < end:  # a young store fills the chart too
        start = max(min(first_stored, end - HOUR // 6), start)
        finest = min((each.step for each in SPANS.values() if each.length >= end - start), default=span.step)
        step = max(min(finest, span.step), window)
        start = start // step * step
    targets = {}
    for target, points in hours.series(database, node, start, end, step).items():
        # A slow sensor has no value in most of its node's windows, and that is no gap.
        timed = [(time, point) for time, point in points if point.value is not None or point.raw is not None]
        if not timed:
            continue
        targets[target] = TargetSeries(
            label=LABELS[target],
            raw_field=hours.raw_field(latest, target) if latest else None,
            category_tops=EUROPEAN_TOPS.get(target, ()),
            points=[(time, *point) for time, point in timed],
            peak=_peak(database, node, target, timed, step, window),
        )
    events = [_event_view(event) for event in queries.events(database, node, start, MOST_EVENTS, end)]
    return Series(start, end, step, first_stored < start, step > window, targets, events)


def _peak(
    database: sqlite3.Connection,
    node: str,
    target: str,
    timed: list[tuple[Time, Point]],
    step: Duration,
    window: Duration,
) -> Peak | None:
    """The highest valid reading. Its time is found by looking ever closer at the point that holds it."""
    peaks = [Peak(time, point.most) for time, point in timed if point.most is not None]
    if not peaks:
        return None
    peak = max(peaks, key=lambda each: each.value)
    if step <= window:
        return peak
    finer = HOUR if step > HOUR else window
    within = hours.series(database, node, peak.time, peak.time + step, finer).get(target, [])
    return _peak(database, node, target, within, finer, window) or peak


def _event_view(event: EventPayload) -> EventView:
    is_smoke = event["cause"] == BEYOND.cause
    is_trouble = event["state"] in ("raised", "drifted") and not is_smoke
    return EventView(parse_time(event["time"]), event_words(event), is_trouble, event)
