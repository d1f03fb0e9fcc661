"""Tables of text, which the terminal and the reports share."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class TextTable:
    """The first `label_columns` hold words, and the rest figures."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    label_columns: int = 1
    anchors: Mapping[str, str] = field(default_factory=dict)  # in a report, where a first cell's text links to

    def grouped(self) -> Iterator[Sequence[str]]:
        """The rows, without a first cell that repeats the one above."""
        above = None
        for first, *rest in self.rows:
            yield ["" if first == above else first, *rest]
            above = first

    def as_text(self) -> str:
        lines = [self.header, *self.grouped()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        texts = [self.caption]
        for line in lines:
            cells = [
                cell.ljust(width) if self.is_label(column) else cell.rjust(width)
                for column, (cell, width) in enumerate(zip(line, widths, strict=True))
            ]
            texts.append(("  " + "  ".join(cells)).rstrip())
        return "\n".join(texts)

    def is_label(self, column: int) -> bool:
        return column < self.label_columns or self.header[column] == "verdict"


def number(value: float, decimals: int = 1, sign: str = "") -> str:
    return f"{value:{sign}z.{decimals}f}" if math.isfinite(value) else "-"


def percent(share: float) -> str:
    """Nearly none is not 0, and nearly all is not 100."""
    if 0 < share < 0.0005:
        return "under 0.1 %"
    return f"{100 * min(share, 0.999) if share < 1 else 100:.1f} %"
