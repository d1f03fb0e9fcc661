"""The parts of a report: headings, text, tables and figures. Their markup is in templates/, which escapes all text."""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gateway.reports.rendering import render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOT_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "date.converter": "concise",
    "text.parse_math": False,
}


class Html(str):
    """Text that a template has made, and that another one takes as it is."""

    def __html__(self) -> str:
        return self


@dataclass(frozen=True)
class TextTable:
    """A table of text. The first `labels` columns are names, and the rest figures."""

    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1

    def grouped(self) -> Iterator[Sequence[str]]:
        """The rows, without a first cell that repeats the one above."""
        for index, row in enumerate(self.rows):
            yield ["", *row[1:]] if index and row[0] == self.rows[index - 1][0] else row

    def as_text(self) -> str:
        lines = [self.header, *self.grouped()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        sides = [str.ljust if self.is_label(column) else str.rjust for column in range(len(widths))]
        padded = ([side(cell, width) for side, cell, width in zip(sides, line, widths, strict=True)] for line in lines)
        return "\n".join([self.caption, *("  " + "  ".join(cells).rstrip() for cells in padded)])

    def is_label(self, column: int) -> bool:
        return column < self.labels or self.header[column] == "verdict"


def page(title: str, subtitle: str, parts: Iterable[Html]) -> str:
    """One self-contained page, fit to print."""
    return render("report.html", title=title, subtitle=subtitle, parts=parts)


def heading(text: str) -> Html:
    return Html(render("parts/heading.html", text=text))


def paragraph(text: str) -> Html:
    return Html(render("parts/paragraph.html", text=text))


def caution(text: str) -> Html:
    return Html(render("parts/caution.html", text=text))


def facts(items: Mapping[str, str]) -> Html:
    return Html(render("parts/facts.html", facts=items))


def table(grid: TextTable) -> Html:
    return Html(render("parts/table.html", table=grid))


@contextmanager
def plot_style() -> Iterator[None]:
    """Draw and embed figures within this, so that all look alike whatever the user's matplotlibrc says."""
    import matplotlib.style

    with matplotlib.style.context(["default", _PLOT_STYLE]):
        yield


def figure(drawing: "Figure", caption: str) -> Html:
    image = io.BytesIO()
    drawing.savefig(image, format="png", dpi=150, metadata={"Software": None})
    png = base64.b64encode(image.getvalue()).decode()
    return Html(render("parts/figure.html", png=png, caption=caption))
