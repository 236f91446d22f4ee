"""The page on a service that asks for keys."""

import pytest
from playwright.sync_api import expect

from tests.browser.pump import button, poll, push
from tests.browser.test_dashboard import asked, forgive_failed_requests, verdicts
from tests.browser.test_review import saved
from tests.servers import Service

ADMIN = "a-key-that-is-long-enough-for-a-test"


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    env = {"SHOAL_ADMIN_KEY": ADMIN, "SHOAL_REFIT_WORKERS": "0"}
    with Service(tmp_path_factory.mktemp("keyed"), env=env) as running:
        yield running


@pytest.fixture
def admin(service):
    with service.client(headers={"Authorization": f"Bearer {ADMIN}"}) as http:
        yield http
        http.delete("/v1/streams/pump")


@pytest.fixture
def reader(admin):
    return admin.post("/v1/keys", json={"roles": ["read"]}).json()["key"]


def enter(page, key):
    page.locator("[type=password]").fill(key)
    with page.expect_event("load"):
        page.keyboard.press("Enter")


def test_it_speaks_plainly_of_keys_and_outlasts_a_restart(service, admin, reader, page, complaints):
    page.goto(service.url)
    expect(page.get_by_text("This service needs a key.")).to_be_visible()
    enter(page, "mistyped")
    expect(page.get_by_text("That key is wrong")).to_be_visible()
    assert "Bearer" not in page.locator("body").inner_text()
    enter(page, reader)
    expect(page.locator(".empty")).to_contain_text(f"curl {service.url}/v1/streams/pump/")
    assert reader not in page.content()

    service.stop()
    poll(page)
    expect(page.get_by_role("alert")).to_contain_text("connection to the service is lost")
    service.start()
    push(admin, "pump", [0, 0])
    poll(page)
    page.get_by_role("link", name="pump").click()
    expect(page.get_by_role("alert")).to_be_empty()
    expect(page.locator(".figure", has_text="Novel")).to_have_text("Novel50%")
    expect(page.get_by_label("Name of cluster 0")).to_be_disabled()
    for tab, control in ("Review", "Right"), ("Refits", "Start refit"):
        page.get_by_role("link", name=tab, exact=True).click()
        expect(button(page, control)).to_be_disabled()
    button(page.locator("#access"), "Use another key").click()
    enter(page, ADMIN)
    expect(button(page, "Start refit")).to_be_enabled()
    forgive_failed_requests(complaints)


def test_verdicts_wait_for_a_key_that_may_save_them(service, admin, reader, page, complaints):
    push(admin, "pump", [0, 1])
    page.goto(f"{service.url}/#/streams/pump/review")
    enter(page, ADMIN)
    seq = asked(page)
    page.route("**/critiques", lambda route: route.abort())
    page.keyboard.press("w")
    button(page, "Change key").click()
    enter(page, reader)
    page.unroute("**/critiques")
    expect(page.locator("#unsaved")).to_contain_text("needs a key that may label")
    button(page.locator("#unsaved"), "Use another key").click()
    enter(page, ADMIN)
    saved(page, 1)
    assert [each[:2] for each in verdicts(admin, "pump")] == [(seq, "wrong")]
    forgive_failed_requests(complaints)
