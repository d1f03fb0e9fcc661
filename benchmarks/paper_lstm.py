"""The LSTM against the simple and the multiple regression, on the last fifth of each series, as in its paper.

The day-care data is not public, so these are outdoor sites, cut to the paper's 86 days, without CO₂.
"""

from benchmarks.colocations import hourly, read, serve, show
from firmware_bridge.times import DAY
from models.calibration.manifest import Calendar
from models.evaluation import metrics
from models.training.data.examples import truth_for
from models.training.fit import fit
from models.training.options import TrainOptions

SITES = {
    "denver-globeville": "America/Denver",
    "denver-njh": "America/Denver",
    "nanjing-pm25": "Asia/Shanghai",
    "ontario": "America/Toronto",
    "virginia": "America/New_York",
}


def main():
    rows = []
    for site, zone in SITES.items():
        nodes, reference = read(f"sites/{site}")
        nodes = nodes.for_nodes([max(nodes.nodes)]).between(0, nodes.time[0] + 86 * DAY)
        until = nodes.time[int(0.8 * len(nodes.time))]
        key = next(name for name in nodes.fields if name.startswith("pm25_"))
        choices = (
            TrainOptions("mlr", "ann", inputs=[key]),
            TrainOptions("mlr", "lstm", calendar=Calendar(zone=zone)),
            TrainOptions(),
        )
        fitted = [fit(nodes.between(0, until), reference, "pm25", options) for options in choices]
        simple, paper, default = (serve(calibrations, nodes, "pm25") for calibrations in fitted)
        values = {"simple": simple.white, "multiple": paper.white, "lstm": paper.black, "default": default.value}
        table = hourly(nodes, y=truth_for(nodes, reference, "pm25"), **values).query(f"time >= {until}").dropna()
        row = {"site": site, "look-back, h": fitted[1][nodes.nodes[0]].manifest.black.details["look_back_hours"]}
        row |= {f"r² {name}": metrics.correlation(table.y, table[name]) ** 2 for name in values}
        rows.append(row | {f"RMSE {name}": metrics.rmse(table.y, table[name]) for name in values})
    show(rows)


if __name__ == "__main__":
    main()
