"""What a manifest says of a pair of boxes: where the switch hands over, what they saw, and how they did later."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firmware_bridge.block import Floats, Mask
from firmware_bridge.times import SECOND, format_time
from models.calibration.manifest import PREDICTION, KeyInput
from models.estimates import INTERVAL_STDS
from models.evaluation import metrics
from models.training.data.table import Examples
from models.training.spread import Spread

LEAST_LIMIT_SHARE = 0.2  # of the mean concentration
LEAST_JUDGED = 12


@dataclass(frozen=True)
class HeldOut:
    """Predictions for examples later than all that the boxes had been fitted on."""

    y: Floats
    white: Floats
    black: Floats
    own: Mask  # not borrowed
    beyond: Mask  # where the key had left what those boxes had seen
    leeway: float

    @property
    def residual_limit(self) -> float:
        """A perfect black box would part from the white one by that one's error. Well beyond it, it has failed."""
        error = np.percentile(np.abs(self.white - self.y), 99)
        return float(max(self.leeway * error, LEAST_LIMIT_SHARE * self.y.mean(), 1.0))

    def scores(self, target: str) -> dict[str, float]:
        # A node that was there only at the start is judged on what its neighbours lent it.
        judged = self.own if self.own.sum() >= LEAST_JUDGED else np.ones(len(self.y), bool)
        y, white, black = self.y[judged], self.white[judged], self.black[judged]
        served = np.where(self.beyond[judged] | (np.abs(black - white) > self.residual_limit), white, black).clip(0)
        # Coverage of the errors that sized an interval could not fail, so size it on the earlier half alone.
        half = len(y) // 2
        reach = INTERVAL_STDS * Spread.sized(target, y[:half], served[:half]).at(served[half:])
        scores = {
            "mae": metrics.mae(y, served),
            "rmse": metrics.rmse(y, served),
            "bias": metrics.bias(y, served),
            "r": metrics.correlation(y, served),
            "coverage": metrics.coverage(y[half:], served[half:] - reach, served[half:] + reach) / 100,
            "white_mae": metrics.mae(y, white.clip(0)),
            "black_mae": metrics.mae(y, black.clip(0)),
            "examples": len(y),
        }
        return {name: round(score, 3) for name, score in scores.items() if np.isfinite(score)}


def seen_range(table: Examples, reach: float) -> tuple[float, float]:
    """Holds the means with a margin, and the noise of single windows, but not the odd spike among them."""
    means = table.x[table.key]
    margin = reach * np.ptp(means)
    low = min(means.min() - margin, np.percentile(table.lowest, 2) - margin / 2)
    return float(low), float(max(means.max() + margin, np.percentile(table.highest, 98) + margin / 2))


def training_facts(table: Examples, fields: list[str], predicted: Floats, reach: float) -> dict[str, Any]:
    """The manifest's entries that come from the training data."""
    quantiles = {name: _percentiles(table.x[name]) for name in fields}
    return {
        "target": table.target,
        "key": KeyInput(field=table.key, seen=seen_range(table, reach), quantiles=quantiles[table.key]),
        "averaging_s": table.averaging // SECOND,
        "quantiles": quantiles | {PREDICTION: _percentiles(predicted)},
        "node": table.node,
        "trained_from": format_time(int(table.time[0])),
        "trained_until": format_time(int(table.time[-1]) + table.averaging),
    }


def _percentiles(values: Floats) -> list[float]:
    return [float(f"{value:.6g}") for value in np.percentile(values[~np.isnan(values)], np.arange(101))]
