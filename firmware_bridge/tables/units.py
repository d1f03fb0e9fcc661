"""The units in which each field may come, and how they convert to the field's own."""

import re
from typing import NamedTuple

from firmware_bridge.fields import FIELDS, GASES, SECOND_CHANNEL, UGM3_PER_PPB
from firmware_bridge.tables.text import key

POLLUTANTS = ("pm1", "pm25", "pm10", *GASES)


class Unit(NamedTuple):
    """A value in the field's own unit is `value × factor + offset`."""

    name: str
    spellings: str = ""  # as `key` gives them, with spaces between
    factor: float = 1
    offset: float = 0


_MASS = (
    Unit("µg/m³", "ugm3 gm gm3 ugm microgm3 microgramspercubicmeter"),  # a file that is not UTF-8 loses µ and ³
    Unit("mg/m³", "mgm3 mgm", factor=1000),
)


def _gas_units(ugm3_per_ppb: float) -> tuple[Unit, ...]:
    ppb = Unit("ppb", "ppb ppbv partsperbillion", factor=ugm3_per_ppb)
    ppm = Unit("ppm", "ppm ppmv partspermillion", factor=ugm3_per_ppb * 1000)
    return (*_MASS, ppb, ppm)


# They are listed by pollutant, or else by the field's own unit. That one comes first.
_UNITS: dict[str, tuple[Unit, ...]] = {
    "pm": _MASS,
    **{gas: _gas_units(ugm3_per_ppb) for gas, ugm3_per_ppb in UGM3_PER_PPB.items()},
    "°C": (
        Unit("°C", "c degc oc celsius degreesc"),
        Unit("°F", "f degf of fahrenheit degreesf", factor=5 / 9, offset=-160 / 9),
        Unit("K", "k kelvin", offset=-273.15),
    ),
    "%": (Unit("%", "pct percent pctrh"), Unit("fraction", "fraction", factor=100)),
    "hPa": (
        Unit("hPa", "hpa mbar mb"),
        Unit("Pa", "pa", factor=0.01),
        Unit("kPa", "kpa", factor=10),
        Unit("inHg", "inhg", factor=33.8639),
    ),
    "mV": (Unit("mV", "mv"), Unit("V", "v", factor=1000)),
    "nA": (Unit("nA", "na"), Unit("µA", "ua", factor=1000)),
    "ppm": (Unit("ppm", "ppm"),),
}


def is_measured(field: str) -> bool:
    """Tell whether this is a field or a pollutant that aqgate knows, rather than one that only passes through."""
    return field in FIELDS or field in POLLUTANTS


def conversion(field: str, stated: str) -> Unit | None:
    """Find the unit that a file states for a field. Return None if the field cannot be in it."""
    without_remark = re.sub(r"\(.*", "", stated)  # as in "ugm-3 (BAM)"
    unit = unit_spelt(field, key(stated)) or unit_spelt(field, key(without_remark))
    if unit:
        return unit
    is_in_vendors_unit = field.removesuffix(SECOND_CHANNEL).endswith("_raw") and not field.startswith("pm")
    if is_in_vendors_unit or not is_measured(field):
        return Unit(stated)
    return None


def unit_spelt(field: str, spelling: str) -> Unit | None:
    if not is_measured(field):
        return None
    return next((unit for unit in _units(field) if spelling in unit.spellings.split()), None)


def units_of(field: str) -> list[str]:
    """Name the units that a field may come in, its own first."""
    return [unit.name for unit in _units(field)]


def unit_in_name(field: str) -> str:
    """Return the unit that a field's name implies, as `temp_c` does, or else ""."""
    if field in FIELDS and not field.startswith("pm"):
        return FIELDS[field].unit
    return ""


def _units(field: str) -> tuple[Unit, ...]:
    if field.startswith("pm"):
        return _UNITS["pm"]
    return _UNITS.get(unit_in_name(field) or field.partition("_")[0], ())
