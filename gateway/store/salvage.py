"""Makes a sound database from every row that can still be read in a damaged one.

Segments are not touched: they stay where they are, and any that the catalogue has lost are listed again. The damaged
file's older rows become segments at once, so a large store of format 1 needs little room for its salvage.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

from gateway.store import packing, schema, segments
from gateway.store.database import Database
from gateway.store.frames import Frame
from gateway.store.housekeeping import MESSAGES_A_SEGMENT, DamageReport
from gateway.store.pages import PageFile, PageRecord
from gateway.store.rows import intact_message
from gateway.store.schema import FILE_NAME, GAP, Cursor, Message, MetadataValue, Row, Segment, Stream

PAGES_A_STEP = 2000
MOST_ROWS_KEPT = 50_000
ROWS_A_PAGE = 500  # at the most
LARGEST_JUMP = 10_000_000  # in seq, from one page to the next; beyond it, the seq itself is damaged
LONGEST_LOST_START = 1000  # a store whose first rows are missing was pruned if they are more than this

_DRAFT = f"{FILE_NAME}.salvaging"
_FINISHED = f"{FILE_NAME}.salvaged"


class Salvage:
    """Reads the database in `source` and the segments in `target`, and leaves a whole store in `target`."""

    def __init__(self, source: Path, target: Path) -> None:
        self.report = DamageReport(0)
        self._source = source
        self._target = target
        self._metadata: dict[str, MetadataValue] = {}
        self._cursors: dict[Stream, Cursor] = {}
        self._listed: dict[int, Segment] = {}
        self._newest: dict[Stream, Message] = {}
        self._missing = 0
        # The pages that hold messages, each with a seq that is typical of it.
        self._pages = array("q")
        self._seqs = array("q")

    def run(self) -> DamageReport:
        for _ in self.steps():
            pass
        return self.report

    def steps(self) -> Iterator[None]:
        draft = self._target / _DRAFT
        for leftover in self._target.glob(f"{_DRAFT}*"):
            leftover.unlink()
        database = Database(draft)
        with closing(database.connection), closing(PageFile(self._source / FILE_NAME)) as file:
            database.migrate()
            with database.connection:
                yield from self._survey(file, database)
                yield from self._list_segments(database)
                yield from self._copy_messages(file, database)
                database.set_cursors(self._mended_cursors(max(database.last_row(), self._number(schema.PACKED))))
                database.set_metadata(self._metadata)
                database.count(schema.DAMAGED, self._missing)
        draft.rename(self._target / _FINISHED)
        self.report = DamageReport(self._missing, take_into_use(self._target))

    def _survey(self, file: PageFile, database: Database) -> Iterator[None]:
        found: list[int] = []  # seq and page in one number, since a large store has millions
        for index, page in enumerate(file.pages_in_use()):
            seqs = [record.rowid or 0 for record in file.records(page, 3) if _is_message(record)]
            records = [] if seqs else list(file.records(page))
            seqs += [record.rowid or 0 for record in records if _is_message(record)]
            if seqs:
                middle = sorted(seqs)[(len(seqs) - 1) // 2]  # `statistics` would add to the daemon's memory
                found.append(middle << 32 | page)
            else:
                for record in records:
                    self._take(record, database)
            if index % PAGES_A_STEP == 0:
                yield
        for both in sorted(found):
            self._seqs.append(both >> 32)
            self._pages.append(both & 0xFFFFFFFF)

    def _take(self, record: PageRecord, database: Database) -> None:
        """The record's types and checksum tell its table. Of two versions of a row, the later one stays."""
        values = record.values
        if record.rowid is None:
            if row := _as_row(schema.STREAMS, values):
                cursor = Cursor._make(row)
                stream = cursor.node, cursor.kind
                self._cursors[stream] = max(cursor, self._cursors.get(stream, cursor))
            elif row := _as_row(schema.REFERENCE, _in_reference_order(values)):
                schema.write_rows(database.connection, schema.REFERENCE, [row])
        elif row := _as_row(schema.METADATA, values):
            name, value = row
            former = self._metadata.get(name)
            if not (isinstance(former, int) and isinstance(value, int) and former > value):
                self._metadata[name] = value
        elif row := _as_row(schema.SEGMENTS, [record.rowid, *values[1:]]):
            self._listed[record.rowid] = Segment._make(row)

    def _list_segments(self, database: Database) -> Iterator[None]:
        packed = self._number(schema.PACKED)
        last = 0
        for segment in sorted(segments.on_disk(self._target)):
            if segment.first <= last:  # left by a kill, and packed again since
                segments.remove(self._target, segment)
                continue
            last = segment.last
            if segment.last not in self._listed:
                frames = segments.read(self._target, segment).frames
                size = segments.path_of(self._target, segment).stat().st_size
                self._listed[segment.last] = segments.described(segment.first, segment.last, frames, size)
                self._note_newest(list(packing.messages_in(_last_of_each(frames))))
                if segment.last > packed > 0:  # from a salvage that was interrupted
                    self._missing += segment.last - segment.first + 1 - self._listed[segment.last].messages
                yield
        schema.write_rows(database.connection, schema.SEGMENTS, self._listed.values())
        self._metadata[schema.PACKED] = max(packed, last)

    def _copy_messages(self, file: PageFile, database: Database) -> Iterator[None]:
        packed = self._number(schema.PACKED)
        for index in range(bisect_right(self._seqs, packed + ROWS_A_PAGE)):
            self._note_newest([message for message in self._messages_on(file, index) if message.seq <= packed])
        if not packed and self._seqs and self._seqs[0] > LONGEST_LOST_START:
            packed = min((message.seq - 1 for message in self._messages_on(file, 0)), default=self._seqs[0])
        last = max(packed, self._last_seq(file, packed))
        pack_until = min(max(self._number(schema.CHECKPOINT), last - MOST_ROWS_KEPT), last)
        after = packed
        while after < last:
            until = min(after + MESSAGES_A_SEGMENT, pack_until if after < pack_until else last)
            found = self._messages_between(file, after, until)
            self._missing += until - after - len(found)
            messages = [message for message in found if message.kind != GAP]
            self._note_newest(messages)
            if after >= pack_until:
                database.add_gaps(range(after + 1, until + 1))
                database.add(messages)
            else:
                packed = until
                self._pack(database, after + 1, until, messages)
            after = until
            yield
        database.add(message for message in self._newest.values() if message.seq <= packed)
        self._metadata[schema.PACKED] = packed

    def _pack(self, database: Database, first: int, last: int, messages: list[Message]) -> None:
        if messages:
            segment, data = segments.encoded(first, last, packing.pack(messages))
            segments.save(self._target, segment, data)
            schema.write_rows(database.connection, schema.SEGMENTS, [segment])

    def _last_seq(self, file: PageFile, packed: int) -> int:
        """Of the messages that there were, as far as the cursors and the rows tell."""
        last = packed
        for seq in self._seqs:
            if last < seq < last + LARGEST_JUMP or not last:
                last = seq
        seqs = [message.seq for message in self._messages_between(file, last, last + ROWS_A_PAGE)]
        seqs += [cursor.last for cursor in self._cursors.values() if cursor.last < last + LARGEST_JUMP]
        return max([last, *seqs])

    def _messages_between(self, file: PageFile, after: int, until: int) -> list[Message]:
        nearby = range(bisect_left(self._seqs, after - ROWS_A_PAGE), bisect_right(self._seqs, until + ROWS_A_PAGE))
        by_seq = {
            message.seq: message
            for index in nearby
            for message in self._messages_on(file, index)
            if after < message.seq <= until
        }
        return sorted(by_seq.values())

    def _messages_on(self, file: PageFile, index: int) -> list[Message]:
        records = (record for record in file.records(self._pages[index]) if _is_message(record))
        messages = (intact_message([record.rowid, *record.values[1:]]) for record in records)
        return [message for message in messages if message and abs(message.seq - self._seqs[index]) <= ROWS_A_PAGE]

    def _note_newest(self, messages: list[Message]) -> None:
        for message in messages:
            if message.kind != GAP:
                self._newest[message.stream] = max(message, self._newest.get(message.stream, message))

    def _mended_cursors(self, last_seq: int) -> list[Cursor]:
        """A stream whose cursor is lost is sent again from the last point that is known to be delivered."""
        cursors = {stream: cursor for stream, cursor in self._cursors.items() if cursor.last <= last_seq}
        for stream, newest in self._newest.items():
            delivered = min(self._number(schema.DELIVERED), newest.seq)
            cursor = cursors.get(stream) or Cursor(*stream, delivered, newest.seq, int(delivered < newest.seq))
            cursors[stream] = cursor._replace(last=max(cursor.last, newest.seq))
        return list(cursors.values())

    def _number(self, name: str) -> int:
        value = self._metadata.get(name)
        if isinstance(value, int):
            return value
        self._metadata.pop(name, None)
        return 0


def take_into_use(state_dir: Path) -> Path | None:
    """Put a finished salvage in the database's place, if there is one. Returns where the damaged file now is."""
    finished = state_dir / _FINISHED
    if not finished.exists():
        return None
    places = (state_dir / f"damaged-{number}.sqlite" for number in count(1))
    place = next(place for place in places if not place.exists())
    (state_dir / f"{FILE_NAME}-shm").unlink(missing_ok=True)
    for suffix in ("-wal", ""):
        with suppress(FileNotFoundError):
            (state_dir / f"{FILE_NAME}{suffix}").rename(f"{place}{suffix}")
    finished.rename(state_dir / FILE_NAME)
    return place if place.exists() else None


def _is_message(record: PageRecord) -> bool:
    values = record.values
    return bool(record.rowid) and len(values) in (5, 6) and values[0] is None and isinstance(values[1], str)


def _as_row(table: schema.TableSchema, values: Row) -> Row | None:
    if len(values) - len(table.types) not in (0, 1):
        return None
    return schema.intact_values(table, values)


def _in_reference_order(values: Row) -> Row:
    """A table without rowids stores its key first, and a whole float as an integer."""
    if len(values) < len(schema.REFERENCE.types):
        return ()
    start, station, target, until, ugm3, *checksum = values
    return station, target, start, until, float(ugm3) if isinstance(ugm3, int) else ugm3, *checksum


def _last_of_each(frames: list[Frame]) -> list[Frame]:
    return list({frame.stream: frame for frame in frames}.values())
