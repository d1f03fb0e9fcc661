"""A period's readings, added up in one pass and in bounded memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from firmware_bridge.block import Block, Floats, Ints, Mask, join
from firmware_bridge.fields import TARGETS, senses
from firmware_bridge.flags import Cause, Flag
from firmware_bridge.means import PeriodsOf, coarsen, covered, whole_periods
from firmware_bridge.times import EVER, HOUR, Duration, Period, Time
from firmware_bridge.validity import valid_values
from gateway.store.rows import DRIFT_STATES

ENDS = ("", "_low", "_high")  # of a target's fields
COVERED = "_covered"  # an hour's field: how much time its valid values cover

Key = TypeVar("Key")


class Serving(NamedTuple):
    target: str
    calibration: str
    basis: str


class Stretch(NamedTuple):
    """Corrected windows. The block has raw fields, flags and, for each target, ENDS and perhaps `_drift`."""

    block: Block
    served: dict[Serving, Mask]


@dataclass
class Spell:
    """The windows in which something held."""

    first: Time = EVER
    last: Time = -EVER  # the end of the last
    windows: int = 0

    def add(self, times: Ints, duration: Duration) -> None:
        if times.size:
            self.first = min(self.first, int(times[0]))
            self.last = max(self.last, int(times[-1]) + duration)
            self.windows += times.size


@dataclass
class ValidSpell(Spell):
    longest_gap: Period = field(default=Period(0, 0))

    def add(self, times: Ints, duration: Duration) -> None:
        if not times.size:
            return
        starts = np.append(self.last if self.windows else times[0], times[:-1] + duration)
        at = int(np.argmax(times - starts))
        self.longest_gap = longest(self.longest_gap, Period(int(starts[at]), int(times[at])))
        super().add(times, duration)


def has_interval(block: Block, target: str) -> bool:
    return all(target + end in block.fields for end in ENDS)


def longest(*periods: Period) -> Period:
    return max(periods, key=lambda period: period.end - period.start)


@dataclass
class NodeTally:
    heard: Spell = field(default_factory=Spell)
    duration: Duration = 0  # of its longest windows
    valid: dict[str, ValidSpell] = field(default_factory=lambda: defaultdict(ValidSpell))  # by each target it has
    flags: dict[Flag, Spell] = field(default_factory=lambda: defaultdict(Spell))
    served: dict[Serving, Spell] = field(default_factory=lambda: defaultdict(Spell))
    drift: dict[tuple[str, int], Spell] = field(default_factory=lambda: defaultdict(Spell))  # by target and state


class Tally:
    """`hours` has the valid values' means, complete or not, with COVERED, the sensors' signals and the stuck flags."""

    def __init__(self, stretches: Iterable[Stretch], local_hours: PeriodsOf) -> None:
        self.nodes: dict[str, NodeTally] = defaultdict(NodeTally)
        hours = [_hours(block, local_hours) for block in whole_periods(self._valid_blocks(stretches), local_hours)]
        self.hours = join(hours) if hours else None

    def _valid_blocks(self, stretches: Iterable[Stretch]) -> Iterator[Block]:
        """With NaN for the values that must stay out of means."""
        for block, served in stretches:
            fields: dict[str, Floats] = {}
            stuck = {}
            for target in TARGETS:
                if not has_interval(block, target):
                    continue
                is_valid = ~np.isnan(valid_values(block, target, block.fields[target]))
                fields |= {target + end: np.where(is_valid, block.fields[target + end], np.nan) for end in ENDS}
                fields |= {name: values for name, values in block.fields.items() if senses(target, name)}
                for flag, raised in block.flags.items():
                    if flag.cause == Cause.STUCK and senses(target, flag.subject):
                        stuck[flag] = raised & ~is_valid
            for row in np.flatnonzero(block.samples.any(axis=1)).tolist():
                self._count(block, row, served, fields)
            yield replace(block, fields=fields, flags=stuck)

    def _count(self, block: Block, row: int, served: dict[Serving, Mask], valid: dict[str, Floats]) -> None:
        node = self.nodes[block.nodes[row]]
        heard = block.samples[row] > 0
        duration = int(block.duration[row])

        def add(spells: dict[Key, Spell], key: Key, holds: Mask) -> None:
            if (holds & heard).any():
                spells[key].add(block.time[holds & heard], duration)

        node.duration = max(node.duration, duration)
        node.heard.add(block.time[heard], duration)
        for flag, raised in block.flags.items():
            add(node.flags, flag, raised[row])
        for key, holds in served.items():
            add(node.served, key, holds[row])
        lacking = {flag.subject for flag in node.flags if flag.cause in (Cause.NO_INPUT, Cause.NO_CALIBRATION)}
        for target in TARGETS:
            has_values = target in valid and not np.isnan(block.fields[target][row]).all()
            if has_values:
                node.valid[target].add(block.time[~np.isnan(valid[target][row])], duration)
            elif target in lacking:
                node.valid.setdefault(target, ValidSpell())
            if f"{target}_drift" in block.fields:
                for state in range(1, len(DRIFT_STATES)):
                    add(node.drift, (target, state), block.fields[f"{target}_drift"][row] == state)


def _hours(block: Block, local_hours: PeriodsOf) -> Block:
    hours = coarsen(block, local_hours)
    first = np.searchsorted(block.time, hours.time)
    longest_cover = np.maximum(block.duration, HOUR)[:, None]
    coverage = {}
    for target in TARGETS:
        if target in block.fields:
            is_valid = ~np.isnan(block.fields[target])
            coverage[target + COVERED] = np.minimum(covered(block.time, block.duration, is_valid, first), longest_cover)
    return replace(hours, fields=hours.fields | coverage)
