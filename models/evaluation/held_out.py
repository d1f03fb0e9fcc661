"""Which of a node's means its calibrations were fitted on, and which are a fair test."""

import numpy as np

from firmware_bridge.block import Mask
from models.evaluation.pairs import Pairs

HELD_OUT = "held-out"
TRAINING = "training"
BOTH = "training and held-out"
FEWEST_HELD_OUT = 12  # a few stray hours at the ends of the training period are no test


def in_training(pairs: Pairs) -> Mask:
    """The periods that `train --exclude` left out are not."""
    starts = pairs.time
    ends = pairs.time + pairs.period
    trained = np.zeros(len(pairs), bool)
    for calibration in pairs.calibrations:
        period = calibration.manifest.trained_period
        if not period:
            continue
        seen = (ends > period.start) & (starts < period.end)
        for excluded in calibration.manifest.excluded_periods:
            seen &= (starts < excluded.start) | (ends > excluded.end)
        trained |= seen
    return trained


def chosen(pairs: Pairs, on: str | None) -> Pairs:
    """`on` is HELD_OUT, TRAINING or "all". Without it, a node that has no held-out time is scored on the rest."""
    trained = in_training(pairs)
    held_out = ~trained
    if trained.any() and trained.argmax() < FEWEST_HELD_OUT:
        held_out[: trained.argmax()] = False
    if on is None:
        answered = np.count_nonzero(held_out & ~np.isnan(pairs["switched"]))
        on = TRAINING if answered < min(FEWEST_HELD_OUT, trained.sum()) else HELD_OUT
    if on == TRAINING:
        return pairs.where(trained)
    return pairs.where(held_out) if on == HELD_OUT else pairs


def kind_of_time(pairs: Pairs) -> str:
    trained = in_training(pairs)
    if trained.all():
        return TRAINING
    return BOTH if trained.any() else HELD_OUT
