"""Algorithm 1 of Zaidan et al. (2023), as served: which box answers, and when the pair has drifted.

The black box serves until the recent mean residual between the two passes T1, or the key input leaves what it has seen.
Drift is declared if, besides, the share P of outliers passes T2. The paper's residual is signed and its P grows with
uptime; here the magnitude counts, because a black box fails in smoke by reading low, and P is over a trailing window.

Serving, a challenger's trial and the held-out scores of training all come here.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Block, Floats, Ints, Mask
from firmware_bridge.times import HOUR, MINUTE
from models.calibration.folder import BoxOutputs, Calibration
from models.estimates import INTERVAL_STDS
from models.history import FINE_BIN, History
from models.inference import Answers
from models.state import State, StateKey

RESIDUAL_BINS = HOUR // FINE_BIN
SUDDEN = 3.0  # a single residual of this many T1 does not wait for the mean
# The way back is harder than the way out, so that the switch cannot chatter.
CALM_SHARE = 0.8  # of T1
CALM_FOR = 15 * MINUTE
SHARE_SPAN = 2 * HOUR
COARSE_SHARE_SPAN = 6 * HOUR  # hourly rows need longer for a share to mean anything
LEAST_EVIDENCE = 10 * MINUTE  # just after a start, one outlier would be a share of 100 %


@dataclass(frozen=True)
class SwitchRules:
    residual_limit: float | None = None  # T1 in µg/m³; None takes each calibration's own
    outlier_share: float = 0.25  # T2
    quantile: float = 0.99  # q


class Switched(NamedTuple):
    """[node, window]"""

    value: Floats
    half_width: Floats  # of the 90 % interval
    black: Floats  # as it is published
    by_white: Mask
    tripped: Mask  # the black box has been found out of its depth
    drifted: Mask


class _Limits(NamedTuple):
    residual: Floats
    seen_low: Floats
    seen_high: Floats
    usual_low: Floats
    usual_high: Floats


def switch(state: State, key: StateKey, block: Block, answers: Answers, rules: SwitchRules) -> Switched:
    boxes = answers.boxes
    rows = [*(_limits(calibration, rules) for calibration in answers.calibrations), (np.nan,) * len(_Limits._fields)]
    limits = _Limits(*np.array(rows).T[:, answers.served])
    beyond = (answers.key < limits.seen_low) | (answers.key > limits.seen_high)
    tripped = hands_over(state, key, block.time, (boxes.black - boxes.white) / limits.residual, beyond)

    is_outlier = (answers.key_mean < limits.usual_low) | (answers.key_mean > limits.usual_high)
    share = _outlier_share(state, key, block, np.where(answers.answered, is_outlier, np.nan))
    was_tripped = state.hold(key.part("was_tripped"), answers.answered, tripped).before == 1
    has_lasted = state.since(key.part("handed_over"), tripped & ~was_tripped, block.time) >= LEAST_EVIDENCE
    drifted = state.latch(
        key.part("drifted"),
        answers.answered & tripped & has_lasted & (share > rules.outlier_share),
        answers.answered & (~tripped | (share < rules.outlier_share / 2)),
    )

    black = _held_black(state, key, answers, tripped)
    is_held = ~np.isnan(black)
    has_black_box = np.array([*(calibration.has_black_box for calibration in answers.calibrations), True])
    by_white = (tripped & ~is_held) | np.isnan(boxes.black) | ~has_black_box[answers.served]
    boxes = boxes._replace(black=np.where(is_held, black, boxes.black))
    value, half_width = _served(boxes, by_white)
    return Switched(value, half_width, boxes.black, by_white, tripped, drifted)


def hands_over(state: State, key: StateKey, time: Ints, residual: Floats, beyond: Mask) -> Mask:
    """Where the white box has taken over. `residual` is black less white in units of T1, NaN without an answer."""
    answered = beyond | ~np.isnan(residual)
    # Beyond its range the black box is known to be off, and that must not linger in the mean.
    residual = np.where(beyond, np.nan, np.clip(residual, -SUDDEN, SUDDEN))
    history = History(state, key.part("residual"), time, residual, FINE_BIN, RESIDUAL_BINS)
    recent = np.abs(history.trailing(RESIDUAL_BINS))
    trips = beyond | (np.abs(residual) >= SUDDEN) | (answered & (recent > 1))
    calm_for = state.since(key.part("uneasy"), trips | (answered & (recent > CALM_SHARE)), time)
    return state.latch(key.part("tripped"), trips, answered & (calm_for >= CALM_FOR))


def _served(boxes: BoxOutputs, by_white: Mask) -> tuple[Floats, Floats]:
    std = np.where(by_white, boxes.white_std, boxes.black_std)
    return np.where(by_white, boxes.white, boxes.black), INTERVAL_STDS * std


def _held_black(state: State, key: StateKey, answers: Answers, tripped: Mask) -> Floats:
    """The black box's last value where a lower white box would take over in rising air; else NaN.

    Otherwise the published value would fall just as the smoke thickens. It stays level until the white box catches up.
    """
    boxes = answers.boxes
    serves = answers.answered & ~tripped & ~np.isnan(boxes.black)
    last_black = state.hold(key.part("last_black"), serves, boxes.black).after
    last_white = state.hold(key.part("last_white"), serves, boxes.white).after
    is_between = (boxes.white >= last_white) & (boxes.white < last_black)
    # Once the white box has taken over, it keeps serving until the black one is trusted again.
    has_taken_over = state.latch(key.part("taken_over"), answers.answered & tripped & ~is_between, serves)
    return np.where(tripped & is_between & ~has_taken_over, last_black, np.nan)


def _outlier_share(state: State, key: StateKey, block: Block, is_outlier: Floats) -> Floats:
    outliers = History(state, key.part("outliers"), block.time, is_outlier, FINE_BIN, COARSE_SHARE_SPAN // FINE_BIN)
    share = outliers.trailing(SHARE_SPAN // FINE_BIN)
    is_coarse = block.duration > 2 * FINE_BIN
    if is_coarse.any():
        return np.where(is_coarse[:, None], outliers.trailing(COARSE_SHARE_SPAN // FINE_BIN), share)
    return share


def _limits(calibration: Calibration, rules: SwitchRules) -> tuple[float, ...]:
    """In the order of `_Limits`."""
    key = calibration.manifest.key
    residual_limit = rules.residual_limit or calibration.manifest.residual_limit
    return residual_limit, *key.seen, *_usual_range(tuple(key.quantiles), rules.quantile)


@lru_cache(maxsize=1024)
def _usual_range(percentiles: tuple[float, ...], quantile: float) -> tuple[float, float]:
    low, high = np.interp([1 - quantile, quantile], np.linspace(0, 1, len(percentiles)), percentiles)
    return low, high
