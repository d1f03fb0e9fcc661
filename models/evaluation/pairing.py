"""The core's outcomes and a reference become means over the same periods, node by node."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, tzinfo
from itertools import chain

import numpy as np

from firmware_bridge.block import Block, Floats, join
from firmware_bridge.errors import InputError
from firmware_bridge.fields import WEATHER, fields_of, senses
from firmware_bridge.local_time import local_days
from firmware_bridge.means import COMPLETE_SHARE, PeriodsOf, coarsen, every, whole_periods
from firmware_bridge.reference import station_of_each
from firmware_bridge.times import ALWAYS, DAY, HOUR, Duration, Period, duration_text, format_time
from models.calibration.folder import Calibration
from models.estimates import Estimates
from models.evaluation.pairs import SERIES, Pairs
from models.outcome import Outcome


@dataclass(frozen=True)
class PairingRules:
    target: str
    span: Period = ALWAYS  # the time to score
    averaging: Duration | None = None  # None is an hour, or the rows' own length if that is longer
    zone: tzinfo = UTC
    nodes: Sequence[str] = ()  # empty for all


@dataclass(frozen=True)
class _Averaging:
    length: Duration
    periods_of: PeriodsOf

    def means(self, blocks: Iterable[Block]) -> Block:
        whole = whole_periods(map(self._aligned, blocks), self.periods_of)
        return join([coarsen(block, self.periods_of, COMPLETE_SHARE) for block in whole])

    def _aligned(self, block: Block) -> Block:
        """A row as long as a period goes to the nearest one."""
        if block.duration.min() < self.length:
            return block
        return replace(block, time=block.time + self.length // 2)


class Pairing:
    """For one pass over the outcomes. Afterwards `cautions` has what the reader should know of it."""

    def __init__(self, rules: PairingRules) -> None:
        self.cautions: list[str] = []
        self._rules = rules
        self._target = rules.target
        self._served: defaultdict[str, Counter[Calibration]] = defaultdict(Counter)  # windows, by node

    def pair(self, outcomes: Iterable[Outcome], reference: Block | None) -> list[Pairs]:
        """The periods in which both the node and any reference have data, whether or not there is a value."""
        if reference and self._target not in reference.fields:
            raise InputError(f"the reference has no values of {self._target}; it has {', '.join(reference.fields)}")
        blocks = map(self._of_target, outcomes)
        first = next(blocks)
        nodes = list(dict.fromkeys(self._rules.nodes) or first.nodes)
        for node in nodes:
            if node not in first.nodes:
                raise InputError(f"there is no node {node!r}; the nodes are {', '.join(first.nodes)}")
        stations = station_of_each(nodes, reference, self._target) if reference else None
        averaging = self._averaging(first.for_nodes(nodes), stations)
        means = averaging.means(block.for_nodes(nodes) for block in chain([first], blocks))
        if not stations:
            return [self._of_node(means, row, None, averaging.length) for row in range(len(nodes))]

        truth = averaging.means([stations])
        _, own, theirs = np.intersect1d(means.time, truth.time, return_indices=True)
        if not len(own):
            raise InputError(
                f"the nodes' data ({_extent(means)}) and the reference ({_extent(truth)}) do not overlap; "
                "check the files and their time zones"
            )
        shared = means.windows(own)
        measured = truth.fields[self._target][:, theirs]
        return [self._of_node(shared, row, measured[row], averaging.length) for row in range(len(nodes))]

    def _of_target(self, outcome: Outcome) -> Block:
        block = outcome.block
        fields = {
            name: values for name, values in block.fields.items() if senses(self._target, name) or name in WEATHER
        }
        fields["heard"] = np.where(block.samples > 0, 1.0, np.nan)
        if estimates := outcome.estimates.get(self._target):
            fields["white"] = estimates.white
            fields["black"] = estimates.black
            fields["switched"] = estimates.value
            fields["low"] = estimates.low
            fields["high"] = estimates.high
            fields["by_white"] = np.where(estimates.served >= 0, estimates.by_white, np.nan)
            self._count_served(block, estimates)
        faults = {flag: raised for flag, raised in outcome.flags.items() if flag.is_fault}
        return replace(block, fields=fields, flags=faults)

    def _count_served(self, block: Block, estimates: Estimates) -> None:
        within = (block.time >= self._rules.span.start) & (block.time < self._rules.span.end)
        for index, calibration in enumerate(estimates.calibrations):
            counts = ((estimates.served == index) & within).sum(axis=1)
            for row in np.flatnonzero(counts):
                self._served[block.nodes[row]][calibration] += counts[row]

    def _averaging(self, nodes: Block, stations: Block | None) -> _Averaging:
        """Periods begin when the coarser side's rows do: in India, a station's hours begin at half past in UTC."""
        coarse, fine = sorted((stations or nodes, nodes), key=lambda block: -block.duration.max())
        longest = int(coarse.duration.max())
        length = self._rules.averaging or max(longest, HOUR)
        if length < longest:
            raise InputError(f"rows are {duration_text(longest)} apart, so --averaging cannot be shorter than that")
        if length > longest:
            return _Averaging(length, local_days(self._rules.zone) if length == DAY else every(length))
        phase = _usual_phase(coarse, length)
        apart = (_usual_phase(fine, length) - phase) % length
        if fine.duration.max() == length and apart:
            nearest = duration_text(min(apart, length - apart))
            self.cautions.append(f"The nodes' and reference's rows begin {nearest} apart; the nearest are paired.")
        return _Averaging(length, every(length, phase))

    def _of_node(self, means: Block, row: int, reference: Floats | None, period: Duration) -> Pairs:
        node = means.nodes[row]
        calibrations = [calibration for calibration, _ in self._served[node].most_common()]
        inputs = list(_input_fields(calibrations))
        present = {name: values[row] for name, values in means.fields.items() if not np.isnan(values[row]).all()}
        own_sensor = [name for name in inputs if senses(self._target, name) and name in means.fields]
        raw_field = next(chain(own_sensor, fields_of(self._target, present)), "")

        nothing = np.full(len(means.time), np.nan)
        series = {name: present.get(raw_field if name == "raw" else name, nothing) for name in SERIES}
        series["reference"] = nothing if reference is None else reference
        flags = {
            flag: raised[row]
            for flag, raised in means.flags.items()
            if flag.subject in (self._target, *inputs) or senses(self._target, flag.subject)
        }
        pairs = Pairs(node, period, self._rules.zone, means.time, series, flags, raw_field, calibrations)
        span = self._rules.span
        is_within = (means.time >= span.start) & (means.time + period <= span.end)
        pairs = pairs.where(is_within & ~np.isnan(present.get("heard", nothing)))
        return pairs if reference is None else pairs.having("reference")


def _input_fields(calibrations: list[Calibration]) -> Iterator[str]:
    """Each one's key field first."""
    for calibration in calibrations:
        yield calibration.manifest.key.field
        for spec in calibration.manifest.inputs:
            yield spec.field


def _usual_phase(block: Block, period: Duration) -> Duration:
    phases, counts = np.unique(block.time % period, return_counts=True)
    return int(phases[counts.argmax()])


def _extent(block: Block) -> str:
    return f"{format_time(int(block.time[0]))} to {format_time(int(block.time[-1]))}"
