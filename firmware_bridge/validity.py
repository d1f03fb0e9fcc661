"""Which of a block's values its flags speak against, by the table in `flags`."""

import numpy as np

from firmware_bridge.block import Block, Floats, Mask
from firmware_bridge.fields import FIELDS, other_channel, senses
from firmware_bridge.flags import Effect, Flag


def affected(block: Block, name: str, effect: Effect) -> Mask:
    """The windows in which a flag has that effect on `name`: a field, or a target whose sensor the flag names."""
    found = np.zeros(block.shape, bool)
    for flag, raised in block.flags.items():
        if not flag.has(effect):
            continue
        if flag.subject == name:
            found |= raised
        elif name not in FIELDS and senses(name, flag.subject):
            found |= raised & ~_other_channel_stands_in(block, flag)
    return found


def impossible(field: str, values: Floats) -> Mask:
    """Where no working sensor could have given the value."""
    if field not in FIELDS:
        return np.zeros(values.shape, bool)
    return (values < FIELDS[field].low) | (values > FIELDS[field].high)


def valid_values(block: Block, name: str, values: Floats) -> Floats:
    """A field's or a target's values, with NaN for those that must stay out of means.

    The block gives the flags, and the raw fields that tell whether a second channel was working.
    """
    invalid = impossible(name, values) | affected(block, name, Effect.INVALIDATES)
    return np.where(invalid, np.nan, values)


def _other_channel_stands_in(block: Block, flag: Flag) -> Mask:
    """Of two particle sensors, the healthy one serves alone when the other is invalid."""
    other = other_channel(flag.subject)
    if other not in block.fields or FIELDS[other].kind != "pm" or not flag.has(Effect.INVALIDATES):
        return np.zeros(block.shape, bool)
    return ~np.isnan(valid_values(block, other, block.fields[other]))
