"""The core's outcomes and a reference become means over the same periods, node by node."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from firmware_bridge.block import Block, Floats, Ints, Mask, join
from firmware_bridge.errors import InputError
from firmware_bridge.fields import senses
from firmware_bridge.means import COMPLETE_SHARE, coarsen, every, whole_periods
from firmware_bridge.times import HOUR, duration_text, format_time
from models.calibration.folder import Calibration
from models.outcome import Outcome

OUTPUTS = ("raw", "white", "black", "switched")


@dataclass(frozen=True)
class Pairs:
    """One node's means. `series` has the OUTPUTS, reference, low, high, by_white (a share), rh_pct and temp_c."""

    node: str
    period: int
    time: Ints
    series: dict[str, Floats]
    raw_field: str
    calibrations: list[Calibration]  # those that served, the most used first

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, name: str) -> Floats:
        return self.series[name]

    @property
    def raw_is_concentration(self) -> bool:
        return not self.raw_field.removesuffix("_b").endswith(("_mv", "_na"))

    def where(self, which: Mask) -> "Pairs":
        return replace(self, time=self.time[which], series={name: v[which] for name, v in self.series.items()})

    def over(self, period: int) -> "Pairs":
        """Longer means; none at all where the period is no multiple of this one."""
        if period == self.period:
            return self
        if period % self.period or not len(self):
            return self.where(np.zeros(len(self), bool))
        fields = {name: values[None] for name, values in self.series.items()}
        means = coarsen(
            Block(("",), self.time, np.array([self.period]), np.ones((1, len(self)), int), fields),
            period,
            COMPLETE_SHARE,
        )
        longer = replace(self, period=period, time=means.time, series={n: v[0] for n, v in means.fields.items()})
        return longer.where(~np.isnan(longer["reference"]))


@dataclass
class Pairing:
    target: str
    span: tuple[int, int]
    period: int | None = None
    cautions: list[str] = field(default_factory=list)
    _phase: int = 0
    _served: dict[str, dict[Calibration, int]] = field(default_factory=dict)

    def pair(self, outcomes: Iterable[Outcome], reference: Block, only: Iterable[str] = ()) -> list[Pairs]:
        """The periods in which both the node and the reference have data, whether or not there is a value."""
        if self.target not in reference.fields:
            raise InputError(f"the reference has no values of {self.target}; it has {', '.join(reference.fields)}")
        blocks = map(self._of_target, outcomes)
        first = next(blocks)
        nodes = list(dict.fromkeys(only) or first.nodes)
        if absent := [node for node in nodes if node not in first.nodes]:
            raise InputError(f"there is no node {absent[0]!r}; the nodes are {', '.join(first.nodes)}")
        first, stations = first.for_nodes(nodes), self._stations(reference, nodes)
        period = self._settle_period(first, stations)
        means = join(list(self._means(chain([first], (block.for_nodes(nodes) for block in blocks)), period)))
        truth = join(list(self._means([stations], period)))
        _, own, theirs = np.intersect1d(means.time, truth.time, return_indices=True)
        if not len(own):
            raise InputError(
                f"the nodes' data ({_extent(means)}) and the reference ({_extent(truth)}) do not overlap; "
                "check the files and their time zones"
            )
        shared = means.windows(own)
        return [self._of_node(shared, row, truth.fields[self.target][row, theirs], period) for row in range(len(nodes))]

    def _of_target(self, outcome: Outcome) -> Block:
        block = outcome.block
        fields = {n: v for n, v in block.fields.items() if senses(self.target, n) or n in ("rh_pct", "temp_c")}
        fields["heard"] = np.where(block.samples > 0, 1.0, np.nan)
        if found := outcome.estimates.get(self.target):
            share = np.where(found.served >= 0, found.by_white, np.nan)
            fields |= {"white": found.white, "black": found.black, "switched": found.value, "by_white": share}
            fields |= {"low": found.low, "high": found.high}
            within = (block.time >= self.span[0]) & (block.time < self.span[1])
            for index, calibration in enumerate(found.calibrations):
                for node, count in zip(block.nodes, ((found.served == index) & within).sum(axis=1), strict=True):
                    if count:
                        served = self._served.setdefault(node, {})
                        served[calibration] = served.get(calibration, 0) + count
        return replace(block, fields=fields, flags={})

    def _stations(self, reference: Block, nodes: list[str]) -> Block:
        """A row for each node: the station that bears its name, or the only one."""
        values = reference.fields[self.target]
        names = [name for name, row in zip(reference.nodes, values, strict=True) if not np.isnan(row).all()]
        if len(names) > 1 and not set(nodes) <= set(names):
            raise InputError(f"the reference has several stations ({', '.join(names)}); choose one with --station")
        alone = replace(reference, fields={self.target: values}, flags={})
        beside = [node if node in names else (names or reference.nodes)[0] for node in nodes]
        return replace(alone.for_nodes(beside), nodes=tuple(nodes))

    def _settle_period(self, nodes: Block, stations: Block) -> int:
        """Periods begin when the coarser side's rows do: in India, a station's hours begin at half past in UTC."""
        coarse, fine = sorted((stations, nodes), key=lambda block: -block.duration.max())
        longest = int(coarse.duration.max())
        period = self.period or max(longest, HOUR)
        if period < longest:
            raise InputError(f"rows are {duration_text(longest)} apart, so --averaging cannot be shorter than that")
        if period == longest:
            self._phase = _usual_phase(coarse, period)
            apart = (_usual_phase(fine, period) - self._phase) % period
            if fine.duration.max() == period and apart:
                apart = min(apart, period - apart)
                self.cautions.append(
                    f"The nodes' and reference's rows begin {duration_text(apart)} apart; the nearest are paired."
                )
        return period

    def _means(self, blocks: Iterable[Block], period: int) -> Iterator[Block]:
        aligned = (self._aligned(block, period) for block in blocks)
        for block in whole_periods(aligned, every(period)):
            yield coarsen(block, period, COMPLETE_SHARE)

    def _aligned(self, block: Block, period: int) -> Block:
        """Shifted so that periods begin on the clock's own. A row as long as a period goes to the nearest one."""
        to_nearest = period // 2 if block.duration.min() >= period else 0
        return replace(block, time=block.time - self._phase + to_nearest)

    def _of_node(self, means: Block, row: int, reference: Floats, period: int) -> Pairs:
        node, time = means.nodes[row], means.time + self._phase
        counts = self._served.get(node, {})
        calibrations = sorted(counts, key=lambda calibration: -counts[calibration])
        inputs = [name for c in calibrations for name in (c.manifest.key.field, *(i.field for i in c.manifest.inputs))]
        raw = next((name for name in inputs if senses(self.target, name) and name in means.fields), "")
        sources = {name: name for name in (*OUTPUTS, "low", "high", "by_white", "rh_pct", "temp_c")} | {"raw": raw}
        nothing = np.full(means.shape, np.nan)
        series = {name: means.fields.get(source, nothing)[row] for name, source in sources.items()}
        pairs = Pairs(node, period, time, series | {"reference": reference}, raw, calibrations)
        within = (time >= self.span[0]) & (time + period <= self.span[1])
        return pairs.where(within & ~np.isnan(reference) & ~np.isnan(means.fields["heard"][row]))


def _usual_phase(block: Block, period: int) -> int:
    phases, counts = np.unique(block.time % period, return_counts=True)
    return int(phases[counts.argmax()])


def _extent(block: Block) -> str:
    return f"{format_time(int(block.time[0]))} to {format_time(int(block.time[-1]))}"
