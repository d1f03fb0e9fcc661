"""The default beside the usual regressors, over many training periods and targets, scored on all later hours."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.colocations import hourly, read, serve, show
from firmware_bridge.times import DAY, HOUR, parse_time
from models.evaluation import metrics
from models.training.data.examples import truth_for
from models.training.fit import fit

# The target, the first day of training, and how many days it lasts.
SPLITS = {
    "sites/denver-globeville": [("pm25", "2018-09-20", 21), ("pm25", "2018-11-20", 28), ("pm25", "2019-01-20", 14)],
    "sites/denver-njh": [("pm25", "2018-09-20", 21), ("pm25", "2018-11-20", 28), ("pm25", "2019-02-10", 14)],
    "sites/ontario": [("pm25", "2021-04-01", 21), ("pm25", "2021-06-01", 28), ("pm25", "2021-11-01", 14)],
    "sites/virginia": [("pm25", "2023-06-25", 14), ("pm10", "2023-06-25", 14)],
    "nanjing": [("pm25", "2019-03-12", 21), ("pm10", "2019-02-01", 28), ("o3", "2019-04-01", 21)],
    "sites/nanjing-no2": [("no2", "2019-03-15", 21), ("no2", "2019-04-20", 21)],
    "sites/delhi": [("no2", "2019-07-05", 21), ("o3", "2019-07-12", 21)],
    "sites/ispra": [("no2", "2020-01-19", 7), ("o3", "2020-01-19", 7)],
    "sites/providence": [
        ("no2", "2025-11-01", 21),
        ("no2", "2025-12-20", 28),
        ("no2", "2026-02-15", 21),
        ("o3", "2025-12-01", 28),
    ],
}
GASES = ("no2_", "o3_", "no_", "co_")
SENSOR_FAULT = 1000  # µg/m³: no reference here comes near it


def peers():
    net = MLPRegressor(hidden_layer_sizes=(32,), solver="lbfgs", alpha=1, max_iter=300, random_state=0)
    yield "line", LinearRegression()
    yield "forest", RandomForestRegressor(random_state=0)
    yield "boosting", HistGradientBoostingRegressor()
    yield "net", TransformedTargetRegressor(make_pipeline(StandardScaler(), net), transformer=StandardScaler())


def node_scores(table, inputs, until):
    past = table.index.get_level_values("time") < until
    train, test = table[past], table[~past]
    values = {name: peer.fit(train[inputs], train.y).predict(test[inputs]).clip(0) for name, peer in peers()}
    errors = {name: metrics.mae(test.y, value) for name, value in (values | {"aqgate": test.value}).items()}
    return errors | {"coverage": metrics.coverage(test.y, test.low, test.high)}


def split_scores(nodes, reference, target, start, until):
    nodes = nodes.for_nodes(sorted(nodes.nodes)).between(start, 2**60)
    served = serve(fit(nodes.between(start, until), reference, target), nodes, target)
    prefixes = (*(("pm25_", f"{target}_") if target.startswith("pm") else GASES), "temp_c", "rh_pct")
    inputs = [name for name in nodes.fields if name.startswith(prefixes)]
    outputs = {"y": truth_for(nodes, reference, target), "value": served.value, "low": served.low, "high": served.high}
    table = hourly(nodes, **{name: nodes.fields[name] for name in inputs}, **outputs).dropna()
    table = table[(table.filter(like="pm25_") < SENSOR_FAULT).all(axis=1)]
    scores = pd.DataFrame([node_scores(rows, inputs, until) for _, rows in table.groupby("node")]).mean()
    return {**scores, "ratio": scores.aqgate / scores[["line", "forest", "boosting", "net"]].min()}


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    rows = []
    for folder, splits in SPLITS.items():
        nodes, published = read(folder)
        for target, day, days in splits:
            early = folder == "nanjing" and not target.startswith(
                "pm"
            )  # that station's gases are stamped an hour early
            reference = replace(published, time=published.time + HOUR * early)
            scores = split_scores(nodes, reference, target, parse_time(day), parse_time(day) + days * DAY)
            rows.append({"data": folder, "target": target, "from": day, "days": days, **scores})
    show(rows)
    for dust, group in pd.DataFrame(rows).groupby(lambda row: rows[row]["target"].startswith("pm")):
        print(
            f"{'PM' if dust else 'gases'}: {np.exp(np.log(group.ratio).mean()):.2f} of the best peer's MAE, "
            f"{np.exp(np.log(group.aqgate / group.line).mean()):.2f} of the line's; ahead in {(group.ratio < 1).sum()} "
            f"of {len(group)}; coverage {group.coverage.mean():.0f} %, at worst {group.coverage.min():.0f} %"
        )


if __name__ == "__main__":
    main()
