"""A node's past, thinned to what a chart can show."""

import sqlite3
from collections.abc import Iterator
from typing import Any

from firmware_bridge.times import DAY, HOUR, MINUTE, SECOND, WEEK, Time
from gateway.store import queries
from gateway.store.hours import Point, mean_points, points, raw_field

# Each span with the time that one point stands for.
SPANS = {
    "hour": (HOUR, MINUTE // 6),
    "day": (DAY, 2 * MINUTE),
    "week": (WEEK, HOUR),
    "month": (30 * DAY, HOUR),
    "year": (365 * DAY, 12 * HOUR),
}
MOST_EVENTS = 50


def of_node(database: sqlite3.Connection, node: str, span: str, now: int) -> dict[str, Any]:
    length, step = SPANS[span]
    start = now - length
    latest = queries.latest(database).get(node)
    by_target: dict[str, list[tuple[Time, Point]]] = {}
    for time, target, point in _points(database, node, start, now, step):
        by_target.setdefault(target, []).append((time, point))
    targets = {
        target: {
            "raw_field": latest and raw_field(latest, target),
            "points": [(time, *mean[:6]) for time, mean in mean_points(timed, step)],
        }
        for target, timed in by_target.items()
    }
    step = max(step, latest["seconds"] * 1000 if latest else 0)
    events = queries.events(database, node, start, MOST_EVENTS)
    return {"start": start, "end": now, "step": step, "targets": targets, "events": events}


def _points(
    database: sqlite3.Connection, node: str, start: int, end: int, step: int
) -> Iterator[tuple[int, str, Point]]:
    if step >= HOUR:
        # The newest summary may be of an hour that was still open.
        (fresh,) = database.execute("SELECT coalesce(max(time), 0) FROM hours WHERE time < ?", [end]).fetchone()
        query = "SELECT * FROM hours WHERE time >= ? AND time < ? AND node = ? ORDER BY time"
        for time, _, target, *figures in database.execute(query, [start, fresh, node]):
            yield time, target, Point(*figures)
        start = max(start, fresh)
    for time, reading in queries.readings(database, [node], start, end):
        for_mean = step > reading["seconds"] * SECOND
        for target, point in points(reading, for_mean):
            yield time, target, point
