"""How long work tells of its progress, without knowing who shows it."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

T = TypeVar("T")

Progress = Callable[[str, float], None]  # takes a task and the share of it that is done; an empty task means none


def unshown(task: str, share: float) -> None:
    """For callers who show nothing."""


def counting(task: str, items: Collection[T], progress: Progress) -> Iterator[T]:
    """Each item, after telling what share of them went before it."""
    for done, item in enumerate(items):
        progress(task, done / len(items))
        yield item
