import re

import numpy as np
from playwright.sync_api import expect

from shoal.client import Client
from tests.browser.pump import button, create, drawing, poll, push
from tests.servers import wait_for


def test_a_report_never_calls_a_replaced_model_live_nor_a_finished_refit_cancelled(
    page, service, pump
):
    with Client(service.url) as client:
        client.refit(pump, "kmeans", k=2, adopt=True)

    def as_if_running(route):
        listed = route.fetch().json()
        listed["refits"][0]["status"] = "running"
        route.fulfill(json=listed)

    page.route("**/refits", as_if_running)
    page.goto(f"{service.url}/#/streams/{pump}/refits")
    button(page, "Cancel").click()
    expect(page.locator("#toasts")).to_contain_text("already ended")
    page.unroute_all(behavior="wait")
    expect(page.locator(".figure", has_text="Clusters")).to_have_text("Clusters2 old 3")


def test_too_many_clusters_are_refused_before_any_question(page, service, http, stream):
    create(http, stream, max_clusters=3)
    push(http, stream, np.arange(300) % 3)
    with Client(service.url) as client:
        refit = client.refit(stream, "ward", k=24)["id"]
    preview = http.get(f"/v1/streams/{stream}/refits/{refit}/changes")
    assert preview.status_code == 409 and "max_clusters" in preview.json()["detail"]

    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{service.url}/#/streams/{stream}/refits")
    expect(page.get_by_text("this stream is limited to 3 clusters")).to_be_visible()
    expect(button(page, "Adopt")).to_be_disabled()
    for title in "Heatmap", "Dendrogram":
        ticks = drawing(page, title).locator(".xtick text")
        expect(ticks.nth(2)).to_be_visible()
        boxes = sorted((box["x"], box["width"]) for box in (t.bounding_box() for t in ticks.all()))
        lefts, widths = np.array(boxes).T
        assert (np.diff(lefts) > widths[:-1]).all()


def test_options_and_errors_are_in_words(page, complaints, service, pump):
    page.goto(f"{service.url}/#/streams/{pump}/refits")
    page.get_by_label("Method").select_option("mst")
    page.get_by_text("Options", exact=True).click()
    page.get_by_label("Clusters", exact=True).fill("2")
    page.get_by_label("Longest edge").fill("5")
    button(page, "Start refit").click()
    expect(page.locator("form [role=alert]")).to_have_text(
        re.compile("^“Clusters”, “Longest edge” and “Edge ratio” each say")
    )
    complaints.clear()  # of the refusal
    page.get_by_label("Method").select_option("em")
    button(page, "Start refit").click()
    expect(page.locator(".facts")).to_contain_text("Ridge: 0.000001")
    assert "_" not in page.locator(".refits").inner_text()


def test_a_still_projection_follows_an_adoption_and_its_rollback(page, service, pump):
    def colours():
        return page.locator(".map .chart").evaluate(
            "({ data = [] }) => new Set(data.flatMap(({ marker }) => marker?.color ?? [])).size"
        )

    with Client(service.url) as client:
        refit = client.refit(pump, "kmeans", k=1, adopt=True)["id"]
        page.goto(f"{service.url}/#/streams/{pump}")
        page.get_by_label("Projection").select_option("classical_mds")
        expect(page.get_by_text("A still picture")).to_be_visible()
        joined = wait_for(colours)
        client.rollback(pump)
        poll(page)
        wait_for(lambda: colours() == joined + 2)
        client.adopt(pump, refit)
        poll(page)
        wait_for(lambda: colours() == joined)
    expect(page.get_by_text("A still picture")).to_be_visible()
