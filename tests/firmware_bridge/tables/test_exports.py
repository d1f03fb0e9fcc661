"""Each known layout of download, with invented values, so that a bare clone tests them all."""

import json

import pytest

OPENAQ_HEADER = "location_id,location_name,parameter,value,unit,datetimeUtc,provider"
OPENAQ_RESULT = {
    "value": 7,
    "parameter": {"name": "pm25", "units": "µg/m³"},
    "period": {"interval": "01:00:00", "datetimeFrom": {"utc": "2026-03-01T05:00:00Z"}},
}
# The kind that is reported, the options, the file's lines, and the first two lines that come out.
LAYOUTS = [
    (
        "a PurpleAir download",
        [],
        ["time_stamp,temperature,pm2.5_cf_1", "2026-03-01T05:00:00Z,68,7"],
        ["time,node,pm25_cf1,temp_c", "2026-03-01T05:00:00Z,node,7,20"],
    ),
    (
        "a PurpleAir ThingSpeak file",
        [],
        ["created_at,entry_id,PM2.5_CF1_ug/m3,Temperature_F", "2026-03-01 05:00:00 UTC,1,7,68"],
        ["time,node,pm25_cf1,temp_c", "2026-03-01T05:00:00Z,node,7,20"],
    ),
    (
        "a Sensor.Community archive of a Plantower",
        [],
        ["sensor_id;sensor_type;location;lat;lon;timestamp;P2", "12;PMS5003;3;1.5;2.5;2026-03-01T05:00:00;7"],
        ["time,node,pm25_atm", "2026-03-01T05:00:00Z,12,7"],
    ),
    (
        "a Sensor.Community archive",
        [],
        ["sensor_id;sensor_type;location;lat;lon;timestamp;P2", "12;SDS011;3;1.5;2.5;2026-03-01T05:00:00;7"],
        ["time,node,pm25_raw,pm_sensor", "2026-03-01T05:00:00Z,12,7,sds011"],
    ),
    (
        "an AirNow embassy file",
        ["--timezone", "UTC+2"],
        [
            "Site,Parameter,Date (LT),NowCast Conc.,Raw Conc.,Conc. Unit,Duration,QC Name",
            "Town,PM2.5 - Principal,2026-03-01 07:00 AM,50,900,UG/M3,1 Hr,Invalid",
            "Town,PM2.5 - Principal,2026-03-01 08:00 AM,50,7,UG/M3,1 Hr,Valid",
        ],
        ["time,pm25", "2026-03-01T05:00:00Z,7"],
    ),
    (
        "an EEA time series",
        [],
        [
            "AirQualityStation,AirQualityStationEoICode,AirPollutant,Concentration,UnitOfMeasurement,DatetimeBegin",
            "STA-1,XX01,PM10,7,µg/m3,2026-03-01 06:00:00 +01:00",
        ],
        ["time,pm10", "2026-03-01T05:00:00Z,7"],
    ),
    (
        "a UK-AIR file",
        [],
        [
            "Date,time,PM2.5 particulate matter (Hourly measured),status,unit",
            "01-03-2026,06:00,7,R,ugm-3",
            "01-03-2026,07:00,8,R,ugm-3",
        ],
        ["time,pm25", "2026-03-01T05:00:00Z,7"],
    ),
    (
        "an OpenAQ download",
        [],
        [OPENAQ_HEADER, *(f"1,Town,pm25,7,µg/m³,2026-03-01T0{hour}:00:00Z,Agency" for hour in (6, 7))],
        ["time,pm25", "2026-03-01T05:00:00Z,7"],
    ),
    (
        "an OpenAQ download of a low-cost sensor",
        [],
        [OPENAQ_HEADER, *(f"1,Town,pm25,7,µg/m³,2026-03-01T0{hour}:00:00Z,AirGradient" for hour in (6, 7))],
        ["time,node,pm25_raw", "2026-03-01T05:00:00Z,town,7"],
    ),
    (
        "an answer of OpenAQ's API",
        [],
        [json.dumps({"results": [OPENAQ_RESULT]})],
        ["time,pm25", "2026-03-01T05:00:00Z,7"],
    ),
    (
        "a TSI DustTrak log",
        ["--timezone", "UTC"],
        ["Date,Time,AEROSOL", "MM/dd/yyyy,hh:mm:ss,mg/m^3", "03/01/2026,05:01:00,0.007", "03/01/2026,05:02:00,0.008"],
        ["time,pm25", "2026-03-01T05:00:00Z,7"],
    ),
]


@pytest.mark.parametrize(("kind", "options", "lines", "expected"), LAYOUTS, ids=[kind for kind, *_ in LAYOUTS])
def test_a_known_layout_is_named_and_read(aqgate, tmp_path, kind, options, lines, expected):
    path = tmp_path / ("download.json" if lines[0].startswith("{") else "download.csv")
    path.write_text("\n".join(lines) + "\n", encoding="utf-8")
    printed = aqgate("import", path, "--out", "-", *options)
    assert f"{kind}, " in printed.err
    assert printed.out.splitlines()[:2] == expected
