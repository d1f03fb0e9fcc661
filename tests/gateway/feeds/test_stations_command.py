import numpy as np
import pandas as pd
import pytest

from firmware_bridge.times import DAY, HOUR, format_time
from gateway.config.environment import parse_settings, read_env_file
from gateway.feeds import history
from gateway.feeds.nearby import LatLon
from tests.support.colocation import START, dust, gas, write
from tests.support.services import KEY, AirNowServer, OpenAQServer, openaq_hours, running_mean, this_hour

SYDNEY = "-33.9,151.2"


def site(name, latitude, **cells):
    return {"SiteName": name, "Latitude": latitude, "Longitude": 151.2, "DataSource": "City Air", **cells}


def location(name, latitude, hours_ago, **sensors):
    return {
        "id": 9,
        "name": name,
        "distance": abs(latitude + 33.9) * 111_195,
        "coordinates": {"latitude": latitude, "longitude": 151.2},
        "datetimeLast": {"utc": format_time(this_hour() - hours_ago * HOUR)},
        "sensors": [{"id": number, "parameter": {"name": name}} for name, number in sensors.items()],
    }


@pytest.fixture
def airnow(rig, monkeypatch):
    newest = this_hour() - 2 * HOUR
    sites = {
        "000000004": site("Far", -35, PM25=5),
        "000000003": site("Zoë's Park__2\nAQGATE_ID=x\x1b[2J", -34, PM25=lambda hour: "" if hour == newest else 5),
        "000000001": site("Town Hall", -33.91, PM25=5, NO2=5),
        "000000002": site("Down", -33.92, PM25_Measured=1),
        "000000005": site("Closed", -33.9, Status="Inactive", PM25_Measured=1),
        "000000006": site("Nowhere", "", PM25=5),
    }
    server = AirNowServer(rig, sites, newest)
    monkeypatch.setenv("AQGATE_AIRNOW_URL", server.url)
    return server


@pytest.fixture
def openaq(rig, airnow, monkeypatch):
    locations = [
        location("Hall", -33.9101, 2, pm25=11, no2=12, temperature=13),
        location("Old", -33.93, 9000, pm25=21),
        location("Weather", -33.94, 1, temperature=31),
    ]
    server = OpenAQServer(rig, locations=locations)
    monkeypatch.setenv("AQGATE_OPENAQ_URL", server.url)
    monkeypatch.setenv("AQGATE_OPENAQ_KEY", KEY)
    return server


def pasted(printed, folder, **more):
    (folder / "pasted.env").write_text(printed.out.split("\n\n", 1)[1])
    return parse_settings(read_env_file(folder / "pasted.env") | more)


def test_it_lists_airnow_without_a_key(aqgate, airnow, tmp_path, monkeypatch):
    monkeypatch.setenv("AQGATE_NODES__ROOF__URL", "serial:///dev/ttyUSB0")
    printed = aqgate("stations", SYDNEY)
    rows = [" ".join(line.split()) for line in printed.out.split("\n\n")[0].splitlines()]
    assert rows[1:] == [
        "1.1 Town Hall pm25 no2 1 h ago airnow://000000001",
        "2.2 Down pm25 none lately airnow://000000002",
        "11.1 Zoë's Park__2 AQGATE_ID=x [2J pm25 2 h ago airnow://000000003",
    ]
    settings = pasted(printed, tmp_path)
    assert settings.nodes["roof"].near == ("town_hall", "zoe_s_park_2_aqgate_id_x")
    assert settings.stations["town_hall"].url.host == "000000001"
    assert settings.id != "x"
    assert "credit City Air" in printed.out
    assert "AQGATE_OPENAQ_KEY" in printed.err
    assert len(airnow.served) == 3
    assert "Far" in aqgate("stations", "--radius", 200, SYDNEY).out
    assert "No reference station" in aqgate("stations", "0,0").out


def test_with_a_key_it_adds_openaq_and_suggests_no_station_twice(aqgate, airnow, openaq, tmp_path):
    printed = aqgate("stations", SYDNEY)
    assert format_time(this_hour() - 9000 * HOUR)[:10] in printed.out
    assert "Weather" not in printed.out
    stations = pasted(printed, tmp_path, AQGATE_OPENAQ_KEY=KEY).stations.values()
    assert [str(station.url) for station in stations] == ["openaq://11,12", "airnow://000000003"]
    ((_, _, query),) = openaq.requests
    assert query.items() >= {"coordinates": "-33.9000,151.2000", "radius": "25000", "monitor": "true"}.items()
    assert KEY not in printed.out + printed.err + "".join(airnow.requests)


def test_a_name_in_use_is_kept_for_its_own_station(aqgate, airnow, monkeypatch):
    monkeypatch.setenv("AQGATE_STATIONS__TOWN_HALL__URL", "file:///hall.csv")
    monkeypatch.setenv("AQGATE_STATIONS__PARK__URL", "airnow://000000003")
    assert "NEAR=town_hall_2,park" in aqgate("stations", SYDNEY).out


def test_one_service_that_fails_does_not_hide_the_other(aqgate, airnow, openaq, monkeypatch):
    monkeypatch.setenv("AQGATE_OPENAQ_KEY", "wr0ng")
    printed = aqgate("stations", SYDNEY)
    assert "Town Hall" in printed.out
    assert "refuses the API key" in printed.err
    airnow.newest = 0
    said = aqgate("stations", SYDNEY, status=2).err
    assert "no file for the last 6 hours" in said
    assert "wr0ng" not in said + printed.err


@pytest.mark.parametrize("typed", ["-33.9,-70.6", "-33.9, -70.6", "-33.9 -70.6", "33.9° S, 70.6° W", "(−33.9;−70.6)"])
def test_a_place_may_be_typed_as_maps_give_it(aqgate, airnow, typed):
    assert LatLon.parse(typed) == (-33.9, -70.6)
    assert "No reference station" in aqgate("stations", *typed.split()).out


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        ("Denver", "latitude and longitude"),
        ("39,74,-104,99", "latitude and longitude"),
        ("151.2,-33.9", "latitude comes first"),
        ("1,1 --radius nan", "--radius is in km"),
        ("airnow://000000001", "give --out"),
        ("1,1 --out -", "needs an airnow://"),
        ("airnow://../x --out -", "AirNow's id"),
        ("openaq://hall --out -", "numbers of OpenAQ's sensors"),
        ("openaq://1 --out -", "set AQGATE_OPENAQ_KEY"),
        ("airnow://000000001 --out - --from 2020-01-01", "up to 92 days"),
        ("airnow://000000001 --out - --from 2999-01-01", "in the future"),
        ("airnow://000000001 --out no/such/folder.csv", "no folder"),
    ],
)
def test_bad_input_is_refused_before_any_download(aqgate, airnow, openaq, monkeypatch, words, problem):
    monkeypatch.delenv("AQGATE_OPENAQ_KEY")
    assert problem in aqgate("stations", *words.split(), status=2).err
    assert not airnow.requests + openaq.requests


def test_airnows_history_is_a_reference_for_train(aqgate, airnow, tmp_path, monkeypatch):
    nodes, reference = dust(5)
    values = dict(zip(reference.time.tolist(), reference.fields["pm25"][0].round(1), strict=True))
    airnow.sites["000000001"]["PM25"] = values.get
    airnow.instead = {START + HOUR: (404, {}, b""), START + 2 * HOUR: (200, {}, b"<html>")}
    monkeypatch.setenv("AQGATE_STATIONS__CITY__URL", "airnow://000000001")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    out = tmp_path / "city.csv"
    said = aqgate("stations", "City", "--from", "2026-06-01", "--until", "2026-06-06", "--out", out).err
    assert all(words in said for words in ("about 120 MB", "downloading 50%", "118 means", "City Air", "left out"))
    assert len(airnow.requests) == 120
    assert out.read_text().splitlines()[:2] == [
        "start,end,pm25 (ug/m3),no2 (ug/m3)",
        f"2026-06-01T00:00:00Z,2026-06-01T01:00:00Z,{values[START]:g},9.5625",
    ]
    node_file = write(tmp_path, nodes, reference)[0]
    aqgate("train", node_file, "--reference", out, "--target", "pm25", "--out", tmp_path / "models")
    assert (tmp_path / "models/a/pm25/manifest.json").exists()


def test_a_short_download_of_true_hours_is_not_misled_by_their_label(aqgate, openaq):
    _, reference = dust(30)
    openaq.sensors[1] = openaq_hours(reference.time, reference.fields["pm25"][0], observed="24:00:00")
    printed = aqgate("stations", "openaq://1", "--from", "2026-06-29", "--until", "2026-07-01", "--out", "-")
    assert printed.out.splitlines()[1].startswith("2026-06-29T00:00:00Z,2026-06-29T01:00:00Z,")
    assert "48 means over an hour" in printed.err


def test_a_download_that_fails_leaves_no_file(aqgate, airnow, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "RETRY_SECONDS", (0, 0))
    out = tmp_path / "out/city.csv"
    out.parent.mkdir()
    assert "lists no station 000000099" in aqgate("stations", "airnow://000000099", "--out", out, status=2).err
    assert len(airnow.requests) == history.GIVEN_UP_AFTER
    airnow.instead[airnow.newest - 3 * HOUR] = 503, {}, b""
    assert "HTTP status 503" in aqgate("stations", "airnow://000000001", "--out", out, status=2).err
    assert airnow.requests[-1] == airnow.requests[-3]
    assert not any(out.parent.iterdir())


@pytest.mark.slow
def test_daily_particles_and_hourly_gases_share_a_file_that_train_and_replay_read(aqgate, openaq, tmp_path):
    (dust_node, pm25), (gas_node, no2) = dust(30), gas(30, seed=1)
    dust_node.fields.update(no2_we_mv=gas_node.fields["no2_we_mv"], no2_ae_mv=gas_node.fields["no2_ae_mv"])
    openaq.sensors[11] = openaq_hours(pm25.time, running_mean(pm25.fields["pm25"][0]), observed="24:00:00")
    openaq.sensors[12] = openaq_hours(no2.time, no2.fields["no2"][0], name="no2")
    out = tmp_path / "hall.csv"
    said = aqgate("stations", "openaq://11,12", "--from", "2026-06-01", "--until", "2026-07-01", "--out", out).err
    assert "pm25: 30 means over 1 d\nno2: 720 means over an hour" in said
    daily = pd.read_csv(out).dropna(subset="pm25 (ug/m3)")
    assert list(daily.iloc[0][["start", "end"]]) == [format_time(START), format_time(START + DAY)]
    assert np.allclose(daily["pm25 (ug/m3)"], pm25.fields["pm25"].reshape(30, 24).mean(axis=1), atol=0.06)

    files = write(tmp_path, dust_node, pm25)[0], "--reference", out
    for target in ("pm25", "no2"):
        aqgate("train", *files, "--target", target, "--out", tmp_path / "models")
    aqgate("replay", *files, "--models", tmp_path / "models", "--repair", "light", "--out", tmp_path / "replayed.csv")
    last_week = pd.read_csv(tmp_path / "replayed.csv")[-168:]
    for target, truth in (("pm25", pm25), ("no2", no2)):
        assert last_week[f"{target}_repair"].notna().all()
        assert np.abs(last_week[target] - truth.fields[target][0, -168:]).mean() < 2


def test_check_tries_each_feed_without_filling_in(aqgate, rig, airnow, openaq, monkeypatch):
    time = this_hour() - HOUR * np.arange(48, 0, -1)
    openaq.sensors = {1: openaq_hours(time, np.arange(48), observed="24:00:00"), 2: []}
    openaq.sensors[3] = openaq_hours(time - 5 * DAY, np.arange(48))
    urls = {"hall": "airnow://000000001", "typo": "airnow://000000099", "web": f"{openaq.url}/hall.csv"}
    urls |= {"daily": "openaq://1", "empty": "openaq://2", "stopped": "openaq://3"}
    rig.node("a")
    settings = rig.env | {f"AQGATE_STATIONS__{name}__URL": url for name, url in urls.items()}
    for name, value in (settings | {"AQGATE_STATIONS__HALL__POLL_SECONDS": "5"}).items():
        monkeypatch.setenv(name, value)
    lines = aqgate("check", "--seconds", 0.1, status=2).out.splitlines()
    verdicts = {line.split()[2].rstrip(":"): line for line in lines if line.split()[1] == "station"}
    assert {name: line.split()[0] for name, line in verdicts.items()} == {
        **dict.fromkeys(["hall", "daily"], "ok"),
        **dict.fromkeys(["typo", "web"], "FAIL"),
        **dict.fromkeys(["empty", "stopped"], "note"),
    }
    assert "pm25, no2" in verdicts["hall"]
    assert "pm25 as 24-hour means" in verdicts["daily"]
    assert len(airnow.served) <= 6


def test_an_agency_without_a_name_is_credited_in_words(aqgate, airnow):
    airnow.sites["000000001"]["DataSource"] = ""
    printed = aqgate("stations", "airnow://000000001", "--from", "2026-06-01", "--until", "2026-06-02", "--out", "-")
    assert "Credit the station's agency, through AirNow." in printed.err
