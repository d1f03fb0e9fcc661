"""The HTML map of a simulated city, in a real browser."""

import io
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from gateway.cli.main import main
from tests.support.browser import PHONE, expect, fits_the_screen
from tests.support.map_city import LAT, LON, TIMES, City, degrees

MARKUP = "</script><b id=x>/*data*/"
BROKEN = "n4"
SMOG_HOUR = 110
TILE = '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><rect width="9" height="9" fill="#00f"/></svg>'


@pytest.fixture(scope="module")
def mapped(tmp_path_factory):
    """Trained in ordinary air and without roads; then a node breaks, and one hour has a smog."""
    city = City(tmp_path_factory.mktemp("city"))
    city.nodes = city.nodes.replace("n0", MARKUP)
    city.locations = city.locations.replace("n0", MARKUP)
    in_the_middle = np.hypot(city.locations.lat - LAT, city.locations.lon - LON) < 0.015
    city.locations = city.locations[~in_the_middle]
    model = city.folder / "city.map"
    assert main([str(word) for word in ["map", "train", *city.files(), "--out", model]]) == 0

    city.nodes.loc[city.nodes.time == TIMES[SMOG_HOUR], ["pm25_atm", "pm10_atm"]] *= 25
    city.reference.loc[city.reference.time == TIMES[SMOG_HOUR], ["pm25", "pm10"]] *= 25
    city.nodes.loc[city.nodes.node == BROKEN, ["pm25_atm", "pm10_atm"]] = 9060
    command = ["map", "predict", *city.files(), *city.roads_file(), "--model", model, "--grid", "61x41"]
    command += ["--bounds", 6.8, 44.9, 7.2, 45.1, "--from", TIMES[-24], "--title", f"Simulated {MARKUP}"]
    for name in ("map.html", "map.csv"):
        assert main([str(word) for word in [*command, "--out", city.folder / name]]) == 0
    return SimpleNamespace(
        city=city, url=(city.folder / "map.html").as_uri(), table=pd.read_csv(city.folder / "map.csv")
    )


def tap(page, across, down):
    box = page.locator("#map").bounding_box()
    page.touchscreen.tap(box["x"] + across * box["width"], box["y"] + down * box["height"])


def pixels(page):
    from PIL import Image

    return np.array(Image.open(io.BytesIO(page.locator("#map").screenshot())).convert("RGB"))


def test_a_pinned_spot_has_the_estimate_and_interval_of_the_csv(visit, mapped):
    page = visit(mapped.url, PHONE)
    page.get_by_role("button", name="PM10").tap()
    tap(page, 0.5, 0.5)
    page.locator("#hour").fill("0")
    expect(page.locator("#when")).to_contain_text("6 Mar 2026, 00:00 UTC")
    readout = page.locator("#readout").inner_text()
    first_hour = mapped.table[mapped.table.time == TIMES[-24]]
    middle = first_hour.iloc[len(first_hour) // 2]
    shown = re.search(r"([\d.]+) µg/m³, \w+\s+Likely (\d+) to (\d+); estimated near Middle Avenue", readout)
    assert list(map(float, shown.groups())) == pytest.approx([middle.pm10, middle.pm10_low, middle.pm10_high], abs=2)

    assert visit(page.url, PHONE).locator("#readout b:not(:empty)").inner_text() == readout.splitlines()[0]
    tap(page, 0.02, 0.6)
    expect(page.locator("#readout")).to_contain_text("No estimate")
    expect(page.get_by_role("heading")).to_have_text(f"Simulated {MARKUP}")
    assert page.locator("#x").count() == 0
    assert fits_the_screen(page)
    assert page.requested == [mapped.url]


def test_a_broken_node_is_shown_as_broken_and_is_not_the_worst(visit, mapped):
    lat, lon = np.round(degrees(*mapped.city.places[BROKEN]), 3)
    page = visit(f"{mapped.url}#pin={lat},{lon}")
    expect(page.locator("#readout b")).to_have_text("Broken sensor")
    expect(page.locator("#broken")).to_have_text(re.compile(f"left out: {BROKEN}.$"))

    worst = mapped.table.loc[mapped.table.pm25.idxmax()]
    assert worst.time == TIMES[SMOG_HOUR]
    page.get_by_role("button", name=f"worst: {worst.pm25:.0f} µg/m³ on 6 Mar, 14:00").click()
    expect(page.locator("#readout")).to_contain_text(f"({worst.lat:.4f}, {worst.lon:.4f})")
    expect(page.locator("#when")).to_contain_text("14:00")


def test_colours_tell_districts_apart_in_a_smog(visit, mapped):
    page = visit(f"{mapped.url}#hour={TIMES[SMOG_HOUR]}")
    expect(page.locator("#words")).to_contain_text("Heavy smog")
    colours, counts = np.unique(pixels(page).reshape(-1, 3), axis=0, return_counts=True)
    red, green, _ = colours[counts > 1000].astype(int).T
    assert np.count_nonzero(red > green + 10) >= 8


def test_the_keyboard_moves_zooms_and_pins(visit, mapped):
    page = visit(mapped.url)
    expect(page.locator("#readout")).to_contain_text("Highest")
    page.locator("#map").focus()
    for key in ("+", "ArrowUp", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    lat, lon = map(float, re.search(r"pin=([\d.]+)%2C([\d.]+)", page.url).groups())
    assert 0 < lat - LAT < 0.01
    assert 0 < lon - LON < 0.01
    page.keyboard.press("Escape")
    expect(page.get_by_role("button", name="Unpin")).to_be_hidden()


def test_the_street_map_loads_only_when_it_is_switched_on(visit, mapped):
    """The tiles come from this test, by interception."""
    page = visit(mapped.url)
    expect(page.locator("#readout")).to_contain_text("Highest")
    assert page.requested == [mapped.url]
    switch = page.get_by_label("Street map")
    switch.check()
    expect(page.locator("#tile-trouble")).to_contain_text("could not be loaded")
    switch.uncheck()

    # Tile 1063, 736 of level 11 holds the city's centre, and it alone is blue.
    page.route("**/11/1063/736.png", lambda route: route.fulfill(body=TILE, content_type="image/svg+xml"))
    with page.expect_response("**/11/1063/736.png"):
        switch.check()
    expect(page.get_by_role("link", name="OpenStreetMap")).to_be_visible()
    page.wait_for_timeout(300)
    image = pixels(page).astype(int)
    rows, columns = np.nonzero(image[..., 2] > image[..., 0] + 100)
    assert rows.min() < len(image) / 2 < rows.max()
    assert columns.min() < image.shape[1] / 2 < columns.max()
