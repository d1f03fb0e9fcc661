"""Nodes and reference stations on the network, against mosquitto and local HTTP servers."""

import asyncio
import json
import math
import threading
import time
from urllib.parse import parse_qsl, urlsplit

import pytest

from firmware_bridge.times import HOUR, format_time
from gateway.config.environment import parse_settings
from gateway.daemon.clock import Clock
from gateway.feeds import feeds
from tests.support.http_server import serve_http

THIS_HOUR = Clock().now() // HOUR * HOUR


def test_nodes_on_mqtt_and_http(rig):
    rig.start_broker()
    purpleair = {"lat": 38.0293, "ssid": "my-wifi", "pm2_5_atm": 10, "pm2_5_atm_b": 10, "current_humidity": 50}
    host = serve_http(rig, lambda request: (200 if request.path.startswith("/json") else 404, {}, purpleair))
    rig.configure("purple", url=f"http://{host}/json?live=true", format="purpleair", poll_seconds=0.2)
    rig.configure("unformatted", url=f"http://{host}/json", poll_seconds=0.2)
    rig.configure("lost", url=f"http://me:s3cr3t@{host}/nothing?key=s3cr3t", poll_seconds=0.2)
    rig.configure("tasmota", url=f"mqtt://127.0.0.1:{rig.port}/tele/+/SENSOR", format="tasmota")
    rig.configure("esp", url=f"mqtt://127.0.0.1:{rig.port}/loft", format="esphome", fields__co2_ppm="scd41")
    rig.client.publish("tele/hall/SENSOR", '{"PMS5003": {"PM2.5": 999}}', qos=1, retain=True).wait_for_publish()
    rig.start()
    states = {"pm_2_5": "10", "humidity": "50.0", "scd41": "600", "version": "2026.12.1", "temperature": "nan"}

    def send():
        rig.client.publish("tele/hall/SENSOR", '{"PMS5003": {"PM2.5": 10}}', retain=True)
        for name, state in states.items():
            rig.client.publish(f"loft/sensor/{name}/state", state)

    rig.until(lambda: rig.readings("purple"))
    rig.keep_sending(send)
    rig.until(
        lambda: (
            len(rig.readings("esp")) > 1
            and rig.readings("tasmota")
            and rig.events("lost")
            and rig.readings("unformatted")
        )
    )
    assert {reading["pm25"]["white"] for node in ("purple", "tasmota") for reading in rig.readings(node)} == {6.7}
    assert rig.readings("unformatted")[0]["raw"]["pm25_atm"] == 10
    assert rig.readings("esp")[1]["raw"] == {"pm25_raw": 10, "rh_pct": 50, "co2_ppm": 600}
    assert "404" in rig.events("lost")[0]["message"]
    assert not [secret for secret in ("38.0293", "my-wifi", "s3cr3t") if secret in rig.log + str(rig.messages)]


class Station:
    """Runs one feed on a loop of its own, and keeps what it delivers."""

    def __init__(self, rig, **settings):
        self.values, self.problems = {}, []
        settings = parse_settings({f"AQGATE_STATIONS__HALL__{name}": str(value) for name, value in settings.items()})
        (feed,) = feeds(settings, Clock(), self.take, lambda _, problem: self.problems.append(problem))
        done = threading.Event()

        async def run():
            task = asyncio.create_task(feed)
            await asyncio.to_thread(done.wait)
            task.cancel()

        thread = threading.Thread(target=asyncio.run, args=(run(),))
        thread.start()
        rig.callback(thread.join)
        rig.callback(done.set)

    def take(self, values):
        for value in values:
            assert (value.station, value.end - value.start) == ("hall", HOUR)
            self.values[value.target, (THIS_HOUR - value.start) // HOUR] = (
                None if math.isnan(value.ugm3) else round(value.ugm3, 2)
            )


def test_a_station_on_a_topic(rig):
    rig.start_broker()
    first = [
        {"time": format_time(THIS_HOUR - 2 * HOUR), "pm25": 8, "NO2_ppb": 10, "site": "x"},
        {"time": format_time(THIS_HOUR - 5 * HOUR), "pm25": 5},
    ]
    rig.client.publish("stations/hall", json.dumps(first), qos=1, retain=True).wait_for_publish()
    station = Station(rig, url=f"mqtt://127.0.0.1:{rig.port}/stations/hall")
    rig.until(lambda: station.values == {("pm25", 2): 8, ("no2", 2): 19.12, ("pm25", 5): 5})
    rig.client.publish("stations/hall", '{"time": "2027-01-02T07:00:00", "pm25": 1}')
    assert "timezone" in rig.until(lambda: station.problems)[0]
    rig.client.publish("stations/hall", json.dumps({"time": format_time(THIS_HOUR - 2 * HOUR), "pm25": 9, "no2": None}))
    rig.until(
        lambda: station.values == {("pm25", 2): 9, ("no2", 2): None, ("pm25", 5): 5} and station.problems[1:] == [""]
    )


def test_a_station_in_a_file(rig):
    path = rig.folder / "hall.csv"

    def write(values):
        lines = [f"{format_time(THIS_HOUR - ago * HOUR)},{value}\n" for ago, value in values.items()]
        path.with_suffix(".new").write_text("time,pm25\n" + "".join(lines))
        path.with_suffix(".new").replace(path)

    station = Station(rig, url=f"file://{path}", poll_seconds=0.1)
    assert "No such file" in rig.until(lambda: station.problems)[0]
    write({400: 1, 6: 6, 5: 5, 4: 4, 3: 3})
    rig.until(lambda: station.values == {("pm25", ago): ago for ago in (6, 5, 4, 3)})
    write({5: 5.5, 3: 3, 2: 2, 1: 1})
    rig.until(
        lambda: (
            station.values == {("pm25", ago): value for ago, value in {6: 6, 5: 5.5, 4: None, 3: 3, 2: 2, 1: 1}.items()}
        )
    )


def test_openaq_s_pages_limits_and_labels(rig):
    requests = []

    def result(ago):
        edges = {"datetimeFrom": THIS_HOUR - ago * HOUR, "datetimeTo": THIS_HOUR - (ago - 1) * HOUR}
        return {
            "value": None if ago == 7 else ago / 1000,
            "parameter": {"name": "no2", "units": "ppm"},
            "period": {edge: {"utc": format_time(moment)} for edge, moment in edges.items()},
            "flagInfo": {"hasFlags": ago == 8},
        }

    def answer(request):
        url = urlsplit(request.path)
        query = dict(parse_qsl(url.query))
        requests.append((time.monotonic(), url.path, query))
        if request.headers["X-API-Key"] != "k3y":
            return 401, {}, {}
        if len(requests) <= 2:
            return (429, 408)[len(requests) - 1], {"x-ratelimit-reset": "1"}, {}
        start = (int(query["page"]) - 1) * int(query["limit"])
        return (
            200,
            {},
            {
                "meta": {"found": ">100"},
                "results": [result(ago) for ago in range(300, 0, -1)][start : start + int(query["limit"])],
            },
        )

    settings = {"url": "openaq://3917", "api_url": f"http://{serve_http(rig, answer)}", "poll_seconds": 0.1}
    station = Station(rig, api_key="k3y", **settings)
    rig.until(lambda: len(station.values) == 300)
    assert [station.values["no2", ago] for ago in (7, 8, 10)] == [None, None, pytest.approx(19.125, abs=0.01)]
    assert requests[1][0] - requests[0][0] > 1
    assert [query["page"] for _, _, query in requests[:4]] == ["1", "1", "1", "2"]
    assert (requests[0][1], requests[0][2]["datetime_from"][-1]) == ("/v3/sensors/3917/hours", "Z")
    refused = Station(rig, api_key="wr0ng", **settings)
    assert "refuses the API key" in rig.until(lambda: refused.problems)[0]
    assert not station.problems
