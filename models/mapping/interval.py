"""The 90 % interval of a map's estimates, sized by the errors made at stations that the model had not seen.

The error of an estimate e against a measured m is |log(m + OFFSET) - log(e + OFFSET)|. The half-width h is the 90th
percentile of those errors, with each station counting equally, as in cross-conformal prediction (Vovk, 2015). The
interval runs from (e + OFFSET) exp(-h) - OFFSET to (e + OFFSET) exp(h) - OFFSET.
"""

import math
from collections.abc import Sequence

import numpy as np

from firmware_bridge.block import Floats
from models.estimates import COVERAGE

OFFSET = 5.0  # µg/m³: errors grow with the level, but do not vanish in clean air
UNMEASURED_HALF_WIDTH = 0.8  # for a model that could be tried at no station; wider than any measured on Krakow


def errors(estimated: Floats, measured: Floats) -> Floats:
    """Of the hours that have both."""
    found: Floats = np.abs(np.log((measured + OFFSET) / (estimated + OFFSET)))
    return found[~np.isnan(found)]


def half_width(by_station: Sequence[Floats]) -> float:
    """A new place differs from the mean of n stations by √(1 + 1/n) times their own scatter, and so is this widened."""
    stations = [each for each in by_station if each.size]
    if not stations:
        return UNMEASURED_HALF_WIDTH
    weights = np.concatenate([np.full(each.size, 1 / each.size) for each in stations])
    percentile = np.quantile(np.concatenate(stations), COVERAGE, weights=weights, method="inverted_cdf")
    return float(percentile) * math.sqrt(1 + 1 / len(stations))


def interval(estimates: Floats, half_widths: Floats) -> tuple[Floats, Floats]:
    """The low and the high end. The half-widths broadcast against the estimates."""
    factor = np.exp(half_widths)
    shifted = estimates + OFFSET
    return np.maximum(shifted / factor - OFFSET, 0), shifted * factor - OFFSET
