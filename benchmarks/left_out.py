"""How much the online correction's prior widths may flatter the public sites.

Each source is scored with the widths that are best on the other sources alone. The result is that error over the one
with the shipped widths. The list of terms stays as it is shipped.
"""

from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.colocations import SITES, show, spec_of
from benchmarks.repair import mae, site
from firmware_bridge.sensors import PmSensor
from firmware_bridge.times import WEEK
from models.repair.online import priors

SHIPPED = "shipped"
WIDTHS = {
    SHIPPED: lambda width: width,
    "halved": lambda width: width / 2,
    "doubled": lambda width: width * 2,
    "all 0.1": lambda width: 0.1,
    "all 0.3": lambda width: 0.3,
    "all 1": lambda width: 1.0,
}


@contextmanager
def widths(choice):
    changed = {}
    for name in ("PM_NEARBY", "PM_BESIDE", "GAS_BESIDE"):
        model = getattr(priors, name)
        terms = tuple(term._replace(prior_std=WIDTHS[choice](term.prior_std)) for term in model.priors)
        changed[name] = replace(model, priors=terms)
    with mock.patch.multiple(priors, **changed):
        yield


def errors_across_town(name):
    """Of a node that was never trained, from its second week with each other site's station."""
    one, spec = site(name, 1), spec_of(name)
    sensors = {node: PmSensor(spec["sensor"]) for node in one.nodes.nodes if "sensor" in spec}
    untrained = replace(one, calibrations={}, nodes=replace(one.nodes, pm_sensors=sensors))
    for other in spec.get("near", []):
        station = site(other, 1).reference
        shared = np.intersect1d(station.time, one.nodes.time)
        yield mae(untrained.replay(reference=station, remote=True), shared[0] + WEEK, shared[-1])


def errors_beside(name):
    one = site(name, 1)
    yield mae(one.replay(), one.until)


def left_out(errors):
    """A row for each target and source."""
    trials = []
    for choice in WIDTHS:
        with widths(choice):
            for name in SITES:
                place = {"target": site(name, 1).target, "source": spec_of(name)["source"], "choice": choice}
                trials += [place | {"error": np.log(error)} for error in errors(name)]
    table = pd.DataFrame(trials).pivot_table("error", ["target", "source"], "choice")
    rows = []
    for (target, source), own in table.iterrows():
        # The shipped widths have seen this source, so they may not be chosen.
        chosen = table.loc[target].drop(index=source, columns=SHIPPED).mean().idxmin()
        cost = np.exp(own[chosen] - own[SHIPPED])
        rows.append({"target": target, "source": source, "chosen": chosen, "over shipped": cost})
    return pd.DataFrame(rows)


def main():
    for title, errors in (("A station across town", errors_across_town), ("A station beside", errors_beside)):
        print(title)
        table = left_out(errors)
        show(table, 3)
        show(np.exp(np.log(table["over shipped"]).groupby(table.target).mean()).reset_index(), 3)


if __name__ == "__main__":
    main()
