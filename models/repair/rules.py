"""What a caller may choose about repair. `--help` reads this file, so it must not import numpy."""

from dataclasses import dataclass
from typing import Literal

WINDOW_METHODS = ("last", "mixed", "next")
PAPER_METHODS = (*WINDOW_METHODS, "general", "weighted", "stacking")
METHODS = ("default", *PAPER_METHODS, "moments")
TRIGGER_DISTANCE = 0.3


@dataclass(frozen=True)
class RepairRules:
    mode: Literal["on", "light", "frozen", "off"] = "on"  # frozen still watches, and keeps what it has learnt
    method: str = METHODS[0]
    trigger: Literal["schedule", "shift"] = "schedule"
    distance: float = TRIGGER_DISTANCE  # Kolmogorov-Smirnov, on the temperature or the prediction

    @property
    def learns_lightly(self) -> bool:
        return self.mode in ("on", "light") and self.method == "default"

    @property
    def refits(self) -> bool:
        return self.mode == "on" and self.method != "moments"
