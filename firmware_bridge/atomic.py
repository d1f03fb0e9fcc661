"""The one writer of outputs that must appear whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

DRAFT_PREFIX = ".draft-"


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Make a file or a folder at the path that this gives. It is then synced, and takes the place of `path`.

    If anything goes wrong the draft is removed, and `path` stays as it was. A folder replaces only an empty one.
    """
    draft = path.with_name(f"{DRAFT_PREFIX}{os.urandom(4).hex()}-{path.name[-100:]}")
    try:
        yield draft
        for part in [*(draft.rglob("*") if draft.is_dir() else ()), draft]:
            _sync(part)
        draft.replace(path)
        _sync(path.parent)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
        else:
            draft.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
