import http.client
import json
import re
import socket
import subprocess
import sys

import pytest

from firmware_bridge.times import DAY, HOUR
from gateway.config.environment import parse_settings
from gateway.daemon.recorder import Recorder
from gateway.store import queries
from gateway.web import series
from tests.support.rig import AIR, free_port, program
from tests.support.windows import block_of

MARKUP = "<img src=x onerror=alert(1)>"


def get(port, path, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=20)
    connection.request("GET", path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode()


@pytest.fixture
def site(rig):
    rig.start_broker()
    port, kitchen, rude = free_port(), rig.node("kitchen"), rig.node("rude")
    rig.env["AQGATE_WEB_ADDRESS"] = f"127.0.0.1:{port}"
    rig.keep_sending(lambda: (kitchen.send(AIR), rude.write(MARKUP.encode() + b"\n")))
    return port


def test_metrics_health_and_an_idle_visitor(rig, site):
    rig.start()
    with socket.create_connection(("127.0.0.1", site)):
        rig.until(lambda: len(rig.readings("kitchen")) > 1)
        status, text = get(site, "/metrics")
    assert status == 200
    assert f'aqgate_value_ugm3{{node="kitchen",target="pm25"}} {rig.readings("kitchen")[0]["pm25"]["value"]}\n' in text
    assert all(
        re.fullmatch(r'# (HELP|TYPE) \w+ .+|\w+(\{(\w+="\w+",?)+\})? [-+.e\d]+', line) for line in text.splitlines()
    )
    assert get(site, "/healthz") == (200, "ok\n")
    assert [get(site, path)[0] for path in ("/../settings.py", "/api/series?node=nobody&span=day")] == [404, 404]
    assert get(site, "/api/nodes", Host="example.org")[0] == 403


def test_the_page_in_a_browser_with_a_token(rig, site):
    playwright = pytest.importorskip("playwright.sync_api")
    rig.env["AQGATE_WEB_TOKEN"] = "t0ken"
    rig.start()
    assert [get(site, path)[0] for path in ("/", "/api/nodes", "/metrics?token=wrong", "/healthz")] == [
        401,
        401,
        401,
        200,
    ]
    assert get(site, "/metrics", Authorization="Bearer t0ken")[0] == 200
    rig.until(lambda: rig.events("rude"))
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=program("chromium")).new_page(
            viewport={"width": 360, "height": 700}
        )
        errors, urls = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: urls.append(request.url))
        page.goto(f"http://127.0.0.1:{site}/?token=t0ken")
        assert page.locator(".card b").inner_text() == str(rig.readings("kitchen")[0]["pm25"]["value"])
        for span in series.SPANS:
            page.get_by_role("link", name=span, exact=True).click()
            page.wait_for_selector(f".bar a[aria-current]:text('{span}')")
            assert re.fullmatch(r"[MLZ\d.,]+", page.locator("path.key-band").get_attribute("d"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        page.locator(".card", has_text="rude").click()
        assert MARKUP in page.locator("li").inner_text()
        assert (page.locator("img").count(), errors, "t0ken" in page.url) == (0, [], False)
    assert all(url.startswith(f"http://127.0.0.1:{site}/") for url in urls)
    assert "t0ken" not in rig.log


def test_long_spans_join_the_summaries_to_the_newest_readings(tmp_path):
    settings = parse_settings({"AQGATE_STATE_DIR": str(tmp_path), "AQGATE_NODES__A__URL": "serial:///a"})
    recorder, block = Recorder(settings), block_of(HOUR // 6, pm25_atm=[10] * 9 + [30] * 15)
    for column, time in enumerate(block.time.tolist()):
        recorder.record(time, block.windows([column]), [], {})
        if column == 14:
            recorder.checkpoint()
    with queries.opened(tmp_path) as database:
        week = series.of_node(database, "a", "week", int(block.time[0]) + DAY)
    assert [point[4] for point in json.loads(json.dumps(week))["targets"]["pm25"]["points"]] == [10, 20, 30, 30]


def test_the_demo_tells_its_story_and_serves_the_page(rig):
    pytest.importorskip("amqtt")
    port = free_port()
    demo = rig.spawn([sys.executable, "-m", "gateway", "demo", "--port", port], stdout=subprocess.PIPE, text=True)
    lines = []
    for line in demo.stdout:
        lines.append(line)
        if "event from kitchen: drifted" in line:
            assert json.loads(get(port, "/api/nodes")[1])["nodes"]["kitchen"]["pm25"]["value"] > 200
    assert demo.wait() == 0
    assert "SIMULATED" in lines[0]
    for name in ("PM2.5", "NO₂"):
        story = "".join(" ".join(line.split()[-2:]) + ";" for line in lines if f" {name} " in line)
        assert re.fullmatch("(black ok;)+(white watch;)+(white drifted;)+(black ok;)+", story)
