"""`aqgate backup`: a folder that can serve as AQGATE_STATE_DIR, taken while the daemon runs."""

import argparse
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from firmware_bridge.errors import InputError
from gateway.cli.options import add_env_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where to put it; it must be new or empty")
    add_env_file(parser)


def run(args: argparse.Namespace) -> None:
    from gateway.config.environment import load_settings
    from gateway.outputs import check_writable
    from gateway.store import queries
    from gateway.store.schema import FILE_NAME

    settings, target = load_settings(args.env_file), args.folder.resolve()
    state, models = settings.state_dir.resolve(), settings.models_folder.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{args.folder} is not an empty folder; a backup never overwrites anything")
    if target.is_relative_to(state) or target.is_relative_to(models):
        raise InputError(f"{args.folder} is inside what is backed up; choose another place")
    target.parent.mkdir(parents=True, exist_ok=True)
    check_writable(target)
    with queries.opened(state) as store, tempfile.TemporaryDirectory(prefix=".draft-", dir=target.parent) as scratch:
        (draft := Path(scratch, "backup")).mkdir()
        # The store first: calibrations are only ever added, so every one that it names is then there to copy.
        with closing(sqlite3.connect(draft / FILE_NAME)) as copy:
            store.backup(copy)
        not_copied = shutil.ignore_patterns(f"{FILE_NAME}*", ".draft-*")
        shutil.copytree(state, draft, ignore=not_copied, dirs_exist_ok=True)
        if models.exists() and models != state / "models":
            shutil.copytree(models, draft / "models", ignore=not_copied, dirs_exist_ok=True)
        draft.rename(target)
    print(f"The store and the calibrations are in {args.folder}.")
