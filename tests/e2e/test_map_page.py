"""The HTML map in a real browser."""

import io
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.support.map_city import LAT, LON, TIMES, City

MARKUP = "</script><b id=x>/*data*/"


def test_the_page_shows_the_estimates_offline(tmp_path, aqgate):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    city = City(tmp_path)
    city.nodes, city.locations = (table.replace("n0", MARKUP) for table in (city.nodes, city.locations))
    city.locations = city.locations[
        np.hypot(city.locations.lat - LAT, city.locations.lon - LON) > 0.015
    ]  # a bare middle
    aqgate("map", "train", *city.files(), "--out", tmp_path / "city.map")
    words = ["map", "predict", *city.files(), "--model", tmp_path / "city.map", "--grid", "61x41"]
    words += ["--bounds", 6.8, 44.9, 7.2, 45.1]
    aqgate(*words, "--out", tmp_path / "map.html")
    table = pd.read_csv(io.StringIO(aqgate(*words, "--at", TIMES[-24], "--out", "-").out))

    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(
            viewport={"width": 360, "height": 740}, timezone_id="UTC"
        )
        events = []
        page.on("pageerror", events.append)
        page.on("request", lambda request: request.url.startswith("file:") or events.append(request.url))
        page.goto((tmp_path / "map.html").as_uri())
        page.get_by_role("button", name="PM10").click()
        page.locator("#hour").fill("0")
        playwright.expect(page.locator("#when")).to_contain_text("Mar 6, 2026, 00:00 UTC")
        box = page.locator("#map").bounding_box()

        def readout(x, y):
            page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"])
            return page.locator("#readout").inner_text()

        middle = readout(0.5, 0.5)
        assert "estimated" in middle
        assert float(middle.split()[0]) == pytest.approx(table.pm10[len(table) // 2], abs=0.7)
        assert readout(0.02, 0.5).startswith("No estimate")
        assert page.evaluate("JSON.parse(document.querySelector('#data').textContent).nodes.names[0]") == MARKUP
        assert page.locator("#x").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert not events
