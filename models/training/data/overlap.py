"""The checks before a fit: is there enough overlap, does it span a useful range, and do the two clocks agree?"""

from collections.abc import Iterator, Sequence

import numpy as np

from firmware_bridge.block import Block, Floats, Ints
from firmware_bridge.errors import InputError
from firmware_bridge.times import DAY, HOUR, MINUTE, Duration, format_time
from models.training.data.table import Examples

LEAST_EXAMPLES = 24  # fewer cannot be split into a fit and a test
ADVISED_OVERLAP = 7 * DAY  # a shorter one sees too little weather
LONGEST_LAG_HOURS = 14  # the farthest time zone from UTC
LEAST_PAIRS = 36  # of changes, for a lag to stand out from chance
LEAST_GAIN = 0.1  # in R² over no lag, for a lag to be believed
LEAST_FACTOR = 2.0  # and it must explain this many times as much
MEND_CLOCK = "--reference-timezone (or --timezone, for the nodes' files)"


def check_amount(examples: Examples, node: Block, reference: Block) -> None:
    if len(examples) < LEAST_EXAMPLES:
        raise InputError(
            f"it shares only {len(examples)} usable means of {examples.averaging // MINUTE} min with the "
            f"reference, and a fit needs {LEAST_EXAMPLES}. "
            f"The node's data runs {_span(node.time[node.samples[0] > 0])}, the reference's "
            f"{_span(reference.time)}; stuck, saturated and excluded periods do not count. "
            f"If a clock is in another zone, say so with {MEND_CLOCK}"
        )
    for name, values in ((f"its {examples.key}", examples.x[examples.key]), ("the reference", examples.y)):
        if np.ptp(values) == 0:
            raise InputError(f"{name} reads {values[0]:g} throughout the overlap, so there is nothing to fit")


def check_lag(examples: Examples) -> Iterator[str]:
    """Refuses a lag of two hours or more. One hour is a warning: a slow sensor or a distant station can give that."""
    # A cell alone can mislead: an ozone cell also counts the NO₂ that rises as ozone falls.
    inputs = examples.plain[:1] if examples.key.startswith("pm") else examples.plain
    lag = lag_hours(examples.time, examples.averaging, examples.y, [examples.x[spec.name] for spec in inputs])
    if not lag:
        return
    found = f"the reference's stamps are {abs(lag)} h {'behind' if lag < 0 else 'ahead of'} the node's"
    zone = f"If the node's are right and the reference's were read as UTC, pass --reference-timezone UTC{lag:+d}"
    if abs(lag) > 1:
        raise InputError(
            f"{found}: the two agree far better when shifted by that much. {zone}; if the node's clock is the wrong "
            f"one, pass --timezone UTC{-lag:+d}. --ignore-lag fits them as they are"
        )
    mend = "If they mark the end of each hour, pass --reference-stamps end; else check" if lag > 0 else "Check"
    yield f"{found}, which costs accuracy. {mend} daylight saving, --stamps and {MEND_CLOCK}"


def lag_hours(time: Ints, averaging: Duration, reference: Floats, signals: Sequence[Floats]) -> int:
    """How far the reference's stamps are ahead, by how well the node's changes explain the reference's."""
    if HOUR % averaging:
        return 0
    follows = np.diff(time) == averaging
    changes = np.diff([reference, *signals]).T
    if follows.sum() < LEAST_PAIRS:
        return 0
    time = time[1:][follows]
    changes = np.nan_to_num(changes[follows])
    changes = changes.clip(*np.percentile(changes, [2, 98], axis=0))  # or one spike in each would decide
    lags = range(-LONGEST_LAG_HOURS, LONGEST_LAG_HOURS + 1)
    explained = {lag: _explained(time, changes, lag) for lag in lags}
    best = max(lags, key=explained.__getitem__)
    needed = max(explained[0] + LEAST_GAIN, LEAST_FACTOR * explained[0])
    return best if explained[best] > needed else 0


def warnings(whole: Examples, examples: Examples) -> Iterator[str]:
    """What a user should know of the cleaned examples, given the `whole` of them before cleaning."""
    idle = [spec.name for spec in whole.plain if spec not in examples.plain]
    if idle:
        yield f"not using {', '.join(idle)}: mostly missing, stuck or constant in the overlap"
    dropped = len(whole) - len(examples)
    if dropped > 0:
        yield f"set aside {dropped} of {len(whole)} examples as stuck or grossly wrong"
    overlap = len(examples) * examples.averaging
    if overlap < ADVISED_OVERLAP:
        yield f"the overlap is only {overlap / HOUR:.0f} h; two weeks or more, in varied weather, give a fit that lasts"
    low, high = np.percentile(examples.y, [2, 98])
    if high < max(2 * low, low + 5):
        yield f"the reference only ranged from {low:.3g} to {high:.3g} µg/m³, too little to fix the slope"


def _explained(time: Ints, changes: Floats, lag: int) -> float:
    """R², less what chance would give."""
    _, node, reference = np.intersect1d(time + lag * HOUR, time, assume_unique=True, return_indices=True)
    x = changes[node, 1:]
    y = changes[reference, 0]
    if len(y) < LEAST_PAIRS or not y.any():
        return 0.0
    fitted = x @ np.linalg.lstsq(x, y)[0]
    r_squared = fitted @ fitted / (y @ y)
    by_chance = (x.shape[1] + 8) / len(y)  # one for each input, and more for trying so many lags
    return float(r_squared - by_chance)


def _span(time: Ints) -> str:
    if not len(time):
        return "nowhere in that period"
    return f"from {format_time(int(time[0]))} to {format_time(int(time[-1]))}"
