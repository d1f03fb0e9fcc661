"""A tally becomes each node's figures for the period."""

from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property

import numpy as np

from firmware_bridge.arrays import median, ratio
from firmware_bridge.block import Block, Floats, Ints
from firmware_bridge.fields import TARGETS
from firmware_bridge.local_time import midnights, wall_clock
from firmware_bridge.means import COMPLETE_SHARE
from firmware_bridge.times import HOUR, Period
from gateway.reports.period.hindsight import stuck_before_the_flag
from gateway.reports.period.tally import COVERED, ENDS, NodeTally, Tally, ValidSpell, longest
from models.evaluation.limits import RangedMeans


@dataclass(frozen=True)
class PeriodDays:
    """The period, and the local days that it touches."""

    period: Period
    zone: tzinfo

    @cached_property
    def edges(self) -> Ints:
        return midnights(self.period, self.zone)

    @property
    def starts(self) -> Ints:
        return self.edges[:-1]


@dataclass(frozen=True)
class Pollutant:
    """One target of one node."""

    node: str
    target: str
    completeness: float  # the share of the period that has valid values
    longest_gap: Period
    mean: RangedMeans  # single numbers, of all valid time
    days: RangedMeans  # NaN for a day that is not complete
    day_completeness: Floats
    hours: RangedMeans | None  # this and the next are absent where the rows are longer than an hour
    by_hour: Floats | None  # the median at each hour of the day
    by_weekday: Floats  # the median of complete days, from Monday


@dataclass(frozen=True)
class NodeSummary:
    name: str
    tally: NodeTally
    pollutants: list[Pollutant]


def summarise(tally: Tally, nodes: list[str], days: PeriodDays) -> list[NodeSummary]:
    weekdays = np.array([wall_clock(start, days.zone).weekday() for start in days.starts.tolist()])
    hour_starts = tally.hours.time.tolist() if tally.hours else []
    clock_hours = np.array([wall_clock(start, days.zone).hour for start in hour_starts], int)
    summaries = []
    for node in nodes:
        targets = [target for target in TARGETS if target in tally.nodes[node].valid]
        pollutants = [_pollutant(tally, node, target, days, weekdays, clock_hours) for target in targets]
        summaries.append(NodeSummary(node, tally.nodes[node], pollutants))
    return summaries


def _pollutant(tally: Tally, node: str, target: str, days: PeriodDays, weekdays: Ints, clock_hours: Ints) -> Pollutant:
    assert tally.hours
    time = tally.hours.time
    hourly, coverage = _valid_hours(tally.hours, node, target)
    day_count = len(days.starts)
    day = np.maximum(np.searchsorted(days.starts, time, side="right") - 1, 0)  # other nodes may have begun earlier
    day_coverage = np.bincount(day, coverage, day_count)
    is_complete = day_coverage >= COMPLETE_SHARE * np.diff(days.edges)
    daily = [ratio(np.bincount(day, np.nan_to_num(values) * coverage, day_count), day_coverage) for values in hourly]
    complete_days = RangedMeans(*(np.where(is_complete, values, np.nan) for values in daily))
    asked = np.diff(days.edges.clip(*days.period))  # the first and the last day may lie partly outside

    duration = tally.nodes[node].duration
    hours = None
    if duration <= HOUR:
        hours = RangedMeans(*(np.where(coverage >= COMPLETE_SHARE * HOUR, values, np.nan) for values in hourly))
    # To the window between readings, and to the hour where hindsight has taken hours away.
    in_hours = ValidSpell()
    in_hours.add(time[coverage > 0], max(duration, HOUR))
    gaps = [_longest_gap(spell, days.period) for spell in (tally.nodes[node].valid[target], in_hours)]
    return Pollutant(
        node=node,
        target=target,
        completeness=float(np.minimum(day_coverage, asked).sum() / asked.sum()),
        longest_gap=longest(*gaps),
        mean=RangedMeans(
            *(ratio(np.array(np.nansum(values * coverage)), np.array(coverage.sum())) for values in hourly)
        ),
        days=complete_days,
        day_completeness=np.minimum(day_coverage / asked, 1),
        hours=hours,
        by_hour=_medians_by(clock_hours, hours.value, 24) if hours else None,
        by_weekday=_medians_by(weekdays, complete_days.value, 7),
    )


def _valid_hours(hours: Block, node: str, target: str) -> tuple[RangedMeans, Floats]:
    """The means, and how much time each one's values cover."""
    if target not in hours.fields:
        nothing = np.full(len(hours.time), np.nan)
        return RangedMeans(nothing, nothing, nothing), np.zeros(len(hours.time))
    row = hours.nodes.index(node)
    coverage = np.nan_to_num(hours.fields[target + COVERED][row])
    coverage[stuck_before_the_flag(hours, row, target)] = 0
    return RangedMeans(*(hours.fields[target + end][row] for end in ENDS)), coverage


def _longest_gap(valid: ValidSpell, period: Period) -> Period:
    if not valid.windows:
        return period
    return longest(valid.longest_gap, Period(period.start, valid.first), Period(valid.last, period.end))


def _medians_by(groups: Ints, values: Floats, group_count: int) -> Floats:
    """In means, one fire or one glitch would pass for a pattern."""
    return np.array([median(values[groups == group]) for group in range(group_count)])
