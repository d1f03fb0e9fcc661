"""The units in which each field may come, and how they convert to the field's own."""

import re
from typing import NamedTuple

from firmware_bridge.fields import FIELDS, GASES, SECOND_CHANNEL, UGM3_PER_PPB
from firmware_bridge.vocabulary.text import words

POLLUTANTS = ("pm1", "pm25", "pm10", *GASES)


class Unit(NamedTuple):
    """A value in the field's own unit is `value × factor + offset`."""

    name: str
    spellings: str = ""  # as `key` gives them, with spaces between
    factor: float = 1
    offset: float = 0


def _by_volume(prefix: str) -> str:
    masses = (f"{prefix}g", f"{prefix}gram", f"{prefix}grams")
    volumes = ("m3", "cubicmeter", "cubicmetre")
    return " ".join(f"{mass}{per}{volume}" for mass in masses for per in ("", "per") for volume in volumes)


_MASS = (
    Unit("µg/m³", "ugm3 gm gm3 ugm ugnm3 " + _by_volume("micro")),  # text that is not UTF-8 loses µ and ³
    Unit("mg/m³", "mgm3 mgm mgnm3 " + _by_volume("milli"), factor=1000),
)


def _gas_units(ugm3_per_ppb: float) -> tuple[Unit, ...]:
    ppb = Unit("ppb", "ppb ppbv partsperbillion", factor=ugm3_per_ppb)
    ppm = Unit("ppm", "ppm ppmv partspermillion", factor=ugm3_per_ppb * 1000)
    return (*_MASS, ppb, ppm, Unit("pphm", "pphm", factor=ugm3_per_ppb * 10))


# They are listed by pollutant, or else by the field's own unit. That one comes first.
_UNITS: dict[str, tuple[Unit, ...]] = {
    "pm": _MASS,
    **{gas: _gas_units(ugm3_per_ppb) for gas, ugm3_per_ppb in UGM3_PER_PPB.items()},
    "°C": (
        Unit("°C", "c degc oc celsius degreesc centigrade"),
        Unit("°F", "f degf of fahrenheit degreesf", factor=5 / 9, offset=-160 / 9),
        Unit("K", "k kelvin", offset=-273.15),
    ),
    "%": (Unit("%", "pct percent perc pctrh"), Unit("fraction", "fraction", factor=100)),
    "hPa": (
        Unit("hPa", "hpa mbar mb millibar millibars"),
        Unit("Pa", "pa", factor=0.01),
        Unit("kPa", "kpa", factor=10),
        Unit("inHg", "inhg", factor=33.8639),
        Unit("mmHg", "mmhg torr", factor=1.33322),
    ),
    "mV": (Unit("mV", "mv"), Unit("V", "v", factor=1000)),
    "nA": (Unit("nA", "na"), Unit("µA", "ua", factor=1000)),
    "ppm": (Unit("ppm", "ppm partspermillion"),),
}
UNIT_SPELLINGS = {spelling for units in _UNITS.values() for unit in units for spelling in unit.spellings.split()}
_IN_BRACKETS = re.compile(r"[(\[]([^()\[\]]*)")
_LIKE_A_UNIT = re.compile(
    r"(?i)\s*([^\s/]{0,9}/[^\s/]{0,3}[ml][^\s/]{0,3}|(us )?aqi|[\d.]+ ?pp[bm])\s*"
)  # such as ng/m3 or #/dL
_NUMBER_AND_REST = re.compile(r"\s*([-+−]?[\d.,]{0,20}\d)\s*([^\d\s.,:/-].{0,30})")
_MOST_WORDS = 4  # "micrograms per cubic meter"
_LEAST_PASCALS = 30_000


def is_measured(field: str) -> bool:
    """Tell whether this is a field or a pollutant that aqgate knows, rather than one that only passes through."""
    return field in FIELDS or field in POLLUTANTS


def conversion(field: str, stated: str) -> Unit | None:
    """Find the unit that is stated for a field, with any remark, as in "ugm-3 (BAM)". None if it cannot be in it."""
    said = words(stated)
    is_scaled = bool(said) and said[0].isdigit()  # as in "0.1 ppm"
    for length in () if is_scaled else range(_MOST_WORDS, 0, -1):
        for start in range(len(said) - length + 1):
            if unit := unit_spelt(field, "".join(said[start : start + length])):
                return unit
    is_in_vendors_unit = field.removesuffix(SECOND_CHANNEL).endswith("_raw") and not field.startswith("pm")
    if is_in_vendors_unit or not is_measured(field):
        return Unit(stated)
    return None


def unit_spelt(field: str, spelling: str) -> Unit | None:
    if not is_measured(field):
        return None
    return next((unit for unit in _units(field) if spelling in unit.spellings.split()), None)


def is_unit(text: str) -> bool:
    """Tell whether the text is a unit, or begins with one. It may be one that no field can come in."""
    said = words(text)
    beginnings = {"".join(said[:length]) for length in range(1, _MOST_WORDS + 1)}
    return bool(beginnings & UNIT_SPELLINGS or _LIKE_A_UNIT.fullmatch(text))


def split_unit(text: str) -> tuple[str, str]:
    """Part a value such as "12 µg/m³" into its number and its unit. Any other text stays whole."""
    match = _NUMBER_AND_REST.fullmatch(text)
    return (match[1], match[2].strip()) if match and is_unit(match[2]) else (text, "")


def unit_stated(name: str, field: str) -> str:
    """Return the unit that a name has in brackets, or one of the field's units with which it ends, or else ""."""
    for text in _IN_BRACKETS.findall(name):
        if is_unit(text):
            return str(text)
    said = words(name)
    endings = ("".join(said[-length:]) for length in range(min(_MOST_WORDS, len(said) - 1), 0, -1))
    return next((ending for ending in endings if unit_spelt(field, ending)), "")


def evident_unit(field: str, value: float) -> str:
    """Return the unit that a value's size alone proves, or else "". Only air pressure in pascals does that."""
    return "Pa" if unit_in_name(field) == "hPa" and value >= _LEAST_PASCALS else ""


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
