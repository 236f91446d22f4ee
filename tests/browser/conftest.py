import pytest
from playwright.sync_api import expect

from tests.chromium import chromium

expect.set_options(timeout=60_000)


# Playwright keeps an event loop running, which other modules' `asyncio.run` would trip over.
@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def complaints():
    """What the page's console has shown. A test removes those that it expects."""
    return []


@pytest.fixture
def page(browser, complaints):
    """A page that fails its test on a console error or a request to another host."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page, origins = context.new_page(), set()
        page.on("console", lambda said: said.type == "error" and complaints.append(said.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("request", lambda request: origins.add(request.url.split("/")[2]))
        yield page
        assert complaints == []
        assert origins == {page.url.split("/")[2]}
