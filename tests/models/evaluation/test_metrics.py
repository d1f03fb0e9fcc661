"""The metrics, by known values."""

import math

import numpy as np
import pytest

from models.evaluation import metrics

REFERENCE = np.arange(5.0, 45, 5)
VALUES = np.array([7.0, 11, 18, 21, 29, 32, 40, 43])


def test_uncertainty_matches_the_worked_example():
    fit = metrics.fit_uncertainty(REFERENCE, VALUES, 0.67)
    assert (fit.slope, fit.intercept) == pytest.approx((1.068827, 1.076397), abs=1e-6)
    assert fit.at(30) == pytest.approx(22.122, abs=1e-3)
    crossing, until = fit.within(25)
    assert fit.at(crossing) == pytest.approx(25)
    assert until == math.inf
    assert fit.within(5) is None


def test_uncertainty_by_ordinary_least_squares():
    fit = metrics.fit_uncertainty(REFERENCE, VALUES, regression="ordinary")
    line = np.polyfit(REFERENCE, VALUES, 1)
    scatter = np.sum((VALUES - np.polyval(line, REFERENCE)) ** 2) / 6
    assert (fit.slope, fit.intercept) == pytest.approx(line)
    assert fit.expanded(30) == pytest.approx(2 * math.sqrt(scatter + (np.polyval(line, 30) - 30) ** 2))


def test_uncertainty_may_leave_the_limit_again():
    assert metrics.Uncertainty(1.5, -10, 0).within(20) == pytest.approx((10 / 0.6, 10 / 0.4))


def test_scores_skip_what_is_missing():
    x = np.array([10, 20, 0, np.nan, 5])
    y = np.array([12, 16, 1, 3, np.nan])
    scores = [score(x, y) for score in (metrics.mae, metrics.rmse, metrics.mape, metrics.bias)]
    assert scores == pytest.approx([7 / 3, 7**0.5, 20, -1 / 3])
    assert metrics.correlation(x, y) == pytest.approx(np.corrcoef(x[:3], y[:3])[0, 1])
    assert metrics.coverage(x, y - 2, y + 2) == pytest.approx(200 / 3)
    assert math.isnan(metrics.correlation(REFERENCE, np.full(8, 0.1)))
    assert math.isnan(metrics.mae(x[3:], y[3:]))
    assert metrics.between_units(np.array([[9, 19, 5], [11, 21, np.nan]])) == pytest.approx((1.1547, 7.698, 2), 1e-4)
