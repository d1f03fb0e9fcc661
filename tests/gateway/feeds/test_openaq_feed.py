import asyncio

import pytest

from firmware_bridge.times import DAY, HOUR, Period
from gateway.config.environment import parse_settings
from gateway.feeds import openaq
from tests.support.colocation import START, dust
from tests.support.http_server import serve_http
from tests.support.services import KEY, Following, OpenAQServer, StoppedClock, openaq_hour, openaq_hours, running_mean

NOW = START + 30 * DAY


def follow(rig, server, url="openaq://1", **more):
    return Following(rig, StoppedClock(NOW), hall={"url": url, "api_url": server.url, "api_key": KEY} | more)


def test_pages_pauses_and_labels(rig):
    hours = {ago: openaq_hour(NOW - ago * HOUR, ago / 1000, "no2", "ppm") for ago in range(700, 0, -1)}
    hours[7]["value"] = None
    hours[8]["flagInfo"]["hasFlags"] = True
    hours[9]["coverage"] = {"observedInterval": "00:15:00", "percentComplete": 25}
    hours[10]["coverage"] = None
    first = [(429, {"x-ratelimit-reset": "1"}, {}), (408, {}, {})]
    server = OpenAQServer(rig, {1: list(hours.values())}, first=first)
    feed = follow(rig, server)
    rig.until(lambda: len(feed.values("no2")) == 700 and len(server.requests) > 4)
    assert [feed.values("no2")[NOW - ago * HOUR] for ago in (7, 8, 9, 10)] == [None, None, None, 19.12]
    (refused_at, *_), (asked_again_at, *_) = server.requests[:2]
    assert asked_again_at - refused_at > 1
    queries = [query for _, _, query in server.requests]
    assert [query["page"] for query in queries[:5]] == ["1", "1", "1", "2", "1"]
    assert [queries[index]["datetime_from"] for index in (0, 4)] == ["2026-05-17T00:00:00Z", "2026-06-28T00:00:00Z"]
    assert (feed.lengths("no2"), feed.problems) == ({HOUR}, [])


@pytest.mark.parametrize(
    ("is_running", "label", "days", "settings", "length"),
    [
        (True, "24:00:00", 30, {}, DAY),
        (True, "24:00:00", 2, {}, DAY),  # too few to tell, so the label holds
        (True, "01:00:00", 30, {}, DAY),
        (False, "24:00:00", 30, {}, HOUR),
        (False, "01:00:00", 30, {}, HOUR),
        (True, "24:00:00", 30, {"covers": "1h"}, HOUR),
        (True, "01:00:00", 2, {"covers": "24h"}, DAY),
    ],
)
def test_each_value_has_the_period_that_it_covers(rig, is_running, label, days, settings, length):
    _, reference = dust(30)
    values = running_mean(reference.fields["pm25"][0]) if is_running else reference.fields["pm25"][0]
    server = OpenAQServer(rig, {1: openaq_hours(reference.time, values, observed=label)[-24 * days :]})
    feed = follow(rig, server, **settings)
    rig.until(lambda: len(server.requests) > 3)  # the later, shorter answers change nothing
    assert feed.lengths() == {length}
    assert feed.values()[NOW - length] == round(values[-1], 1)


def test_one_sensor_neither_blocks_nor_withdraws_another(rig):
    server = OpenAQServer(rig, {1: [openaq_hour(NOW - HOUR, 5)], 3: [openaq_hour(NOW - HOUR, None)]})
    feed = follow(rig, server, "openaq://1,2,3")
    assert rig.until(feed.values) == {NOW - HOUR: 5}
    assert "no such sensor" in feed.problems[0]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((401, {}, {"detail": KEY}), "refuses the API key"),
        ((200, {}, KEY.encode()), "not understood"),
        ((200, {}, {"results": [{"value": KEY}]}), "results.0.value"),
        ((200, {}, {"results": [openaq_hour(NOW, 5, "temperature")]}), "measures 'temperature'"),
        ((200, {}, {"results": [openaq_hour(NOW, 5, units="ppm")]}), "cannot be taken in 'ppm'"),
    ],
)
def test_trouble_is_told_without_the_key(rig, answer, words):
    feed = follow(rig, OpenAQServer(rig, {1: []}, first=[answer]))
    rig.until(lambda: feed.problems[1:] == [""])
    assert words in feed.problems[0]
    assert KEY not in feed.problems[0]


def test_the_key_follows_no_redirect(rig):
    seen = []
    other = serve_http(rig, lambda request: seen.append(request) or (200, {}, {"results": []}))
    feed = follow(rig, OpenAQServer(rig, {1: []}, first=[(307, {"Location": f"http://{other}/"}, {})]))
    assert "307" in rig.until(lambda: feed.problems)[0]
    assert not seen


def test_the_rate_limit_is_kept_and_an_endless_server_is_left(rig, monkeypatch):
    monkeypatch.setattr(openaq, "PAGE", 1)
    monkeypatch.setattr(openaq, "REQUESTS_A_MINUTE", 3)
    server = OpenAQServer(rig, first=[(200, {}, {"results": [openaq_hour(NOW, 5)]})] * 100)
    settings = parse_settings({"AQGATE_OPENAQ_URL": server.url, "AQGATE_OPENAQ_KEY": KEY})
    asyncio.run(openaq.OpenAQ(settings.openaq, minute=0.3).hours("1", Period(NOW, NOW + 5 * HOUR)))
    times = [when for when, _, _ in server.requests]
    assert len(times) == 7
    assert times[6] - times[0] > 0.4
