"""The checks before a fit: is there enough overlap, does it span a useful range, and do the two clocks agree?"""

from collections.abc import Iterator

import numpy as np

from firmware_bridge.block import Block, Floats, Ints
from firmware_bridge.errors import InputError
from firmware_bridge.times import DAY, HOUR, format_time
from models.training.data.table import Examples

LEAST_EXAMPLES, ADVISED_OVERLAP = 24, 7 * DAY
LONGEST_LAG_HOURS, LEAST_PAIRS = 14, 36
# A lag is believed when it explains this much more of the reference's changes than no lag does.
LEAST_GAIN, LEAST_FACTOR = 0.1, 2.0
MEND_CLOCK = "--reference-timezone (or --timezone, for the nodes' files)"


def check_amount(table: Examples, node: Block, reference: Block) -> None:
    if len(table) < LEAST_EXAMPLES:
        raise InputError(
            f"it shares only {len(table)} usable means of {table.averaging // 60000} min with the reference, and a fit "
            f"needs {LEAST_EXAMPLES}. The node's data runs {_span(node.time[node.samples[0] > 0])}, the reference's "
            f"{_span(reference.time)}; stuck, saturated and excluded periods do not count. "
            f"If a clock is in another zone, say so with {MEND_CLOCK}"
        )
    for name, values in ((f"its {table.key}", table.x[table.key]), ("the reference", table.y)):
        if np.ptp(values) == 0:
            raise InputError(f"{name} reads {values[0]:g} throughout the overlap, so there is nothing to fit")


def check_lag(table: Examples) -> Iterator[str]:
    """Refuses a lag of two hours or more. One hour is a warning: a slow sensor or a distant station can give that."""
    if not (lag := lag_hours(table)):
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


def lag_hours(table: Examples) -> int:
    """How far the reference's stamps are ahead, by how well the node's changes explain the reference's."""
    if HOUR % table.averaging:
        return 0
    # A cell alone can mislead: an ozone cell also counts the NO₂ that rises as ozone falls.
    inputs = table.plain[:1] if table.key.startswith("pm") else table.plain
    follows = np.diff(table.time) == table.averaging
    changes = np.diff([table.y, *(table.x[spec.name] for spec in inputs)]).T
    if follows.sum() < LEAST_PAIRS:
        return 0
    time, changes = table.time[1:][follows], np.nan_to_num(changes[follows])
    changes = changes.clip(*np.percentile(changes, [2, 98], axis=0))  # or one spike in each would decide
    lags = range(-LONGEST_LAG_HOURS, LONGEST_LAG_HOURS + 1)
    explained = {lag: _explained(time, changes, lag) for lag in lags}
    best = max(lags, key=explained.__getitem__)
    return best if explained[best] > max(explained[0] + LEAST_GAIN, LEAST_FACTOR * explained[0]) else 0


def warnings(whole: Examples, table: Examples) -> Iterator[str]:
    """About a table, given what it was before cleaning."""
    if idle := [spec.name for spec in whole.plain if spec not in table.plain]:
        yield f"not using {', '.join(idle)}: mostly missing, stuck or constant in the overlap"
    if (dropped := len(whole) - len(table)) > 0:
        yield f"set aside {dropped} of {len(whole)} examples as stuck or grossly wrong"
    if (overlap := len(table) * table.averaging) < ADVISED_OVERLAP:
        yield f"the overlap is only {overlap / HOUR:.0f} h; two weeks or more, in varied weather, give a fit that lasts"
    low, high = np.percentile(table.y, [2, 98])
    if high < max(2 * low, low + 5):
        yield f"the reference only ranged from {low:.3g} to {high:.3g} µg/m³, too little to fix the slope"


def _explained(time: Ints, changes: Floats, lag: int) -> float:
    """R², less what chance would give."""
    _, node, reference = np.intersect1d(time + lag * HOUR, time, assume_unique=True, return_indices=True)
    x, y = changes[node, 1:], changes[reference, 0]
    if len(y) < LEAST_PAIRS or not y.any():
        return 0.0
    fitted = x @ np.linalg.lstsq(x, y)[0]
    return float(fitted @ fitted / (y @ y) - (x.shape[1] + 8) / len(y))


def _span(time: Ints) -> str:
    return (
        f"from {format_time(int(time[0]))} to {format_time(int(time[-1]))}" if len(time) else "nowhere in that period"
    )
