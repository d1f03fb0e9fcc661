"""A node's past, thinned to what a chart can show."""

import sqlite3
from typing import Any

from firmware_bridge.times import DAY, HOUR, MINUTE, WEEK
from gateway.store import queries
from gateway.store.hours import raw_field, series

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
    targets = {
        target: {
            "raw_field": latest and raw_field(latest, target),
            "points": [(time, *mean[:6]) for time, mean in timed],
        }
        for target, timed in series(database, node, start, now, step).items()
    }
    step = max(step, latest["seconds"] * 1000 if latest else 0)
    events = queries.events(database, node, start, MOST_EVENTS)
    return {"start": start, "end": now, "step": step, "targets": targets, "events": events}
