"""A copy of the state and the calibrations that can serve as AQGATE_STATE_DIR. The daemon may run meanwhile."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from firmware_bridge.atomic import DRAFT_PREFIX, drafted
from firmware_bridge.errors import InputError
from gateway.outputs import check_writable
from gateway.store import queries
from gateway.store.schema import FILE_NAME

# SQLite copies the store itself, and a draft is another writer's unfinished output.
_NOT_COPIED = shutil.ignore_patterns(f"{FILE_NAME}*", f"{DRAFT_PREFIX}*")


def back_up(state_dir: Path, models_folder: Path, folder: Path) -> None:
    """The backup appears whole or not at all, in a folder that must be new or empty."""
    state_dir = state_dir.resolve()
    models_folder = models_folder.resolve()
    target = folder.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{folder} is not an empty folder; a backup never overwrites anything")
    if target.is_relative_to(state_dir) or target.is_relative_to(models_folder):
        raise InputError(f"{folder} is inside what is backed up; choose another place")
    target.parent.mkdir(parents=True, exist_ok=True)
    check_writable(target)

    with queries.opened(state_dir) as store, drafted(target) as draft:
        draft.mkdir(mode=0o700)  # private until it takes the state folder's own permissions
        # The store first: calibrations are only ever added, so every one that it names is then there to copy.
        with closing(sqlite3.connect(draft / FILE_NAME)) as copy:
            store.backup(copy)
        shutil.copytree(state_dir, draft, ignore=_NOT_COPIED, dirs_exist_ok=True)
        if models_folder.exists() and models_folder != state_dir / "models":
            shutil.copytree(models_folder, draft / "models", ignore=_NOT_COPIED, dirs_exist_ok=True)
