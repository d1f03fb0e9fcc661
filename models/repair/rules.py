"""What a caller may choose about repair."""

from dataclasses import dataclass, field
from typing import Literal

from models.repair.online.corrector import OnlineCorrector
from models.repair.refit.policy import RefitPolicy

RepairMode = Literal["on", "light", "frozen", "off"]


@dataclass(frozen=True)
class RepairRules:
    mode: RepairMode = "on"  # frozen still watches, and keeps what it has learnt
    policy: RefitPolicy = field(default_factory=RefitPolicy)
    learns_online: bool = True
    nearby_corrector: type[OnlineCorrector] = OnlineCorrector

    @property
    def learns(self) -> bool:
        return self.mode in ("on", "light") and self.learns_online

    @property
    def refits(self) -> bool:
        return self.mode == "on"
