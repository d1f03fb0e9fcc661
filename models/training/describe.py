"""What a manifest says of a pair of boxes: where the switch hands over, what they saw, and how they did later."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firmware_bridge.block import Floats, Mask
from firmware_bridge.times import SECOND, Duration, format_time
from models.calibration.manifest import PREDICTION, KeyInput
from models.estimates import INTERVAL_STDS
from models.evaluation import metrics
from models.state import Owner, State, StateKey
from models.switch import hands_over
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
    averaging: Duration

    @property
    def residual_limit(self) -> float:
        """A perfect black box would part from the white one by that one's error. Well beyond it, it has failed."""
        error = np.percentile(np.abs(self.white - self.y), 99)
        return float(max(self.leeway * error, LEAST_LIMIT_SHARE * self.y.mean(), 1.0))

    def scores(self, target: str) -> dict[str, float]:
        # A node that was there only at the start is judged on what its neighbours lent it.
        judged = self.own if self.own.sum() >= LEAST_JUDGED else np.ones(len(self.y), bool)
        y, white, black = self.y[judged], self.white[judged], self.black[judged]
        served = np.where(self._by_white()[judged], white, black).clip(0)
        scores = {
            "mae": metrics.mae(y, served),
            "rmse": metrics.rmse(y, served),
            "bias": metrics.bias(y, served),
            "r": metrics.correlation(y, served),
            "coverage": later_coverage(target, y, served),
            "white_mae": metrics.mae(y, white.clip(0)),
            "black_mae": metrics.mae(y, black.clip(0)),
            "examples": len(y),
        }
        return {name: round(score, 3) for name, score in scores.items() if np.isfinite(score)}

    def _by_white(self) -> Mask:
        residual = (self.black - self.white) / self.residual_limit
        time = np.arange(len(self.y)) * self.averaging
        key = StateKey(Owner.MONITOR, "", "switch")
        by_white: Mask = hands_over(State(["node"]), key, time, residual[None], self.beyond[None])[0]
        return by_white


def later_coverage(target: str, y: Floats, served: Floats) -> float:
    """Coverage of the errors that sized an interval could not fail, so it is sized on the earlier half alone."""
    half = len(y) // 2
    half_width = INTERVAL_STDS * Spread.sized(target, y[:half], served[:half]).at(served[half:])
    return metrics.coverage(y[half:], served[half:] - half_width, served[half:] + half_width) / 100


def seen_range(examples: Examples, margin_share: float) -> tuple[float, float]:
    """Holds the means with a margin, and the noise of single windows, but not the odd spike among them."""
    means = examples.x[examples.key]
    margin = margin_share * np.ptp(means)
    low = min(means.min() - margin, np.percentile(examples.lowest, 2) - margin / 2)
    return float(low), float(max(means.max() + margin, np.percentile(examples.highest, 98) + margin / 2))


def training_facts(examples: Examples, fields: list[str], predicted: Floats, margin_share: float) -> dict[str, Any]:
    """The manifest's entries that come from the training data."""
    quantiles = {name: _percentiles(examples.x[name]) for name in fields}
    return {
        "target": examples.target,
        "key": KeyInput(field=examples.key, seen=seen_range(examples, margin_share), quantiles=quantiles[examples.key]),
        "averaging_s": examples.averaging // SECOND,
        "quantiles": quantiles | {PREDICTION: _percentiles(predicted)},
        "node": examples.node,
        "trained_from": format_time(int(examples.time[0])),
        "trained_until": format_time(int(examples.time[-1]) + examples.averaging),
    }


def _percentiles(values: Floats) -> list[float]:
    return [float(f"{value:.6g}") for value in np.percentile(values[~np.isnan(values)], np.arange(101))]
