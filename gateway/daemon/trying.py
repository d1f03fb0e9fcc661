"""Nothing about repair may cost a reading: when the disk fails, repair goes on from memory and says so in the log."""

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from firmware_bridge.errors import InputError

log = logging.getLogger(__name__)


@contextmanager
def trying(trouble: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError, sqlite3.Error) as error:
        log.warning("%s: %s", trouble, error)
