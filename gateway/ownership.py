"""Root leaves nothing in the service's folders that the service cannot then change."""

import os
import stat
from contextlib import suppress
from pathlib import Path

_ROOT = 0


def hand_back(folder: Path) -> None:
    """If root has made anything in another user's folder, give it to that user."""
    if os.geteuid() != _ROOT or not folder.is_dir():
        return
    owner = folder.stat()
    if owner.st_uid == _ROOT:
        return
    for _, folders, files, descriptor in os.fwalk(folder.resolve()):
        for name in (*folders, *files):
            with suppress(OSError):  # it has gone meanwhile, or the disk is read-only
                found = os.stat(name, dir_fd=descriptor, follow_symlinks=False)
                is_linked_from_elsewhere = found.st_nlink > 1 and not stat.S_ISDIR(found.st_mode)
                if found.st_uid == _ROOT and not is_linked_from_elsewhere:
                    os.chown(name, owner.st_uid, owner.st_gid, dir_fd=descriptor, follow_symlinks=False)
