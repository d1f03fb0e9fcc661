"""`aqgate report`: the air of a period, for people who act on it."""
