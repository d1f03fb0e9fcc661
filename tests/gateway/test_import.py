"""Files as people save and type them give the clean file's result, or a message that names the cause."""

import gzip
from datetime import datetime, time

import pytest

CLEAN = "time,node,pm25_raw,temp_c\n2026-03-14T13:00:00Z,a,12.5,20\n2026-03-14T14:00:00Z,a,1250,-5\n"
ONE, TWO = "2026-03-14T13:00:00Z", "2026-03-14T14:00:00Z"


@pytest.fixture
def imported(aqgate, tmp_path):
    def run(content, *options, status=0, name="in.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        printed = aqgate("import", tmp_path / name, "--out", "-", *options, status=status)
        return printed.err if status else printed.out

    return run


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.upper().replace("\n", ",\n"),
        CLEAN.replace("1250", '"1,250.0"').replace("-5", "−5"),
        CLEAN.replace("1250", '"1,250"'),
        "Roof; spring\nExported,2026-04-01 10:00\n\n" + CLEAN.replace("20\n", "20\n\n,,,\n") + "Total,,1262.5,15\n",
        CLEAN + CLEAN,
        CLEAN + "2026-03-14T15:00:00Z,a,1",
        CLEAN + "2026-03-14T15:00:00Z,a,-999,n/a\n2026-03-14T16:00:00Z,a,1,2026-03-14T17:00:00Z,a,1,2\n",
        f"Time,Sensor,PM2.5 (mg/m³),Temperature (°F)\n{ONE},A,0.0125,68\n{TWO},A,1.25,23\n",
        f"Time,Sensor,PM2.5 [µg/m³],Temp °F\n{ONE},A,12.5,68\n{TWO},A,1250,23\n".encode("cp1252"),
        f"time,node,pm25,temp\n,,ug/m3,K\n{ONE},a,12.5,293.15\n{TWO},a,1250,268.15\n",
        f"time,node,pm25,pm25_qc,temp\n{ONE},a,12.5,valid,20\n{TWO},a,1250,,-5\n2026-03-14T15:00Z,a,7,Invalid,\n",
        f"node,time,parameter,value,unit\na,{TWO},Temperature,23,F\na,{ONE},PM2.5,12.5,ug/m3\n"
        f"a,{ONE},Temperature,20,C\na,{TWO},PM2.5,1.25,mg/m3\n",
        "Date,Time (UTC+1),node,pm25,temp\n14.03.2026,14:00,a,12.5,20\n14.03.2026,15:00,a,1250,-5\n",
        "year,month,day,hour,node,pm25,temp\n2026,3,14,13,a,12.5,20\n2026,3,14,14,a,1250,-5\n",
        f"End time,node,pm25,temp\n{TWO},a,12.5,20\n2026-03-14T15:00:00Z,a,1250,-5\n",
        f"timestamp,node,pm25,temperature,Reference PM2.5\n{ONE},a,12.5,20,9\n{TWO},a,1250,-5,9\n",
    ],
)
def test_spellings_of_one_table(imported, content):
    options = ["--timezone", "UTC"] if str(content).startswith("year") else []
    assert imported(content, *options) == CLEAN


@pytest.mark.parametrize(
    "stamp",
    [
        "2026-03-14 13:00",
        "2026/3/14 13:00:00.000",
        "2026-03-14t13:00:00.123456789z",
        "14/03/2026 13:00",
        "3/14/2026 1:00 PM",
        "3/14/2026, 1:00:00\u202fp.m.",
        "14-Mar-26 13:00",
        "Sat, 14 March 2026 13:00:00 GMT",
        "March 14, 2026 1 pm",
        "20260314T130000Z",
        "202603141300",
        "1773493200",
        "1773493200000",
        "46095.5416666667",
    ],
)
def test_spellings_of_one_time(imported, stamp):
    assert imported(f'time,pm25\n"{stamp}",5\n', "--timezone", "utc") == f"time,pm25\n{ONE},5\n"


AUTUMN = "time,pm25\n2026-10-25 01:00,1\n2026-10-25 02:00,2\n2026-10-25 02:00,3\n2026-10-25 03:00,4\n"
PARIS = ["--timezone", "europe/paris"]


@pytest.mark.parametrize(
    ("content", "given", "cause", "settling", "last_row"),
    [
        ("time,pm25\n2026-03-14 08:00,5", [], "no time zone", ["--timezone", "UTC-5"], f"{ONE},5"),
        ("time,pm25\n2026-03-14 14:00 CET,5", [], "no time zone", PARIS, f"{ONE},5"),
        ("time,pm25\n01/02/2026 00:00Z,5", [], "day first or month", ["--date-order", "mdy"], "2026-01-02T00:00:00Z,5"),
        ("time,pm25\n14/03/26 13:00Z,5", [], "or year first", ["--date-order", "dmy"], f"{ONE},5"),
        (AUTUMN, PARIS, "comes twice", ["--repeated-hour", "drop"], "2026-10-25T02:00:00Z,4"),
        (f"time;pm25\n{ONE};1,234", [], "decimals or with thousands", ["--decimal", "comma"], f"{ONE},1.234"),
        (f"time,pm25,QC\n{ONE},5,0\n{TWO},6,1", [], "quality column", ["--column", "qc=qc:0"], f"{ONE},5"),
        (f"date,NO2\n{ONE},10", [], "ppb or µg/m³", ["--column", "NO2=no2:ppb"], f"{ONE},19.125"),
        (f"time,node,pm25,temp\n{ONE},a,5,68", [], "unlikely in °C", ["--column", "temp=temp_c:F"], f"{ONE},a,5,20"),
        (f"time,PM2.5 (ng/m3)\n{ONE},5", [], "unit not known", ["--column", "#2=pm25:ug/m3"], f"{ONE},5"),
        (
            "time,node,pm25" + "".join(f"\n{ONE},a,{n}" for n in range(5)),
            [],
            "more than once",
            ["--same-stamp", "mean"],
            f"{ONE},a,2",
        ),
        (f"time,dust\n{ONE},5", [], "say what they hold", ["--column", "dust=pm25_atm@x"], f"{ONE},x,5"),
        (f"time,pm25,PM2.5\n{ONE},5,6", [], "both hold pm25", ["--column", "#3=skip"], f"{ONE},5"),
        (
            "date,time,pm25\n2026-03-14,23:00,4\n2026-03-14,24:00,5",
            ["--timezone", "UTC"],
            "the end of each interval",
            ["--stamps", "end"],
            "2026-03-14T23:00:00Z,5",
        ),
    ],
)
def test_what_is_ambiguous_is_asked_for(imported, content, given, cause, settling, last_row):
    message = imported(content, *given, status=2)
    assert cause in message
    assert settling[0] in message
    assert imported(content, *given, *settling).splitlines()[-1] == last_row


def test_a_repeated_hour_can_go_by_the_order_of_rows(imported):
    rows = imported(AUTUMN, *PARIS, "--repeated-hour", "order").split()[1:]
    assert [row[11:13] + row[-1] for row in rows] == ["231", "002", "013", "024"]


def test_a_stated_zone_is_overruled_only_where_that_is_clearly_meant(imported, aqgate, tmp_path):
    content = "time,pm25\n2026-03-14T08:00:00Z,5\n"
    for zone in ("UTC-5", "America/Bogota"):
        assert imported(content, "--timezone", zone) == f"time,pm25\n{ONE},5\n"
    other = tmp_path / "other.csv"
    other.write_text("time,pm25\n2026-03-15 08:00,5\n")
    words = ["import", tmp_path / "in.csv", other, "--timezone", "UTC-5", "--out", "-"]
    assert "but also replace the zone" in aqgate(*words, status=2).err
    assert "known zone already" in imported(f"time_stamp,pm2.5_atm\n{ONE},5\n", *PARIS, status=2)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", [], "it is empty"),
        ("time,pm25\n", [], "no rows"),
        (f"{ONE},5\n{TWO},6\n", [], "no header"),
        (CLEAN.encode("utf-16"), [], "not UTF-8"),
        ("x" * 300_000, [], "not a table"),
        (CLEAN.replace(",a,", ',"a,', 1), [], "stray quotation mark"),
        (CLEAN + "Time,Node,Temp_C,PM25_raw\n2026-03-14T15:00:00Z,a,1,2\n", [], "line 4 starts a table"),
        (CLEAN + "soon,a,1,2\n" * 5, [], "'soon' on line 4"),
        ("time,pm25\n" + f"{ONE},12,5\n" * 5, [], "do not fit the header"),
        ("time,pm25\n13/01/2026 00:00Z,1\n01/13/2026 00:00Z,2\n", [], "some the month"),
        ("time,pm25\n13/01/2026 00:00Z,1\n", ["--date-order", "mdy"], "no date when read month first"),
        ("time,pm25\n2026-03-29 02:30,1\n", PARIS, "does not exist in Europe/Paris"),
        (f"time,pm25,AveragingTime\n{ONE},1,hour\n{TWO},2,day\n", [], "mixes averaging times"),
        (f"time,pm25\n{ONE},-999\n", [], "no usable value"),
        (CLEAN, ["--timezone", "IST"], "not a time zone"),
        (CLEAN, ["--column", "humid=rh_pct"], "no column or parameter is called 'humid'"),
        (CLEAN, ["--as", "reference"], "is a target"),
        (CLEAN, ["--window", "7min"], "divide a day"),
    ],
    ids=range(18),
)
def test_bad_input_names_its_cause(imported, content, options, cause):
    assert cause in imported(content, *options, status=2)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-12], "it is damaged"),
        ("a.xlsx", CLEAN, "is not the .xlsx file"),
        ("a.json", "[" * 5000, "not sound JSON"),
        ("a.json", "[1]", "a list of objects"),
    ],
    ids=range(4),
)
def test_a_damaged_file_is_named_with_the_cause(imported, name, content, cause):
    if name.endswith(".xlsx"):
        pytest.importorskip("openpyxl")
    message = imported(content, name=name, status=2)
    assert name in message
    assert cause in message


def test_a_and_b_channels_come_before_their_mean(imported):
    content = f"time_stamp,pm1.0_atm,pm10.0_atm,pm2.5_cf_1,pm2.5_cf_1_a,pm2.5_cf_1_b\n{ONE},1,10,5,4,6\n"
    assert imported(content) == f"time,node,pm1_atm,pm25_cf1,pm10_atm,pm25_cf1_b\n{ONE},node,1,4,10,6\n"


def test_a_workbook_with_a_date_and_a_clock(aqgate, tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Notes on the site"])
    rows = [(datetime(2026, 3, 14), time(13), "A", 12.5, 20), (datetime(2026, 3, 14), time(14), "A", 1250, -5)]
    for title in ("roof", "yard"):
        sheet = book.create_sheet(title)
        for row in [["Date", "Time", "Node", "PM2.5", "Temp"], *rows]:
            sheet.append(row)
        book.save(tmp_path / f"{title}.xlsx")
    words = ["--timezone", "UTC", "--out", "-"]
    assert aqgate("import", tmp_path / "roof.xlsx", *words).out == CLEAN
    assert "pick one with --sheet" in aqgate("import", tmp_path / "yard.xlsx", *words, status=2).err
    assert aqgate("import", tmp_path / "yard.xlsx", *words, "--sheet", "Yard").out == CLEAN
