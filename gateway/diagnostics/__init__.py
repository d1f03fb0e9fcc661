"""Finding nodes and trying a set-up: `aqgate scan` and `aqgate check`."""
