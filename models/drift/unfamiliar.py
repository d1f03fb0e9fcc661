"""The air has stayed thicker than nearly all that a calibration was trained on, which is when its errors grow.

It holds from when over half of the last day's hourly values lie above the 99th percentile of the training's.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats, Mask
from models.calibration.folder import Calibration
from models.calibration.manifest import PREDICTION
from models.history import History
from models.state import Owner, State, StateKey

PERCENTILE = 99
HOURS = 24
LEAST_HOURS = 12
BEGINS_AT = 0.5
CLEARS_BELOW = 0.25


def unfamiliar(state: State, target: str, predictions: History, calibrations: Sequence[Calibration | None]) -> Mask:
    limits = np.array([[_limit(calibration)] for calibration in calibrations])

    def shares() -> Floats:
        days = sliding_window_view(predictions.recent(HOURS), HOURS, axis=1)
        count = (~np.isnan(days)).sum(axis=2)
        return ratio((days > limits[:, :, None]).sum(axis=2), count * (count >= LEAST_HOURS))

    share = np.nan_to_num(predictions.judged(f"unfamiliar/{target}", shares))
    return state.latch(StateKey(Owner.MONITOR, target, "shifted"), share > BEGINS_AT, share < CLEARS_BELOW)


def _limit(calibration: Calibration | None) -> float:
    percentiles = calibration.manifest.quantiles.get(PREDICTION) if calibration else None
    return percentiles[PERCENTILE] if percentiles else np.inf
