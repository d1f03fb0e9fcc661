"""Co-located nodes share strength: where one has no example, a node that agrees with it lends its own."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from models.training.data.table import Examples

LEAST_SHARED, LEAST_CORRELATION, BORROWED_WEIGHT = 24, 0.95, 0.5


def with_borrowed(table: Examples, others: Iterable[Examples]) -> Examples:
    own = table
    for other in others:
        new = ~np.isin(other.time, table.time)
        if new.any() and other.key == own.key and (lent := _as_if_from(own, other)):
            table = table.merged(lent.rows(new))
    return table


def _as_if_from(table: Examples, other: Examples) -> Examples | None:
    """The other's examples, with each field given the mean and spread that this node shows in the same hours."""
    _, here, there = np.intersect1d(table.time, other.time, return_indices=True)
    matches = {}
    for field in {spec.field for spec in (*table.plain, *table.extra)} & other.x.keys():
        pair = np.array([table.x[field][here], other.x[field][there]])
        pair = pair[:, ~np.isnan(pair).any(axis=0)]
        if pair.shape[1] >= LEAST_SHARED and pair.std(axis=1).all() and np.corrcoef(pair)[0, 1] >= LEAST_CORRELATION:
            gain = pair[0].std() / pair[1].std()
            matches[field] = gain, pair[0].mean() - gain * pair[1].mean()
    if any(spec.field not in matches for spec in table.plain):
        return None
    x = {name: np.full((len(other), *values.shape[1:]), np.nan) for name, values in table.x.items()}
    for spec in (*table.plain, *table.extra):
        if spec.field in matches and spec.name in other.x:
            x[spec.name] = matches[spec.field][0] * other.x[spec.name] + matches[spec.field][1]
    gain, offset = matches[table.key]
    extremes = {"lowest": gain * other.lowest + offset, "highest": gain * other.highest + offset}
    return replace(other, x=x, weight=BORROWED_WEIGHT * other.weight, own=np.zeros(len(other), bool), **extremes)
