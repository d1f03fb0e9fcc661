"""What a header or a parameter's name means."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from firmware_bridge.errors import InputError
from firmware_bridge.fields import FIELDS, GASES, SECOND_CHANNEL
from firmware_bridge.vocabulary.text import key as key
from firmware_bridge.vocabulary.text import slug
from firmware_bridge.vocabulary.units import POLLUTANTS, unit_in_name, unit_spelt

# Columns that are no measurement, each with its usual headers, the likeliest first.
METADATA_HEADERS = {
    "node": "node nodeid nodename station stationid stationname stationcode sensorid sensorindex sensorname sensor "
    "deviceid devicename device unitid serial serialnumber site siteid sitename location locationid locationname",
    "parameter": "parameter parametername pollutant variable species",
    "value": "value concentration conc measurement",
    "unit": "unit units",
    "qc": "qc qa qaqc qcflag qcname qccode flag status quality qualityflag valid validity isvalid",
    "period": "averagingtime averagingperiod",
}

_SPELLINGS = {
    "pm1": "pm1 pm1p0",
    "pm25": "pm25 pm2p5 pm25particulatematter",
    "pm10": "pm10 pm100 pm10particulatematter",
    "no2": "no2 nitrogendioxide",
    "o3": "o3 ozone ox",
    "no": "nitricoxide nitrogenmonoxide no",
    "co": "co carbonmonoxide",
    "so2": "so2 sulphurdioxide sulfurdioxide",
    "temp_c": "temp temperature airtemperature airtemp",
    "rh_pct": "rh humidity hum relativehumidity relhum",
    "pressure_hpa": "pressure press airpressure",
    "co2_ppm": "co2 carbondioxide",
}
_PM_ENDINGS = {"cf1": "_cf1", "atm": "_atm", "raw": "_raw"}
_GAS_ENDINGS = {"we": "_we_mv", "op1": "_we_mv", "ae": "_ae_mv", "aux": "_ae_mv", "op2": "_ae_mv", "diff": "_diff_mv"}

_REFERENCE_MARK = re.compile(r"(?i)^\s*ref(erence)?(?![a-z])|(?<![a-z])ref(erence)?(?=[\s_]*($|[(\[]))")
_UNIT_IN_BRACKETS = re.compile(r"(?P<name>.*?)[(\[](?P<unit>.*)[)\]]\s*")
_COLUMN_OPTION = re.compile(r"(?P<header>.+)=(?P<field>[^=:@]+)(?::(?P<unit>[^@]*))?(?:@(?P<node>.+))?")
_LONGEST_ALIAS = 40
_LONGEST_HEADER = 200  # this bounds the time that a pattern can take


class Rank(IntEnum):
    """How sure a column's meaning is. Of two columns with one meaning, the one of higher rank is taken."""

    ALIAS = 0
    EXACT = 1  # the header is the field's own name
    CHANNEL_A = 2  # beside channels A and B, the plain column is only their mean
    DESCRIBED = 3  # by a known kind of export
    GIVEN = 4  # by the user


@dataclass(frozen=True)
class ColumnMeaning:
    field: str  # a known field, a bare pollutant, a kind of metadata, or any other name
    unit: str = ""
    node: str = ""
    of_reference: bool = False
    rank: Rank = Rank.ALIAS


class ColumnRule(NamedTuple):
    """Columns whose header fits the pattern have this meaning."""

    pattern: str
    meaning: ColumnMeaning


class _Alias(NamedTuple):
    field: str
    rank: Rank = Rank.ALIAS


def recognise(header: str) -> ColumnMeaning | None:
    """Find the known field or pollutant that a header names, with any unit that it states."""
    name = _REFERENCE_MARK.sub("", header)
    of_reference = name != header
    if name.strip() in ("NO", "no"):  # but not "No.", which counts rows
        return ColumnMeaning("no", of_reference=of_reference)
    whole = key(name)
    if alias := _aliases().get(whole):
        return _meaning_of(alias, whole, "", of_reference)
    for cut in range(min(len(whole), _LONGEST_ALIAS) - 1, 1, -1):  # a name and then a unit, the longest name first
        stem = whole[:cut]
        unit = whole[cut:]
        alias = _Alias("no") if stem == "no" else _aliases().get(stem)
        if alias and unit_spelt(alias.field, unit):
            return _meaning_of(alias, stem, unit, of_reference)
    match = _UNIT_IN_BRACKETS.fullmatch(name[:_LONGEST_HEADER])
    if match and key(match["name"]) in _aliases():
        alias = _aliases()[key(match["name"])]
        return ColumnMeaning(alias.field, match["unit"], of_reference=of_reference)
    return None


def parse_column(spec: str) -> ColumnRule:
    """Read `HEADER=FIELD[:UNIT][@NODE]`."""
    match = _COLUMN_OPTION.fullmatch(spec)
    if not match or not slug(match["field"]):
        raise InputError(f"{spec!r} does not describe a column; write it like 'Temp=temp_c:F' or 'Unit 1=pm25_raw@one'")
    known = recognise(match["field"])
    field = known.field if known else slug(match["field"])
    unit = (match["unit"] or "").strip()
    node = (match["node"] or "").strip()
    return ColumnRule(match["header"].strip(), ColumnMeaning(field, unit, node))


def _meaning_of(alias: _Alias, stem: str, unit: str, of_reference: bool) -> ColumnMeaning:
    if not unit and stem == key(alias.field):
        unit = unit_in_name(alias.field)
    return ColumnMeaning(alias.field, unit, of_reference=of_reference, rank=alias.rank)


@cache
def _aliases() -> dict[str, _Alias]:
    """List every header that names a field, by its key."""
    aliases: dict[str, _Alias] = {}
    for field, spellings in _SPELLINGS.items():
        for spelling in spellings.split():
            aliases |= _aliases_of(field, spelling)
    del aliases["no"]  # it needs a unit or its exact spelling, which `recognise` sees to
    return aliases | {key(field): _Alias(field, Rank.EXACT) for field in FIELDS}


def _aliases_of(field: str, spelling: str) -> dict[str, _Alias]:
    """Combine one spelling with each ending, such as `cf1`, and with the channels A and B."""
    endings = {"": ""}
    if field.startswith("pm"):
        endings |= _PM_ENDINGS
    elif field in GASES:
        endings |= _GAS_ENDINGS
    aliases = {}
    for ending, suffix in endings.items():
        header = spelling + ending
        aliases[header] = _Alias(field + suffix)
        if header in ("co", "no"):  # with one more letter these are other words
            continue
        channel = f"{field}_raw" if field in POLLUTANTS and not suffix else field + suffix
        aliases[header + "a"] = _Alias(channel, Rank.CHANNEL_A)
        aliases[header + "b"] = _Alias(channel + SECOND_CHANNEL)
    return aliases
