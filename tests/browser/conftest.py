import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.pump import create, push
from tests.browsers import launched

expect.set_options(timeout=60_000)


# Playwright keeps an event loop running, which other modules' `asyncio.run` would trip over.
@pytest.fixture(scope="module")
def browser(request):
    with launched("firefox" if request.config.getoption("firefox") else "chromium") as running:
        yield running


@pytest.fixture
def complaints():
    """What the page's console has shown. A test removes those that it expects."""
    return []


@pytest.fixture
def page(browser, complaints):
    """A page that fails its test on a console error or a request to another host."""
    with browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page, addresses = context.new_page(), set()
        page.on("console", lambda said: said.type == "error" and complaints.append(said.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("request", lambda request: addresses.add(request.url))
        yield page
        assert complaints == []
        hosts = {url.split("/")[2] for url in addresses if not url.startswith("data:")}
        assert hosts == {page.url.split("/")[2]}


@pytest.fixture
def pump(http, stream):
    """A stream with the clusters 0, 1 and 2."""
    create(http, stream)
    push(http, stream, np.arange(150) // 10 % 3)
    return stream
