"""The two-sample Kolmogorov-Smirnov distance, as in "Concept Drift Mitigation in Low-Cost Air Quality Monitoring
Networks": D = max |F(x) − G(x)|, with F the distribution of the last week's hourly means and G that of the
training data.

Seasons alone pass the paper's threshold in most weeks, so it only triggers the paper's own refits.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats
from models.calibration.folder import Calibration
from models.calibration.manifest import PREDICTION
from models.history import History

WEEK_HOURS = 168
LEAST_HOURS = 72


def largest_distance(
    target: str, histories: Mapping[str, History], calibrations: Sequence[Calibration | None]
) -> Floats:
    """[node], as of the last window: the larger of the temperature's and the prediction's; 0 where there is neither."""
    largest = np.zeros(len(calibrations))
    for name in histories.keys() & {"temp_c", PREDICTION}:
        history = histories[name]
        distances = history.judged(f"shift/{target}", partial(_of_nodes, history, name, calibrations))
        largest = np.fmax(largest, distances[:, -1])
    return largest


def weekly_distance(hourly: Floats, percentiles: Sequence[float]) -> Floats:
    """D for each run of a week in `hourly`."""
    steps = np.asarray(percentiles, np.float32)
    present = ~np.isnan(hourly)
    count = sliding_window_view(present, WEEK_HOURS).sum(axis=1, keepdims=True)
    week_share = ratio(np.arange(WEEK_HOURS + 1.0), count)

    def trained_share(side: Literal["left", "right"]) -> Floats:
        below = np.searchsorted(steps, hourly, side)
        share = np.where(present, np.clip((below - 0.5) / (len(steps) - 1), 0, 1), np.nan)
        return np.sort(sliding_window_view(share, WEEK_HOURS), axis=1)

    # Both sides count, because a pinned signal ties with many percentiles.
    gaps = np.fmax(week_share[:, 1:] - trained_share("right"), trained_share("left") - week_share[:, :-1])
    return np.where(count[:, 0] >= LEAST_HOURS, np.fmax.reduce(gaps, axis=1), np.nan)


def _of_nodes(history: History, name: str, calibrations: Sequence[Calibration | None]) -> Floats:
    result = np.full((len(calibrations), history.closed), np.nan)
    for row, (hourly, calibration) in enumerate(zip(history.recent(WEEK_HOURS), calibrations, strict=True)):
        if calibration and name in calibration.manifest.quantiles:
            result[row] = weekly_distance(hourly, calibration.manifest.quantiles[name])
    return result
