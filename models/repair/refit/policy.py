"""When to ask for a new calibration."""

from dataclasses import dataclass

from firmware_bridge.times import EVER, HourNumber
from models.calibration.folder import Calibration

FIRST_WAIT = 72  # hours with a reference value, where there is no calibration at all


@dataclass(frozen=True)
class RefitPolicy:
    """The daemon's: a node that has only a formula, or nothing, gets a calibration of its own from its station.

    It is not fitted again, because the online correction follows a sensor about as well as new fits do.
    """

    @property
    def watches_shifts(self) -> bool:
        return False

    def considers(self, champion: Calibration | None) -> bool:
        return not champion or not champion.manifest.is_fitted

    def is_due(self, champion: Calibration | None, fresh_hours: int, wait: int, shift_distance: float) -> bool:
        """`fresh_hours` have a reference value that no fit has seen. `wait` grows as challengers lose."""
        return fresh_hours >= (wait if champion else FIRST_WAIT)

    def needs_reference_until(self, alert: HourNumber) -> HourNumber:
        """A fit that became due at `alert` waits for reference values up to this hour."""
        return -EVER
