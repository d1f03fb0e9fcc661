"""Several calibrations of the same nodes, scored on the means that all of them share."""

from collections.abc import Mapping

import numpy as np

from models.evaluation import held_out
from models.evaluation.pairs import Pairs, shared_times
from models.evaluation.scoring import Scores, score

Comparison = dict[str, dict[str, Scores]]  # by node, and by the name of the set of calibrations


def compare(
    by_name: Mapping[str, list[Pairs]], target: str, on: str | None, reference_uncertainty: float
) -> Comparison:
    """By default only on time that none of them was fitted on. A node that has no such time is left out."""
    comparison = {}
    for of_node in zip(*by_name.values(), strict=True):
        candidates = {
            name: held_out.chosen(pairs, on or held_out.HELD_OUT).having("switched")
            for name, pairs in zip(by_name, of_node, strict=True)
            if not np.isnan(pairs["switched"]).all()
        }
        if len(candidates) < 2:
            continue
        times = shared_times(list(candidates.values()))
        if len(times) >= held_out.FEWEST_HELD_OUT:
            comparison[of_node[0].node] = {
                name: score(pairs.at(times), "switched", target, reference_uncertainty)
                for name, pairs in candidates.items()
            }
    return comparison
