"""The evaluation's figures. Each function gives its figure as a part of the page, or nothing if it cannot be drawn."""

import math
from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from firmware_bridge.block import Floats
from gateway.offline.colocation_length import ByLength
from gateway.reports.evaluation import plotting
from gateway.reports.evaluation.plotting import COLOURS, FAINT, HALF, INK, NAMES, WIDE, embedded
from gateway.reports.evaluation.uses import means_of
from gateway.reports.page import Html
from models.evaluation import metrics
from models.evaluation.agreement import SideBySide
from models.evaluation.pairs import OUTPUTS, Pairs
from models.evaluation.scoring import NodeResult

MARKERS = {"raw": "^", "white": "s", "black": "D", "switched": "o"}
HUMIDITY_GROUPS = 10
MOST_NAMED_LINES = 10  # as many as there are colours


def over_time(node: NodeResult, label: str) -> Html:
    pairs = node.pairs
    drawing = Figure(WIDE)
    series, errors = drawing.subplots(2, sharex=True, height_ratios=(2.2, 1))
    plotting.show_local_dates(series, pairs.zone)
    time, low = plotting.with_gaps(pairs.time, pairs.period, pairs["low"])
    _, high = plotting.with_gaps(pairs.time, pairs.period, pairs["high"])
    series.fill_between(time, low, high, color=COLOURS["switched"], alpha=0.2, lw=0, label="90 % interval")
    shown = ["raw", "reference", "switched"] if pairs.raw_is_concentration else ["reference", "switched"]
    for name in shown:
        plotting.line(series, pairs.time, pairs.period, pairs[name], COLOURS.get(name, INK), NAMES.get(name, name))
    plotting.spare_from_spikes(series, [pairs[name] for name in shown], pairs["reference"].max())
    _mark_faults(series, pairs)
    series.set_ylabel(f"{label}, µg/m³")
    series.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=5)

    error = pairs["switched"] - pairs["reference"]
    by_white = pairs["by_white"] > 0.5
    time = plotting.dates(pairs.time)
    plotting.dots(errors, time[~by_white], error[~by_white], COLOURS["switched"])
    if by_white.any():
        plotting.dots(errors, time[by_white], error[by_white], COLOURS["white"], "the fallback formula served")
        errors.legend(loc="lower right", bbox_to_anchor=(1, 0.95), markerscale=2)
    plotting.spare_from_spikes(errors, [error], pairs["reference"].max())
    errors.axhline(0, color=INK, lw=0.8)
    errors.set_ylabel("node − reference")
    caption = f"As {means_of(pairs.period)}, with the corrected value's error below. Gaps are not bridged."
    return embedded(drawing, node.name, f"{label} over time", caption)


def _mark_faults(axes: Axes, pairs: Pairs) -> None:
    is_faulty = np.any(list(pairs.flags.values()), axis=0)
    if is_faulty.any():
        time = plotting.dates(pairs.time[is_faulty])
        at_the_foot = axes.get_xaxis_transform()
        axes.plot(time, np.full(len(time), 0.02), "s", ms=3, color="#b3261e", transform=at_the_foot, label="fault")


def diagnostics(node: NodeResult) -> Iterator[Html]:
    yield _scatter(node)
    yield from _uncertainty(node)
    yield from _taylor(node)
    yield from _humidity(node)


def _in_ugm3(node: NodeResult, outputs: tuple[str, ...] = ("raw", "switched")) -> list[str]:
    return [name for name in outputs if math.isfinite(node.scores[name].mae)]


def _half() -> tuple[Figure, Axes]:
    drawing = Figure(HALF)
    return drawing, drawing.subplots()


def _scatter(node: NodeResult) -> Html:
    drawing, axes = _half()
    reference = node.pairs["reference"]
    ends = np.array([min(reference.min(), 0), reference.max()])
    for name in _in_ugm3(node):
        slope, intercept = metrics.least_squares(reference, node.pairs[name])
        plotting.dots(axes, reference, node.pairs[name], COLOURS[name])
        formula = f"{NAMES[name]}: {slope:.2f} x {intercept:+.1f}"
        axes.plot(ends, intercept + slope * ends, color=COLOURS[name], lw=1.2, label=formula)
    plotting.spare_from_spikes(axes, [node.pairs[name] for name in _in_ugm3(node)], reference.max())
    axes.plot(ends, ends, "--", color=INK, lw=0.9, label="1:1")
    axes.set(xlabel="reference, µg/m³", ylabel="node, µg/m³")
    axes.legend(loc="upper left", borderaxespad=1.6)
    return embedded(drawing, node.name, "against the reference", "A perfect node would lie on the dashed line.")


def _uncertainty(node: NodeResult) -> Iterator[Html]:
    results = {name: node.scores[name].eu[0] for name in _in_ugm3(node) if node.scores[name].eu}
    results = {name: result for name, result in results.items() if result.verdict and math.isfinite(result.reu)}
    if "switched" not in results:
        return
    drawing, axes = _half()
    objective = results["switched"].objective
    highest = float(np.nanmax(node.pairs.over(objective.period)["reference"]))
    levels = np.linspace(0, np.clip(highest, 1.5 * objective.level, 4 * objective.level), 300)[1:]
    top = max(4 * objective.limit, 1.5 * results["switched"].reu)
    for name, result in results.items():
        curve = [result.fit.at(level) for level in levels.tolist()]
        remark = " (off scale)" if min(curve) > top else ""
        axes.plot(levels, curve, color=COLOURS[name], lw=1.6, label=NAMES[name] + remark)
    if highest < levels[-1]:
        axes.axvspan(highest, levels[-1], color=FAINT, alpha=0.12, lw=0, label="beyond the data")
    axes.axhline(objective.limit, ls="--", color=INK, lw=0.9, label=f"limit, {objective.limit:g} %")
    axes.axvline(objective.level, ls=":", color=INK, lw=0.9)
    axes.set(xlim=(0, levels[-1]), ylim=(0, top), xlabel=f"{means_of(objective.period)}, µg/m³", ylabel="REU, %")
    axes.legend(loc="upper right", ncols=2, frameon=True, edgecolor="none")
    caption = f"For EU {objective.directive} it must be under the dashed line where it crosses the dotted one."
    yield embedded(drawing, node.name, "relative expanded uncertainty", caption)


def _taylor(node: NodeResult) -> Iterator[Html]:
    """A point's angle is its correlation, and its radius its standard deviation over the reference's."""
    points = {}
    for name in _in_ugm3(node, OUTPUTS):
        reference, values = metrics.paired(node.pairs["reference"], node.pairs[name])
        r = node.scores[name].r
        if math.isfinite(r):
            points[name] = values.std() / reference.std() * np.array([r, math.sqrt(max(1 - r * r, 0))])
    if not points:
        return
    drawing, axes = _half()
    radius = max(1.5, 1.15 * max(math.hypot(*point) for point in points.values()))
    _taylor_frame(axes, radius, has_negative=any(x < 0 for x, _ in points.values()))
    axes.plot(1, 0, "*", ms=11, color=INK, clip_on=False, label="reference")
    for name, (x, y) in points.items():
        is_filled = name == "switched"
        axes.plot(
            x,
            y,
            MARKERS[name],
            ms=5 if is_filled else 8,
            mew=1.3,
            color=COLOURS[name],
            mfc=COLOURS[name] if is_filled else "none",
            clip_on=False,
            label=NAMES[name],
        )
    axes.legend(loc="upper left", bbox_to_anchor=(0.92, 1.02), handletextpad=0.1)
    caption = "Nearer the star is better. Dotted arcs join points of equal centred RMSE."
    yield embedded(drawing, node.name, "Taylor diagram", caption)


def _taylor_frame(axes: Axes, radius: float, has_negative: bool) -> None:
    def circle(size: float, angles: Floats, centre: float = 0) -> tuple[Floats, Floats]:
        return centre + size * np.cos(angles), size * np.sin(angles)

    sweep = np.linspace(0, math.pi if has_negative else math.pi / 2, 200)
    axes.plot(*circle(radius, sweep), color=INK, lw=0.8)
    axes.plot(*circle(1, sweep), "--", color=INK, lw=0.7)
    correlations = (-0.9, -0.5, 0, 0.5, 0.8, 0.95) if has_negative else (0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99)
    for r in correlations:
        x = radius * r
        y = radius * math.sqrt(1 - r * r)
        axes.plot([0, x], [0, y], color="#d9dde3", lw=0.7)
        axes.text(1.07 * x, 1.05 * y, f"{r:g}", ha="center", va="center", size=8, color="#566070")
    error_step = 0.25 if radius < 2 else round(radius) / 4
    for error in error_step * np.arange(1, 5):
        x_values, y_values = circle(error, np.linspace(0, math.pi, 200), centre=1)
        is_inside = np.hypot(x_values, y_values) <= radius
        axes.plot(np.where(is_inside, x_values, np.nan), y_values, ":", color=FAINT, lw=0.8)
    axes.text(0.8 * radius, 0.82 * radius, "R", ha="center", va="center", color="#566070")
    axes.set(xlim=(-1.1 * radius if has_negative else 0, 1.1 * radius), ylim=(0, 1.1 * radius), aspect="equal")
    axes.set_xlabel("standard deviation over the reference's")
    axes.grid(False)


def _humidity(node: NodeResult) -> Iterator[Html]:
    pairs = node.pairs.having("rh_pct")
    if not len(pairs):
        return
    drawing, axes = _half()
    errors = {name: pairs[name] - pairs["reference"] for name in _in_ugm3(node)}
    for name, all_errors in errors.items():
        humidity, error = metrics.paired(pairs["rh_pct"], all_errors)
        if not len(error):
            continue
        plotting.dots(axes, humidity, error, COLOURS[name])
        groups = np.array_split(np.argsort(humidity), np.clip(len(error) // 10, 1, HUMIDITY_GROUPS))
        x = [np.median(humidity[rows]) for rows in groups]
        y = [np.median(error[rows]) for rows in groups]
        axes.plot(x, y, "o-", ms=5, mec=INK, mew=0.7, color=COLOURS[name], label=f"{NAMES[name]}, median", zorder=3)
    plotting.spare_from_spikes(axes, list(errors.values()), pairs["reference"].max())
    axes.axhline(0, color=INK, lw=0.8)
    axes.set(xlabel="relative humidity at the node, %", ylabel="node − reference, µg/m³")
    axes.legend(loc="upper left", borderaxespad=1.6)
    yield embedded(drawing, node.name, "error against humidity", "A line that slopes shows humidity left uncorrected.")


def error_by_length(found: ByLength, label: str) -> Html:
    drawing = Figure((WIDE[0], 3.4))
    axes = drawing.subplots()
    for node, by_days in found.mae.items():
        errors = [by_days.get(days, np.nan) for days in found.days]
        axes.plot(errors, "o-", ms=4, lw=1, label=node if plotting.can_draw(node) else "?")
    axes.set_xticks(range(len(found.days)), [str(days or "none") for days in found.days])
    axes.set(xlabel="days of co-location", ylabel="MAE, µg/m³", ylim=(0, None))
    if len(found.mae) <= MOST_NAMED_LINES:
        names = [str(each.get_label())[:24] for each in axes.lines]
        axes.legend(axes.lines, names, loc="upper left", bbox_to_anchor=(1, 1))
    caption = "Where the lines level off, a longer co-location gains little."
    return embedded(drawing, label, "error against the length of the co-location", caption)


def against_the_median(found: SideBySide, pairs: Pairs, label: str) -> Html:
    drawing = Figure((WIDE[0], 2.8))
    axes = drawing.subplots()
    plotting.show_local_dates(axes, pairs.zone)
    plotting.line(axes, found.time, pairs.period, found.median, INK, "median of all")
    plotting.line(axes, pairs.time, pairs.period, pairs[found.output], COLOURS[found.output], "this node")
    plotting.spare_from_spikes(axes, [found.median, pairs[found.output]], float(np.nanmax(found.median)))
    _mark_faults(axes, pairs)
    axes.set_ylabel(f"{label}, µg/m³")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3)
    return embedded(drawing, pairs.node, f"{label} beside the median", f"As {means_of(pairs.period)}.")
