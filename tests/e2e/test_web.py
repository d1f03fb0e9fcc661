"""The web server as programs see it. test_live_page.py has it in a browser."""

import json
import re
import socket
import subprocess
import sys
from urllib.parse import quote, urlsplit

import pytest

from tests.support.rig import AIR, free_port
from tests.support.web import get, serve_page


@pytest.fixture
def url(rig):
    rig.start_broker()
    kitchen = rig.node("kitchen")
    rig.keep_sending(lambda: kitchen.send(AIR))
    return serve_page(rig)


def test_metrics_health_and_an_idle_visitor(rig, url):
    rig.start()
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)):
        rig.until(lambda: len(rig.readings("kitchen")) > 1)
        status, text = get(url + "metrics")
    reading = rig.readings("kitchen")[0]
    assert status == 200
    assert f'aqgate_value_ugm3{{node="kitchen",target="pm25"}} {reading["pm25"]["value"]}\n' in text
    assert f'aqgate_us_aqi_instant{{node="kitchen"}} {reading["index"]["us_aqi_instant"]}.0\n' in text
    for line in text.splitlines():
        assert re.fullmatch(r'# (HELP|TYPE) \w+ .+|\w+(\{(\w+="\w+",?)+\})? [-+.e\d]+', line)
    assert get(url + "healthz") == (200, "ok\n")
    assert [get(url + path).status for path in ("../server.py", "api/series?node=nobody&span=day")] == [404, 404]
    for end in ("soon", "-1", "9" * 30):
        assert get(f"{url}api/series?node=kitchen&span=year&end={end}").status == 200
    assert get(url + "api/nodes", Host="example.org").status == 403


def test_a_token_guards_all_but_liveness(rig, url):
    rig.env["AQGATE_WEB_TOKEN"] = token = "t0k+n#"
    rig.start()
    assert [get(url + path).status for path in ("", "api/nodes", "metrics?token=wrong")] == [401, 401, 401]
    assert get(url + "healthz").status == 200
    assert get(url + "metrics", Authorization=f"Bearer {token}").status == 200
    assert get(f"{url}metrics?token={quote(token)}&more=1").status == 200


def test_the_demo_tells_its_story_and_serves_the_page(rig):
    pytest.importorskip("amqtt")
    port = free_port()
    demo = rig.spawn([sys.executable, "-m", "gateway", "demo", "--port", port], stdout=subprocess.PIPE, text=True)
    lines = []
    for line in demo.stdout:
        lines.append(line)
        if "event from kitchen: drifted" in line:
            (gateway,) = json.loads(get(f"http://127.0.0.1:{port}/api/nodes").text)["gateways"]
            (kitchen,) = (node for node in gateway["nodes"] if node["name"] == "kitchen")
            assert kitchen["air"]["word"] == "extremely poor"
    assert demo.wait() == 0
    assert "SIMULATED" in lines[0]
    stock, nearby = (
        [float(line.split()[3]) for line in lines if line.endswith(f" {basis}\n")] for basis in ("stock", "nearby")
    )
    assert nearby[-1] < stock[0] / 3
    for name in ("PM2.5", "NO₂"):
        story = "".join(" ".join(line.split()[-2:]) + ";" for line in lines if f" {name} " in line)
        assert re.fullmatch("(black ok;)+(white watch;)+(white drifted;)+(black ok;)+", story)
