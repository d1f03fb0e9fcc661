"""A sensor is flagged as stuck only after it has stood still for hours or days. A report leaves those out too."""

import numpy as np

from firmware_bridge.arrays import runs
from firmware_bridge.block import Block, Mask
from firmware_bridge.fields import FIELDS, senses
from firmware_bridge.times import HOUR
from models.qc.stuck import RULES, hours_needed


def stuck_before_the_flag(hours: Block, row: int, target: str) -> Mask:
    """`hours` has the sensor's raw means, and a stuck flag wherever that cost the target its value."""
    found = np.zeros(len(hours.time), bool)
    for flag, raised in hours.flags.items():
        if not senses(target, flag.subject) or flag.subject not in hours.fields:
            continue
        kind = FIELDS[flag.subject].kind
        signal = hours.fields[flag.subject][row]
        for onset, _ in runs(raised[row]):
            level = signal[onset]
            tolerance = max(rule.absolute + rule.relative * level for rule in RULES[kind])
            earliest = np.searchsorted(hours.time, hours.time[onset] - hours_needed(kind) * HOUR)
            moved = earliest + np.flatnonzero(np.abs(signal[earliest:onset] - level) > tolerance)
            still_from = moved[-1] + 1 if moved.size else earliest
            found[still_from : onset + 1] = True
    return found
