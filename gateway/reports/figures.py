"""One node's figures. They hold no text of the user's, for which the font might lack letters."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from firmware_bridge.block import Floats
from gateway.reports.scores import means_of
from models.evaluation import metrics
from models.evaluation.pairs import OUTPUTS
from models.evaluation.scoring import NodeResult

INK, FAINT = "#1c2430", "#8a94a3"
# Told apart by the colour-blind too.
COLOURS = {"raw": "#d9912a", "white": "#009e73", "black": "#b4589a", "switched": "#0b6bb5"}
_MARKERS = {"raw": "^", "white": "s", "black": "D", "switched": "o"}
_WIDTH = 9.6


def over_time(node: NodeResult, label: str) -> Figure:
    pairs = node.pairs
    drawing = Figure((_WIDTH, 4.6), layout="constrained")
    series, residuals = drawing.subplots(2, sharex=True, height_ratios=(2.2, 1))
    gaps = np.flatnonzero(np.diff(pairs.time) > pairs.period) + 1
    time = np.insert(pairs.time, gaps, pairs.time[gaps - 1]).astype("M8[ms]")
    broken = {name: np.insert(values, gaps, np.nan) for name, values in pairs.series.items()}
    marker = "." if len(gaps) > len(pairs) / 4 else ""  # a line cannot show a value without neighbours
    colour = COLOURS["switched"]
    series.fill_between(time, broken["low"], broken["high"], color=colour, alpha=0.2, lw=0, label="90 % interval")
    shown = ("raw",) * pairs.raw_is_concentration + ("reference", "switched")
    for name in shown:
        series.plot(time, broken[name], marker=marker, color=COLOURS.get(name, INK), lw=0.8, label=name)
    _spare_from_spikes(series, [pairs[name] for name in shown], pairs["reference"].max())
    series.set(title="Time series", ylabel=f"{label}, µg/m³")
    series.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=4)
    error, by_white = pairs["switched"] - pairs["reference"], pairs["by_white"] > 0.5
    for rows, name in ((~by_white, "black"), (by_white, "white")):
        if rows.any():
            tint = COLOURS["white"] if name == "white" else colour
            _dots(residuals, pairs.time[rows].astype("M8[ms]"), error[rows], tint, f"{name} box served", len(pairs))
    _spare_from_spikes(residuals, [error], pairs["reference"].max())
    residuals.axhline(0, color=INK, lw=0.8)
    residuals.set(title="Residuals against time (UTC)", ylabel="switched − reference")
    residuals.legend(loc="lower right", bbox_to_anchor=(1, 0.95), ncols=2, markerscale=2)
    return drawing


def diagnostics(node: NodeResult) -> Figure:
    drawing = Figure((_WIDTH, 7.2), layout="constrained")
    (scatter, reu), (taylor, humidity) = drawing.subplots(2, 2, gridspec_kw={"hspace": 0.08})
    _scatter(scatter, node)
    _uncertainty(reu, node)
    _taylor(taylor, node)
    _humidity(humidity, node)
    return drawing


def _comparable(node: NodeResult, outputs: tuple[str, ...] = ("raw", "switched")) -> list[str]:
    """Those in µg/m³."""
    return [name for name in outputs if math.isfinite(node.scores[name].mae)]


def _dots(axes: Axes, x: Floats, y: Floats, colour: str, label: str, count: int) -> None:
    alpha = float(np.clip(12 / math.sqrt(count), 0.2, 0.9))
    axes.plot(x, y, "o", ms=2.5 if count > 200 else 4, mew=0, alpha=alpha, color=colour, label=label)


def _spare_from_spikes(axes: Axes, shown: Sequence[Floats], reference_peak: float) -> None:
    """One glitch must not flatten everything else, so the axis stops short of it, and says so."""
    values = np.concatenate(shown)
    top = 1.5 * max(float(np.nanpercentile(values, 99.5)), reference_peak, 1)
    if (peak := np.nanmax(values)) > 2 * top:
        axes.set_ylim(min(np.nanmin(values), 0) - 0.03 * top, top)
        note = f"{np.count_nonzero(values > top)} values above the axis, up to {peak:,.0f}"
        axes.text(
            0.99,
            0.99,
            note,
            ha="right",
            va="top",
            size=8,
            color="#b3261e",
            backgroundcolor="white",
            transform=axes.transAxes,
        )


def _absent(axes: Axes, why: str) -> None:
    axes.text(0.5, 0.5, why, ha="center", color=FAINT, transform=axes.transAxes)
    axes.set(xticks=[], yticks=[])


def _scatter(axes: Axes, node: NodeResult) -> None:
    x = node.pairs["reference"]
    ends = np.array([min(x.min(), 0), x.max()])
    for name in _comparable(node):
        slope, intercept = metrics.least_squares(x, node.pairs[name])
        _dots(axes, x, node.pairs[name], COLOURS[name], "", len(x))
        axes.plot(
            ends, intercept + slope * ends, color=COLOURS[name], lw=1.2, label=f"{name}: {slope:.2f} x {intercept:+.1f}"
        )
    _spare_from_spikes(axes, [node.pairs[name] for name in _comparable(node)], x.max())
    axes.plot(ends, ends, "--", color=INK, lw=0.9, label="1:1")
    axes.set(title="Against the reference", xlabel="reference, µg/m³", ylabel="node, µg/m³")
    axes.legend(loc="upper left", borderaxespad=1.6)


def _uncertainty(axes: Axes, node: NodeResult) -> None:
    axes.set_title("Relative expanded uncertainty")
    results = {name: scores.eu[0] for name, scores in node.scores.items() if scores.eu and scores.eu[0].verdict}
    if "switched" not in results:
        return _absent(
            axes, "too few means" if node.scores["switched"].eu else "no EU objective is held for this target"
        )
    objective = results["switched"].objective
    highest = node.pairs.over(objective.period)["reference"].max()
    levels = np.linspace(0, max(1.5 * objective.level, min(highest, 4 * objective.level)), 300)[1:]
    top = max(4 * objective.limit, 1.5 * results["switched"].reu)
    for name, result in results.items():
        width = 2 if name == "switched" else 1
        curve = [result.fit.at(level) for level in levels.tolist()]
        axes.plot(levels, curve, color=COLOURS[name], lw=width, label=name + " (off scale)" * (min(curve) > top))
    if highest < levels[-1]:
        axes.axvspan(highest, levels[-1], color=FAINT, alpha=0.12, lw=0, label="beyond the data")
    axes.axhline(objective.limit, ls="--", color=INK, lw=0.9, label=f"limit, {objective.limit:g} %")
    axes.axvline(objective.level, ls=":", color=INK, lw=0.9)
    axes.set(xlim=(0, levels[-1]), ylim=(0, top), xlabel=f"{means_of(objective.period)}, µg/m³", ylabel="REU, %")
    axes.legend(loc="upper right", ncols=2, frameon=True, edgecolor="none")
    return None


def _taylor(axes: Axes, node: NodeResult) -> None:
    """A point's angle is its correlation, and its radius its standard deviation over the reference's."""
    axes.set_title("Taylor diagram")
    points = {}
    for name in _comparable(node, OUTPUTS):
        x, y = metrics.paired(node.pairs["reference"], node.pairs[name])
        if math.isfinite(r := node.scores[name].r):
            points[name] = y.std() / x.std() * np.array([r, math.sqrt(max(1 - r * r, 0))])
    if not points:
        return _absent(axes, "the values do not vary")
    radius = max(1.5, 1.15 * max(math.hypot(*point) for point in points.values()))
    negative = min(point[0] for point in points.values()) < 0
    _taylor_frame(axes, radius, negative)
    axes.plot(1, 0, "*", ms=11, color=INK, clip_on=False, label="reference")
    for name, point in points.items():
        fill = COLOURS[name] if name == "switched" else "none"
        size = 5 if name == "switched" else 8
        axes.plot(*point, _MARKERS[name], ms=size, mew=1.3, color=COLOURS[name], mfc=fill, clip_on=False, label=name)
    axes.legend(loc="upper left", bbox_to_anchor=(0.92, 1.02), handletextpad=0.1)
    return None


def _taylor_frame(axes: Axes, radius: float, negative: bool) -> None:
    def circle(size: float, angles: Floats, centre: float = 0) -> tuple[Floats, Floats]:
        return centre + size * np.cos(angles), size * np.sin(angles)

    sweep = np.linspace(0, math.pi if negative else math.pi / 2, 200)
    axes.plot(*circle(radius, sweep), color=INK, lw=0.8)
    axes.plot(*circle(1, sweep), "--", color=INK, lw=0.7)
    for r in (-0.9, -0.5, 0, 0.5, 0.8, 0.95) if negative else (0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99):
        x, y = radius * r, radius * math.sqrt(1 - r * r)
        axes.plot([0, x], [0, y], color="#d9dde3", lw=0.7)
        axes.text(1.07 * x, 1.05 * y, f"{r:g}", ha="center", va="center", size=8, color="#566070")
    for error in np.arange(1, 5) * (0.25 if radius < 2 else round(radius) / 4):
        arc = circle(error, np.linspace(0, math.pi, 200), 1)
        axes.plot(*np.where(np.hypot(*arc) <= radius, arc, np.nan), ":", color=FAINT, lw=0.8)
    axes.text(0.8 * radius, 0.82 * radius, "R", ha="center", va="center", color="#566070")
    axes.set(xlim=(-1.1 * radius if negative else 0, 1.1 * radius), ylim=(0, 1.1 * radius), aspect="equal")
    axes.set_xlabel("standard deviation over the reference's")
    axes.grid(False)


def _humidity(axes: Axes, node: NodeResult) -> None:
    axes.set_title("Residuals against humidity")
    if np.isnan(node.pairs["rh_pct"]).all():
        return _absent(axes, "the node reports no humidity")
    for name in _comparable(node):
        humidity, error = metrics.paired(node.pairs["rh_pct"], node.pairs[name] - node.pairs["reference"])
        _dots(axes, humidity, error, COLOURS[name], "", max(len(error), 1))
        groups = np.array_split(np.argsort(humidity), np.clip(len(error) // 10, 1, 10)) if len(error) else []
        medians = ([np.median(values[rows]) for rows in groups] for values in (humidity, error))
        axes.plot(*medians, "o-", ms=5, mec=INK, mew=0.7, color=COLOURS[name], label=f"{name}, median", zorder=3)
    reference = node.pairs["reference"]
    errors = [node.pairs[name] - reference for name in _comparable(node)]
    _spare_from_spikes(axes, errors, reference.max())
    axes.axhline(0, color=INK, lw=0.8)
    axes.set(xlabel="relative humidity at the node, %", ylabel="node − reference, µg/m³")
    axes.legend(loc="upper left", borderaxespad=1.6)
    return None
