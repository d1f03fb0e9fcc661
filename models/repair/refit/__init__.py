"""New calibrations for a running node: when to ask for one, and the trial that it has to win."""
