"""Pages in a real Chromium. tests/e2e/conftest.py offers the fixtures."""

import pytest

from tests.support.rig import program

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True}
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PATIENCE_MS = 30_000


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    playwright.expect.set_options(timeout=PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=program("chromium"))
        yield launched
        launched.close()


@pytest.fixture
def visit(browser):
    """Opens a page, whose `requested` lists what it loads. No request leaves this machine, and no script may fail."""
    contexts = []
    errors = []

    def open_page(url, device=DESKTOP):
        context = browser.new_context(timezone_id="UTC", locale="en-GB", **device)
        contexts.append(context)
        context.route(
            lambda address: address.startswith("http") and "//127.0.0.1" not in address, lambda route: route.abort()
        )
        page = context.new_page()
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors, errors


def expect(target):
    from playwright import sync_api

    return sync_api.expect(target)


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
