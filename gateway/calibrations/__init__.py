"""A gateway's calibrations and node log as files, and what `aqgate models` and `aqgate node` do to them."""
