"""The writer's side of the segments: it packs rows into them, finds messages there, and keeps their catalogue.

A file is in place before the catalogue lists it, and leaves the catalogue before it goes. So a kill at any moment
leaves at most a file too many, which the next start removes.
"""

from collections import OrderedDict
from collections.abc import Sequence

from firmware_bridge.atomic import DRAFT_PREFIX
from firmware_bridge.times import Time
from gateway.mqtt.outbox import Page
from gateway.store import packing, schema, segments
from gateway.store.database import Database
from gateway.store.frames import Frame
from gateway.store.schema import EVENT, HISTORY, READING, SEGMENTS, Damage, Segment, Stream

MOST_SEGMENTS_SEARCHED = 4  # for one page of a stream
CACHED_SEGMENTS = 4


class PackedHistory:
    def __init__(self, database: Database) -> None:
        self.state_dir = database.path.parent
        self.suspects: set[int] = set()  # the last seqs of segments in which a search has met damage
        self.packed = 0
        self.size = 0
        self.until: Time = 0
        self._database = database
        self._connection = database.connection
        self._cache: OrderedDict[Segment, dict[Stream, list[Frame]]] = OrderedDict()
        self.recount()

    def check_files(self, last_seq: int) -> None:
        """Raises Damage if the database is older than the files, as when it was lost and begun anew."""
        newest = next(segments.on_disk(self.state_dir), None)
        if newest and newest.last > last_seq:
            raise Damage("it lacks messages that the history has")

    def tidy(self) -> None:
        """Finish what a kill or a full disk interrupted."""
        for draft in (self.state_dir / HISTORY).glob(f"{DRAFT_PREFIX}*"):
            draft.unlink()
        for segment in segments.on_disk(self.state_dir):
            if segment.last <= self.packed:
                break
            segments.remove(self.state_dir, segment)
        for segment in segments.on_disk(self.state_dir, segments.PRUNED):
            self.replace(segment, [], {})

    def listed(self, clause: str, *parameters: object) -> list[Segment]:
        return list(schema.read_segments(self._connection, clause, *parameters))

    def pack(self, until: int, most: int) -> None:
        """Move the next rows into a segment."""
        messages, last = self._database.run(self.packed, until, most)
        if any(self.packed < seq <= last for seq in self._database.damaged_rows):
            return  # they are counted first
        segment, data = segments.encoded(self.packed + 1, last, packing.pack(messages))
        if messages:
            segments.save(self.state_dir, segment, data)
        try:
            with self._connection:
                schema.write_rows(self._connection, SEGMENTS, [segment] if messages else [])
                self._database.delete_packed(last)
                self._database.set_metadata({schema.PACKED: last})
        finally:
            self.recount()

    def unpack_after(self, seq: int) -> None:
        """Make rows again of the segments that hold any later message."""
        for segment in self.listed("WHERE last > ? ORDER BY last DESC", seq):
            contents = segments.read(self.state_dir, segment)
            with self._connection:
                self._database.add_gaps(range(segment.first, self.packed + 1))
                self._database.add(packing.messages_in(contents.frames))
                self._database.count(schema.DAMAGED, contents.missing)
                self._connection.execute("DELETE FROM segments WHERE last = ?", [segment.last])
                self._database.set_metadata({schema.PACKED: segment.first - 1})
            segments.remove(self.state_dir, segment)
            self.recount()

    def replace(self, segment: Segment, frames: Sequence[Frame], counts: dict[str, int]) -> None:
        """Leave only these frames in the segment, and add to the counters of what is gone."""
        remainder, data = segments.encoded(segment.first, segment.last, frames)
        with self._connection:
            self._connection.execute("DELETE FROM segments WHERE last = ?", [segment.last])
            schema.write_rows(self._connection, SEGMENTS, [remainder] if frames else [])
            for name, more in counts.items():
                self._database.count(name, more)
        self.recount()
        if frames:
            segments.save(self.state_dir, remainder, data)
        else:
            segments.remove(self.state_dir, segment)

    def page(self, stream: Stream, after: int, limit: int) -> Page:
        """Whole frames, so it can be somewhat longer than `limit`."""
        node, kind = stream
        clause = "WHERE last > ? AND (? OR instr(event_nodes, ?)) ORDER BY last LIMIT ?"
        searched = self.listed(clause, after, kind != EVENT, f'"{node}"', MOST_SEGMENTS_SEARCHED)
        for segment in searched:
            frames = [frame for frame in self._frames(segment).get(stream, ()) if frame.last > after]
            wanted = frames[: max(limit // packing.MESSAGES_A_FRAME, 1)]
            if wanted:
                messages = [message for message in packing.messages_in(wanted) if message.seq > after]
                return Page(messages, wanted[-1].last if len(wanted) < len(frames) else segment.last)
        return Page([], searched[-1].last if len(searched) == MOST_SEGMENTS_SEARCHED else self.packed)

    def has_reading(self, node: str, time: Time) -> bool:
        if time >= self.until:
            return False
        return any(
            frame.start <= time < frame.until and time in packing.unpack([frame]).time
            for segment in self.listed("WHERE until > ?1 AND start <= ?1", time)
            for frame in self._frames(segment).get((node, READING), ())
        )

    def _frames(self, segment: Segment) -> dict[Stream, list[Frame]]:
        if segment not in self._cache:
            contents = segments.read(self.state_dir, segment)
            if contents.is_damaged:
                self.suspects.add(segment.last)
            by_stream: dict[Stream, list[Frame]] = {}
            for frame in contents.frames:
                by_stream.setdefault(frame.stream, []).append(frame)
            self._cache[segment] = by_stream
            if len(self._cache) > CACHED_SEGMENTS:
                self._cache.popitem(last=False)
        self._cache.move_to_end(segment)
        return self._cache[segment]

    def recount(self) -> None:
        self._cache.clear()
        if self._database.is_current:
            self.packed = self._database.number(schema.PACKED)
            size, until = self._connection.execute("SELECT total(bytes), max(until + 0) FROM segments").fetchone()
            self.size = int(size)
            self.until = int(until or 0)
