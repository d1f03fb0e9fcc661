"""The files that `aqgate map` reads and writes."""
