"""Downloads that are known by their headers. A description says only what the general rules cannot see."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from firmware_bridge.sensors import PmSensor
from firmware_bridge.tables.options import Role
from firmware_bridge.vocabulary.text import key, slug


@dataclass(frozen=True)
class Export:
    name: str
    signature: str  # patterns, each of which fits the `key` or `slug` of some header or some cell of the first row
    role: Role | None = None
    columns: tuple[str, ...] = ()  # as the --column option takes them
    zone: str | None = None
    stamps: str | None = None
    date_order: str | None = None
    missing: tuple[float, ...] = ()  # the values by which it marks an error
    pm_sensor: PmSensor | None = None
    caution: str = ""


_SENSOR_COMMUNITY = (
    "sensor_id=node",
    "location=skip",
    "lat=skip",
    "lon=skip",
    "dur*=skip",
    "ratio*=skip",
    "altitude=skip",
    "temperature=temp_c:C",
    "pressure=pressure_hpa:Pa",
)
_OPENAQ = (
    "location_name=node",
    "datetimeUtc=time",
    "location_id=skip",
    "latitude=skip",
    "longitude=skip",
)

EXPORTS = (
    Export(
        name="a PurpleAir download",
        signature=r"time_stamp pm\d+_\d_(cf_1|atm|alt)(_[ab])?|sensor_index",
        role="node",
        columns=("temperature=temp_c:F", "temperature_a=temp_c:F", "temperature_b=temp_c_b:F"),
    ),
    Export(
        name="a PurpleAir ThingSpeak file",
        signature=r"createdat pm25(cf1|atm|cfatm)ugm3",
        role="node",
        columns=("entry_id=skip",),
    ),
    Export(
        name="a Sensor.Community archive of a Plantower",
        signature=r"sensorid sensortype timestamp pms\w?\d+",
        role="node",
        columns=(*_SENSOR_COMMUNITY, "P0=pm1_atm", "P1=pm10_atm", "P2=pm25_atm"),
        zone="UTC",
    ),
    Export(
        name="a Sensor.Community archive",
        signature="sensorid sensortype location lat lon timestamp",
        role="node",
        columns=(*_SENSOR_COMMUNITY, "P0=pm1_raw", "P1=pm10_raw", "P2=pm25_raw"),
        zone="UTC",
    ),
    Export(
        name="an AirNow embassy file",
        signature="datelt nowcastconc rawconc",
        role="reference",
        columns=(
            "Date (LT)=time",
            "Raw Conc.=value",
            "Conc. Unit=unit",
            "Duration=period",
            "QC Name=qc:Valid",
            "PM2.5 - *=pm25",
            "PM10 - *=pm10",
            "O3 - *=o3",
            "OZONE - *=o3",
        ),
        stamps="end",
    ),
    Export(
        name="an EEA time series",
        signature="airqualitystation airpollutant datetimebegin",
        role="reference",
        columns=("AirQualityStationEoICode=node", "AirPollutant=parameter", "DatetimeBegin=time"),
    ),
    Export(
        name="an EEA download",
        signature="samplingpoint pollutant start end aggtype",
        role="reference",
        columns=("Start=time", "6001=pm25", "5=pm10", "8=no2", "7=o3", "10=co", "1=so2"),
        zone="UTC+1",
    ),
    Export(
        name="a UK-AIR file",
        signature=r"date time status unit .*particulatematter.*|(nitrogen.*)?nitrogendioxide|ozone [prsv] [um]gm3.*",
        role="reference",
        columns=("PM2.5 particulate matter (Daily*=skip", "PM10 particulate matter (Daily*=skip"),
        zone="UTC",
        stamps="end",
        date_order="dmy",
    ),
    Export(
        name="an OpenAQ download of a low-cost sensor",
        signature="locationid parameter datetimeutc airgradient|clarity|purpleair|habitatmap",
        role="node",
        columns=_OPENAQ,
        stamps="end",
    ),
    Export(
        name="an OpenAQ download",
        signature="locationid parameter datetimeutc",
        role="reference",
        columns=_OPENAQ,
        stamps="end",
    ),
    Export(
        name="a file of OpenAQ's archive",
        signature="locationid sensorsid datetime parameter",
        columns=("location=node", "location_id=skip"),
        stamps="end",
    ),
    Export(
        name="an answer of OpenAQ's API",
        signature="perioddatetimefromutc parametername value",
        role="reference",
        columns=(
            "period.datetimeFrom.utc=time",
            "parameter.units=unit",
            "period.interval=period",
            "coverage.observedInterval=period",  # a running mean's period is given as an hour, and this as a day
            "flagInfo.hasFlags=qc:false",
        ),
    ),
    Export(
        name="an AirGradient file",
        signature="ofaggregatedrecords|pm02|airgradient[0-9a-f]{12}",
        role="node",
        missing=(-1000, -1001),
        pm_sensor=PmSensor.PLANTOWER,
    ),
    Export(
        name="a Met One BAM log",
        signature="conc(hr)?([um]?gm3?)? (qtot|concrt).*",
        role="reference",
        stamps="end",
        missing=(985, 995, 0.985, 0.995, 99.999),
    ),
    Export(
        name="a TSI DustTrak log",
        signature="date time aerosol",
        role="reference",
        columns=("AEROSOL=pm25:mg/m3",),
        stamps="end",
        caution="the file does not name the inlet: AEROSOL is taken as PM2.5, unless you give {}column AEROSOL=pm10",
    ),
)


def identify(cells: Iterable[str]) -> Export | None:
    keys = {spelt(cell) for cell in cells for spelt in (key, slug)}

    def fits(export: Export) -> bool:
        return all(any(re.fullmatch(pattern, name) for name in keys) for pattern in export.signature.split())

    return next(filter(fits, EXPORTS), None)
