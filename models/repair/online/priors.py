"""What the light correction expects of a calibration's error before it has seen any.

Each entry is a group of terms, how large its coefficients may be beside the others, and how many hours they stay as
they are. `x*` is x times the level, and `x-8` is x less its mean over the last 8 hours.
"""

from typing import NamedTuple

DAYS, WEEKS, SEASON, YEARS = 48.0, 500.0, 1000.0, 10000.0


class Beliefs(NamedTuple):
    noise: float  # of a single hour, against the error that lasts hours
    growth: float  # the share of the error that grows with the level
    terms: dict[float, dict[str, float]]  # by lifetime, then by group; the first is the error that lasts hours


DUST = Beliefs(
    noise=0.8,
    growth=0.75,
    terms={
        1.5: {"error": 0.6},
        DAYS: {"one": 0.27, "level": 0.5, "temp": 0.25},
        WEEKS: {"level": 0.2, "own": 0.25, "temp": 0.18, "day": 0.2},
        YEARS: {
            **{"one": 0.6, "level": 0.4, "shape": 0.75, "waves": 0.4, "heat": 0.3, "size": 0.5, "other": 0.28},
            **{"temp": 0.1, "rh": 0.1, "temp*": 0.25, "rh*": 0.4, "size*": 0.7, "other*": 0.2},
            **{"day*": 0.1, "half-day": 0.05, "week": 0.07},
            **{"base-3": 0.4, "base-96": 0.15, "own-1": 0.25, "own-3": 0.4, "own-8": 0.2},
            **{"temp-8": 0.2, "temp-24": 0.3, "temp-96": 0.2, "rh-8": 0.15, "rh-24": 0.18, "rh-96": 0.24},
        },
    },
)
GAS = Beliefs(
    noise=0.65,
    growth=0.2,
    terms={
        11.5: {"error": 0.6},
        DAYS: {"one": 0.15, "oxidant": 0.25},
        SEASON: {"one": 0.2, "level": 0.3, "temp": 0.25, "oxidant": 0.24, "cell": 0.15, "other": 0.12},
        YEARS: {
            **{"one": 2.0, "level": 0.6, "shape": 0.5, "waves": 0.2, "heat": 0.1, "own": 0.3, "cell": 0.2},
            **{"temp": 0.75, "rh": 0.35, "temp*": 0.5, "rh*": 0.35},
            **{"day": 0.15, "day*": 0.06, "half-day": 0.1},
            **{"base-1": 0.4, "base-8": 0.28, "own-1": 0.27, "own-24": 0.24, "oxidant-3": 0.18, "oxidant-24": 0.28},
            **{"temp-1": 0.4, "temp-8": 0.15, "rh-1": 0.27, "rh-3": 0.4, "rh-8": 0.6, "rh-24": 0.27},
            **{"cell-1": 0.18, "cell-24": 0.15, "cell-96": 0.25},
        },
    },
)
# These describe the place rather than the sensor, so a node does not take them along.
OF_THE_PLACE = ("day", "day*", "half-day", "week")
