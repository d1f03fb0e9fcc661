"""The live page of the real daemon, in a real browser."""

import json
import re
import resource
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest

from firmware_bridge.times import DAY, HOUR, MINUTE
from tests.support import hanging_daemon
from tests.support.browser import PATIENCE_MS, PHONE, expect, fits_the_screen
from tests.support.history import record_history
from tests.support.rig import AIR, Rig
from tests.support.web import get, serve_page
from tests.support.windows import block_of, wavy

MARKUP = "<img src=x onerror=alert(1)>"
CLEAN = AIR | {"pm25_cf1": 3.0}
SMOKE = AIR | {"pm25_cf1": 900.0}


def refreshed_until(page, locator, words):
    """The page refreshes at once when it comes back into view, which spares the tests its interval."""
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while words not in " ".join(locator.all_inner_texts()):
        assert time.monotonic() < deadline, page.inner_text("body")
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        page.wait_for_timeout(300)


def status_of_all(settings, *words):
    """In a process of its own, since the browser's driver keeps an event loop running in this one."""
    command = [sys.executable, "-m", "gateway", "status", "--all", "--env-file", settings, *words]
    return subprocess.check_output(command, text=True)


@pytest.fixture
def kitchen(rig):
    """A gateway's one node. It sends what this holds."""
    air = dict(CLEAN)
    port = rig.node("kitchen")
    rig.keep_sending(lambda: port.send(air))
    return air


def test_the_word_follows_the_air_even_when_the_disk_cannot_be_written(rig, visit, kitchen):
    url = serve_page(rig)
    process = psutil.Process(rig.start().pid)
    page = visit(url)
    verdict = page.locator("#verdict")
    refreshed_until(page, verdict, "The air is good now")
    good = verdict.evaluate("(element) => getComputedStyle(element).backgroundColor")

    process.rlimit(resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    refreshed_until(page, page.locator("#summary"), "The disk cannot be written")
    kitchen.update(SMOKE)
    refreshed_until(page, verdict, "The air is extremely poor now")
    assert verdict.evaluate("(element) => getComputedStyle(element).backgroundColor") != good
    assert float(re.search(r'value_ugm3\{node="kitchen",target="pm25"\} (.+)', get(url + "metrics").text)[1]) > 140
    expect(page.locator(".visit")).to_have_count(0)  # smoke is no fault


def test_a_hung_daemon_shows_old_values_as_old(rig, visit, kitchen):
    url = serve_page(rig)
    rig.start()
    page = visit(url)
    verdict = page.locator("#verdict")
    refreshed_until(page, verdict, "good")

    rig.gateway.send_signal(signal.SIGSTOP)
    refreshed_until(page, page.get_by_role("alert"), "does not answer")
    expect(verdict).to_contain_text("unknown")
    expect(page.locator(".card")).to_contain_text(re.compile(r"PM2.5 was [\d.]+ µg/m³old: \d+ seconds ago"))
    rig.gateway.send_signal(signal.SIGCONT)
    refreshed_until(page, verdict, "good")


def test_a_hung_worker_shows_although_the_page_still_answers(rig, visit, kitchen):
    url = serve_page(rig)
    daemon = rig.spawn([sys.executable, hanging_daemon.__file__], rig.env)
    rig.until(lambda: " reading " in rig.log)
    page = visit(url)
    refreshed_until(page, page.locator("#verdict"), "good")
    daemon.send_signal(signal.SIGUSR1)
    refreshed_until(page, page.get_by_role("alert"), "has made no reading for")
    expect(page.locator("#verdict")).to_contain_text("unknown")
    metrics = get(url + "metrics").text
    assert "aqgate_stalled 1.0" in metrics
    assert "aqgate_value_ugm3" not in metrics


def test_nodes_that_need_a_visit_come_first_with_the_reason(rig, visit):
    ports = {name: rig.node(name) for name in ("attic", "barn", "cellar", "porch", "rude", "shed")}
    weather = rig.node("weather", part_of="porch")
    lines = {name: dict(CLEAN) for name in ("attic", "barn", "cellar", "shed")} | {"porch": {"pm25_cf1": 3.0}}

    def send():
        for name, line in lines.items():
            ports[name].send(line)
        ports["rude"].write(MARKUP.encode() + b"\n")

    rig.keep_sending(send)
    url = serve_page(rig)
    rig.start()
    page = visit(url, PHONE)
    refreshed_until(page, page.locator(".card", has_text="shed"), "Good")
    lines["shed"] = {"temp_c": 18.0, "rh_pct": 50.0}
    weather.unplug()
    refreshed_until(page, page.locator(".card", has_text="shed"), "The PM2.5 sensor gave nothing")
    refreshed_until(page, page.locator(".card", has_text="porch"), "Its part “weather” gives nothing usable")
    refreshed_until(page, page.locator("#summary"), "3 nodes need a visit")
    names = [text.split()[0] for text in page.locator(".card h3").all_inner_texts()]
    assert names == ["porch", "rude", "shed", "attic", "barn", "cellar"]

    page.locator(".card", has_text="attic").tap()
    expect(page.locator("#detail svg").first).to_be_in_viewport()
    page.get_by_role("button", name="All nodes").tap()
    expect(page.locator(".card", has_text="attic")).to_be_focused()
    page.locator(".card", has_text="rude").tap()
    expect(page.locator("#detail .trouble")).to_contain_text(MARKUP)
    assert page.locator("img").count() == 0
    assert fits_the_screen(page)
    page.goto(url + "#node=nobody")
    expect(page.locator("#detail")).to_contain_text("There is no node “nobody” here")
    assert page.locator("#detail svg").count() == 0
    assert all(request.startswith(url) for request in page.requested)


def test_a_peak_reads_the_same_at_every_span_and_can_be_read_to_the_minute(rig, visit, kitchen):
    pm25 = wavy(180)
    pm25[100] = 1200
    block = block_of(MINUTE, pm25_cf1=pm25, rh_pct=wavy(180, 50))
    start = (time.time_ns() // 10**6 - 3 * DAY) // HOUR * HOUR
    rig.env["AQGATE_WINDOW_SECONDS"] = "60"
    rig.state.mkdir()
    record_history(rig.env, replace(block, nodes=("kitchen",), time=start + MINUTE * np.arange(180)))
    peak = round(rig.stored("kitchen")[100]["pm25"]["value"])
    when = time.strftime("%Y, %H:%M", time.gmtime((start + 100 * MINUTE) / 1000))
    url = serve_page(rig)
    rig.start()

    page = visit(url + "#span=year")
    section = page.locator("section[data-key=pm25]")
    for span in ("year", "month", "week"):
        page.get_by_role("link", name=span, exact=True).click()
        expect(section.locator(".peak")).to_have_text(re.compile(f"Highest: {peak} on .* {when}"))
        top_of_axis = max(float(text) for text in section.locator("svg text[x='36']").all_text_contents())
        assert peak <= top_of_axis < 2 * peak
    section.locator(".peak").click()
    readout = section.get_by_role("status")
    expect(readout).to_contain_text(f"{when}: {peak} µg/m³")

    chart = section.locator("svg")
    chart.press("ArrowRight")
    expect(readout).to_contain_text(":41: ")
    with page.expect_response("**/api/nodes"):  # the page's own refresh
        pass
    page.wait_for_timeout(200)
    expect(chart).to_be_focused()
    expect(readout).to_contain_text(":41: ")


@pytest.mark.parametrize("token", ["a+b/c=", "x#y&z é"])
def test_a_token_works_as_it_is_pasted_and_a_wrong_one_can_be_mended(rig, visit, kitchen, token):
    rig.env["AQGATE_WEB_TOKEN"] = token
    url = serve_page(rig)
    rig.start()
    page = visit(f"{url}?token={token}")
    expect(page.locator(".card")).to_contain_text("kitchen")
    assert "token" not in page.url

    page = visit(f"{url}?token=wrong", PHONE)
    expect(page.get_by_role("alert")).to_contain_text("not the token")
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.locator(".card")).to_contain_text("kitchen")
    assert token not in rig.log


def test_two_gateways_show_on_one_page_and_keep_their_own_sign_in(rig, visit, kitchen, tmp_path):
    rig.start_broker()
    rig.env |= {"AQGATE_WEB_TOKEN": "first", "AQGATE_WEB_ALL_GATEWAYS": "true"}
    url = serve_page(rig)
    rig.start()
    (tmp_path / "other").mkdir()
    with Rig(tmp_path / "other") as other:
        other.env |= {"AQGATE_ID": "shed", "AQGATE_MQTT_URL": rig.env["AQGATE_MQTT_URL"], "AQGATE_WEB_TOKEN": "second"}
        port = other.node("kitchen")
        other.keep_sending(lambda: port.send(SMOKE))
        other_url = serve_page(other)
        other.start()
        page = visit(f"{url}?token=first")
        page.goto(f"{other_url}?token=second")
        page.goto(url)
        refreshed_until(page, page.locator("#verdict"), "extremely poor now at shed / kitchen")
        refreshed_until(page, page.locator(".card", has_text="test / kitchen"), "Good")

        settings = tmp_path / "status.env"
        settings.write_text(f"AQGATE_MQTT_URL={rig.env['AQGATE_MQTT_URL']}\n")
        text = status_of_all(settings)
        assert re.search(
            r"Gateway shed\.\n.*\n +kitchen +extremely poor.*Gateway test\.\n.*\n +kitchen +good", text, re.S
        )
        other.stop(signal.SIGKILL)
    refreshed_until(page, page.get_by_role("alert"), "Gateway shed is not giving readings. It is offline")
    expect(page.locator("#verdict")).to_contain_text("good now at test / kitchen")
    rig.client.publish("aqgate/shed/health", "\x1b[2J", retain=True).wait_for_publish()
    gateways = json.loads(status_of_all(settings, "--json"))["gateways"]
    assert {name: each["is_live"] for name, each in gateways.items()} == {"shed": False, "test": True}
