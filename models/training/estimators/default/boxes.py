"""The white box has the sensor's own curve and the weather. The black box adds other inputs and the recent past."""

from dataclasses import replace

import numpy as np

from firmware_bridge.block import Floats
from models.evaluation.metrics import correlation
from models.training.data.table import Examples
from models.training.estimators.default.gases import gas_design
from models.training.estimators.default.particles import particle_design
from models.training.estimators.default.regression import Regression
from models.training.estimators.default.roles import Role, family_of, role_of
from models.training.estimators.default.terms import LEAST_UNIT, PRIOR_STDS
from models.training.estimators.model import Model
from models.training.estimators.scaler import Scaler
from models.training.estimators.stock_curves import stock_values

STOCK_SHARE = 0.3  # of a fit that does no better than the stock curve, even on its own examples
WEAK_CORRELATIONS = (0.5, 0.7)  # from all of the stock curve's shape to none
NARROWINGS = (1.0, 0.5, 0.25, 0.1, 0.0)  # of the priors, until the curve only rises
RISING_GRID = np.geomspace(0.02, 100, 40)  # times the mean signal


def fit_robust(examples: Examples) -> Model:
    return _fit(examples, is_black=False)


def fit_ensemble(examples: Examples) -> Model:
    return _fit(examples, is_black=True)


def regression_for(examples: Examples, scaler: Scaler, is_black: bool) -> Regression:
    design = particle_design(examples, scaler) if family_of(examples.key) == "pm" else gas_design(examples, scaler)
    terms = [term for term in design.terms if (is_black or term.is_white) and term.kind in PRIOR_STDS]
    return Regression(examples, scaler, design, terms, is_black)


def drawn_to_stock(examples: Examples, fitted: Floats) -> Floats:
    """What to fit to. A few weeks have their own aerosol, and the stock curve stands for all the others."""
    stock = stock_values(examples)
    if stock is None:
        return examples.y
    error_ratio = np.abs(fitted - examples.y).mean() / (np.abs(stock - examples.y).mean() + 1e-9)
    drawn = examples.y + STOCK_SHARE * min(error_ratio, 1) ** 2 * (stock - examples.y)
    # Where the two hardly follow each other, a fit would be flat and blind to smoke. Only their means can be matched.
    scaled_stock = stock * examples.y.mean() / max(stock.mean(), LEAST_UNIT)
    weakness = np.interp(np.nan_to_num(correlation(examples.y, fitted)), WEAK_CORRELATIONS, (1, 0))
    result: Floats = drawn + weakness * (scaled_stock - drawn)
    return result


def _fit(examples: Examples, is_black: bool) -> Model:
    scaler = Scaler(examples, (*examples.plain, *examples.extra) if is_black else examples.plain)
    regression = regression_for(examples, scaler, is_black)

    def model_with(coefficients: Floats) -> Model:
        named = zip(regression.terms, (coefficients * regression.unit).tolist(), strict=False)
        details: dict[str, object] = {"coefficients": {term.name: coefficient for term, coefficient in named}}
        if family_of(examples.key) == "pm":
            details["level"] = f"{examples.key} / {examples.x[examples.key].mean():.5g}"
        return Model(scaler, lambda z: (regression.value(z, coefficients), None), details)

    model = model_with(regression.solve(examples.y, PRIOR_STDS))
    if family_of(examples.key) != "pm":
        return model
    y = drawn_to_stock(examples, model.predict(examples))
    for narrowing in NARROWINGS:
        model = model_with(regression.solve(y, PRIOR_STDS, narrowing))
        if _only_rises(model, examples):
            break
    return model


def _only_rises(model: Model, examples: Examples) -> bool:
    """As the particles rise, in the driest, dampest, coldest and warmest of the examples, whatever came before."""
    weather = [spec.name for spec in examples.plain if role_of(spec.field, examples.key) is not Role.OWN]
    weather = [name for name in weather if not np.isnan(examples.x[name]).all()]
    rows = [0, *(int(extreme(examples.x[name])) for name in weather for extreme in (np.nanargmin, np.nanargmax))]
    trial = examples.rows(np.repeat(rows, len(RISING_GRID)))
    signal = np.tile(RISING_GRID * examples.x[examples.key].mean(), len(rows))
    sizes = [spec.name for spec in model.inputs if role_of(spec.field, examples.key) is Role.OTHER_SIZE]
    x = trial.x | dict.fromkeys(sizes, signal * np.nan) | {examples.key: signal}
    values = model.predict(replace(trial, x=x)).clip(0).reshape(len(rows), -1)
    return bool((np.diff(values) >= 0).all())
