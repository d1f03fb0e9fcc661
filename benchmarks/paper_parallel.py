"""The scenario groups of Zaidan et al. (2023) on the public smoke data, scored by the minute."""

from dataclasses import replace

import numpy as np

from benchmarks.colocations import events, read, serve, show
from models.drift.states import BEYOND, STATES
from models.evaluation import metrics
from models.training.data.examples import truth_for
from models.training.fit import fit
from models.training.options import TrainOptions


def unit(data, index, minutes=slice(None)):
    """One node under a common name, and the reference in the chosen minutes."""
    nodes, reference = data
    return replace(nodes.for_nodes([sorted(nodes.nodes)[index]]), nodes=("unit",)), reference.windows(minutes)


def scenarios():
    pilani, copenhagen = read("smoke/pilani"), read("smoke/copenhagen")
    run, smoke = events("smoke/pilani", pilani[1].time), events("smoke/copenhagen", copenhagen[1].time)
    level = pilani[1].fields["pm25"][0]
    drawn, clean = np.random.default_rng(0).random(len(level)) < 0.7, level < np.percentile(level, 75)
    yield "G1 random 70/30", unit(pilani, 0, drawn), unit(pilani, 0, ~drawn)
    yield "G2 unit 1 to 2", unit(pilani, 0), unit(pilani, 1)
    yield "G2 unit 2 to 1", unit(pilani, 1), unit(pilani, 0)
    yield "G3 PMSA003 to PMS5003", unit(pilani, 0), unit(copenhagen, 0)
    yield "G3 PMS5003 to PMSA003", unit(copenhagen, 0), unit(pilani, 0)
    for name in ("candle", "incense"):
        yield f"G4 without {name}", unit(copenhagen, 0, smoke != name), unit(copenhagen, 1, smoke == name)
    yield "G4 without dust-incense", unit(pilani, 0, run != "dust-incense"), unit(pilani, 1, run == "dust-incense")
    yield "G5 clean air only", unit(pilani, 0, clean), unit(pilani, 0, ~clean)


def main():
    tables = {"R": [], "MAE": []}
    for name, training, (nodes, reference) in scenarios():
        plain, bayesian, default = (
            serve(fit(*training, "pm25", TrainOptions(*pair)), nodes, "pm25")
            for pair in (("mlr", "ann"), ("blr", "bnn"), ("robust", "ensemble"))
        )
        values = {"raw": nodes.fields["pm25_raw"], "mlr": plain.white, "ann": plain.black, "blr": bayesian.white}
        values |= {"bnn": bayesian.black, "blr + bnn": bayesian.value, "default": default.value}
        y = truth_for(nodes, reference, "pm25")
        drifted = "yes" if (bayesian.drift[~np.isnan(y)] == STATES.index(BEYOND)).any() else ""
        for rows, metric in zip(tables.values(), (metrics.correlation, metrics.mae), strict=True):
            rows.append({"scenario": name, **{k: metric(y, v) for k, v in values.items()}, "drift": drifted})
    for title, rows in tables.items():
        print(title)
        show(rows)


if __name__ == "__main__":
    main()
