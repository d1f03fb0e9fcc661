"""What reaches a terminal: text as text, whoever wrote it, and the progress of long work."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO, cast

# Control characters but the tab and the newline, and those that turn the direction of the text around.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def as_text(text: str) -> str:
    """Spell out whatever a terminal would obey instead of showing, in a way that keeps JSON valid."""
    return _ACTIVE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def as_line(text: str) -> str:
    """For what a user wrote, which must not pass for a line of ours."""
    return as_text(text).replace("\n", "\\n")


class _TextOnly:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        return self.stream.write(as_text(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def text_only() -> Iterator[None]:
    """All that is printed meanwhile goes through `as_text`: notes, names and errors come from files and nodes."""
    with redirect_stdout(cast(TextIO, _TextOnly(sys.stdout))), redirect_stderr(cast(TextIO, _TextOnly(sys.stderr))):
        yield


def unfiltered(stream: TextIO) -> TextIO:
    return cast(TextIO, getattr(stream, "stream", stream))


def say(line: str) -> None:
    show_progress("", 1)
    print(line, file=sys.stderr)


def show_progress(task: str, share: float) -> None:
    """One line that the next output overwrites; an empty task clears it."""
    if sys.stderr.isatty():
        text = f"{task} {max(share, 0):.0%}" if task else ""
        print(f"\x1b[K{text}", end="\r", file=unfiltered(sys.stderr), flush=True)
