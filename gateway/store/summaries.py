"""Each node's and target's means and extremes over steps of time. A segment begins with those of its hours."""

import zlib
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json, to_json

from firmware_bridge.block import Block, Floats
from firmware_bridge.fields import TARGETS, fields_of
from firmware_bridge.means import coarsen
from firmware_bridge.times import HOUR, Duration
from firmware_bridge.validity import valid_values
from gateway.store.frames import SUMMARY, Frame
from gateway.store.packing import unpack
from gateway.store.schema import READING

MEANS = ("value", "low", "high", "by_white")
# Part of the stored format. `count` is how many valid windows the MEANS rest on, and `raw_count` how many `raw` does.
ENTRY = np.dtype(
    [("series", "<u4"), ("time", "<i8")]
    + [(name, "<f4") for name in (*MEANS, "count", "raw", "raw_count", "least", "most", "drift")]
)

Entries = NDArray[np.void]


class Summary(NamedTuple):
    series: list[tuple[str, str]]  # node and target
    entries: Entries  # a step may have several, where it was split between blocks or segments

    def of_node(self, node: str) -> dict[str, Entries]:
        return {
            target: self.entries[self.entries["series"] == code]
            for code, (name, target) in enumerate(self.series)
            if name == node
        }


def summarise(blocks: Iterable[Block], step: Duration) -> Summary:
    """From stored readings' blocks. Invalid values stay out, unless a step is so short that it holds one reading."""
    code_of: dict[tuple[str, str], int] = {}
    parts = [np.zeros(0, ENTRY)]
    for block in blocks:
        for target in TARGETS:
            if target not in block.fields:
                continue
            entries = _entries(block, target, step)
            entries["series"] = [[code_of.setdefault((node, target), len(code_of))] for node in block.nodes]
            parts.append(entries[~np.isnan(entries["drift"])])
    return Summary(list(code_of), np.concatenate(parts))


def of_frames(frames: Iterable[Frame]) -> Summary:
    readings = [frame for frame in frames if frame.kind == READING]
    return summarise(unpack(readings).by_time().blocks() if readings else [], HOUR)


def to_frame(summary: Summary) -> Frame:
    series = zlib.compress(to_json(summary.series))
    return Frame(SUMMARY, 0, 0, 0, 0, 0, "", series, zlib.compress(summary.entries.tobytes()))


def from_frame(frame: Frame) -> Summary:
    return Summary(from_json(zlib.decompress(frame.shapes)), np.frombuffer(zlib.decompress(frame.numbers), ENTRY))


def _entries(block: Block, target: str, step: Duration) -> Entries:
    """[node, step]"""
    is_one_reading = step <= block.duration[:, None]

    def counted(name: str) -> Floats:
        return np.where(is_one_reading, block.fields[name], valid_values(block, name, block.fields[name]))

    value = counted(target)
    fields = {name: np.where(np.isnan(value), np.nan, block.fields[f"{target}_{name}"]) for name in MEANS[1:]}
    raw = np.full(block.shape, np.nan)
    for name in reversed(fields_of(target, block.fields, prefer="atm")):
        raw = np.where(np.isnan(block.fields[name]), raw, counted(name))
    means = coarsen(replace(block, fields={**fields, "value": value, "raw": raw}, flags={}), step)

    first = np.searchsorted(block.time, means.time)
    entries = np.zeros(means.shape, ENTRY)
    entries["time"] = means.time
    for name, values in means.fields.items():
        entries[name] = values
    entries["count"] = np.add.reduceat(~np.isnan(value), first, axis=1, dtype=float)
    entries["raw_count"] = np.add.reduceat(~np.isnan(raw), first, axis=1, dtype=float)
    valid = valid_values(block, target, block.fields[target])
    entries["least"] = np.fmin.reduceat(valid, first, axis=1)
    entries["most"] = np.fmax.reduceat(valid, first, axis=1)
    entries["drift"] = np.fmax.reduceat(block.fields[f"{target}_drift"], first, axis=1)
    return entries
