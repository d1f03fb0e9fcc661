"""Holds the samples of the window that is open, compactly, until it closes into a Block."""

import json
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from firmware_bridge.block import Block, Floats
from firmware_bridge.flags import Flag
from firmware_bridge.protocols.decoder import Sample
from firmware_bridge.resample import resample
from firmware_bridge.sensors import PmSensor
from firmware_bridge.times import Duration, Time

_KEY_COLUMNS = 2  # a row begins with its node and its time into the window


class OpenWindow:
    def __init__(self, nodes: Sequence[str], start: Time, length: Duration) -> None:
        self.nodes = tuple(nodes)
        self.start = start
        self.length = length
        self.end = start + length
        self.pm_sensors: dict[str, PmSensor] = {}  # by node; see `named_pm_sensors`
        # By the fields that a sample has: rows of node, time into the window, and values.
        self._rows: dict[tuple[str, ...], array[float]] = {}
        self._flags: dict[Flag, set[int]] = {}

    def add(self, node: int, time: Time, samples: Iterable[Sample]) -> None:
        """What is read just after the window's end arrived just before it, so `time` is kept within."""
        head = node, min(max(time - self.start, 0), self.length - 1)
        for fields, values, flags in samples:
            rows = self._rows.get(fields)
            if rows is None:
                rows = self._rows[fields] = array("d")
            rows.extend(head)
            rows.extend(values)
            for flag in flags:
                self.flag(flag, [node])

    def flag(self, name: Flag, nodes: Iterable[int] | None = None) -> None:
        """Raise a flag for those nodes, or for all."""
        self._flags.setdefault(name, set()).update(range(len(self.nodes)) if nodes is None else nodes)

    def close(self) -> Block | None:
        if not self._rows:
            return None
        tables = [np.frombuffer(rows).reshape(-1, _KEY_COLUMNS + len(fields)) for fields, rows in self._rows.items()]
        node, offset = np.concatenate([table[:, :_KEY_COLUMNS] for table in tables]).astype(np.int64).T
        columns: dict[str, Floats] = {}
        first = 0
        for fields, table in zip(self._rows, tables, strict=True):
            for field, values in zip(fields, table.T[_KEY_COLUMNS:], strict=True):
                if field not in columns:
                    columns[field] = np.full(len(node), np.nan)
                columns[field][first : first + len(table)] = values
            first += len(table)
        block = resample(self.nodes, node, self.start + offset, columns, self.length)
        flags = dict(block.flags)
        for name, flagged in self._flags.items():
            raised = flags.setdefault(name, np.zeros(block.shape, bool))
            raised[list(flagged)] = True
        return replace(block, flags=flags, pm_sensors=self.pm_sensors)

    def to_json(self) -> str:
        rows = [(fields, rows.tolist()) for fields, rows in self._rows.items()]
        flags = {name: sorted(nodes) for name, nodes in self._flags.items()}
        return json.dumps(
            {"nodes": self.nodes, "start": self.start, "length": self.length, "rows": rows, "flags": flags}
        )

    @classmethod
    def from_json(cls, text: str) -> "OpenWindow":
        saved = json.loads(text)
        window = cls(saved["nodes"], saved["start"], saved["length"])
        window._rows = {tuple(fields): array("d", rows) for fields, rows in saved["rows"]}
        window._flags = {Flag(name): set(nodes) for name, nodes in saved["flags"].items()}
        return window
