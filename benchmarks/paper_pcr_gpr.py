"""Liu et al.'s PCR-GPR (2025) on its own data, as published: five test weeks, six pollutants, eleven inputs.

The paper does not date its weeks, so they are spread evenly here. As there, each is predicted from all other hours,
later ones too; the forward split predicts each from the hours before it alone.
"""

from dataclasses import replace

import numpy as np
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

from benchmarks.colocations import read, show
from firmware_bridge.times import HOUR
from models.evaluation import metrics
from models.training.data.examples import Averaging, build_examples, truth_for
from models.training.data.inputs import plain_inputs
from models.training.estimators import gaussian_process, linear, networks
from models.training.estimators.default import boxes, roles
from models.training.options import TrainOptions

TARGETS = ("pm25", "pm10", "co", "no2", "so2", "o3")
WEEKS, WEEK_HOURS = 5, 168
FITS = {
    "pcr": linear.fit_pcr,
    "ann": networks.fit_ann,
    "gpr": gaussian_process.fit_gpr,
    "pcr-gpr": gaussian_process.fit_pcr_gpr,
}


def table_for(nodes, reference, target, options):
    """Every shared hour, with nothing cleaned away by hindsight."""
    plain = plain_inputs(target, list(nodes.fields), options)
    extra = () if options.inputs else tuple(roles.extra_inputs(plain, list(nodes.fields), HOUR))
    return next(
        build_examples(
            nodes, truth_for(nodes, reference, target), target, {"aqm": (plain, extra)}, Averaging(HOUR, 0), options
        )
    )


def predictions(table, usual, start, forward):
    """For the week from `start`: the reference and each model's values."""
    end = table.time[start + WEEK_HOURS]
    past, week = [], []
    for whole in (table, usual):
        past.append(whole.rows((whole.time < table.time[start]) | ((whole.time >= end) & (not forward))))
        week.append(whole.rows((whole.time >= table.time[start]) & (whole.time < end)))
    models = {name: fit(past[0]) for name, fit in FITS.items()}
    scaler = models["pcr"].scaler
    svr = TransformedTargetRegressor(make_pipeline(StandardScaler(), SVR()), transformer=StandardScaler())
    values = {
        "y": week[0].y,
        "raw": week[0].x[table.key],
        "svr": svr.fit(scaler.z, past[0].y).predict(scaler.matrix(week[0])),
    }
    values |= {name: model.predict(week[0]) for name, model in models.items()}
    return values | {"default": boxes.fit_ensemble(past[1]).predict(week[1])}


def main():
    nodes, reference = read("nanjing")
    nodes = replace(nodes, fields=nodes.fields | {"co_raw": 1000 * nodes.fields["co_raw"]})  # it reports mg/m³
    for forward in (False, True):
        rows = []
        for target in TARGETS:
            table, usual = (
                table_for(nodes, reference, target, TrainOptions(inputs=i)) for i in (list(nodes.fields), ())
            )
            starts = np.arange(1, WEEKS + 1) * (len(table) - WEEK_HOURS - 1) // WEEKS
            weeks = [predictions(table, usual, start, forward) for start in starts]
            values = {name: np.concatenate([week[name] for week in weeks]).clip(0) for name in weeks[0]}
            y = values.pop("y")
            mape = {name: metrics.mape(y, value) for name, value in values.items()}
            rows.append(
                {"target": target, **mape, "pcr-gpr's gain on raw, %": 100 * (1 - mape["pcr-gpr"] / mape["raw"])}
            )
        print("MAPE in %,", "trained on earlier hours only" if forward else "trained on all other hours")
        show(rows, 0)


if __name__ == "__main__":
    main()
