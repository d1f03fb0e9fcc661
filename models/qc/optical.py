"""Air in which an optical particle sensor cannot be believed: too thick for it, or full of droplets."""

from firmware_bridge.block import Floats, Mask

# A Plantower's data sheet promises a range of 1,000 µg/m³, and some units flatten out just above it. That is on the
# atmospheric channel, which reads two thirds of CF=1 there.
SATURATION = 1500.0
ATMOSPHERIC_SATURATION = 1000.0
SDS011_CEILING = 999.9
FOG_RH = 95.0


def saturated(field: str, values: Floats) -> Mask:
    top = ATMOSPHERIC_SATURATION if field.endswith("_atm") else SATURATION
    found: Mask = (values >= top) | (values == SDS011_CEILING)
    return found


def foggy(ambient_rh: Floats, pm: Floats) -> Mask:
    return (ambient_rh >= FOG_RH) & (pm >= 0)
