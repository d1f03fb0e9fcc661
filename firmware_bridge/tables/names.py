"""The headers of columns that are no measurement, and the rules by which a user names a column."""

import re
from typing import NamedTuple

from firmware_bridge.errors import InputError
from firmware_bridge.tables.questions import PLACEHOLDERS
from firmware_bridge.vocabulary.quantities import NameMeaning, Rank, recognise
from firmware_bridge.vocabulary.text import key, keys, slug

STATIONS = keys(
    "station stationid stationname stationcode stationnumber stationscode stationsname kodstacji estación estació "
    "nomestacio stazione nomestazione estação meetstation codesite nomsite aqsid napsid sitenumber sitenum "
    "samplingpoint"
)
_DEVICES = keys(
    "sensorid sensorindex sensorname sensor deviceid devicename device unitid serial serialnumber instrument "
    "instrumentid monitorid idsensore"
)
ADDRESSES = keys("sn serialno mac macaddress imei deveui chipid esp8266id")  # which no one would choose as a name
_PLACES = keys("site siteid sitename sitecode location locationid locationname localsitename alias")

# Each kind of column with its usual headers, the likeliest first.
METADATA_HEADERS = {
    "node": [*keys("node nodeid nodename"), *STATIONS, *_DEVICES, *ADDRESSES, *_PLACES],
    "parameter": keys(
        "parameter parametername paramname param pollutant pollutantname variable species component field entityid "
        "polluant paramètre schadstoff komponente messgröße contaminante contaminant parámetro magnitud inquinante "
        "poluente stof wskaźnik zanieczyszczenie"
    ),
    "value": keys(
        "rawconcentration value paramvalue concentration conc conchr samplemeasurement samplevalue arithmeticmean "
        "valeur messwert wert konzentration valor concentración valore concentrazione waarde wartość stężenie "
        "reading result measurement state"
    ),
    "unit": keys(
        "unit units paramunit unitsofmeasure unitofmeasure unitofmeasurement reportingunits uom unité unitédemesure "
        "einheit maßeinheit unidad unidades unitats unità unitàdimisura unitàmisura unidade eenheid jednostka"
    ),
    "qc": keys(
        "qc qa qaqc qcflag qcname qccode qacode flag status statuscode statusunits systemstatus instrumentstatus "
        "quality qualityflag qualitycode dataquality valid validity isvalid validation validité valide codequalité "
        "qualité gültig gültigkeit qualität validez válido validación calidad validità qualità stato validade geldig "
        "kwaliteit ważność jakość"
    ),
    "alarm": keys("alarm alarms alarmcode error errors errorcode fault faults fehler erreur alarme"),
    "period": keys("averagingtime averagingperiod averaginginterval sampleduration aggtype czasuśredniania"),
    "pm_sensor": keys("pmsensor sensortype sensormodel"),
}
NO_VALUES = {*METADATA_HEADERS, "time", "skip"}  # the meanings of columns that give no field
_KIND_OF = {name: kind for kind, names in METADATA_HEADERS.items() for name in names}
_COLUMN_OPTION = re.compile(r"(?P<header>.+)=(?P<field>[^=:@]+)(?::(?P<unit>[^@]*))?(?:@(?P<node>.+))?")


class ColumnRule(NamedTuple):
    """Columns whose header fits the pattern have this meaning."""

    pattern: str
    meaning: NameMeaning

    def fits(self, name: str, column: int | None) -> bool:
        """A pattern is a column's number, as in `#3`, or a header in which `*` stands for anything."""
        if re.fullmatch(r"#\d+", self.pattern):
            return column == int(self.pattern[1:]) - 1
        expression = ".*".join(key(part) for part in self.pattern.split("*"))
        return bool(key(name) and re.fullmatch(expression, key(name)))


def bare(header: str) -> str:
    """Return a header's key, without its translation, its unit or the number that tells it from its twin."""
    return key(re.split(r"//|[(\[]|\.\d+$", header)[0])


def metadata_kind(header: str) -> str:
    is_nested_unit = _KIND_OF.get(key(header.rpartition(".")[2])) == "unit"  # as in `attributes.unit`
    return _KIND_OF.get(bare(header), "unit" if is_nested_unit else "")


def parse_column(spec: str) -> ColumnRule:
    """Read `HEADER=FIELD[:UNIT][@NODE]`."""
    match = _COLUMN_OPTION.fullmatch(spec)
    if not match or not slug(match["field"]) or {match["field"], match["unit"]} & set(PLACEHOLDERS):
        raise InputError(f"{spec!r} does not describe a column; write it like 'Temp=temp_c:F' or 'Unit 1=pm25_raw@one'")
    meaning = recognise(match["field"])
    if not meaning or meaning.rank < Rank.PLAIN:
        meaning = NameMeaning("node" if key(match["field"]) == "station" else slug(match["field"]))
    unit = (match["unit"] or "").strip() or ("" if meaning.rank == Rank.EXACT else meaning.unit)
    return ColumnRule(match["header"].strip(), NameMeaning(meaning.field, unit, node=(match["node"] or "").strip()))
