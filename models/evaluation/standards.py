"""The US EPA's performance targets, the EU's data quality objectives and the classes of CEN/TS 17660.

The figures are second-hand: from the EPA's sensortoolkit and other implementations, not from the official texts.
The names of the records' fields are keys of `aqgate evaluate --json`.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.fields import UGM3_PER_PPB
from firmware_bridge.times import DAY, HOUR, Duration
from models.evaluation import metrics

FEWEST_MEANS = 7  # below this, a line through them says nothing

Verdict = Literal["PASS", "FAIL"] | None  # None for too few means


@dataclass(frozen=True)
class EpaTargets:
    """Concentrations are in `unit`. Where there is an `nrmse`, either it or `rmse` is enough; so too `sd` or `cv`."""

    period: Duration
    unit: str
    ugm3_per_unit: float
    rmse: float
    nrmse: float | None = None
    slope: float = 0.35  # either side of 1
    intercept: float = 5
    r2: float = 0.7
    sd: float = 5
    cv: float = 30


@dataclass(frozen=True)
class Objective:
    """The largest relative expanded uncertainty, in percent, of an indicative measurement at `level` µg/m³."""

    directive: str
    period: Duration
    level: float
    limit: float


@dataclass(frozen=True)
class CenClasses:
    """The largest expanded uncertainty of classes 1, 2 and 3 at `level`, all in µg/m³."""

    period: Duration
    level: float
    limits: tuple[float, float, float]


EPA = {
    "pm25": EpaTargets(DAY, "µg/m³", 1, rmse=7, nrmse=30),
    "pm10": EpaTargets(DAY, "µg/m³", 1, rmse=14, nrmse=30, intercept=10),
    "no2": EpaTargets(HOUR, "ppb", UGM3_PER_PPB["no2"], rmse=15),
    "o3": EpaTargets(HOUR, "ppb", UGM3_PER_PPB["o3"], rmse=5, slope=0.2, r2=0.8),
    "so2": EpaTargets(HOUR, "ppb", UGM3_PER_PPB["so2"], rmse=15),
    "co": EpaTargets(HOUR, "ppm", 1000 * UGM3_PER_PPB["co"], rmse=0.15, slope=0.2, intercept=0.05, r2=0.8, sd=0.02),
}
EU = {
    "pm25": (Objective("2024/2881", DAY, level=25, limit=35), Objective("2008/50/EC", DAY, level=30, limit=50)),
    "no2": (Objective("2024/2881 and 2008/50/EC", HOUR, level=200, limit=25),),
    "pm10": (Objective("2008/50/EC", DAY, level=50, limit=50), Objective("2024/2881", DAY, level=45, limit=50)),
    "o3": (Objective("2008/50/EC", 8 * HOUR, level=120, limit=30),),
}
CEN = {
    "pm25": CenClasses(DAY, level=30, limits=(15, 30, 60)),
    "pm10": CenClasses(DAY, level=50, limits=(25, 50, 100)),
    "no2": CenClasses(HOUR, level=200, limits=(50, 150, 400)),
    "o3": CenClasses(8 * HOUR, level=120, limits=(36, 90, 240)),
}
CEN_SLOPES = ((0.78, 1.29), (0.60, 1.67), (0.43, 2.33))  # of classes 1, 2 and 3


@dataclass(frozen=True)
class EpaResult:
    """Of one unit. The target between units is judged in `Agreement`."""

    n: int
    slope: float
    intercept: float
    r2: float
    rmse: float
    nrmse: float
    missed: list[str]
    verdict: Verdict


@dataclass(frozen=True)
class EuResult:
    objective: Objective
    n: int
    fit: metrics.Uncertainty
    reu: float
    crossing: float  # the REU is within the limit from this concentration...
    within_until: float  # ...up to this one
    extrapolated: bool  # the reference never reached the objective's level
    verdict: Verdict


@dataclass(frozen=True)
class CenResult:
    n: int
    slope: float
    uncertainty: float  # expanded, in µg/m³
    sensor_class: int | None  # the best that it meets
    extrapolated: bool
    verdict: Verdict  # whether it meets any


@dataclass(frozen=True)
class Agreement:
    n: int
    sd: float
    cv: float
    verdict: Verdict


def judge_epa(targets: EpaTargets, reference: Floats, values: Floats) -> EpaResult:
    x, y = metrics.paired(reference / targets.ugm3_per_unit, values / targets.ugm3_per_unit)
    slope, intercept = metrics.least_squares(x, y)
    r2 = metrics.correlation(x, y) ** 2
    rmse = metrics.rmse(x, y)
    nrmse = 100 * rmse / float(x.mean()) if x.sum() > 0 else math.nan
    met = {
        "slope": abs(slope - 1) <= targets.slope,
        "intercept": abs(intercept) <= targets.intercept,
        "r2": r2 >= targets.r2,
        "rmse": rmse <= targets.rmse or (targets.nrmse is not None and nrmse <= targets.nrmse),
    }
    missed = [name for name, passed in met.items() if not passed and len(x) >= FEWEST_MEANS]
    return EpaResult(len(x), slope, intercept, r2, rmse, nrmse, missed, _verdict(not missed, len(x)))


def judge_eu(objective: Objective, reference: Floats, values: Floats, reference_uncertainty: float) -> EuResult:
    x, y = metrics.paired(reference, values)
    fit = metrics.fit_uncertainty(x, y, reference_uncertainty)
    reu = fit.at(objective.level)
    crossing, within_until = fit.within(objective.limit) or (math.nan, math.nan)
    verdict = _verdict(reu <= objective.limit, len(x))
    return EuResult(objective, len(x), fit, reu, crossing, within_until, _never_reaches(x, objective.level), verdict)


def judge_cen(classes: CenClasses, reference: Floats, values: Floats, reference_uncertainty: float) -> CenResult:
    """By the field test's uncertainty and slope alone. The standard also asks for other tests and several sites."""
    x, y = metrics.paired(reference, values)
    fit = metrics.fit_uncertainty(x, y, reference_uncertainty, "ordinary")
    uncertainty = fit.expanded(classes.level)
    met = [
        number
        for number, (limit, (least, most)) in enumerate(zip(classes.limits, CEN_SLOPES, strict=True), 1)
        if uncertainty <= limit and least <= fit.slope <= most and len(x) >= FEWEST_MEANS
    ]
    extrapolated = _never_reaches(x, classes.level)
    return CenResult(len(x), fit.slope, uncertainty, min(met, default=None), extrapolated, _verdict(bool(met), len(x)))


def judge_agreement(targets: EpaTargets, values: Floats) -> Agreement:
    """`values` is [unit, time]; the SD is in the targets' unit."""
    sd, cv, n = metrics.between_units(np.divide(values, targets.ugm3_per_unit))
    return Agreement(n, sd, cv, _verdict(sd <= targets.sd or cv <= targets.cv, n))


def _never_reaches(reference: Floats, level: float) -> bool:
    return bool(len(reference) and reference.max() < level)


def _verdict(passed: bool, mean_count: int) -> Verdict:
    if mean_count < FEWEST_MEANS:
        return None
    return "PASS" if passed else "FAIL"
