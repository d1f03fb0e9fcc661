"""Chooses the prior widths of the default calibration's terms on the public co-locations, and writes them.

Each site gives up to four training periods, each scored on all that follows it. From plain starting widths, one width
at a time takes each of a few sizes. A change stays only if it helps even with its best source counted half, and a term
goes if it hardly helps. One such choice is noisy, so it is made once without each source, and the mean is shipped.

It prints each source's error with the widths that were chosen without it, over that with the shipped ones. That is how
much the shipped widths may flatter these sources. It takes about ten minutes.
"""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.colocations import SITES, read, spec_of
from firmware_bridge.times import DAY, parse_time
from models.training.data.preparing import checked_examples
from models.training.estimators.default import roles
from models.training.estimators.default.boxes import regression_for
from models.training.estimators.default.regression import RBF_KIND, Regression
from models.training.estimators.default.terms import PRIOR_STDS, PRIOR_STDS_FILE
from models.training.estimators.robust import floored
from models.training.estimators.scaler import Scaler
from models.training.options import TrainOptions

SIZES = (0.0, 0.03, 0.1, 0.3, 1.0)
ROUNDS = 2
LEAST_GAIN = 0.002  # in the logarithm of the error
LEAST_WIDTH = 0.02  # a narrower term is not worth its cost in serving
MOST_NODES = 3
LATER_STARTS = (0.25, 0.5, 0.72)  # as shares of a site's length
LEAST_HOURS = 72

# These have reasons that no set of sites can overrule.
FIXED = {
    "pm: intercept": 2.0,  # as good as free
    "pm: level": 0.5,
    "pm: high humidity × level": 0.2,  # particles swell in damp air, though few of these sites have much of it
    "pm: named input": 0.1,  # the user has asked for it
    "gas: intercept": 5.0,
    "gas: own": 2.0,
    "gas: other": 0.2,
    "gas: other cell": 0.1,  # in some nodes, the sensor that is named for the target is not the best one for it
}
# A slow baseline of a gas's own cell would hide an episode that lasts for days.
RULED_OUT = [f"gas: own, against {look_back}" for look_back in ("1d", "3d", "7d")]
STARTS = {"pm: other size": 1.0, "gas: oxidant cell": 1.0, "gas: temperature": 1.0, RBF_KIND: 1.0}


@dataclass(frozen=True, eq=False)
class Case:
    source: str
    site: str
    regression: Regression
    y: np.ndarray
    later_x: np.ndarray
    later_y: np.ndarray

    def error(self, prior_stds):
        linear = self.later_x @ self.regression.solve(self.y, prior_stds)
        predicted = floored(linear, self.regression.floor_width) * self.regression.unit
        return np.abs(predicted.clip(0) - self.later_y).mean()


def every_kind(family):
    """So that the examples get every input and the regressions every term."""
    shapes = ["root", "low", "high", "knee", "high humidity × level"] if family == "pm" else []
    by_role = ["", " × root", " × level", ", low", " × temperature", " × humidity"]
    by_role += [f", against {look_back}" for look_back in roles.LOOK_BACKS]
    kinds = [*shapes, *(f"{role}{suffix}" for role in roles.Role for suffix in by_role)]
    return [f"{family}: {kind}" for kind in kinds if f"{family}: {kind}" not in RULED_OUT]


def cases_of(site):
    spec = spec_of(site)
    nodes, reference = read(f"sites/{site}")
    nodes = nodes.for_nodes(nodes.nodes[:MOST_NODES])
    first, last = int(nodes.time[0]), int(nodes.time[-1])
    length = parse_time(spec["train_until"]) - first
    for examples in checked_examples(nodes, reference, spec["targets"][0], TrainOptions(check_lag=False), {}):
        for start in (first + int(share * (last - first)) for share in (0, *LATER_STARTS)):
            past = examples.rows((examples.time >= start) & (examples.time < start + length))
            later = examples.rows(examples.time >= start + length)
            if min(len(past), len(later)) >= LEAST_HOURS and (start == first or last - start > length + 3 * DAY):
                regression = regression_for(past, Scaler(past, (*past.plain, *past.extra)), is_black=True)
                yield Case(spec["source"], site, regression, past.y, regression.matrix(later), later.y)


class Search:
    def __init__(self, cases):
        self.cases = cases
        kinds = dict.fromkeys(term.kind for case in cases for term in case.regression.terms)
        if "gas: own" in kinds:
            kinds[RBF_KIND] = None
        self.kinds = [kind for kind in kinds if kind not in FIXED]
        self.log_errors = cache(self._log_errors)

    def choose(self, without):
        def score(sizes):
            return self.log_errors(sizes).drop(without)

        sizes = tuple(STARTS.get(kind, 0.0 if "against" in kind else 0.1) for kind in self.kinds)
        for _ in range(ROUNDS):
            for index in range(len(sizes)):
                for size in SIZES:
                    tried = (*sizes[:index], size, *sizes[index + 1 :])
                    gains = score(sizes) - score(tried)
                    is_clear = (gains.sum() - gains.max() / 2) / len(gains) > LEAST_GAIN
                    if is_clear or (size == 0 and gains.mean() > -LEAST_GAIN / 2):
                        sizes = tried
        return sizes

    def _log_errors(self, sizes):
        """By source."""
        prior_stds = FIXED | dict(zip(self.kinds, sizes, strict=True))
        rows = [(case.source, case.site, np.log(case.error(prior_stds))) for case in self.cases]
        by_site = pd.DataFrame(rows, columns=["source", "site", "error"]).groupby(["source", "site"]).error.mean()
        return by_site.groupby("source").mean()


def main():
    PRIOR_STDS.update(dict.fromkeys([*FIXED, *every_kind("pm"), *every_kind("gas")], 1.0))
    chosen = dict(FIXED)
    for target in ("pm25", "no2"):
        search = Search([case for site in SITES if spec_of(site)["targets"][0] == target for case in cases_of(site)])
        without = {source: search.choose(source) for source in sorted({case.source for case in search.cases})}
        means = np.mean(list(without.values()), axis=0).round(2)
        shipped = tuple(np.where(means >= LEAST_WIDTH, means, 0).tolist())
        chosen |= {kind: size for kind, size in zip(search.kinds, shipped, strict=True) if size}
        excess = pd.Series({source: search.log_errors(sizes)[source] for source, sizes in without.items()})
        excess -= search.log_errors(shipped)
        print(target, np.exp(excess).round(2).to_dict(), f"all {np.exp(excess.mean()):.3f}", flush=True)
    PRIOR_STDS_FILE.write_text(json.dumps(dict(sorted(chosen.items())), indent=1, ensure_ascii=False) + "\n", "utf-8")


if __name__ == "__main__":
    main()
