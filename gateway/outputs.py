"""The files that commands write."""

import gzip
import io
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from firmware_bridge.atomic import drafted
from firmware_bridge.errors import InputError


@contextmanager
def output_file(path: str | Path, inputs: Iterable[str | Path] = ()) -> Iterator[TextIO]:
    """A text file that appears whole or not at all, packed if its name ends in .gz; "-" is standard output."""
    if str(path) == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        yield sys.stdout
        return
    path = Path(path)
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is also an input; write to another file")
    if path.exists() and (path.parent / "white.onnx").exists():
        raise InputError(f"{path} is part of a calibration; write to another file")
    if path.exists() and not path.is_file():  # renaming would replace a device or a pipe
        with path.open("w", encoding="utf-8", newline="") as out:
            yield out
        return
    target = path.resolve()
    check_writable(path)
    opener: Any = partial(gzip.open, compresslevel=3) if path.suffix.lower() == ".gz" else open
    with drafted(target) as draft, opener(draft, "xt", encoding="utf-8", newline="") as out:
        if target.exists():
            shutil.copymode(target, draft)
        yield out


def check_writable(path: Path) -> None:
    """Outputs are drafted beside their place, and an error there would name the draft."""
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: this user may not write in {folder}")
