"""How long work tells of its progress, without knowing who shows it."""

from collections.abc import Callable

Progress = Callable[[str, float], None]  # takes a task and the share of it that is done; an empty task means none


def unshown(task: str, share: float) -> None:
    """For callers who show nothing."""
