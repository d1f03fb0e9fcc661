"""Algorithm 1 of Zaidan et al. (2023), as served: which box answers, and when the pair has drifted.

The black box serves until the recent mean residual between the two passes T1 or the key input leaves what it has seen.
Drift is declared if, besides, the share P of outliers passes T2. The paper's residual is signed and its P grows with
uptime; here the magnitude counts, because a black box fails in smoke by reading low, and P is over a trailing window.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from firmware_bridge.block import Block, Mask
from firmware_bridge.times import HOUR, MINUTE
from models.calibration.folder import Calibration
from models.features import FINE_BIN
from models.history import History
from models.inference import Answers
from models.state import State

RESIDUAL_BINS = HOUR // FINE_BIN
SUDDEN = 3.0  # a single residual of this many T1 does not wait for the mean
CALM_SHARE, CALM_FOR = 0.8, 15 * MINUTE  # the way back is harder than the way out, so the switch cannot chatter
SHARE_SPAN, COARSE_SHARE_SPAN = 2 * HOUR, 6 * HOUR  # hourly rows need longer for a share to mean anything
LEAST_EVIDENCE = 10 * MINUTE


@dataclass(frozen=True)
class SwitchRules:
    residual_limit: float | None = None  # T1 in µg/m³; None takes each calibration's own
    outlier_share: float = 0.25  # T2
    quantile: float = 0.99  # q


@dataclass(frozen=True)
class Switched:
    tripped: Mask  # the white box has taken over
    drifted: Mask


def switch(state: State, target: str, block: Block, answers: Answers, rules: SwitchRules) -> Switched:
    answered, time = answers.served >= 0, block.time
    table = np.array([*(_limits(calibration, rules) for calibration in answers.calibrations), (np.nan,) * 5])
    limit, seen_low, seen_high, usual_low, usual_high = table.T[:, answers.served]

    beyond = (answers.key < seen_low) | (answers.key > seen_high)
    # In units of T1. Beyond its range the black box is known to be off, and that must not linger in the mean.
    residual = np.where(beyond, np.nan, np.clip((answers.black - answers.white) / limit, -SUDDEN, SUDDEN))
    recent = History(state, f"{target}/residual", time, residual, FINE_BIN, RESIDUAL_BINS).trailing(RESIDUAL_BINS)
    trips = beyond | (np.abs(residual) >= SUDDEN)
    trips |= answered & (np.abs(recent) > 1)
    uneasy_ago = state.since(f"{target}/uneasy", trips | (answered & (np.abs(recent) > CALM_SHARE)), time)
    tripped = state.latch(f"{target}/tripped", trips, answered & (uneasy_ago >= CALM_FOR))

    outlier = np.where(answered, (answers.key_mean < usual_low) | (answers.key_mean > usual_high), np.nan)
    outliers = History(state, f"{target}/outliers", time, outlier, FINE_BIN, COARSE_SHARE_SPAN // FINE_BIN)
    share = outliers.trailing(SHARE_SPAN // FINE_BIN)
    if (coarse := block.duration > 2 * FINE_BIN).any():
        share = np.where(coarse[:, None], outliers.trailing(COARSE_SHARE_SPAN // FINE_BIN), share)
    # Just after a start, one outlier would be a share of 100 %.
    was_tripped = state.hold(f"{target}/was_tripped", answered, tripped)[0] == 1
    proven = state.since(f"{target}/handed_over", tripped & ~was_tripped, time) >= LEAST_EVIDENCE
    drifted = state.latch(
        f"{target}/drifted",
        answered & tripped & proven & (share > rules.outlier_share),
        answered & (~tripped | (share < rules.outlier_share / 2)),
    )
    return Switched(tripped, drifted)


@lru_cache(maxsize=1024)
def _usual_range(percentiles: tuple[float, ...], quantile: float) -> tuple[float, float]:
    low, high = np.interp([1 - quantile, quantile], np.linspace(0, 1, len(percentiles)), percentiles)
    return low, high


def _limits(calibration: Calibration, rules: SwitchRules) -> tuple[float, ...]:
    key = calibration.manifest.key
    limit = rules.residual_limit or calibration.manifest.residual_limit
    return limit, *key.seen, *_usual_range(tuple(key.quantiles), rules.quantile)
