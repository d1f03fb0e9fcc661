"""How much of the disk the store may take, and how it gives room back when the disk is full."""

import ctypes
import fnmatch
import os
import sqlite3
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from gateway.store import schema, segments
from gateway.store.causes import LEAST_FREE_BYTES, free_bytes, is_full
from gateway.store.pages import PAGE_SIZE, free_list, page_at
from gateway.store.schema import FILE_NAME

MOST_LEFT_FREE = 200_000_000  # for the system's logs and updates
LEAST_LEFT_FREE = 4_000_000  # for the store's own log
SHARE_LEFT_FREE = 0.1
SHARE_ALWAYS_KEPT = 0.5  # of the history, so that another program that runs wild cannot eat it all
SET_ASIDE = "damaged-*.sqlite*"

_PUNCH_HOLE = 3  # FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE
_ROWS_FOR_FIRST_ROOM = 1000
_libc = ctypes.CDLL(None)


class Room:
    def __init__(self, state_dir: Path, cap: int) -> None:
        self.cap = cap
        self._state_dir = state_dir
        self._largest_history = 0
        self._descriptor: int | None = None
        self._released: set[int] = set()  # hashes of the free list's trunks
        self._has_cut_rows = False

    def limit(self, database_bytes: int, history_bytes: int) -> int:
        """The cap, or less where the disk is too small for it."""
        self._largest_history = max(self._largest_history, history_bytes)
        on_disk = (self._state_dir / FILE_NAME).stat().st_blocks * 512
        available = on_disk + history_bytes + self.set_aside_bytes() + free_bytes(self._state_dir)
        left_free = min(max(SHARE_LEFT_FREE * available, LEAST_LEFT_FREE), MOST_LEFT_FREE, available / 2)
        always_kept = database_bytes + SHARE_ALWAYS_KEPT * self._largest_history
        return int(min(self.cap, max(available - left_free, always_kept)))

    def set_aside_bytes(self) -> int:
        return sum(path.stat().st_size for path in self._set_aside())

    def remove_set_aside(self) -> None:
        """What could be read in these files was salvaged, so they are the first to go."""
        for path in self._set_aside():
            path.unlink()

    def _set_aside(self) -> list[Path]:
        names = os.listdir(self._state_dir)  # noqa: PTH208, which is slower
        return [self._state_dir / name for name in fnmatch.filter(names, SET_ASIDE)]

    def release_free_pages(self) -> None:
        """Give the disk the database's free pages, whose content SQLite never reads. Its log must be flushed.

        The file itself can shrink only once it is nearly empty, which is too late for a migration on a full card.
        """
        if self._descriptor is None:
            # It stays open as long as the database does: closing any descriptor drops the process's locks on a file.
            self._descriptor = os.open(self._state_dir / FILE_NAME, os.O_RDWR)
        page_count = os.fstat(self._descriptor).st_size // PAGE_SIZE
        for trunk in free_list(partial(page_at, self._descriptor), page_count):
            if hash(trunk) in self._released:
                continue
            self._released.add(hash(trunk))
            _, leaves = trunk
            for first, count in _runs(sorted(leaves)):
                offset = ctypes.c_int64((first - 1) * PAGE_SIZE)
                _libc.fallocate(self._descriptor, _PUNCH_HOLE, offset, ctypes.c_int64(count * PAGE_SIZE))

    def close(self) -> None:
        """Call it after the database is closed."""
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
        self._released.clear()

    def give_up_oldest_segments(self) -> None:
        """Just enough for a commit, without the database, which may not even open on a full disk."""
        sizes = {
            segment: segments.path_of(self._state_dir, segment).stat().st_size
            for segment in segments.on_disk(self._state_dir)
        }
        remaining = sum(sizes.values())
        self._largest_history = max(self._largest_history, remaining)
        least = min(SHARE_ALWAYS_KEPT * self._largest_history, self.cap)
        if remaining - least + free_bytes(self._state_dir) < LEAST_FREE_BYTES:
            return
        for segment in sorted(sizes):
            if not is_full(self._state_dir):
                return
            segments.give_up_room(self._state_dir, segment)

    def cut_oldest_rows(self) -> None:
        """The last resort, for a store of format 1 that has filled its disk and so cannot begin to migrate.

        With no room for a log, this changes the closed database in place, once. It takes the charts' summaries, which
        format 2 makes anew, and only if these are too few, the oldest messages.
        """
        path = self._state_dir / FILE_NAME
        if self._has_cut_rows or not path.is_file() or path.stat().st_size < 16 * LEAST_FREE_BYTES:
            return
        with suppress(sqlite3.Error), closing(schema.connect(path, "rw")) as database:
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            if schema.format_of(database) != 1:
                return
            database.execute("PRAGMA journal_mode = MEMORY")
            database.execute("PRAGMA secure_delete = OFF")
            self._has_cut_rows = True
            with database:
                database.execute("DELETE FROM hours")
                (free_pages,) = database.execute("PRAGMA freelist_count").fetchone()
                if free_pages * PAGE_SIZE < 2 * LEAST_FREE_BYTES:
                    database.execute(
                        "DELETE FROM messages WHERE seq < (SELECT min(seq) FROM messages) + ? "
                        "AND seq NOT IN (SELECT last FROM streams)",
                        [_ROWS_FOR_FIRST_ROOM],
                    )
            self.release_free_pages()
        self.close()


def _runs(pages: list[int]) -> list[tuple[int, int]]:
    """The first page and the length of each run of neighbours."""
    listed = set(pages)
    firsts = [page for page in pages if page - 1 not in listed]
    lasts = [page for page in pages if page + 1 not in listed]
    return [(first, last - first + 1) for first, last in zip(firsts, lasts, strict=True)]
