"""Air in which an optical particle sensor cannot be believed: too thick for it, or full of droplets."""

from firmware_bridge.block import Floats, Mask

# Plantowers top out from 1,600 µg/m³ at CF=1, which is two thirds of that on the atmospheric channel.
SATURATION = 1600.0
ATMOSPHERIC_SATURATION = 1060.0
SDS011_CEILING = 999.9
FOG_RH = 95.0


def saturated(field: str, values: Floats) -> Mask:
    top = ATMOSPHERIC_SATURATION if field.endswith("_atm") else SATURATION
    found: Mask = (values >= top) | (values == SDS011_CEILING)
    return found


def foggy(ambient_rh: Floats, pm: Floats) -> Mask:
    return (ambient_rh >= FOG_RH) & (pm >= 0)
