"""The files that commands write, and those that they must never replace."""

import gzip
import io
import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from firmware_bridge.atomic import drafted
from firmware_bridge.errors import InputError
from gateway.store.frames import MAGIC
from gateway.store.schema import FILE_NAME, HISTORY
from gateway.terminal import unfiltered

_HEAD_BYTES = 256 * 1024
# By their content, so that they are known under any name, and without the settings.
_PRECIOUS = {
    "a store": re.compile(b"\\A(SQLite format 3\0|" + re.escape(MAGIC) + b")"),
    "a file of settings": re.compile(rb"(?im)^(\xef\xbb\xbf)?[ \t#]*(export[ \t]+)?AQGATE_\w[\w.-]*[ \t]*="),
    "a node log": re.compile(rb'\A\W*\{[^\n]*"event": ?"(place|replace)"'),
    "a journal of calibrations": re.compile(rb'\A\W*\{(?=[^\n]*"action":)[^\n]*"calibration":'),
    "a node archive": re.compile(rb"(?s)\APK\x03\x04.{26}(calibrations/|node\.json|node-log\.jsonl|\w+\.npz)"),
}
# In a state folder or a backup, these are the gateway's own even before they exist.
_OWN_NAMES = re.compile(
    rf"{re.escape(FILE_NAME)}.*|damaged-\d+\.sqlite.*|{HISTORY}|node-log\.jsonl|calibrations|models"
)


@contextmanager
def output_file(path: str | Path, inputs: Iterable[str | Path] = ()) -> Iterator[TextIO]:
    """A text file that appears whole or not at all, packed if its name ends in .gz; "-" is standard output."""
    if str(path) == "-":
        stdout = unfiltered(sys.stdout)
        if isinstance(stdout, io.TextIOWrapper):
            stdout.reconfigure(encoding="utf-8")
        yield sys.stdout if stdout.isatty() else stdout
        return
    path = Path(path)
    if path.exists() and any(Path(source).exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path} is also an input; write to another file")
    check_expendable(path)
    if path.exists() and not path.is_file():  # renaming would replace a device or a pipe
        with path.open("w", encoding="utf-8", newline="") as out:
            yield out
        return
    with replacing(path) as out:
        yield out


@contextmanager
def replacing(path: Path) -> Iterator[TextIO]:
    """For the gateway's own files too."""
    target = path.resolve()
    check_writable(path)
    with drafted(target) as draft, _opened(draft, is_packed=path.suffix.lower() == ".gz") as out:
        if target.exists():
            shutil.copymode(target, draft)
        yield out


def check_expendable(path: Path) -> None:
    """Refuse a place where an output would destroy what cannot be made again."""
    target = path.resolve()
    for place in (target, *target.parents):
        if _OWN_NAMES.fullmatch(place.name) and os.path.exists(place.parent / FILE_NAME):  # noqa: PTH110, which can raise
            raise InputError(f"{path} belongs to the gateway's state in {place.parent}; write to another file")
    if not target.is_file():
        return
    if (target.parent / "white.onnx").exists():
        raise InputError(f"{path} is part of a calibration; write to another file")
    with target.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    for what, pattern in _PRECIOUS.items():
        if pattern.search(head):
            raise InputError(f"{path} is {what}; write to another file")


def check_writable(path: Path) -> None:
    """Outputs are drafted beside their place, and an error there would name the draft."""
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: this user may not write in {folder}")


def _opened(path: Path, is_packed: bool) -> TextIO:
    if is_packed:
        return gzip.open(path, "xt", compresslevel=3, encoding="utf-8", newline="")
    return path.open("x", encoding="utf-8", newline="")
