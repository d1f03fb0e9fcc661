"""Trained on ordinary air, what does each calibrator report in real smoke?

Training is every run of data/smoke/pilani but `extreme`, below 150 µg/m³. The scores are over that run's node-minutes
with a reference above 300.
"""

import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression

from benchmarks.colocations import events, read, serve, show
from models.drift.states import STATES
from models.evaluation import metrics
from models.training.data.examples import truth_for
from models.training.fit import fit
from models.training.options import TrainOptions

PAIRS = [("robust", "ensemble"), ("blr", "bnn"), ("blr-log", "bnn"), ("pcr", "pcr-gpr"), ("epa", "ann")]


def main():
    nodes, reference = read("smoke/pilani")
    nodes = nodes.for_nodes(sorted(nodes.nodes))
    ordinary = (events("smoke/pilani", reference.time) != "extreme") & (reference.fields["pm25"][0] < 150)
    extreme = nodes.windows(events("smoke/pilani", nodes.time) == "extreme")
    y = truth_for(extreme, reference, "pm25")
    smoke = (y > 300) & (extreme.samples > 0)

    def scores(values):
        return {"above 225, %": 100 * np.mean(values[smoke] > 225), "MAPE, %": metrics.mape(y[smoke], values[smoke])}

    rows = []
    for white, black in PAIRS:
        served = serve(fit(nodes, reference.windows(ordinary), "pm25", TrainOptions(white, black)), extreme, "pm25")
        drifted = np.isin(served.drift, [i for i, drift in enumerate(STATES) if drift.state == "drifted"])
        inside = metrics.coverage(y[smoke], served.low[smoke], served.high[smoke])
        more = {"in the interval, %": inside, "nodes drifted": (drifted & smoke).any(axis=1).sum()}
        rows.append({"calibrator": f"{white} + {black}", **scores(served.value), **more})
    known = truth_for(nodes, reference.windows(ordinary), "pm25")
    for name, peer in (("a line", LinearRegression()), ("a forest", RandomForestRegressor(random_state=0))):
        values = []
        for x, target, later in zip(nodes.fields["pm25_raw"], known, extreme.fields["pm25_raw"], strict=True):
            x, target = metrics.paired(x, target)
            values.append(peer.fit(x[:, None], target).predict(np.nan_to_num(later)[:, None]))
        rows.append({"calibrator": name, **scores(np.array(values))})
    print(f"{smoke.sum()} node-minutes above 300 µg/m³, from {len(y)} nodes")
    show(rows, 1)


if __name__ == "__main__":
    main()
