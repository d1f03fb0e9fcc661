"""One daemon to a state folder. The lock is on the folder itself, which works on a read-only disk too."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from firmware_bridge.errors import InputError
from gateway.store.causes import wrong_setup


@contextmanager
def sole_use_of(folder: Path) -> Iterator[None]:
    """A folder that can never be written is refused. With a full or failing disk, the store goes on in memory."""
    problem = wrong_setup(folder)
    if problem:
        raise InputError(f"AQGATE_STATE_DIR: {problem}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        if error.errno not in (errno.EROFS, errno.ENOSPC):
            raise InputError(f"AQGATE_STATE_DIR: cannot make {folder}: {error.strerror}") from None
        yield
        return
    with _locking(folder) as is_ours:
        if not is_ours:
            raise InputError(f"another aqgate is already running on {folder}")
        yield


def is_in_use(folder: Path) -> bool:
    if not os.access(folder, os.R_OK):
        return False
    with _locking(folder) as is_ours:
        return not is_ours


@contextmanager
def _locking(folder: Path) -> Iterator[bool]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        is_ours = True
    except BlockingIOError:
        is_ours = False
    try:
        yield is_ours
    finally:
        os.close(descriptor)
