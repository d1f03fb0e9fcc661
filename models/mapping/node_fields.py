"""One PM2.5 and one PM10 value for each node, all on one scale."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Block, Floats
from firmware_bridge.errors import InputError
from firmware_bridge.fields import SECOND_CHANNEL
from models.mapping.network import NODE_FIELDS, POLLUTANTS

SUFFIXES = ("", "_atm", "_raw", "_cf1")  # best first; the bare name is a corrected value
_USED = {*NODE_FIELDS, *(pollutant + suffix for pollutant in POLLUTANTS for suffix in SUFFIXES)}


def is_used(field: str) -> bool:
    return field.removesuffix(SECOND_CHANNEL) in _USED


def choose_fields(
    block: Block, trained_on: Mapping[str, str], say: Callable[[str], None]
) -> tuple[Block, dict[str, str]]:
    """The block with NODE_FIELDS alone, and for each pollutant the field whose scale it is on."""
    fields = {name: _merged(block, name) for name in NODE_FIELDS if name not in POLLUTANTS}
    scales = {}
    for pollutant in POLLUTANTS:
        offered = {pollutant + suffix: _merged(block, pollutant + suffix) for suffix in SUFFIXES}
        wanted = trained_on.get(pollutant)
        order = sorted(offered, key=lambda name: name != wanted)
        has = {name: np.count_nonzero(~np.isnan(values), axis=1) for name, values in offered.items()}
        chosen = np.array([next((name for name in order if has[name][row]), "") for row in range(len(block.nodes))])
        if not (counts := Counter(filter(None, chosen.tolist()))):
            continue
        if wanted and wanted not in counts:
            raise InputError(
                f"the model learnt from {wanted}, and these nodes give {', '.join(counts)}; train it again"
            )
        scales[pollutant] = main = wanted or max(order, key=lambda name: counts[name])
        fields[pollutant] = values = offered[main].copy()
        for name in sorted(counts.keys() - {main}):
            # Side by side, corrected and raw values would draw a hot spot around every raw node.
            rows = chosen == name
            factor = _usual_ratio(offered[main][chosen == main], offered[name][rows])
            values[rows] = offered[name][rows] * factor
            fate = "left out: they share no time with" if np.isnan(factor) else f"multiplied by {factor:.2f} to match"
            say(f"{name} of {', '.join(np.array(block.nodes)[rows])}: {fate} the other nodes' {main}.")
    if not scales:
        raise InputError("the nodes' files have no PM2.5 or PM10 values")
    return replace(block, fields=fields, flags={}), scales


def _merged(block: Block, field: str) -> Floats:
    """The mean of its channels."""
    channels = [block.fields[name] for name in (field, field + SECOND_CHANNEL) if name in block.fields]
    return _mean(np.array(channels)) if channels else np.full(block.shape, np.nan, np.float32)


def _usual_ratio(main: Floats, other: Floats) -> float:
    ratios = ratio(_mean(main), _mean(other))
    return float(np.nanmedian(ratios)) if (ratios > 0).any() else np.nan


def _mean(rows: Floats) -> Floats:
    return ratio(np.nansum(rows, axis=0), (~np.isnan(rows)).sum(axis=0))
