"""Lets a command read a damaged store, through a salvaged copy, without changing the store itself."""

import logging
import sqlite3
import tempfile
from collections.abc import Callable
from pathlib import Path

from gateway.store import queries, segments
from gateway.store.pages import WriteAheadLog
from gateway.store.salvage import Salvage
from gateway.store.schema import FILE_NAME, HISTORY, Damage
from gateway.store.verifying import verify_briefly

log = logging.getLogger(__name__)


def readable(state_dir: Path, work: Callable[[sqlite3.Connection], None]) -> None:
    """`work` may be begun twice, so it must read all that it needs before it prints anything."""
    try:
        check_log(state_dir)
        with queries.opened(state_dir) as database:
            verify_briefly(database)
            work(database)
            return
    except (queries.DamagedStoreError, Damage):
        pass
    with tempfile.TemporaryDirectory(prefix="aqgate-") as folder:
        copy = Path(folder)
        (copy / HISTORY).mkdir()
        for segment in segments.on_disk(state_dir):
            segments.path_of(copy, segment).symlink_to(segments.path_of(state_dir.absolute(), segment))
        missing = Salvage(state_dir, copy).run().messages
        log.warning("the store is damaged, so this is from a salvaged copy, which lacks %d messages", missing)
        with queries.opened(copy) as database:
            work(database)


def check_log(state_dir: Path) -> None:
    """Twice, since the daemon may be writing the very frame that looks wrong."""
    if all(WriteAheadLog(state_dir / FILE_NAME).is_damaged for _ in range(2)):
        raise Damage("its log is damaged")
