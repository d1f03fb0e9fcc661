"""The names of the paper's methods. `--help` reads this file, so it must not import numpy."""

WINDOW_METHODS = ("last", "mixed", "next")
PAPER_METHODS = (*WINDOW_METHODS, "general", "weighted", "stacking")
METHODS = ("default", *PAPER_METHODS, "moments")
TRIGGERS = ("schedule", "shift")
TRIGGER_DISTANCE = 0.3  # Kolmogorov-Smirnov, on the temperature or the prediction
