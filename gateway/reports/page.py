"""One self-contained HTML page of headings, text, tables and figures, fit to print.

Every function escapes the text that it is given; only `Html`, which they return, passes through as it is.
"""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light; }
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff; max-width: 60rem; margin: 2.5rem auto;
  padding: 0 1.2rem; overflow-wrap: break-word; }
h1 { font-size: 1.8rem; line-height: 1.2; margin: 0; }
h1 + p { color: #566070; font-size: 1.05rem; margin-top: .4rem; }
h2 { font-size: 1.25rem; margin: 2.4rem 0 .8rem; padding-bottom: .25rem; border-bottom: 2px solid #1c2430; }
h2, caption { break-after: avoid; }
aside { border-left: 4px solid #b86e00; background: #fdf5e6; padding: .5rem .9rem; margin: .6rem 0; }
.table { overflow-x: auto; margin: 1.2rem 0; }
table { border-collapse: collapse; width: 100%; font-size: .88rem; font-variant-numeric: tabular-nums; }
table.narrow { width: min(100%, 32rem); }
caption { text-align: left; font-weight: 600; padding-bottom: .4rem; }
th, td { padding: .22rem .6rem; text-align: right; vertical-align: top; }
thead th { border-bottom: 1px solid #1c2430; color: #566070; font-weight: 600; vertical-align: bottom; }
tr.first td { border-top: 1px solid #d9dde3; }
.label { text-align: left; }
.PASS { color: #11683a; font-weight: 600; }
.FAIL { color: #b3261e; font-weight: 600; }
dl { display: grid; grid-template-columns: minmax(6rem, 11rem) minmax(0, 1fr); gap: .25rem 1rem; font-size: .92rem; }
dt { color: #566070; }
dd { margin: 0; }
figure { margin: 1.2rem 0; }
figure, tr, aside { break-inside: avoid; }
img { width: 100%; }
figcaption { color: #566070; font-size: .85rem; }
@page { margin: 16mm; }
@media print {
  html { font-size: 12px; }
  body { font-size: 1rem; margin: 0; max-width: none; }
  .table { break-inside: avoid; }
}
"""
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
    """Text that is markup already."""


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
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{_tag('title', title)}<style>{_STYLE}</style></head><body>\n"
        + _joined([_tag("h1", title), paragraph(subtitle), *parts])
        + "\n</body></html>\n"
    )


def heading(text: str) -> Html:
    return _tag("h2", text)


def paragraph(text: str) -> Html:
    return _tag("p", text)


def caution(text: str) -> Html:
    return _tag("aside", text)


def facts(items: Mapping[str, str]) -> Html:
    return _tag("dl", _joined(Html(_tag("dt", name) + _tag("dd", text)) for name, text in items.items()))


def table(grid: TextTable) -> Html:
    """A cell that begins with PASS or FAIL is coloured."""

    def cell(tag: str, column: int, text: str) -> Html:
        outcome = text[:4] if column >= grid.labels and text[:4] in ("PASS", "FAIL") else ""
        return _tag(tag, text, " ".join(filter(None, ["label" * grid.is_label(column), outcome])))

    def row(tag: str, cells: Sequence[str]) -> Html:
        return _tag("tr", Html("".join(cell(tag, *each) for each in enumerate(cells))), "first" * bool(cells[0]))

    body = _tag("tbody", _joined(row("td", cells) for cells in grid.grouped()))
    parts = [_tag("caption", grid.caption), _tag("thead", row("th", grid.header)), body]
    return _tag("div", _tag("table", _joined(parts), "narrow" * (len(grid.header) < 3)), "table")


@contextmanager
def plot_style() -> Iterator[None]:
    """Draw and embed figures within this, so that all look alike whatever the user's matplotlibrc says."""
    import matplotlib.style

    with matplotlib.style.context(["default", _PLOT_STYLE]):
        yield


def figure(drawing: "Figure", caption: str) -> Html:
    image = io.BytesIO()
    drawing.savefig(image, format="png", dpi=150, metadata={"Software": None})
    source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
    picture = Html(f'<img alt="{escape(caption.partition(". ")[0])}" src="{source}">')
    return _tag("figure", _joined([picture, _tag("figcaption", caption)]))


def _tag(name: str, content: str, style: str = "") -> Html:
    opening = f'{name} class="{style}"' if style else name
    return Html(f"<{opening}>{_joined([content])}</{name}>")


def _joined(parts: Iterable[str]) -> Html:
    return Html("\n".join(part if isinstance(part, Html) else escape(part) for part in parts))
