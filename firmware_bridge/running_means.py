"""Tells hourly values from running means that are listed by the hour, as some networks publish them.

Labels cannot settle it: most files have none, and OpenAQ also puts "24:00:00" on some true hours. The values can. A
running mean moves little in an hour, and whatever enters it leaves again one length later, which bends it the other
way. Real air is rougher, and tends to repeat its bends a day later. docs/stations.md has the measured rates.
"""

from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats, Ints
from firmware_bridge.times import HOUR, Duration

LEAST_HOURS = 7 * 24  # that can be compared with their neighbours; fewer say too little
_STEP_WEIGHT = 5  # gives the two signs about the same spread
_MOST_LATE_ECHO = 0.6  # a smooth wave, as in made-up data, echoes at other lags too


class _Kind(NamedTuple):
    hours: int
    targets: tuple[str, ...]  # whose limits are set on means of this length
    running_below: float  # of the score; between the two, the values do not tell
    hourly_above: float
    least_hourly_step: float  # the change in an hour, against that over the whole length


_KINDS = (
    _Kind(hours=24, targets=("pm25", "pm10", "so2"), running_below=0.22, hourly_above=0.45, least_hourly_step=0.125),
    _Kind(hours=8, targets=("o3", "co"), running_below=0.65, hourly_above=0.9, least_hourly_step=0.2),
)


def length_shown(target: str, time: Ints, values: Floats) -> Duration | None:
    """Return how long a time each of these hourly entries covers, or None where the values do not tell."""
    kind = next((kind for kind in _KINDS if target in kind.targets), _KINDS[0])
    hourly = _by_hour(time, values)
    if len(hourly) < LEAST_HOURS:
        return None
    quarter = kind.hours // 4
    bends = _changes(_changes(hourly, quarter), quarter)
    whole_step = _mean_size(_changes(hourly, kind.hours))
    if np.count_nonzero(~np.isnan(bends)) < LEAST_HOURS or not whole_step:
        return None
    echo = _autocorrelation(bends, kind.hours)
    late_echo = max(abs(_autocorrelation(bends, lag)) for lag in (3 * kind.hours // 2, 2 * kind.hours))
    step = _mean_size(_changes(hourly, 1)) / whole_step
    score = _STEP_WEIGHT * step + echo
    if score < kind.running_below and echo < 0 and late_echo < _MOST_LATE_ECHO and target in kind.targets:
        return kind.hours * HOUR
    return HOUR if score > kind.hourly_above and step > kind.least_hourly_step else None


def _by_hour(time: Ints, values: Floats) -> Floats:
    """One entry for each hour, with NaN for a gap. A long gap is cut short, so that a stray year costs no memory."""
    present = ~np.isnan(values)
    hours, firsts = np.unique(time[present] // HOUR, return_index=True)
    places = np.cumsum(np.minimum(np.diff(hours, prepend=hours[:1]), LEAST_HOURS))
    hourly = np.full(places.max(initial=-1) + 1, np.nan)
    hourly[places] = values[present][firsts]
    return hourly


def _changes(hourly: Floats, lag: int) -> Floats:
    return hourly[lag:] - hourly[:-lag]


def _mean_size(changes: Floats) -> float:
    known = changes[~np.isnan(changes)]
    return float(np.abs(known).mean()) if known.size else 0.0


def _autocorrelation(series: Floats, lag: int) -> float:
    both = ~np.isnan(series[lag:] + series[:-lag])
    later = series[lag:][both]
    earlier = series[:-lag][both]
    size = np.sqrt((later @ later) * (earlier @ earlier))
    return float(later @ earlier / size) if size else 0.0
