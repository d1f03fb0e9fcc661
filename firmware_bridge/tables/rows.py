"""Rows of files, a column at a time, before they are resampled."""

from dataclasses import dataclass

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask

FLAG_PREFIX = "flag "  # the flags of corrected values travel as fields, until they are in a Block


@dataclass(frozen=True)
class Rows:
    """Each array has one entry a row. The methods that compare rows need them sorted by node and time."""

    time: Ints
    node: Ints
    file: Ints  # the place of the row's file among those that are read together
    fields: dict[str, Floats]

    def __getitem__(self, which: slice | Mask | Ints) -> "Rows":
        fields = {name: values[which] for name, values in self.fields.items()}
        return Rows(self.time[which], self.node[which], self.file[which], fields)

    def shares_stamp_with_next(self) -> Mask:
        """Answer for every row but the last."""
        same: Mask = (np.diff(self.time) == 0) & (np.diff(self.node) == 0)
        return same

    def without_repeats(self) -> "Rows":
        """Keep one of the rows that agree in node, time and every value."""
        same = self.shares_stamp_with_next()
        if not same.any():
            return self
        stamp_number = np.cumsum(np.r_[True, ~same])
        sharing = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
        values = [np.nan_to_num(column[sharing], nan=np.inf) for column in self.fields.values()]
        table = np.column_stack([stamp_number[sharing], *values])
        as_bytes = table.view(f"V{table.strides[0]}")  # one item a row, which sorts faster
        _, firsts = np.unique(as_bytes, return_index=True)
        keep = np.ones(len(self.time), bool)
        keep[sharing] = False
        keep[sharing[firsts]] = True
        return self[keep]
