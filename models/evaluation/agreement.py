"""How well nodes that stand side by side agree, which takes no reference.

Each is compared with the median of all. A node is odd if its mean absolute difference from that is ODD_FACTOR times
the nodes' usual one, and is large enough to matter.
"""

from dataclasses import dataclass

import numpy as np

from firmware_bridge.arrays import median
from firmware_bridge.block import Floats, Ints
from firmware_bridge.errors import InputError
from models.evaluation import metrics
from models.evaluation.pairs import OUTPUTS, Pairs, shared_times
from models.evaluation.standards import EPA, Agreement, judge_agreement

FEWEST_FOR_A_MAJORITY = 3
ODD_FACTOR = 3
ODD_SHARE = 0.15  # of the mean level; healthy units of one make differ by about a tenth
ODD_UGM3 = 1.0  # in clean air, a smaller difference is noise


@dataclass(frozen=True)
class Likeness:
    """Of one node to the median. The names of the fields are keys of the JSON."""

    n: int
    r: float
    slope: float
    bias: float
    mae: float
    is_odd: bool


@dataclass(frozen=True)
class SideBySide:
    output: str  # what is compared: "switched", or "raw" where nothing corrects it
    nodes: list[Pairs]
    time: Ints
    median: Floats
    likeness: dict[str, Likeness]  # by node, the most different first

    @property
    def odd_ones(self) -> list[str]:
        return [node for node, likeness in self.likeness.items() if likeness.is_odd]


def between_units(everyone: list[Pairs], target: str) -> dict[str, Agreement]:
    """By output. Means of different hours of a day would differ even between perfect units, so all share theirs."""
    targets = EPA[target]
    times = shared_times(everyone)
    means = [pairs.at(times).over(targets.period) for pairs in everyone]
    outputs = OUTPUTS if all(pairs.raw_is_concentration for pairs in everyone) else OUTPUTS[1:]
    return {output: judge_agreement(targets, np.array([pairs[output] for pairs in means])) for output in outputs}


def share_a_reference(everyone: list[Pairs]) -> bool:
    """Nodes that each have a station of their own do not breathe the same air."""
    times = shared_times(everyone)
    first, *others = (pairs.at(times)["reference"] for pairs in everyone)
    return all(np.allclose(reference, first) for reference in others)


def side_by_side(everyone: list[Pairs], target: str) -> SideBySide:
    output = "switched"
    if sum(len(pairs.having(output)) > 0 for pairs in everyone) < 2:
        output = "raw"
        everyone = [pairs for pairs in everyone if pairs.raw_is_concentration]
    nodes = [pairs for pairs in everyone if len(pairs.having(output))]
    if len(nodes) < 2:
        raise InputError(
            f"without --reference it compares nodes that stand side by side, and fewer than two give {target} in µg/m³"
        )
    time = np.unique(np.concatenate([pairs.time for pairs in nodes]))
    values = np.full((len(nodes), len(time)), np.nan)
    for row, pairs in enumerate(nodes):
        values[row, np.searchsorted(time, pairs.time)] = pairs[output]
    middle = median(values, least=min(len(nodes), FEWEST_FOR_A_MAJORITY))
    if np.count_nonzero(~np.isnan(middle)) < 2:
        raise InputError("the nodes share fewer than two complete periods; check --from, --until and their time zones")

    differences = np.array([metrics.mae(middle, row) for row in values])
    least_odd = max(ODD_FACTOR * np.nanmedian(differences), ODD_SHARE * np.nanmean(middle), ODD_UGM3)
    likeness = {}
    for row in np.argsort(-differences):
        slope, _ = metrics.least_squares(middle, values[row])
        likeness[nodes[row].node] = Likeness(
            n=len(metrics.paired(middle, values[row])[0]),
            r=metrics.correlation(middle, values[row]),
            slope=slope,
            bias=metrics.bias(middle, values[row]),
            mae=float(differences[row]),
            is_odd=bool(differences[row] > least_odd),
        )
    return SideBySide(output, nodes, time, middle, likeness)
