from urllib.parse import urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browser.pump import create, push
from tests.browsers import launched

expect.set_options(timeout=60_000)

WINDOW = {"width": 1440, "height": 900}


# Playwright keeps an event loop running, which other packages' `asyncio.run` would trip over.
@pytest.fixture(scope="package")
def tab(request):
    """One for all tests, since a new one spends a second on compiling plotly.js."""
    with launched("firefox" if request.config.getoption("firefox") else "chromium") as browser:
        yield browser.new_context().new_page()


@pytest.fixture
def complaints():
    """What the page's console has shown. A test removes those that it expects."""
    return []


@pytest.fixture
def page(tab, complaints):
    """A page that fails its test on a console error or a request to another host."""
    addresses = set()
    listeners = {
        "console": lambda said: said.type == "error" and complaints.append(said.text),
        "pageerror": lambda error: complaints.append(error.stack),
        "request": lambda request: addresses.add(request.url),
    }
    tab.set_viewport_size(WINDOW)
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    own_host = urlsplit(tab.url).netloc
    forget(tab)
    assert complaints == []
    assert {urlsplit(url).netloc for url in addresses if not url.startswith("data:")} == {own_host}


def forget(tab):
    """Leave nothing of one test for the next."""
    for other in set(tab.context.pages) - {tab}:
        other.close()
    tab.unroute_all()
    tab.context.set_offline(False)
    if tab.url.startswith("http"):
        tab.evaluate(
            "addEventListener('pagehide', () => (localStorage.clear(), sessionStorage.clear()))"
        )
    tab.goto("about:blank")


@pytest.fixture
def pump(http, stream):
    """A stream with the clusters 0, 1 and 2."""
    create(http, stream)
    push(http, stream, np.arange(150) // 10 % 3)
    return stream
