"""What `aqgate evaluate` prints and writes."""
