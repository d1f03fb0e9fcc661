"""Where in the store the core's snapshot is kept.

Format 1 had two entries. They are left as they are until the store itself is migrated, so that a release that has to be
rolled back at its first start still finds its learning.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from gateway.calibrations.archive import Archive
from gateway.store import queries
from gateway.store.schema import FILE_NAME, read_metadata
from models.snapshot.codec import Decoded, decode

SNAPSHOT = "snapshot"
FORMAT1_MONITORS = "state"
FORMAT1_CORRECTIONS = "repair"


def read_snapshot(metadata: Callable[[str], Any], archive: Archive) -> Decoded:
    if saved := metadata(SNAPSHOT):
        return decode(saved, archive.find)
    monitors = metadata(FORMAT1_MONITORS)
    corrections = metadata(FORMAT1_CORRECTIONS)
    if not monitors and not corrections:
        return Decoded()
    from models.snapshot.format1 import decode_format1  # needed once in a gateway's life

    return decode_format1(monitors, corrections, archive.find)


def last_saved(state_dir: Path) -> Decoded:
    """As of the daemon's last checkpoint."""
    if not (state_dir / FILE_NAME).exists():
        return Decoded()
    with queries.opened(state_dir) as database:
        return read_snapshot(lambda name: read_metadata(database, name), Archive(state_dir))
