"""The kinds of particle sensor that need different corrections."""

from enum import StrEnum


class PmSensor(StrEnum):
    PLANTOWER = "plantower"
    SDS011 = "sds011"
    SPS30 = "sps30"
    CORRECTED = "corrected"  # any sensor, after its maker's own correction
