"""Stored history as a table, or as the payloads that were published."""

import sqlite3
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.times import SECOND, Period
from gateway.offline.corrected_csv import TableOptions, write_table
from gateway.offline.rows import FLAGS, NUMBER_PARTS, TEXT_PARTS, ReadingRows
from gateway.outputs import output_file
from gateway.payloads import estimates_of
from gateway.store import queries
from gateway.store.columns import Columns
from gateway.store.copies import readable
from gateway.store.schema import EVENT
from gateway.store.selection import Selection
from gateway.store.shapes import SHAPES_KEPT, Shape
from gateway.terminal import show_progress


def export_table(state_dir: Path, nodes: Sequence[str], period: Period, options: TableOptions) -> None:
    # Once it has freed a block this large, glibc keeps its heap between tables, which saves a sixth of the time.
    np.empty(30 * 2**20, np.uint8)

    def write(database: sqlite3.Connection) -> None:
        selection = _selection(database, nodes, period)
        contents = [shape.content for shape in selection.shapes()]
        if not contents:
            raise InputError("the store has no reading in that period")
        fields = list(dict.fromkeys(name for content in contents for name in content["raw"]))
        targets = [target for target in TARGETS if any(target in content for content in contents)]
        tables = (_rows(table, fields, targets) for table in _with_progress(database, selection, period))
        write_table(tables, fields, targets, options, inputs=[])

    readable(state_dir, write)


def export_payloads(state_dir: Path, nodes: Sequence[str], period: Period, kind: str, path: str) -> None:
    """One JSON object a line, in order of time."""

    def write(database: sqlite3.Connection) -> None:
        selection = _selection(database, nodes, period)
        with output_file(path) as out:
            if kind == EVENT:
                out.writelines(f"{message.payload}\n" for message in reversed(selection.events(None)))
                return
            selection.shapes()  # so that any damage is met before the first line is out
            for table in _with_progress(database, selection, period):
                out.writelines(f"{payload}\n" for payload in table.payloads())

    readable(state_dir, write)


def _selection(database: sqlite3.Connection, nodes: Sequence[str], period: Period) -> Selection:
    stored = queries.nodes(database)
    unknown = sorted(set(nodes).difference(stored))
    if unknown:
        raise InputError(f"the store has no node {', '.join(unknown)}; it has {', '.join(stored) or 'none'}")
    return Selection(database, nodes, period)


def _with_progress(database: sqlite3.Connection, selection: Selection, period: Period) -> Iterator[Columns]:
    stored = queries.extent(database) or period
    start = max(period.start, stored.start)
    length = max(min(period.end, stored.end) - start, 1)
    for table in selection.tables():
        show_progress("exporting", (int(table.time[0]) - start) / length)
        yield table
    show_progress("", 1)


def _rows(table: Columns, fields: list[str], targets: list[str]) -> ReadingRows:
    numbers = {name: table.numbers("raw", name) for name in fields}
    text_columns = [FLAGS]
    for target in targets:
        numbers[target] = table.numbers(target, "value")
        numbers |= {f"{target}_{part}": table.numbers(target, part) for part in NUMBER_PARTS}
        text_columns += [f"{target}_{part}" for part in TEXT_PARTS]
    of_shapes = [_texts(shape) for shape in table.shapes]
    texts = {name: table.by_shape([of_shape.get(name, "") for of_shape in of_shapes]) for name in text_columns}
    length = (table.numbers("seconds") * SECOND).astype(np.int64)
    return ReadingRows(table.time, table.nodes(), length, table.numbers("samples").astype(np.int64), numbers, texts)


@lru_cache(maxsize=SHAPES_KEPT)
def _texts(shape: Shape) -> dict[str, str]:
    """By column."""
    texts = {FLAGS: ";".join(shape.content["flags"])}
    for target, estimate in estimates_of(shape.content).items():
        texts |= {f"{target}_{part}": str(estimate.get(part) or "") for part in TEXT_PARTS}
    return texts
