"""Removes the examples that no calibration should learn from. Hindsight lets it see more than the live checks do."""

from dataclasses import replace

import numpy as np

from firmware_bridge.arrays import runs
from firmware_bridge.block import Floats, Mask
from firmware_bridge.times import HOUR, Duration
from models.calibration.manifest import Input
from models.evaluation.metrics import correlation
from models.training.data.table import Examples
from models.training.estimators.robust import robust_fit, robust_scale

STUCK_SENSOR = 6 * HOUR  # real air never keeps a sensor's mean the same for so long
STUCK_REFERENCE = 24 * HOUR  # a reference that reports whole numbers repeats itself for hours
LEAST_STUCK_EXAMPLES = 4  # a few daily means can be equal by chance
GROSS_SIGMAS = 8  # far beyond what noise gives
GROSS_FACTOR = 4  # a line can be many sigmas off in smoke, but not by this factor
TYPICAL_PERCENTILE = 70  # of the distances from the median; it holds even if a quarter of the values are wild
ORDINARY_DISTANCE = 6  # typical distances, within which the key and the reference help to draw the line
WILD_DISTANCE = 1000  # typical distances, beyond which any input is broken
LEAST_ORDINARY = 8  # examples, to draw a line through
LEAST_EPISODE = 3  # examples in a row, for their correlation to mean anything
EPISODE_CORRELATION = 0.7  # above it, the sensor and the reference saw the same event


def cleaned(examples: Examples) -> Examples:
    if len(examples) < 2:
        return examples
    key = examples.x[examples.key]
    # A healthy sensor may rest at its lowest reading while the air is clean.
    resting = (key <= np.median(key)) & (examples.y <= np.median(examples.y))
    sensor_stuck = _stuck(examples, key, STUCK_SENSOR) & ~resting
    reference_stuck = _stuck(examples, examples.y, STUCK_REFERENCE)
    examples = examples.rows(~(sensor_stuck | reference_stuck))
    if len(examples) < 2:
        return examples
    examples = without_idle_inputs(examples)
    return examples.rows(~_gross_errors(examples))


def without_idle_inputs(examples: Examples) -> Examples:
    """An input that is mostly missing, or never moves, has nothing to teach."""

    def useful(spec: Input) -> bool:
        values = examples.x[spec.field]
        present = values[~np.isnan(values)]
        return spec.field == examples.key or (2 * len(present) >= len(values) and bool(np.ptp(present)))

    return replace(examples, plain=tuple(filter(useful, examples.plain)), extra=tuple(filter(useful, examples.extra)))


def _stuck(examples: Examples, values: Floats, least: Duration) -> Mask:
    """Where the values stay the same for at least that long."""
    has_moved = np.abs(np.diff(values, prepend=np.inf)) > 1e-9 * np.abs(values)
    run_number = np.cumsum(has_moved)
    run_length = np.bincount(run_number)[run_number]
    stuck: Mask = run_length >= max(least // examples.averaging, LEAST_STUCK_EXAMPLES)
    return stuck


def _gross_errors(examples: Examples) -> Mask:
    """Far off a line through the ordinary examples, in sigmas and as a factor too, so that real smoke stays."""
    y = examples.y
    x = _robustly_scaled_inputs(examples)
    ordinary = _ordinary(x, y)
    if ordinary.sum() < LEAST_ORDINARY:
        return np.zeros(len(examples), bool)

    # Columns this large make the fit's standard normal prior a weak one.
    design = np.column_stack([np.ones(len(x)), x]) * 10 * np.abs(y[ordinary]).mean()
    line = design @ robust_fit(design[ordinary], y[ordinary], np.ones(ordinary.sum()))
    sigma = robust_scale((y - line)[ordinary])
    low = np.minimum(line, y)
    high = np.maximum(line, y)
    gross: Mask = (high - low > GROSS_SIGMAS * sigma) & (high > GROSS_FACTOR * np.maximum(low, sigma))

    # Where the two still move together, the line is what is wrong: these can be the only examples that show the slope.
    for start, end in runs(gross):
        if _move_together(y, line, start, end):
            gross[start:end] = False
    return gross


def _robustly_scaled_inputs(examples: Examples) -> Floats:
    """[example, input]: the distance from the median, in typical distances; 0 where a value is missing."""
    x = np.column_stack([examples.x[spec.name] for spec in examples.plain])
    x = np.nan_to_num(x - np.nanmedian(x, axis=0))
    typical = np.percentile(np.abs(x), TYPICAL_PERCENTILE, axis=0) + 1e-9
    scaled: Floats = x / np.fmax([robust_scale(column) for column in x.T], typical)
    return scaled


def _ordinary(x: Floats, y: Floats) -> Mask:
    key = x[:, 0]
    distance = np.abs(y - np.median(y))
    ordinary: Mask = np.abs(key) < ORDINARY_DISTANCE
    ordinary &= distance <= ORDINARY_DISTANCE * np.percentile(distance, TYPICAL_PERCENTILE)
    ordinary &= np.abs(x).max(axis=1) < WILD_DISTANCE
    return ordinary


def _move_together(y: Floats, line: Floats, start: int, end: int) -> bool:
    """Whether they do so within that run, and also on the way into it and out of it."""
    if end - start < LEAST_EPISODE:
        return False
    within = slice(start, end)
    around = slice(max(start - 1, 0), end + 1)
    return min(correlation(y[rows], line[rows]) for rows in (within, around)) > EPISODE_CORRELATION
