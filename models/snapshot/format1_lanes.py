"""Format 1 saved an online correction as a "lane", with its coefficients by position. This gives them their names.

A term that still exists keeps its coefficient. What the others contributed is handed to those that remain, by a ridge
regression on the lane's last four days, so the correction carries on where it was.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from firmware_bridge.block import Floats
from models.repair.online.corrector import OnlineCorrector
from models.repair.online.hourly_log import HourlyLog
from models.repair.online.intervals import ErrorBound
from models.repair.online.kalman import Dynamics, KalmanFilter
from models.repair.online.priors import DRIFT_NEARBY, model_beside
from models.repair.online.review import Progress
from models.repair.online.signals import Scales, signal_roles
from models.snapshot.codec import fill_newest, select_signals

Lane = Mapping[str, Any]

# These tables are frozen. Each lifetime has its groups of terms in their saved order, with their priors' widths.
_PM_GROUPS = {
    "hours": "error=.6",
    "days": "one=.27 level=.5 temp=.25",
    "weeks": "level=.2 own=.25 temp=.18 day=.2",
    "year": "one=.6 level=.4 shape=.75 waves=.4 heat=.3 size=.5 other=.28 temp=.1 rh=.1 temp*=.25 rh*=.4 size*=.7 "
    "other*=.2 day*=.1 half-day=.05 week=.07 base-3=.4 base-96=.15 own-1=.25 own-3=.4 own-8=.2 temp-8=.2 temp-24=.3 "
    "temp-96=.2 rh-8=.15 rh-24=.18 rh-96=.24",
}
_GAS_GROUPS = {
    "half_day": "error=.6",
    "days": "one=.15 oxidant=.25",
    "weeks": "one=.2 level=.3 temp=.25 oxidant=.24 cell=.15 other=.12",
    "year": "one=2 level=.6 shape=.5 waves=.2 heat=.1 own=.3 cell=.2 temp=.75 rh=.35 temp*=.5 rh*=.35 day=.15 day*=.06 "
    "half-day=.1 base-1=.4 base-8=.28 own-1=.27 own-24=.24 oxidant-3=.18 oxidant-24=.28 temp-1=.4 temp-8=.15 rh-1=.27 "
    "rh-3=.4 rh-8=.6 rh-24=.27 cell-1=.18 cell-24=.15 cell-96=.25",
}
_TERMS_OF_GROUP = {
    "error": ["error_size()"],
    "one": ["constant()"],
    "level": ["level()"],
    "heat": ["high_anomaly(temp_c)", "high_anomaly(rh_pct)"],
    "waves": [f"wave({number})" for number in range(24)],
    "week": [f"weekly({number})" for number in range(4)],
    "day": ["daily(sin24)", "daily(cos24)"],
    "day*": [f"daily_times_level({cycle})" for cycle in ("sin24", "sin12", "cos24", "cos12")],
    "half-day": [f"half_daily({cycle})" for cycle in ("sin12", "sin8", "cos12", "cos8")],
}
_UNCORRECTED, _LENGTH, _RESIDUAL = 4, 6, 7  # columns of a lane's `hours`
_LASTING_HOURS = 100  # terms with shorter lifetimes are the weather of the moment, and are not handed on
_RIDGE = 0.01


def corrector_beside(lane: Lane) -> OnlineCorrector | None:
    old = _live_filter(lane)
    if not old.count:
        return None
    target = lane["target"]
    names, widths = zip(*_terms(target), strict=True)
    named = replace(
        old,
        dynamics=replace(old.dynamics, names=names),
        mean=old.mean * widths,
        covariance=old.covariance * np.outer(widths, widths),
    )
    progress = _progress(lane)
    corrector = OnlineCorrector(target, model_beside(target), _log(lane), progress, named)
    _hand_on_lost_terms(corrector, lane, old)
    return corrector


def corrector_nearby(lane: Lane) -> OnlineCorrector | None:
    """Format 1 learnt only steps of gain from a nearby station."""
    remote = lane["remote"]
    if not remote["gain"]:
        return None
    corrector = OnlineCorrector(lane["target"], DRIFT_NEARBY, _log(lane), _progress(lane), None)
    live = corrector.learner.live
    live.mean[corrector.layout.of_sensor] = np.expm1(remote["settled"] + remote["step"])
    live.hour = lane["hour"]
    live.count = live.hours_learnt = len(lane["hours"])
    live.typical_innovation = 1.0
    return corrector


def _signal_roles(target: str) -> dict[str, str]:
    if target.startswith("pm"):
        others = {"pm10" if target == "pm25" else "pm25": "size", "no2": "other", "o3": "other", "co": "other"}
    else:
        others = {"no2": "oxidant", "o3": "oxidant", "no": "cell", "co": "cell", "pm25": "other"}
        others[f"{target}_ae_mv"] = "cell"
    others.pop(target, None)
    return {"calibrated": "base", target: "own", "temp_c": "temp", "rh_pct": "rh", **others, "pressure_hpa": "other"}


def _terms(target: str) -> Iterator[tuple[str, float]]:
    """Each saved coefficient's name, and the width by which it was divided."""
    is_pm = target.startswith("pm")
    bends = ["bend()"] if is_pm else ["bend(low)", "bend(middle)", "bend(high)"]
    for lifetime, groups in (_PM_GROUPS if is_pm else _GAS_GROUPS).items():
        for group, width in (entry.split("=") for entry in groups.split()):
            terms = (_TERMS_OF_GROUP | {"shape": bends}).get(group) or _terms_of_signals(target, group)
            yield from ((f"{term}@{lifetime}", float(width)) for term in terms)


def _terms_of_signals(target: str, group: str) -> list[str]:
    role, _, hours = group.removesuffix("*").partition("-")
    form = f"change_{hours}h" if hours else "anomaly_times_level" if group.endswith("*") else "anomaly"
    return [f"{form}({name})" for name, its_role in _signal_roles(target).items() if its_role == role]


def _live_filter(lane: Lane) -> KalmanFilter:
    """Only the filter of two weeks before was saved, with the hours since."""
    settled, hours = lane["settled"], lane["hours"]
    lifetimes = settled["lifetimes"]
    dynamics = Dynamics(("",) * len(lifetimes), np.ones(len(lifetimes)), lifetimes, huber_limit=2.5)
    count = settled["count"]
    live = KalmanFilter(
        dynamics,
        settled["mean"],
        settled["covariance"],
        settled["hour"],
        count,
        count,
        settled["surprise"],
        settled["top"],
    )
    noise = 0.8 if lane["target"].startswith("pm") else 0.65
    for row in np.flatnonzero(~np.isnan(hours[:, _RESIDUAL])).tolist():
        length = int(hours[row, _LENGTH])
        terms = lane["terms"][row : row + length].astype(float)
        mean_terms = terms.sum(axis=0) / np.count_nonzero(terms[:, 0])
        hour = lane["hour"] - len(hours) + row
        live.update(hour, mean_terms, hours[row, _RESIDUAL], noise * mean_terms[0], hours[row, _UNCORRECTED], length)
    return live


def _progress(lane: Lane) -> Progress:
    return Progress(lane["hour"], learns_from=lane["hour"], bound=ErrorBound(lane["reach"], lane["reliance"]))


def _log(lane: Lane) -> HourlyLog:
    saved = lane["scales"]

    def by_signal(array: Floats, empty: float = 0) -> Floats:
        return select_signals(array, list(_signal_roles(lane["target"])), list(signal_roles(lane["target"])), empty)

    day, hour_of_day = divmod(lane["hour"], 24)
    scales = Scales(by_signal(saved["count"]), by_signal(saved["centre"]), by_signal(saved["deviation"]))
    log = HourlyLog.blank(day, scales)
    fill_newest(log.signals[: hour_of_day - 24], by_signal(saved["past"], np.nan))
    # The day's means are made anew from its sums. Each closed hour counts as a full one at any window length.
    today = log.signals[-24:]
    count = 3600 * ~np.isnan(today)
    log.sums[:, :, : today.shape[1]] = np.nan_to_num(today) * count, count
    return log


def _hand_on_lost_terms(corrector: OnlineCorrector, lane: Lane, old: KalmanFilter) -> None:
    log, live = corrector.log, corrector.learner.live
    hour_count = len(lane["scales"]["past"])
    hours = np.arange(lane["hour"] - hour_count, lane["hour"])
    terms = corrector.layout.values(log.moments(log.open_signals[hours - log.first_hour], hours)).terms
    old_terms = lane["terms"][-hour_count:].astype(float)
    known = ~np.isnan(terms[:, 0]) & (old_terms[:, 0] > 0)

    is_lasting = live.dynamics.lifetimes > _LASTING_HOURS
    old_correction = old_terms[known] @ (old.mean * (old.dynamics.lifetimes > _LASTING_HOURS))
    lost = old_correction - terms[known] @ (live.mean * is_lasting)
    widths = live.dynamics.prior_std * is_lasting
    design = terms[known] * widths
    gram = design.T @ design + _RIDGE * max(known.sum(), 1) * np.eye(len(widths))
    live.mean = live.mean + widths * np.linalg.solve(gram, design.T @ lost)
