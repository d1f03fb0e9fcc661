"""Takes out of a table what no calibration should learn from. Hindsight lets it see more than the live checks do."""

from dataclasses import replace

import numpy as np

from firmware_bridge.block import Floats, Mask
from firmware_bridge.times import HOUR
from models.calibration.manifest import Input
from models.evaluation.metrics import correlation
from models.training.data.table import Examples
from models.training.estimators.robust import robust_fit, robust_scale

STUCK_SENSOR, STUCK_REFERENCE = 6 * HOUR, 24 * HOUR  # a reference that reports whole numbers repeats itself for hours
GROSS_SIGMAS, GROSS_FACTOR = 8, 4


def cleaned(table: Examples) -> Examples:
    if len(table) < 2:
        return table
    key = table.x[table.key]
    # A sound sensor may rest at its lowest reading while the air is clean.
    resting = (key <= np.median(key)) & (table.y <= np.median(table.y))
    stuck = _stuck(table, key, STUCK_SENSOR) & ~resting | _stuck(table, table.y, STUCK_REFERENCE)
    table = table.rows(~stuck)
    if len(table) < 2:
        return table
    table = without_idle_inputs(table)
    return table.rows(~_gross_errors(table))


def without_idle_inputs(table: Examples) -> Examples:
    """An input that is mostly missing, or never moves, has nothing to teach."""

    def useful(spec: Input) -> bool:
        values = table.x[spec.field]
        present = values[~np.isnan(values)]
        return spec.field == table.key or (2 * len(present) >= len(values) and bool(np.ptp(present)))

    return replace(table, plain=tuple(filter(useful, table.plain)), extra=tuple(filter(useful, table.extra)))


def _stuck(table: Examples, values: Floats, least: int) -> Mask:
    run = np.cumsum(np.abs(np.diff(values, prepend=np.inf)) > 1e-9 * np.abs(values))
    stuck: Mask = np.bincount(run)[run] >= max(least // table.averaging, 4)
    return stuck


def _gross_errors(table: Examples) -> Mask:
    """Far off a line through the ordinary examples, in sigmas and as a factor too, so that real smoke stays."""
    x = np.column_stack([table.x[spec.name] for spec in table.plain])
    x = np.nan_to_num(x - np.nanmedian(x, axis=0))
    x /= np.fmax([robust_scale(column) for column in x.T], np.percentile(np.abs(x), 70, axis=0) + 1e-9)
    deviation = table.y - np.median(table.y)
    ordinary = (np.abs(x[:, 0]) < 6) & (np.abs(deviation) <= 6 * np.percentile(np.abs(deviation), 70))
    ordinary &= np.abs(x).max(axis=1) < 1000
    if ordinary.sum() < 8:
        return np.zeros(len(table), bool)
    design = np.column_stack([np.ones(len(x)), x]) * 10 * np.abs(table.y[ordinary]).mean()
    line = design @ robust_fit(design[ordinary], table.y[ordinary], np.ones(ordinary.sum()))
    sigma = robust_scale((table.y - line)[ordinary])
    low, high = np.minimum(line, table.y), np.maximum(line, table.y)
    gross: Mask = (high - low > GROSS_SIGMAS * sigma) & (high > GROSS_FACTOR * np.maximum(low, sigma))
    # Where the two still move together, the line is what is wrong: these can be the only examples that show the slope.
    for start, end in np.flatnonzero(np.diff(gross, prepend=False, append=False)).reshape(-1, 2):
        around = slice(max(start - 1, 0), end + 1)
        if (
            end - start >= 3
            and min(correlation(table.y[rows], line[rows]) for rows in (slice(start, end), around)) > 0.7
        ):
            gross[start:end] = False
    return gross
