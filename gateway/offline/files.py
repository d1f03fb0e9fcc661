"""The files that commands take and write, and the options that settle how they are read."""

import argparse
import gzip
import io
import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from firmware_bridge.errors import InputError
from firmware_bridge.tables.options import ReadOptions, Role
from firmware_bridge.times import MINUTE

if TYPE_CHECKING:
    from firmware_bridge.block import Block
    from firmware_bridge.tables.read import Reader

SETTLING: dict[str, dict[str, Any]] = {
    "timezone": {
        "metavar": "ZONE",
        "help": "the zone of the clock that wrote the stamps, such as Europe/Paris or UTC-5; "
        "it replaces any zone that the file states",
    },
    "stamps": {"choices": ("start", "end"), "help": "which end of its interval a stamp marks"},
    "date-order": {"choices": ("dmy", "mdy", "ymd"), "help": "how to read a date such as 01/02/03"},
    "repeated-hour": {
        "choices": ("order", "first", "second", "drop"),
        "help": "what to do with stamps in the hour that comes twice when daylight saving ends",
    },
    "same-stamp": {"choices": ("mean",), "help": "average rows that share a stamp, even where most of them do"},
    "decimal": {"choices": ("point", "comma"), "help": "the decimal mark, for a number such as 1,234"},
    "sheet": {"metavar": "NAME", "help": "the sheet of a workbook"},
    "column": {
        "action": "append",
        "metavar": "HEADER=FIELD[:UNIT][@NODE]",
        "help": "what a column holds, such as 'T=temp_c:F'; FIELD may be time, node or skip (repeatable)",
    },
    "missing": {"action": "append", "type": float, "metavar": "NUMBER", "help": "one more mark for a missing value"},
}


def add_node_arguments(parser: argparse.ArgumentParser, metavar: str = "NODES") -> None:
    parser.add_argument("nodes", nargs="+", type=Path, metavar=metavar, help="CSV, xlsx or JSON files")
    group = parser.add_argument_group(f"reading {metavar}")
    for name, settings in SETTLING.items():
        group.add_argument(f"--{name}", **settings)
    group.add_argument(
        "--name", action="append", help="the node's name, where a file gives none: once, or once for each file"
    )


def add_reference_arguments(parser: argparse.ArgumentParser, required: bool = True) -> None:
    group = parser.add_argument_group("reading the reference")
    group.add_argument(
        "--reference", action="append", type=Path, required=required, metavar="FILE", help="its values (repeatable)"
    )
    group.add_argument("--station", action="append", metavar="NAME", help="the station to take, of several in a file")
    for name, settings in SETTLING.items():
        described: dict[str, Any] = {**settings, "help": f"as --{name}"}
        group.add_argument(f"--reference-{name}", **described)


def node_reader(args: argparse.Namespace, role: Role | None = "node", only: Sequence[str] = ()) -> "Reader":
    from firmware_bridge.tables.read import Reader

    options = _options(args, role, "", names=tuple(args.name or ()), only=tuple(only))
    return Reader(args.nodes, options, _say, show_progress)


def node_blocks(
    args: argparse.Namespace, window: int = MINUTE, role: Role = "node", only: Sequence[str] = ()
) -> Iterator["Block"]:
    """Streamed and sorted by time. The role "corrected" keeps an export's corrected values; `only` picks nodes."""
    from firmware_bridge.tables.capture import is_capture

    if all(map(is_capture, args.nodes)):
        from gateway.offline.captures import play
        from gateway.pipeline import file_settings

        blocks = play(args.nodes, file_settings(args), window)
        return (block.for_nodes(only or block.nodes) for block in blocks)
    return node_reader(args, role, only).blocks(window)


def reference_block(args: argparse.Namespace, window: int = MINUTE) -> "Block":
    """The stations as nodes, and the targets in µg/m³ as fields."""
    from firmware_bridge.block import join
    from firmware_bridge.tables.read import Reader

    options = _options(args, "reference", "reference-", only=tuple(args.station or ()))
    return join(list(Reader(args.reference, options, _say, show_progress).blocks(window)))


def reading_options(args: argparse.Namespace) -> str:
    """Those that were given, as they would be typed."""
    words = []
    for name in (*SETTLING, "name", *(f"reference-{name}" for name in SETTLING), "station"):
        given = getattr(args, name.replace("-", "_"), None)
        words += [
            f"--{name} {shlex.quote(str(v))}" for v in (given if isinstance(given, list) else [given]) if v is not None
        ]
    return " ".join(words)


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
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.part")
    try:
        opener: Any = partial(gzip.open, compresslevel=3) if path.suffix.lower() == ".gz" else open
        with opener(draft, "xt", encoding="utf-8", newline="") as out:
            if target.exists():
                shutil.copymode(target, draft)
            yield out
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: Path) -> None:
    """Outputs are drafted beside their place, and an error there would name the draft."""
    folder = path.resolve().parent
    if not folder.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {path}: this user may not write in {folder}")


def _options(args: argparse.Namespace, role: Role | None, prefix: str, **more: Any) -> ReadOptions:
    given = {name: getattr(args, (prefix + name).replace("-", "_")) for name in SETTLING}
    lists: dict[str, Any] = {"columns": tuple(given.pop("column") or ()), "missing": tuple(given.pop("missing") or ())}
    single = {name.replace("-", "_"): value for name, value in given.items()}
    return ReadOptions(role=role, prefix=f"--{prefix}", **single, **lists, **more)


def _say(line: str) -> None:
    show_progress("", 1)
    print(line, file=sys.stderr)


def show_progress(task: str, share: float) -> None:
    """One line that the next output overwrites; an empty task clears it."""
    if sys.stderr.isatty():
        print(f"\x1b[K{task} {max(share, 0):.0%}" if task else "\x1b[K", end="\r", file=sys.stderr, flush=True)
