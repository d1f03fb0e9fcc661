"""The count of what a read dropped, so that nothing goes in silence."""

from collections import Counter
from collections.abc import Sequence


class Losses:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, what: str, count: int, example: str = "") -> None:
        if count:
            self._counts[what] += count
            self._examples.setdefault(what, f" (such as {example})" if example else "")

    def describe(self) -> list[str]:
        return [f"{what}: {count:,}{self._examples[what]}" for what, count in self._counts.items()]


def listing(names: Sequence[str], most: int = 8, longest: int = 60) -> str:
    """A file's or a node's text is shown without control characters, which a terminal would obey."""
    shown = ["".join(filter(str.isprintable, name))[:longest] for name in names[:most]]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(shown) + rest
