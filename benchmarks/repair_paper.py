"""The concept-drift paper's table: for each method and week, the NO₂ level from which the REU is within 25 %."""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.colocations import show
from benchmarks.repair import site
from firmware_bridge.times import DAY, HOUR, WEEK, Period, format_time
from models.evaluation.metrics import fit_uncertainty
from models.repair.rules import RepairRules
from models.training.drift_paper.methods import Paper
from models.training.drift_paper.options import PAPER_METHODS
from models.training.drift_paper.policy import rules_for
from models.training.fit import fit
from models.training.options import TrainOptions

LIMIT, HIGHEST_LEVEL, LEAST_HOURS, WEEKS_SHOWN = 25, 200, 48, 8


def first_alert(one):
    """When the paper's trigger first asks for a refit."""
    replaying = one.start(rules=rules_for("on", "next", "shift", None), method="next")
    for start in range(one.nodes.time[0] // DAY * DAY, one.nodes.time[-1], DAY):
        if len((block := one.nodes.between(start, start + DAY)).time):
            one.run(replaying, block)
        trials = [repair.trial for repair in replaying.pipeline.snapshot().repairs.values()]
        if alerts := [trial.alert for trial in trials if trial.alert]:
            return alerts[0] * HOUR
    raise SystemExit("the trigger never fires")


def crossing(one, rows):
    """Of one node; infinite where it fails, and None with too few hours."""
    if rows.error.count() < LEAST_HOURS:
        return None
    truth = pd.Series(one.reference.fields[one.target][0], one.reference.time)
    passing = fit_uncertainty(rows.time.map(truth).to_numpy(), rows.value.to_numpy()).within(LIMIT)
    return passing[0] if passing and passing[0] <= HIGHEST_LEVEL else np.inf


def once(one, methods, alert, colocation):
    """Each method applied once at the alert, with no trial, as in the paper."""
    paper = Paper(one.nodes, one.reference, one.target, TrainOptions(), alert, colocation)
    return {method: replace(one, calibrations=paper.fit(method, one.nodes.nodes)).frozen() for method in methods}


def providence():
    one = site("providence")
    alert = first_alert(one)
    first = alert + WEEK // 2  # the paper's alert lies within T4
    runs = {"frozen": one.frozen(), **once(one, PAPER_METHODS, alert, Period(0, one.until))}
    runs["next"] = runs["next"].query(f"time >= {first + WEEK}")  # it was fitted on a part of T5
    for method in PAPER_METHODS:
        runs[f"{method}, repeated"] = one.replay(rules=rules_for("on", method, "shift", None), method=method)
    runs["moments"] = one.replay(rules=rules_for("on", "moments", None, None), remote=True)
    runs["default"] = one.replay(rules=RepairRules())
    print(f"providence: the trigger fires at {format_time(alert)}; a dash is a fail, and a blank too few hours")
    rows = []
    for name, run in runs.items():
        later = run[run.time >= first]
        weeks = {week: crossing(one, rows) for week, rows in later.groupby((later.time - first) // WEEK)}
        levels = {week: level for week, level in weeks.items() if level is not None}
        row = {f"T{week + 5}": _shown(levels.get(week)) for week in range(WEEKS_SHOWN)}
        passed = f"{np.isfinite(list(levels.values())).sum()}/{len(levels)}"
        rows.append({"method": name, **row, "weeks passed": passed, "MAE": later.error.mean()})
    show(rows)


def ispra():
    one = site("ispra", 10)
    start = int(one.nodes.time[0])
    colocation, alert = Period(start, start + 3 * DAY), start + 10 * DAY
    one = replace(one, calibrations=fit(one.nodes, one.reference.between(*colocation), one.target))
    runs = {"frozen": one.frozen(), **once(one, ("general", "weighted", "stacking"), alert, colocation)}
    runs["default"] = one.replay(rules=RepairRules())
    print("ispra: 3 days of co-location, then a week, then the alert; the last 3 days are scored")
    rows = []
    for name, run in runs.items():
        later = run[run.time >= alert]
        row = {"method": name, **{node: _shown(crossing(one, its)) for node, its in later.groupby("node")}}
        rows.append(row | {"MAE": later.error.mean()})
    show(rows)


def _shown(level):
    return "" if level is None else f"{level:.0f}" if np.isfinite(level) else "-"


if __name__ == "__main__":
    providence()
    ispra()
