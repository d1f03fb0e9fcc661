"""The reports of simulated sites, in a real browser."""

from tests.support.browser import PHONE, expect, fits_the_screen
from tests.support.evaluation_site import Site

MARKUP = "<b id=x>$a_"
LONG_NAME = "playground_" * 10
A4_TEXT_WIDTH = {"width": 672, "height": 1000}  # in pixels


def assert_stands_alone(page):
    assert fits_the_screen(page)
    assert page.locator("#x").count() == 0
    assert [url for url in page.requested if not url.startswith("data:")] == [page.url.partition("#")[0]]
    assert page.evaluate("[...document.querySelectorAll('a[href]')].every((a) => document.querySelector(a.hash))")
    page.emulate_media(media="print")
    page.set_viewport_size(A4_TEXT_WIDTH)
    right_edges = page.locator("td").evaluate_all("(cells) => cells.map((cell) => cell.getBoundingClientRect().right)")
    assert max(right_edges) <= A4_TEXT_WIDTH["width"]


def test_the_evaluation_opens_with_what_each_node_is_fit_for(aqgate, visit, tmp_path):
    site = Site(tmp_path, {MARKUP: 1.6, LONG_NAME: 1.6})
    site.stick(LONG_NAME, since="2026-03-09", at=150)
    aqgate("evaluate", *site.files(), "--report", tmp_path / "r.html", "--about", MARKUP)
    page = visit((tmp_path / "r.html").as_uri(), PHONE)

    worst, better = page.locator(".findings li").all()
    expect(worst).to_be_in_viewport()
    for words in (LONG_NAME, "Fit for none", "The PM2.5 sensor is stuck (for 7 days)", "% is allowed"):
        expect(worst).to_contain_text(words)
    expect(better).to_contain_text("Fit for indicative measurements (EU 2024/2881")
    expect(better).to_contain_text("Not for informational monitoring: the 2 units disagree")
    better.get_by_role("link").tap()
    expect(page.get_by_role("heading", name=f"Node “{MARKUP}”")).to_be_in_viewport()

    text = page.inner_text("body")
    assert all(words in text for words in ("not from the official texts", "SHA-256", "CEN/TS 17660"))
    assert str(tmp_path) not in text
    assert "black box" not in text.lower().partition("taylor diagram")[0]
    captions = page.locator("figcaption").all_inner_texts()
    assert len(captions) == 10
    assert all(caption.startswith((MARKUP, LONG_NAME)) for caption in captions)
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth > 0)")
    assert_stands_alone(page)


def test_nodes_without_a_reference_open_with_the_odd_one_out(aqgate, visit, tmp_path):
    site = Site(tmp_path, {"a": 1.6, MARKUP: 3.0, "c": 1.7}, days=4)
    aqgate("evaluate", *site.alone(), "--report", tmp_path / "r.html")
    page = visit((tmp_path / "r.html").as_uri(), PHONE)
    expect(page.locator(".findings li").first).to_contain_text(f"{MARKUP} The odd one out.")
    assert_stands_alone(page)


def test_the_periods_report_opens_with_the_air_and_the_dead_sensor(aqgate, visit, tmp_path):
    site = Site(tmp_path, {MARKUP: 1.6, LONG_NAME: 1.6})
    site.stick(LONG_NAME, since="2026-03-09", at=float("nan"))
    aqgate("report", site.alone()[0], "--local-time", "UTC", "--title", MARKUP, "--out", tmp_path / "r.html")
    page = visit((tmp_path / "r.html").as_uri(), PHONE)

    air, data = page.locator(".findings li").all()
    expect(air).to_be_in_viewport()
    expect(air).to_contain_text("Above the WHO's daily guideline on")
    expect(data).to_contain_text("The longest gap is 8 days")
    expect(data).to_contain_text("The PM2.5 sensor gave nothing")
    expect(page.get_by_role("img")).to_have_count(8)
    expect(page.get_by_text("no_input:pm25")).to_be_hidden()
    page.get_by_text(f"Technical record of {LONG_NAME}").press("Enter")
    expect(page.get_by_text("no_input:pm25")).to_be_visible()
    assert_stands_alone(page)
