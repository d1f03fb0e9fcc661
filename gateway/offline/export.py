"""Stored readings as CSV rows: each as it is, or as means over minutes, hours or days."""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from itertools import islice
from math import nan
from typing import Any, TextIO

import numpy as np

from firmware_bridge.errors import InputError
from firmware_bridge.fields import ESTIMATE_PARTS, TARGETS
from firmware_bridge.means import COMPLETE_SHARE
from firmware_bridge.tables.write import write_header, write_rows
from firmware_bridge.tables.zones import parse_zone
from firmware_bridge.times import EVER, HOUR, MINUTE, SECOND
from gateway.store.hours import DRIFT_STATES
from gateway.store.queries import Content

ROWS_AT_ONCE = 4096
# A target's columns, by the key in its estimate.
SUFFIXES = {"value": ""} | {key: f"_{key}" for key in ESTIMATE_PARTS}
TEXTS = ("_by", "_drift", "_calibration")

Row = dict[str, Any]
Period = Callable[[int], tuple[int, int]]  # a time's period: its start and end


def periods(name: str, zone_name: str) -> Period:
    zone = parse_zone(zone_name)

    def day(time: int) -> tuple[int, int]:
        midnight = datetime.fromtimestamp(time // SECOND, zone).replace(hour=0, minute=0, second=0, fold=0)
        return round(midnight.timestamp() * SECOND), round((midnight + timedelta(days=1)).timestamp() * SECOND)

    def fixed(time: int) -> tuple[int, int]:
        length = {"window": 1, "minute": MINUTE, "hour": HOUR}[name]
        return time // length * length, time // length * length + length

    return day if name == "day" else fixed


def write_history(out: TextIO, readings: Callable[[], Iterable[tuple[int, Content]]], period: Period) -> None:
    """`readings` is called twice, since the header needs every name that occurs."""
    fields: dict[str, object] = {}
    keys: set[str] = set()
    for _, reading in readings():
        fields |= reading["raw"]
        keys.update(reading)
    if not keys:
        raise InputError("the store has no reading in that period")
    columns = {
        target: {key: target + suffix for key, suffix in SUFFIXES.items()} for target in TARGETS if target in keys
    }
    corrected = [name for names in columns.values() for name in names.values()]
    names = ["node", "samples", *fields, *corrected, "flags"]
    texts = {"node", "flags", *(name for name in corrected if name.endswith(TEXTS))}
    write_header(out, names)
    rows = _means((_row(time, reading, columns) for time, reading in readings()), period, texts)
    while batch := list(islice(rows, ROWS_AT_ONCE)):
        cells = ([row.get(name) for row in batch] for name in names)
        typed = [
            [cell or "" for cell in column] if name in texts else np.array(column, float)
            for name, column in zip(names, cells, strict=True)
        ]
        write_rows(out, np.array([row["time"] for row in batch]), typed)


def _row(time: int, reading: Content, columns: dict[str, dict[str, str]]) -> Row:
    row: Row = reading["raw"]
    for target, names in columns.items():
        if estimate := reading.get(target):
            row.update(zip(names.values(), map(estimate.get, names), strict=True))
    row["time"], row["node"], row["samples"] = time, reading["node"], reading["samples"]
    row["flags"], row["Length"] = ";".join(reading["flags"]), reading["seconds"] * SECOND  # no field has a capital
    return row


def _means(rows: Iterable[Row], period: Period, texts: set[str]) -> Iterator[Row]:
    """Rows that are as long as the period pass as they are."""
    start, end, incomplete = 0, -EVER, 0
    open_means: dict[str, _Mean] = {}

    def close() -> Iterator[Row]:
        nonlocal incomplete
        for node in sorted(open_means):
            if row := open_means.pop(node).row(node, start, end):
                yield row
            else:
                incomplete += 1

    for row in rows:
        if row["time"] >= end:
            yield from close()
            start, end = period(row["time"])
        if row["Length"] >= end - start:
            yield row
        else:
            (open_means.get(row["node"]) or open_means.setdefault(row["node"], _Mean(texts))).add(row)
    yield from close()
    if incomplete:
        print(
            f"left out {incomplete} means with under 75 % of their time; --by window gives every reading",
            file=sys.stderr,
        )


class _Mean:
    def __init__(self, texts: set[str]) -> None:
        self._samples = 0
        self._sums: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0])
        self._texts: dict[str, set[str]] = {name: set() for name in texts}

    def add(self, row: Row) -> None:
        length = row.pop("Length")
        self._samples += row.pop("samples")
        for name, cell in row.items():
            if name in self._texts:
                self._texts[name].add(cell)
            elif cell is not None:
                sums = self._sums[name]
                sums[0] += cell * length
                sums[1] += length

    def row(self, node: str, start: int, end: int) -> Row | None:
        needed = COMPLETE_SHARE * (end - start)
        if self._sums["time"][1] < needed:
            return None
        row: Row = {name: total / length if length >= needed else nan for name, (total, length) in self._sums.items()}
        for name, cells in self._texts.items():
            seen = sorted({part for cell in cells if cell for part in cell.split(";")})
            row[name] = max(seen, key=DRIFT_STATES.index, default="") if name.endswith("_drift") else ";".join(seen)
        return row | {"time": start, "node": node, "samples": self._samples}
