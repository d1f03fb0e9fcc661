"""Co-located nodes share strength: where one has no example, a node that agrees with it lends its own."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats
from models.training.data.table import Examples

LEAST_SHARED = 24  # examples at the same times, from which two nodes are compared
LEAST_CORRELATION = 0.95  # below it, one sensor cannot stand in for the other
BORROWED_WEIGHT = 0.5  # a neighbour's example tells less than the node's own


class Rescaling(NamedTuple):
    """Turns the lender's values of one field into what the borrower would have read."""

    gain: float
    offset: float

    def apply(self, values: Floats) -> Floats:
        return self.gain * values + self.offset


def with_borrowed(own: Examples, lenders: Iterable[Examples]) -> Examples:
    examples = own
    for lender in lenders:
        is_new = ~np.isin(lender.time, examples.time)
        if not is_new.any() or lender.key != own.key:
            continue
        lent = _as_if_from(own, lender)
        if lent:
            examples = examples.merged(lent.rows(is_new))
    return examples


def _as_if_from(borrower: Examples, lender: Examples) -> Examples | None:
    """The lender's examples on the borrower's scales; None unless the two agree on every plain input."""
    inputs = (*borrower.plain, *borrower.extra)
    _, borrower_rows, lender_rows = np.intersect1d(borrower.time, lender.time, return_indices=True)
    rescalings = {}
    for field in {spec.field for spec in inputs} & lender.x.keys():
        rescaling = rescaling_between(borrower.x[field][borrower_rows], lender.x[field][lender_rows], LEAST_CORRELATION)
        if rescaling:
            rescalings[field] = rescaling
    if any(spec.field not in rescalings for spec in borrower.plain):
        return None

    x = {name: np.full((len(lender), *values.shape[1:]), np.nan) for name, values in borrower.x.items()}
    for spec in inputs:
        if spec.field in rescalings and spec.name in lender.x:
            x[spec.name] = rescalings[spec.field].apply(lender.x[spec.name])
    return replace(
        lender,
        x=x,
        weight=BORROWED_WEIGHT * lender.weight,
        own=np.zeros(len(lender), bool),
        lowest=rescalings[borrower.key].apply(lender.lowest),
        highest=rescalings[borrower.key].apply(lender.highest),
    )


def rescaling_between(borrower: Floats, lender: Floats, least_correlation: float) -> Rescaling | None:
    """Matches the mean and the scatter of values from the same times, if they agree well enough."""
    both = ~np.isnan(borrower) & ~np.isnan(lender)
    borrower = borrower[both]
    lender = lender[both]
    if len(borrower) < LEAST_SHARED or not borrower.std() or not lender.std():
        return None
    if np.corrcoef(borrower, lender)[0, 1] < least_correlation:
        return None
    gain = _scatter(borrower) / _scatter(lender)
    return Rescaling(gain, borrower.mean() - gain * lender.mean())


def _scatter(values: Floats) -> float:
    """The mean absolute deviation, which a spike at one node sways less than a standard deviation."""
    return float(np.abs(values - values.mean()).mean())
