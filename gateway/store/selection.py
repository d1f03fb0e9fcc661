"""Some nodes' messages of some period, gathered from the segments and the rows."""

import heapq
import logging
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firmware_bridge.times import EVER, HOUR, Period, Time, format_time
from gateway.store import packing, schema, segments, summaries
from gateway.store.columns import Columns, as_columns, concatenate
from gateway.store.frames import Frame
from gateway.store.rows import intact_message
from gateway.store.schema import EVENT, READING, Message, Segment
from gateway.store.shapes import Shape

READINGS_A_TABLE = 8192  # at the least; much larger ones leave the processor's cache

log = logging.getLogger(__name__)


class _Piece(NamedTuple):
    start: Time  # no later than its first reading
    frames: list[Frame]
    rows: list[Message]


class Selection:
    def __init__(self, database: sqlite3.Connection, nodes: Sequence[str] | None, period: Period) -> None:
        self.missing = 0  # messages that damage has taken from the files and rows that were read
        self._database = database
        self._nodes = frozenset(nodes or ())
        self._period = period
        _, _, path = database.execute("PRAGMA database_list").fetchone()
        self._state_dir = Path(path).parent
        self._packed = schema.read_metadata(database, schema.PACKED) if schema.format_of(database) > 1 else 0

    def tables(self) -> Iterator[Columns]:
        """By time, then node. Segments overlap after a step of the clock, and are then merged."""
        self.missing = 0
        frames: list[Frame] = []
        parts: list[Columns] = []
        gathered = 0
        for piece in heapq.merge(self._pieces_of_segments(), self._pieces_of_rows(), key=lambda piece: piece.start):
            if gathered >= READINGS_A_TABLE:
                table = self._sorted(frames, parts)
                finished = int(np.searchsorted(table.time, piece.start))
                if finished:
                    yield table.take(slice(finished))
                frames = []
                parts = [table.take(slice(finished, None))] if finished < len(table) else []
                gathered = 0
            frames += piece.frames
            if piece.rows:
                parts.append(as_columns(piece.rows))
            gathered += len(piece.rows) + sum(frame.messages for frame in piece.frames)
        if frames or parts:
            table = self._sorted(frames, parts)
            if len(table):
                yield table
        self._warn_of_damage()

    def shapes(self) -> list[Shape]:
        """Those of the readings, roughly in the order in which they first occur. Few numbers need unpacking for it."""
        found: dict[Shape, None] = {}
        layouts_seen: set[bytes] = set()
        for piece in self._pieces_of_segments():
            for frame in sorted(piece.frames, key=lambda frame: frame.start):
                if frame.start < self._period.start or frame.until > self._period.end:
                    found |= dict.fromkeys(self._sorted([frame], []).shapes_in_use())
                elif frame.shapes not in layouts_seen:
                    layouts_seen.add(frame.shapes)
                    found |= dict.fromkeys(packing.layout_of(frame).shapes)
            if len(layouts_seen) > READINGS_A_TABLE:
                layouts_seen.clear()
        for piece in self._pieces_of_rows():
            found |= dict.fromkeys(as_columns(piece.rows).shapes_in_use())
        return list(found)

    def hourly(self) -> Iterator[summaries.Summary]:
        """The period must be of whole hours. Other nodes and hours may come too."""
        for segment in self._segments():
            yield segments.read_summary(self._state_dir, segment)
        for piece in self._pieces_of_rows():
            yield summaries.summarise(as_columns(piece.rows).blocks(), HOUR)

    def events(self, limit: int | None) -> list[Message]:
        """The newest first."""
        found = [message for batch in self._rows(EVENT, "time DESC, seq DESC", limit) for message in batch]
        for segment in sorted(self._segments(), key=lambda segment: segment.until, reverse=True):
            if limit is not None and len(found) >= limit and segment.until <= min(each.time for each in found):
                break
            if not self._nodes or any(f'"{node}"' in segment.event_nodes for node in self._nodes):
                messages = packing.messages_in(self._frames(segment, EVENT))
                found += [each for each in messages if self._period.start <= each.time < self._period.end]
        self._warn_of_damage()
        return sorted(found, key=lambda message: (message.time, message.seq), reverse=True)[:limit]

    def _sorted(self, frames: list[Frame], parts: list[Columns]) -> Columns:
        table = concatenate([*parts, packing.unpack(frames)] if frames else parts).by_time()
        first, after = np.searchsorted(table.time, self._period)
        return table.take(slice(first, after))

    def _segments(self) -> list[Segment]:
        clause = "WHERE until > ? AND start < ? ORDER BY start"
        return list(schema.read_segments(self._database, clause, *self._period))

    def _pieces_of_segments(self) -> Iterator[_Piece]:
        for segment in self._segments():
            yield _Piece(segment.start, self._frames(segment, READING), [])

    def _pieces_of_rows(self) -> Iterator[_Piece]:
        for rows in self._rows(READING, "time, node"):
            yield _Piece(rows[0].time, [], rows)

    def _frames(self, segment: Segment, kind: str) -> list[Frame]:
        contents = segments.read(self._state_dir, segment)
        self.missing += contents.missing
        return [
            frame
            for frame in contents.frames
            if frame.kind == kind
            and (not self._nodes or frame.node in self._nodes)
            and frame.until > self._period.start
            and frame.start < self._period.end
        ]

    def _rows(self, kind: str, order: str, limit: int | None = None) -> Iterator[list[Message]]:
        among = f"AND node IN ({','.join('?' * len(self._nodes))})" if self._nodes else ""
        rows = self._database.execute(
            f"SELECT * FROM messages WHERE kind = '{kind}' AND time >= ? AND time < ? AND +seq > ? {among} "
            f"ORDER BY {order} LIMIT ?",
            [*self._period, self._packed or 0, *self._nodes, -1 if limit is None else limit],
        )
        while batch := rows.fetchmany(READINGS_A_TABLE):
            messages = [message for message in map(intact_message, batch) if message and message.kind == kind]
            self.missing += len(batch) - len(messages)
            if messages:
                yield messages

    def _warn_of_damage(self) -> None:
        if self.missing:
            since = f" after {format_time(self._period.start)}" if self._period.start > -EVER else ""
            log.warning(
                "the store is damaged: up to %d messages%s cannot be read, and are left out", self.missing, since
            )
