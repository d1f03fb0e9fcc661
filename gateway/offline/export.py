"""Stored readings as CSV rows: each as it is, or as means over minutes, hours or days."""

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import groupby, islice
from typing import Any, TextIO

import numpy as np

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.fields import ESTIMATE_PARTS, TARGETS
from firmware_bridge.flags import Flag
from firmware_bridge.means import COMPLETE_SHARE, coarsen
from firmware_bridge.tables.write import write_header, write_rows
from firmware_bridge.tables.zones import parse_zone
from firmware_bridge.times import EVER, HOUR, MINUTE, SECOND
from firmware_bridge.validity import valid_values
from gateway.store.hours import DRIFT_STATES
from gateway.store.queries import Content

ROWS_AT_ONCE = 4096
# A target's columns, by the key in its estimate.
SUFFIXES = {"value": ""} | {key: f"_{key}" for key in ESTIMATE_PARTS}
TARGET_OF_COLUMN = {target + suffix: target for target in TARGETS for suffix in SUFFIXES.values()}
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
    incomplete = 0
    for batch in _whole_periods(rows, period):
        finished = []
        shorter: dict[str, list[Row]] = {}
        for row in batch:
            start, end = row["Period"]
            if row["Length"] >= end - start:
                finished.append(row)
            else:
                shorter.setdefault(row["node"], []).append(row)
        for of_node in shorter.values():
            for mean in _node_means(of_node, texts):
                if mean:
                    finished.append(mean)
                else:
                    incomplete += 1
        yield from sorted(finished, key=lambda row: (row["time"], row["node"]))
    if incomplete:
        print(
            f"left out {incomplete} means with under 75 % of their time; --by window gives every reading",
            file=sys.stderr,
        )


def _whole_periods(rows: Iterable[Row], period: Period) -> Iterator[list[Row]]:
    """Batches that split no period. Each row is marked with its own."""
    batch: list[Row] = []
    start = end = -EVER
    for row in rows:
        if row["time"] >= end:
            start, end = period(row["time"])
            if len(batch) >= ROWS_AT_ONCE:
                yield batch
                batch = []
        row["Period"] = start, end
        batch.append(row)
    yield batch


def _node_means(rows: list[Row], texts: set[str]) -> Iterator[Row | None]:
    """One node's mean for each period, or None where its readings cover too little of it."""
    starts, ends = np.array([row["Period"] for row in rows]).T
    means = coarsen(_valid_block(rows, texts), lambda _: (starts, ends), COMPLETE_SHARE)
    for column, (_, group) in enumerate(groupby(rows, lambda row: row["Period"])):
        within = list(group)
        mean: Row = {name: values[0, column] for name, values in means.fields.items()}
        if np.isnan(mean["Length"]):  # every reading has one, so it is missing only from an incomplete period
            yield None
            continue
        for name in texts:
            cells = {row.get(name) for row in within}
            seen = sorted({part for cell in cells if cell for part in cell.split(";")})
            mean[name] = max(seen, key=DRIFT_STATES.index, default="") if name.endswith("_drift") else ";".join(seen)
        yield mean | {"time": int(means.time[column]), "samples": int(means.samples[0, column])}


def _valid_block(rows: list[Row], texts: set[str]) -> Block:
    """One node's numbers, with NaN for those that must stay out of means."""
    names = set().union(*rows) - texts - {"time", "samples", "Period"}
    fields = {name: np.array([[row.get(name) for row in rows]], float) for name in names}
    raised = [row["flags"].split(";") for row in rows]
    block = Block(
        nodes=(rows[0]["node"],),
        time=np.array([row["time"] for row in rows]),
        duration=np.array([int(np.median(fields["Length"]))]),
        samples=np.array([[row["samples"] for row in rows]]),
        fields=fields,
        flags={Flag(flag): np.array([[flag in each for each in raised]]) for flag in set().union(*raised) if flag},
    )
    valid = {name: valid_values(block, TARGET_OF_COLUMN.get(name, name), values) for name, values in fields.items()}
    return replace(block, fields=valid)
