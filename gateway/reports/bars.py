"""Bar charts as inline SVG, which needs no extra, stays sharp in print and stays legible on a phone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from firmware_bridge.block import Floats, Mask
from gateway.reports.page import Html, part

GRID_LINES = 4
BAR_SHARE = 0.8  # of the room that each bar has
USUAL_PERCENTILE = 95
MOST_BARS_WITH_GAPS = 120  # more would shimmer


@dataclass(frozen=True)
class BarChart:
    title: str
    caption: str
    values: Floats  # NaN leaves a gap
    labels: Mapping[int, str]  # by bar
    interval: tuple[Floats, Floats] | None = None
    limits: Mapping[str, float] = field(default_factory=dict)  # bars above the lowest stand out
    height: int = 150  # in pixels
    grid_lines: int = GRID_LINES

    def as_html(self) -> Html:
        return part("bar_chart", self)

    @property
    def bars_cut_off(self) -> int:
        return int(np.count_nonzero(self.values > self._top))

    def value_ticks(self) -> list[tuple[str, float]]:
        levels = np.linspace(0, self._top, self.grid_lines + 1).tolist()
        return [(f"{level:g}", self._y(level)) for level in levels]

    def place_ticks(self) -> list[tuple[str, float]]:
        return [(text, round(100 * (bar + 0.5) / len(self.values), 2)) for bar, text in self.labels.items()]

    def limit_lines(self) -> list[tuple[str, float]]:
        return [(f"{name} ({level:g})", self._y(level)) for name, level in self.limits.items() if level <= self._top]

    def outlines(self) -> dict[str, str]:
        """SVG paths by their class, from the back to the front. A bar is 1 wide, and the plot 100 high."""
        is_present = ~np.isnan(self.values)
        is_above = self.values.round(1) > min(self.limits.values(), default=math.inf)
        zeros = np.zeros(len(self.values))
        outlines = {
            "bar": self._boxes(zeros, self.values, is_present & ~is_above, BAR_SHARE),
            "bar above": self._boxes(zeros, self.values, is_above, BAR_SHARE),
        }
        if self.interval:
            outlines["interval"] = self._boxes(*self.interval, is_present, min(BAR_SHARE, len(self.values) / 400))
        return outlines

    @cached_property
    def _top(self) -> float:
        """A round number. The lowest limit is always on the chart, and a few great peaks do not flatten the rest."""
        tops = self.interval[1] if self.interval else self.values
        highest = float(np.fmax.reduce(tops, initial=1.0))
        if self.limits:
            usual = max(float(np.nanpercentile(tops, USUAL_PERCENTILE)), *self.limits.values())
            highest = max(min(highest, 2 * usual), min(self.limits.values()))
        decade = 10 ** math.floor(math.log10(highest / self.grid_lines))
        steps = (factor * decade for factor in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10))
        return float(next(step * self.grid_lines for step in steps if step * self.grid_lines >= highest))

    def _y(self, value: float) -> float:
        return round(100 * max(1 - value / self._top, 0), 1)

    def _boxes(self, bottoms: Floats, tops: Floats, shown: Mask, width: float) -> str:
        if len(self.values) > MOST_BARS_WITH_GAPS and width == BAR_SHARE:
            width = 1
        boxes = []
        for bar in np.flatnonzero(shown).tolist():
            left = bar + (1 - width) / 2
            bottom = self._y(bottoms[bar])
            boxes.append(f"M{left:g} {bottom:g}V{self._y(tops[bar]):g}h{width:g}V{bottom:g}z")
        return "".join(boxes)
