"""Real downloads, against the same values worked out with pandas."""

import io
import json

import pandas as pd
import pytest

INDIA = ["--timezone", "Asia/Kolkata"]
HOUR = pd.Timedelta("1h")


@pytest.fixture
def folder(public_data):
    return public_data / "exports"


@pytest.fixture
def check(aqgate, folder):
    def run(name, options, time, node=None, sensor=None, **fields):
        got = pd.read_csv(io.StringIO(aqgate("import", folder / name, "--out", "-", *options).out), dtype={"node": str})
        assert (set(got.pop("node")) if "node" in got else None) == (node and {node})
        assert (set(got.pop("pm_sensor")) if "pm_sensor" in got else None) == (sensor and {sensor})
        got.index = pd.to_datetime(got.pop("time"))
        expected = pd.DataFrame(fields).groupby(pd.to_datetime(time, utc=True).dt.floor("min")).mean().dropna(how="all")
        assert list(got.index) == list(expected.index)
        assert set(got) == set(expected)
        for field in fields:
            assert list(got[field]) == pytest.approx(list(expected[field]), rel=1e-5, abs=1e-9, nan_ok=True), field

    return run


def in_india(stamps, **how):
    return pd.to_datetime(stamps, **how).dt.tz_localize("Asia/Kolkata")


def celsius(fahrenheit):
    return (fahrenheit - 32) / 1.8


def test_purpleair_download(check, folder):
    t = pd.read_csv(folder / (name := "purpleair_download_tool.csv"))
    fields = {"pm25_cf1": t["pm2.5_cf_1"], "pm10_cf1": t["pm10.0_cf_1"], "rh_pct": t.humidity}
    check(name, [], t.time_stamp, "node", temp_c=celsius(t.temperature), **fields)


def test_purpleair_thingspeak(check, folder):
    t = pd.read_csv(folder / (name := "purpleair_thingspeak_legacy_hourly.csv"))
    names = ["pm1_cf1", "pm25_cf1", "pm10_cf1", "uptimeminutes", "rssi_dbm", "temp_c", "rh_pct", "pm25_atm"]
    fields = {field: t.iloc[:, column] for column, field in enumerate(names, 1)} | {"temp_c": celsius(t.Temperature_F)}
    check(name, ["--name", "Porch"], t.created_at, "porch", **fields)


def test_station_whose_zone_is_wrong(check, folder):
    t = pd.read_csv(folder / (name := "virginia_station_wrong_zone.csv"))
    values = {column.lower(): pd.to_numeric(t[column], errors="coerce") for column in ("PM25", "PM10")}
    check(name, ["--timezone", "UTC-5"], pd.to_datetime(t.time_stamp) + 5 * HOUR, **values)


def test_sensor_community(check, folder):
    t = pd.read_csv(folder / (name := "sensor_community_archive_pms5003.csv"), sep=";")
    check(name, [], t.timestamp, "48281", pm10_atm=t.P1, pm25_atm=t.P2)


def test_airnow(check, folder):
    t = pd.read_csv(folder / (name := "airnow_embassy.csv"))
    check(name, INDIA, in_india(t[["Year", "Month", "Day", "Hour"]]) - HOUR, pm25=t["Raw Conc."])


def test_eea(check, folder):
    t = pd.read_csv(folder / (name := "eea_legacy_timeseries.csv"))
    check(name, [], t.DatetimeBegin, pm10=t.Concentration)


def test_uk_air(check, folder):
    t = pd.read_csv(folder / (name := "ukair_defra_flat_file.csv"), skiprows=[1])
    start = pd.to_datetime(t.Date, dayfirst=True) + (t.time.str[:2].astype(int) - 1) * HOUR
    gases = {
        "co": 1000 * t["Carbon monoxide"],
        "no2": t["Nitrogen dioxide"],
        "o3": t.Ozone,
        "so2": t["Sulphur dioxide"],
    }
    check(name, [], start, pm10=t.iloc[:, 5], pm25=t.iloc[:, 20], **gases)


def test_openaq(check, folder):
    t = pd.read_csv(folder / (name := "openaq_explorer_download.csv"))
    check(name, [], pd.to_datetime(t.datetimeUtc) - HOUR, "aq-toronto-annex", pm1_raw=t.value)
    t = pd.json_normalize(json.loads((folder / (name := "openaq_v3_measurements.json")).read_bytes())["results"])
    check(name, [], t["period.datetimeFrom.local"], pm25=t.value)


def test_dusttrak(aqgate, folder):
    t = pd.read_csv(folder / (name := "tsi_dusttrak_8530.csv"), skiprows=29, names=["date", "clock", "mass"])
    start = in_india(t.date + " " + t.clock) - pd.Timedelta("1s")
    rows = aqgate("import", folder / name, *INDIA, "--window", "1s", "--out", "-").out.split()[1:]
    assert rows == [f"{s.tz_convert('UTC'):%FT%TZ},{1000 * mass:g}" for s, mass in zip(start, t.mass, strict=True)]


def test_node_and_reference_in_one_file(check, folder):
    t = pd.read_csv(folder / (name := "delhi_node_and_reference.csv")).query("Valid == 1")
    time, options = in_india(t.Time, dayfirst=True), [*INDIA, "--date-order", "dmy"]
    names = ["temp_c", "rh_pct", "no2_we_mv", "no2_ae_mv", "o3_we_mv", "o3_ae_mv"]
    check(name, options, time, "node", **{field: t.iloc[:, column] for column, field in enumerate(names, 3)})
    check(name, [*options, "--as", "reference"], time, o3=t.iloc[:, 1] * 1.9953, no2=t.iloc[:, 2] * 1.9125)


def test_workbook_with_nodes_side_by_side(check, folder):
    pytest.importorskip("openpyxl")
    t = pd.read_excel(folder / (name := "pilani_bus_stand.xlsx"))
    time = in_india(t["date & time"]).dt.round("s")
    check(name, [*INDIA, "--column", "Grimm=pm25"], time, pm25=t.Grimm)
    for node in ("Plantower_01", "Plantower_04"):
        check(
            name,
            [*INDIA, "--column", "Plantower*=pm25_raw@*", "--node", node],
            time,
            node.lower(),
            "plantower",
            pm25_raw=t[node],
        )
