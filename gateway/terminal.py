"""What a command says on standard error while it works."""

import sys


def say(line: str) -> None:
    show_progress("", 1)
    print(line, file=sys.stderr)


def show_progress(task: str, share: float) -> None:
    """One line that the next output overwrites; an empty task clears it."""
    if sys.stderr.isatty():
        text = f"{task} {max(share, 0):.0%}" if task else ""
        print(f"\x1b[K{text}", end="\r", file=sys.stderr, flush=True)
