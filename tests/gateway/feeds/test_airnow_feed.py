import time

import pytest

from firmware_bridge.times import DAY, HOUR, MINUTE, parse_time
from gateway.feeds import airnow
from tests.support.recording import Gateway
from tests.support.services import AirNowServer, Following, StoppedClock

NEWEST = parse_time("2027-01-02T07:00Z")  # the day before is in another year's folder, and 01/02 is no February
NOW = NEWEST + 2 * HOUR + 10 * MINUTE


def level(hour):
    return hour // HOUR % 100


@pytest.fixture
def server(rig):
    sites = {
        "080310026": {"SiteName": "La Casa, Denver", "PM25": level, "NO2": 10, "OZONE": 20, "CO": 0.2},
        "840080310028": {"PM25": 7},
    }
    return AirNowServer(rig, sites, NEWEST)


def follow(rig, server, clock=None, days=2, **ids):
    common = {"api_url": server.url, "history_days": days}
    stations = {name: {"url": f"airnow://{aqsid}", **common} for name, aqsid in (ids or {"hall": "080310026"}).items()}
    return Following(rig, clock or StoppedClock(NOW), **stations)


def after_more_polls(rig, server, polls=2):
    """Each poll asks for the hour that has no file yet."""
    asked = len(server.requests)
    rig.until(lambda: len(server.requests) >= asked + polls)


def test_stations_share_each_file_which_is_fetched_once(rig, server):
    feeds = follow(rig, server, hall="08-031-0026", park="80310028")
    hours = range(NEWEST - 46 * HOUR, NEWEST + HOUR, HOUR)
    rig.until(lambda: len(feeds.values()) == len(hours))
    after_more_polls(rig, server)
    assert sorted(server.served) == list(hours)
    assert server.served[0] == NEWEST
    assert feeds.values() == {hour: level(hour) for hour in hours}
    assert feeds.values(station="park") == dict.fromkeys(hours, 7)
    assert [feeds.values(gas)[NEWEST] for gas in ("no2", "o3", "co")] == pytest.approx([19.125, 39.9, 232.9], abs=0.1)
    assert (feeds.lengths(), feeds.problems) == ({HOUR}, [])


def test_columns_are_found_by_name(rig, server):
    server.columns.reverse()
    feeds = follow(rig, server)
    assert rig.until(feeds.values)[NEWEST] == level(NEWEST)


def test_a_file_that_appears_or_fills_in_later_is_taken(rig, server):
    server.sites["080310026"]["PM25"] = lambda hour: "" if hour == NEWEST else 5
    feeds = follow(rig, server, days=1)
    rig.until(lambda: feeds.values("no2"))
    server.sites["080310026"]["PM25"] = 6
    server.newest += HOUR
    rig.until(lambda: feeds.values().get(NEWEST) == feeds.values().get(NEWEST + HOUR) == 6)


def test_a_station_that_is_down_is_asked_after_ever_longer_waits(rig, server):
    server.sites["080310026"] = {"PM25": lambda hour: "" if hour == NEWEST else 5}
    follow(rig, server, days=1)
    rig.until(lambda: len(server.served) > 23)
    after_more_polls(rig, server, 8)
    assert 2 <= server.served.count(NEWEST) <= 4
    assert server.served.count(NEWEST - HOUR) == 1


def test_a_mistyped_id_is_told_and_costs_no_history(rig, server):
    feeds = follow(rig, server, days=21, hall="080319999")
    assert "lists no station 080319999" in rig.until(lambda: feeds.problems)[0]
    assert min(server.served) > NOW - 8 * HOUR
    assert not feeds.delivered


def test_a_restart_fetches_only_the_newest_file_again(rig, server):
    server.sites["080310026"] = {"PM25": lambda hour: "" if hour < NOW - 2 * DAY - HOUR else 5}
    first = follow(rig, server, days=3)
    rig.until(lambda: len(first.values()) == 71)
    first.stop()
    gateway = Gateway(rig.folder).start()
    gateway.recorder.reference(first.delivered)
    gateway.stop()
    server.served.clear()
    rig.until(follow(rig, server, days=3).values)
    after_more_polls(rig, server)
    assert server.served == [NEWEST]


def test_a_bad_file_does_not_block_the_hours_before_it(rig, server):
    server.instead[NEWEST - 8 * HOUR] = 200, {}, b"<html>Down for maintenance</html>"
    feeds = follow(rig, server, days=1)
    rig.until(lambda: len(feeds.values()) == 22)
    assert not feeds.problems


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((503, {}, b""), "HTTP status 503"),
        ((302, {"Location": "/elsewhere"}, b""), "HTTP status 302"),
        ((200, {}, b"<html>Sign in to this network</html>"), "header lacks AQSID"),
        ((200, {}, b'"AQSID","ValidDate","ValidTime"\n"080310026","31/31/2027","07:00"\n'), "not understood"),
        ((200, {"Content-Length": "999"}, b'"AQSID","ValidDate","ValidTime"\n'), "broke off"),
        ((200, {}, b"x" * (airnow.LARGEST_FILE + 1)), "over 4 MiB"),
        ((404, {}, b""), "no file for the last 6 hours"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_trouble_is_told_and_so_is_its_end(rig, server, answer, words):
    server.instead = dict.fromkeys(range(NEWEST - DAY, NOW, HOUR), answer)
    feeds = follow(rig, server, days=1)
    assert words in rig.until(lambda: feeds.problems)[0]
    server.instead = {}
    rig.until(lambda: feeds.values() and feeds.problems[1:] == [""])


def test_a_unit_that_is_not_known_is_never_guessed(rig, server):
    server.sites["080310026"]["PM25_Unit"] = "AQI"
    feeds = follow(rig, server, days=1)
    assert "pm25 cannot be taken in 'AQI'" in rig.until(lambda: feeds.problems)[0]
    time.sleep(0.1)
    assert not feeds.values()
