"""The two-sample Kolmogorov-Smirnov monitor of the concept-drift paper, online.

It compares the last week's hourly means with the training data's percentiles. Seasons alone pass its threshold in most
weeks, so it means `watch` and never an alarm.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats
from models.calibration.folder import Calibration
from models.history import History

THRESHOLD, CLEARS_BELOW = 0.3, 0.25
WEEK_HOURS, LEAST_HOURS = 168, 72


def distances(
    target: str, histories: dict[str, History], calibrations: Sequence[Calibration | None]
) -> dict[str, Floats]:
    """For each field and the prediction: [node, window], NaN where a node's calibration has no percentiles for it."""
    names = {name for calibration in calibrations if calibration for name in calibration.manifest.quantiles}
    return {
        name: history.judged(f"shift/{target}", partial(_of_nodes, history, name, calibrations))
        for name, history in histories.items()
        if name in names
    }


def weekly_distance(hourly: Floats, percentiles: Sequence[float]) -> Floats:
    """The largest gap between the two distribution functions, for each run of a week in `hourly`."""
    steps = np.asarray(percentiles, np.float32)
    present = ~np.isnan(hourly)
    count = sliding_window_view(present, WEEK_HOURS).sum(axis=1, keepdims=True)
    rank = ratio(np.arange(WEEK_HOURS + 1.0), count)

    def trained_share(side: str) -> Floats:  # both sides, because a pinned signal ties with many percentiles
        below = np.searchsorted(steps, hourly, "left" if side == "left" else "right")
        share = np.where(present, np.clip((below - 0.5) / (len(steps) - 1), 0, 1), np.nan)
        return np.sort(sliding_window_view(share, WEEK_HOURS), axis=1)

    gaps = np.fmax(rank[:, 1:] - trained_share("right"), trained_share("left") - rank[:, :-1])
    return np.where(count[:, 0] >= LEAST_HOURS, np.fmax.reduce(gaps, axis=1), np.nan)


def _of_nodes(history: History, name: str, calibrations: Sequence[Calibration | None]) -> Floats:
    result = np.full((len(calibrations), history.closed), np.nan)
    for row, (hourly, calibration) in enumerate(zip(history.recent(WEEK_HOURS), calibrations, strict=True)):
        if calibration and name in calibration.manifest.quantiles:
            result[row] = weekly_distance(hourly, calibration.manifest.quantiles[name])
    return result
