"""Kinds of real download, with invented values: each is read rightly, or refused with a command that reads it."""

import json
import shlex
import zipfile
from datetime import datetime, timedelta
from decimal import Decimal

import pytest

from firmware_bridge.tables import sources
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.read import Reader, holds_corrected
from firmware_bridge.times import DAY, MINUTE, format_time, parse_time

UTC = ["--timezone", "UTC"]
HOURS = range(6)
FIRST = "2026-07-14T00:00:00Z"


def hourly(header, row, *more_rows):
    """In a row, {h} is the hour, {n} the next one, and {v} a value: 10, 11, ..."""
    return [header, *(text.format(h=f"{h:02}", n=f"{h + 1:02}", v=10 + h) for text in (row, *more_rows) for h in HOURS)]


@pytest.fixture
def run(aqgate, tmp_path):
    def imported(lines, *options, status=0, name="in.csv"):
        if lines:
            (tmp_path / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        printed = aqgate("import", tmp_path / name, "--out", "-", *options, status=status)
        return (printed.err if status else printed.out).splitlines()

    return imported


def blocks(*paths, **options):
    return list(Reader(paths, ReadOptions(**options), lambda _: None).blocks(MINUTE))


LAYOUTS = {
    "German headers": (
        hourly(
            "Stationscode;Schadstoff;Datum;Uhrzeit;Messwert;Einheit",
            "DE1;Stickstoffdioxid (NO₂);14.07.2026;'{h}:00';{v},5;µg/m³",
        ),
        UTC,
        ["time,no2", f"{FIRST},10.5"],
    ),
    "Italian headers, and a month by name": (
        hourly("Stazione;Inquinante;Data;Valore;Unità di misura", "A;PM10;14-lug-2026 {h}:00;{v};µg/m³"),
        UTC,
        ["time,pm10", f"{FIRST},10"],
    ),
    "a dotted clock, and -200 for missing": (
        hourly("Time;Date;NO2 (ug/m3);CO (mg/m3);;", "{h}.00.00;14/07/2026;{v};-200;;"),
        UTC,
        ["time,no2", f"{FIRST},10"],
    ),
    "a spreadsheet's count of days beside a clock": (
        hourly("Date,Time,PM2.5", "46217,{h}:00,{v}"),
        UTC,
        ["time,pm25", f"{FIRST},10"],
    ),
    "a range of clocks": (
        hourly("Date,Time,PM2.5", "2026-07-14,{h}:00-{n}:00,{v}"),
        UTC,
        ["time,pm25", f"{FIRST},10", "2026-07-14T01:00:00Z,11"],
    ),
    "a value beside its mean, and statistics below": (
        [
            *hourly("time,PM25_Measured,PM2.5 1h,PM25", "2026-07-14T{h}:00Z,1,7,{v}"),
            *(f"{name},1,7,12" for name in ("Minimum", "Maximum", "Avg", "Num", "STD")),
        ],
        [],
        ["time,pm25", f"{FIRST},10"],
    ),
    "an end stamp alone": (
        hourly("endOfPeriod,PM2.5", "2026-07-14T{n}:00Z,{v}"),
        [],
        ["time,pm25", f"{FIRST},10"],
    ),
    "UTC beside local time, whatever zone is given": (
        hourly("Local Date/Time,UTC Date/Time,PM2.5", "2026-07-14 {v}:00,2026-07-14 {h}:00,{v}"),
        ["--timezone", "Australia/Brisbane"],
        ["time,pm25", f"{FIRST},10"],
    ),
    "a named column keeps its unit": (
        hourly("time,Conc (mg/m3),Out [°F]", "2026-07-14T{h}:00Z,0.0{v},68"),
        ["--column", "Conc (mg/m3)=pm25_raw", "--column", "#3=temp_c"],
        ["time,node,pm25_raw,temp_c", f"{FIRST},node,10,20"],
    ),
    "stations over their first column, and a unit in the status": (
        [
            "All Data GMT hour ending",
            "Status: V=Verified N=Not Verified S=Suspect",
            "Site Name,,Alpha,,,,Beta,",
            *hourly(
                "Date,Time,Nitrogen dioxide,Status,PM10,Status,Nitrogen dioxide,Status",
                "2026-07-14,{n}:00,{v},N ugm-3,900,S ugm-3,40,V ugm-3 (BAM)",
            ),
        ],
        [],
        ["time,station,no2", f"{FIRST},alpha,10", f"{FIRST},beta,40"],
    ),
    "stations above their pollutant and its unit": (
        hourly("Date,Alpha,Beta\n,PM2.5,PM2.5\n,mg/m3,ug/m3", "2026-07-14T{h}:00Z,0.0{v},3"),
        [],
        ["time,station,pm25", f"{FIRST},alpha,10", f"{FIRST},beta,3"],
    ),
    "a column for each hour, with its validity": (
        [
            "ESTACION;MAGNITUD;ANO;MES;DIA;" + ";".join(f"H{hour:02};V{hour:02}" for hour in range(1, 25)),
            "11;8;2026;7;14;" + ";".join(f"{hour:05};{'N' if hour == 2 else 'V'}" for hour in range(1, 25)),
        ],
        [*UTC, "--column", "8=no2:ug/m3"],
        ["time,no2", f"{FIRST},1", "2026-07-14T02:00:00Z,3"],
    ),
    "two rooms in Home Assistant's history": (
        hourly(
            "entity_id,state,last_changed",
            "sensor.porch_pm2_5,{v},2026-07-14T{h}:00:03Z",
            "sensor.porch_bme280_humidity,70,2026-07-14T{h}:00:09Z",
            "sensor.attic_humidity,30,2026-07-14T{h}:00:19Z",
            "sensor.attic_pm2_5,2,2026-07-14T{h}:00:11Z",
        ),
        [],
        ["time,node,pm25_raw,rh_pct", f"{FIRST},attic,2,30", f"{FIRST},porch,10,70"],
    ),
    "the humidity of the sensor's own room": (
        hourly("time,Attic RH,Porch PM2.5,Porch RH", "2026-07-14T{h}:00Z,30,{v},70"),
        [],
        ["time,node,pm25_raw,rh_pct", f"{FIRST},node,10,70"],
    ),
    "two instruments at one site": (
        hourly("Site Num,POC,time,PM2.5", "7,1,2026-07-14T{h}:00Z,{v}", "7,3,2026-07-14T{h}:00Z,2"),
        [],
        ["time,station,pm25", f"{FIRST},7/1,10", f"{FIRST},7/3,2"],
    ),
    "devices under any header, which never share a stamp": (
        hourly("time,kit,pm25_atm", "2026-07-14T{h}:00:05Z,red,{v}", "2026-07-14T{h}:00:35Z,blue,2"),
        [],
        ["time,node,pm25_atm", f"{FIRST},blue,2", f"{FIRST},red,10"],
    ),
    "labels that are no devices": (
        ["time,pm25_atm,wind,category"]
        + [f"2026-07-14T{h:02}:00Z,{10 + h},{'NESW'[(h * h + h // 3) % 4]},{'AB'[h % 12 // 6]}" for h in range(24)],
        [],
        ["time,node,pm25_atm", f"{FIRST},node,10"],
    ),
    "raw before corrected, and a numbered humidity": (
        hourly("time,location,PM2.5 corrected,PM2.5 raw,RH1", "2026-07-14T{h}:00Z,a,4,{v},50"),
        [],
        ["time,node,pm25_raw,rh_pct", f"{FIRST},a,10,50"],
    ),
    "a log of Tasmota's messages": (
        [
            f"2026-07-14T{h:02}:00:00Z "
            + json.dumps({"SDS0X1": {"PM2.5": 10 + h}, "AM2301": {"Temperature": 68}, "TempUnit": "F"})
            for h in HOURS
        ],
        [],
        ["time,node,pm25_raw,temp_c,pm_sensor", f"{FIRST},node,10,20,sds011"],
    ),
}


@pytest.mark.parametrize("kind", LAYOUTS)
def test_a_layout_is_read_rightly(run, kind):
    lines, options, expected = LAYOUTS[kind]
    assert run(lines, *options)[: len(expected)] == expected


@pytest.mark.parametrize("kind", [kind for kind in LAYOUTS if "Tasmota" not in kind])
def test_a_layout_saved_again_reads_the_same(run, kind):
    lines, options, _ = LAYOUTS[kind]
    separator = ";" if ";" in lines[-1] else ","
    assert run([line.replace(separator, "\t").upper() for line in lines], *options) == run(lines, *options)


@pytest.mark.parametrize(
    ("header", "good", "bad"),
    [
        ("QC", "0", "9"),
        ("Status", "00000", "00256"),
        ("System status", "0", "4"),
        ("Flow alarm", "0", "1"),
        ("Error", "", "3"),
        ("Validity", "1", "-1"),
        ("Validity", "2", "0"),
        ("Gültig", "ja", "nein"),
        ("Flag", "X1", "C"),
    ],
)
def test_invalid_values_are_dropped(run, header, good, bad):
    rows = [f"2026-07-14T0{h}:00Z,{985 if h == 2 else 10},{bad if h == 2 else good}" for h in HOURS]
    read = run(["X1 = valid, C = calibration", f"time,pm25,{header}", *rows])
    assert [row.partition(",")[2] for row in read[1:]] == ["10"] * 5


@pytest.mark.parametrize(
    ("lines", "options", "causes", "filled_in", "expected"),
    [
        (
            hourly("Date,Time,NO2,QC", "01/02/2026,{h}:00,{v},A", "02/02/2026,{h}:00,900,B"),
            [],
            ["day first or month first", "no time zone", "quality column", "ppb or µg/m³"],
            {"ORDER": "dmy", "ZONE": "UTC", "CODE": "A", "UNIT": "ug/m3"},
            ["time,no2", "2026-02-01T00:00:00Z,10"],
        ),
        (
            hourly("time,pm25", "2026-07-14T{h}:00Z,0.0{v}"),
            [],
            ["as if it were in mg/m³"],
            {"UNIT": "mg/m3"},
            ["time,pm25", f"{FIRST},10"],
        ),
        (
            hourly("time,name,state", "2026-07-14T{h}:00Z,pm25,{v}", "2026-07-14T{h}:00:30Z,humidity,70"),
            ["--column", "state=pm25_raw"],
            ["gives each row's quantity"],
            {},
            ["time,node,pm25_raw,rh_pct", f"{FIRST},node,10,70"],
        ),
        (
            hourly("time,node,Dust,AQI,temp,bmehumid", "2026-07-14T{h}:00Z,a,{v},50,20,70"),
            [],
            ["none of Dust is a known pollutant", "seems to be a humidity"],
            {"FIELD": "pm25_raw"},
            ["time,node,pm25_raw,temp_c,rh_pct,aqi", f"{FIRST},a,10,20,70,50"],
        ),
        (
            [*hourly("time,pm25,Sample Duration", "2026-07-14T{h}:00Z,{v},1 HOUR"), f"{FIRST},9,24 HOUR"],
            [],
            ["mixes averaging times"],
            {"PERIOD": "1h"},
            ["time,pm25", f"{FIRST},10"],
        ),
    ],
    ids=range(5),
)
def test_one_message_names_all_that_is_open_and_its_command_reads_the_file(
    run, aqgate, lines, options, causes, filled_in, expected
):
    *problems, command = run(lines, *options, status=2)
    assert [cause for cause in causes if cause not in "".join(problems)] == []
    for placeholder, word in filled_in.items():
        assert placeholder in command
        command = command.replace(placeholder, word)
    assert aqgate(*shlex.split(command)[1:]).out.splitlines()[:2] == expected


def test_import_needs_a_pollutant_in_one_of_its_files(run, tmp_path):
    assert "known pollutant" in run(hourly("time,node,temp,rh", "2026-07-14T{h}:00Z,a,20,50"), status=2)[0]
    (tmp_path / "pm.csv").write_text("\n".join(hourly("time,node,pm25", "2026-07-14T{h}:00Z,a,{v}")))
    (block,) = blocks(tmp_path / "in.csv", tmp_path / "pm.csv", needs_pollutant=True)
    assert list(block.fields) == ["pm25_raw", "temp_c", "rh_pct"]


def test_parameters_far_down_a_file_count_as_much_as_the_first(run, monkeypatch):
    lines = ["entity_id,state,last_changed"]
    for entity, value in {"porch_pm2_5": 10, "porch_humidity": 70, "attic_humidity": 30, "attic_pm2_5": 2}.items():
        lines += [f"sensor.{entity},{value},{format_time(parse_time(FIRST) + step * MINUTE)}" for step in range(400)]
    monkeypatch.setattr(sources, "_CHUNK_CHARACTERS", 4000)
    assert run(lines)[:3] == ["time,node,pm25_raw,rh_pct", f"{FIRST},attic,2,30", f"{FIRST},porch,10,70"]


def test_a_unit_among_home_assistant_s_attributes_holds(run):
    states = {"pm2_5": ("5", "µg/m³"), "temperature": ("41", "°F")}
    history = [
        [
            {
                "entity_id": f"sensor.{name}",
                "state": state,
                "attributes": {"unit_of_measurement": unit},
                "last_changed": FIRST,
            }
        ]
        for name, (state, unit) in states.items()
    ]
    assert run([json.dumps(history)]) == ["time,node,pm25_raw,temp_c", f"{FIRST},node,5,5"]


def test_a_log_of_elapsed_time_is_refused_as_that(run):
    lines = ["Start Time,10:00", "Start Date,07/14/2026", "Elapsed Time [s],PM2.5 [mg/m3]", "1,0.01", "2,0.01"]
    assert "only the time elapsed" in run(lines, status=2)[0]


def test_running_means_cover_their_whole_period(tmp_path):
    ends = [datetime(2026, 7, 14, 5) + timedelta(hours=hour) for hour in range(60)]
    rows = [f"{end - timedelta(days=1):%FT%TZ},{end:%FT%TZ},{end.day}" for end in ends]
    (tmp_path / "a.csv").write_text("\n".join(["from,to,pm25", *rows]))
    results = [
        {
            "value": end.day,
            "parameter": {"name": "pm25", "units": "µg/m³"},
            "period": {
                "interval": "01:00:00",
                "datetimeFrom": {"utc": f"{end - timedelta(hours=1):%FT%TZ}"},
                "datetimeTo": {"utc": f"{end:%FT%TZ}"},
            },
            "coverage": {"observedInterval": "24:00:00"},
        }
        for end in ends
    ]
    (tmp_path / "a.json").write_text(json.dumps({"results": results}))
    for name in ("a.csv", "a.json"):
        (block,) = blocks(tmp_path / name, role="reference")
        assert list(map(format_time, block.time.tolist())) == [FIRST, "2026-07-15T00:00:00Z"]
        assert (block.duration.tolist(), block.fields["pm25"].tolist()) == ([DAY], [[15, 16]])


def test_the_kind_of_sensor_outlasts_an_import(run, tmp_path):
    lines = hourly("time,SDS011 PM2.5,SPS30 PM2.5,RH", "2026-07-14T{h}:00Z,{v},8,50")
    (tmp_path / "tidy.csv").write_text("\n".join(run(lines)))
    for name in ("in.csv", "tidy.csv"):
        assert blocks(tmp_path / name)[0].pm_sensors == {"sds011": "sds011", "sps30": "sps30"}


def test_two_gateways_nodes_of_one_name_are_never_averaged(run, tmp_path):
    paths = [tmp_path / "north.csv", tmp_path / "south.csv"]
    for value, path in enumerate(paths):
        rows = [f"{format_time(parse_time(FIRST) + step * MINUTE)},garden,9,{value},white," for step in range(30)]
        path.write_text("\n".join(["time,node,pm25_atm,pm25,pm25_by,flags", *rows]))
    assert holds_corrected(paths[0], ReadOptions())
    assert blocks(*paths, role="corrected")[0].nodes == ("north/garden", "south/garden")


def test_the_eea_s_parquet(run, tmp_path):
    pyarrow = pytest.importorskip("pyarrow")
    parquet = pytest.importorskip("pyarrow.parquet")
    starts = [datetime(2026, 7, 14, hour) for hour in (1, 2, 3)]
    columns = {
        "Samplingpoint": ["XX/SPO.1"] * 3,
        "Pollutant": [6001] * 3,
        "Start": pyarrow.array(starts, pyarrow.timestamp("ns")),
        "End": pyarrow.array([start + timedelta(hours=1) for start in starts], pyarrow.timestamp("ns")),
        "Value": pyarrow.array([Decimal("7.5"), Decimal(400), Decimal(0)], pyarrow.decimal128(38, 18)),
        "Unit": ["ug.m-3"] * 3,
        "AggType": ["hour"] * 3,
        "Validity": [1, -1, 2],
    }
    parquet.write_table(pyarrow.table(columns), tmp_path / "a.parquet")
    assert run([], name="a.parquet") == ["time,pm25", f"{FIRST},7.5", "2026-07-14T02:00:00Z,0"]
    assert "is not the .parquet file" in run(["time,pm25"], name="b.parquet", status=2)[0]


@pytest.mark.parametrize(
    ("part", "content"),
    [
        ("xl/sharedStrings.xml", b"<si><t>a</t></si>" * 2_000_000),
        ("xl/styles.xml", b"<xf/>" * 400_000),
        ("xl/worksheets/sheet1.xml", b"<row>" + b"<c><v>1</v></c>" * 200_000),
        ("xl/worksheets/sheet1.xml", b'<row ht="15"></row>' * 200_000),
    ],
    ids=range(4),
)
def test_a_workbook_that_would_fill_the_memory_is_refused(run, tmp_path, part, content):
    pytest.importorskip("openpyxl")
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(part, content)
    (message,) = run([], name="a.xlsx", status=2)
    assert "save the sheet as CSV" in message
