"""One PM2.5 and one PM10 value for each node, all on one scale."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from firmware_bridge.arrays import mean_of_present, ratio
from firmware_bridge.block import Block, Floats
from firmware_bridge.errors import InputError
from firmware_bridge.fields import FIELDS, SECOND_CHANNEL, fields_of
from models.mapping.network import NODE_FIELDS, POLLUTANTS

# Each pollutant's fields, best first. The bare name is a corrected value.
CANDIDATE_FIELDS = {pollutant: [pollutant, *fields_of(pollutant, FIELDS, prefer="atm")] for pollutant in POLLUTANTS}
_USED_FIELDS = set(NODE_FIELDS).union(*CANDIDATE_FIELDS.values())


def is_used(field: str) -> bool:
    return field.removesuffix(SECOND_CHANNEL) in _USED_FIELDS


def choose_fields(
    block: Block, trained_on: Mapping[str, str], say: Callable[[str], None]
) -> tuple[Block, dict[str, str]]:
    """The block with NODE_FIELDS alone, and for each pollutant the field whose scale it is on."""
    fields = {name: _mean_of_channels(block, name) for name in NODE_FIELDS if name not in POLLUTANTS}
    scales = {}
    for pollutant, candidates in CANDIDATE_FIELDS.items():
        wanted = trained_on.get(pollutant)
        best_first = sorted(candidates, key=lambda name: name != wanted)
        offered = {name: _mean_of_channels(block, name) for name in best_first}
        chosen = _best_of_each_node(offered, len(block.nodes))
        node_counts = Counter(name for name in chosen if name)
        if not node_counts:
            continue
        if wanted and wanted not in node_counts:
            given = ", ".join(node_counts)
            raise InputError(f"the model learnt from {wanted}, and these nodes give {given}; train it again")
        scale = wanted or max(best_first, key=lambda name: node_counts[name])
        scales[pollutant] = scale
        fields[pollutant] = _on_one_scale(offered, chosen, scale, block.nodes, say)
    if not scales:
        raise InputError("the nodes' files have no PM2.5 or PM10 values")
    return replace(block, fields=fields, flags={}), scales


def _best_of_each_node(offered: Mapping[str, Floats], node_count: int) -> list[str]:
    """The first field in which each node has a value; empty for a node that has none."""
    value_counts = {name: np.count_nonzero(~np.isnan(values), axis=1) for name, values in offered.items()}
    return [next((name for name in offered if value_counts[name][row]), "") for row in range(node_count)]


def _on_one_scale(
    offered: Mapping[str, Floats], chosen: list[str], scale: str, nodes: tuple[str, ...], say: Callable[[str], None]
) -> Floats:
    """Side by side, corrected and raw values would draw a hot spot around every raw node."""
    field_of_node = np.array(chosen)
    values = offered[scale].copy()
    for name in sorted(set(chosen) - {scale, ""}):
        rows = field_of_node == name
        factor = _median_ratio(offered[scale][field_of_node == scale], offered[name][rows])
        values[rows] = offered[name][rows] * factor
        fate = "left out: they share no time with" if np.isnan(factor) else f"multiplied by {factor:.2f} to match"
        say(f"{name} of {', '.join(np.array(nodes)[rows])}: {fate} the other nodes' {scale}.")
    return values


def _mean_of_channels(block: Block, field: str) -> Floats:
    channels = [block.fields[name] for name in (field, field + SECOND_CHANNEL) if name in block.fields]
    if not channels:
        return np.full(block.shape, np.nan, np.float32)
    return mean_of_present(np.array(channels))


def _median_ratio(numerators: Floats, denominators: Floats) -> float:
    """Of two groups of nodes: the median over time of the ratio of their means."""
    ratios = ratio(mean_of_present(numerators), mean_of_present(denominators))
    return float(np.nanmedian(ratios)) if (ratios > 0).any() else np.nan
