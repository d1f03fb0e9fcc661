"""What all the evaluation's figures share."""

import base64
import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import tzinfo

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font
from numpy.typing import NDArray

from firmware_bridge.block import Floats, Ints
from firmware_bridge.times import Duration
from gateway.reports.page import Html, part

INK = "#1c2430"
FAINT = "#8a94a3"
# Told apart by the colour-blind too.
COLOURS = {"raw": "#d9912a", "white": "#009e73", "black": "#b4589a", "switched": "#0b6bb5"}
NAMES = {"raw": "raw", "white": "white box", "black": "black box", "switched": "corrected"}
WIDE = (9.6, 4.4)  # inches
HALF = (4.8, 3.7)
DOTS_AN_INCH = 140
LONGEST_TITLE = 55  # letters that fit a figure of half the width

_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "figure.constrained_layout.use": True,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
    "date.converter": "concise",
    "text.parse_math": False,
}


@contextmanager
def plot_style() -> Iterator[None]:
    """Draw and embed figures within this, so that all look alike whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _STYLE]):
        yield


def embedded(drawing: Figure, subject: str, title: str, caption: str) -> Html:
    """The subject, such as a node's name, is in the picture too, which may get copied out of the report."""
    if can_draw(subject):
        shortened = subject if len(subject) <= LONGEST_TITLE else f"{subject[: LONGEST_TITLE - 1]}…"
        drawing.suptitle(shortened, x=0.01, ha="left", weight="bold", size=10)
    image = io.BytesIO()
    drawing.savefig(image, format="png", dpi=DOTS_AN_INCH, metadata={"Software": None})
    is_wide = drawing.get_figwidth() > HALF[0]
    drawing.clear()
    return part("image", base64.b64encode(image.getvalue()).decode(), f"{subject}: {title}", caption, is_wide)


def can_draw(text: str) -> bool:
    letters = get_font(findfont(FontProperties())).get_charmap()
    return all(ord(letter) in letters for letter in text)


def dates(time: Ints) -> NDArray[np.datetime64]:
    return time.astype("datetime64[ms]")


def show_local_dates(axes: Axes, zone: tzinfo) -> None:
    """Call it before plotting."""
    axes.xaxis.axis_date(zone)


def with_gaps(time: Ints, period: Duration, values: Floats) -> tuple[NDArray[np.datetime64], Floats]:
    """With a NaN in each gap, so that a line does not bridge it."""
    gaps = np.flatnonzero(np.diff(time) > 1.5 * period) + 1
    return dates(np.insert(time, gaps, time[gaps - 1])), np.insert(values, gaps, np.nan)


def line(axes: Axes, time: Ints, period: Duration, values: Floats, colour: str, label: str) -> None:
    x, y = with_gaps(time, period, values)
    is_patchy = len(x) > 1.25 * len(time)  # a line cannot show a value without neighbours
    axes.plot(x, y, marker="." if is_patchy else "", color=colour, lw=0.8, label=label)


def dots(axes: Axes, x: Floats | NDArray[np.datetime64], y: Floats, colour: str, label: str = "") -> None:
    """The more there are, the smaller and fainter."""
    alpha = float(np.clip(12 / math.sqrt(max(len(y), 1)), 0.2, 0.9))
    axes.plot(x, y, "o", ms=2.5 if len(y) > 200 else 4, mew=0, alpha=alpha, color=colour, label=label)


def spare_from_spikes(axes: Axes, shown: Sequence[Floats], reference_peak: float) -> None:
    """One glitch must not flatten everything else, so the axis stops short of it, and says so."""
    values = np.concatenate(shown)
    top = 1.5 * max(float(np.nanpercentile(values, 99.5)), reference_peak, 1)
    peak = np.nanmax(values)
    if peak <= 2 * top:
        return
    axes.set_ylim(min(np.nanmin(values), 0) - 0.03 * top, top)
    note = f"{np.count_nonzero(values > top)} values above the axis, up to {peak:,.0f}"
    axes.text(0.99, 0.99, note, ha="right", va="top", size=8, color="#b3261e", transform=axes.transAxes)
