"""The API reference at /docs, which is slow to draw and so is opened once."""

import re

from playwright.sync_api import expect

from tests.browser.pump import button


def test_it_shows_every_route_sends_csv_with_a_header_and_folds_errors(page, service, http, stream):
    page.goto(f"{service.url}/docs#/samples/push_samples")
    paths = http.get("/openapi.json").json()["paths"]
    expect(page.locator(".opblock")).to_have_count(sum(map(len, paths.values())))
    route = page.locator("#operations-samples-push_samples")
    route.get_by_label("Request content type").select_option("text/csv")
    expect(route.locator("textarea")).to_have_value(re.compile("^time,"))
    for field, value in ("stream", stream), ("Idempotency-Key", "once"):
        route.get_by_placeholder(field).press_sequentially(value)
        route.get_by_placeholder(field).blur()
    for _ in range(2):
        with page.expect_response(lambda response: response.request.method == "POST"):
            button(route, "Execute").click()
    expect(route.locator(".live-responses-table")).to_contain_text('"first_seq": 0')
    assert http.get(f"/v1/streams/{stream}").json()["samples_seen"] == 2

    page.locator("#operations-refits-adopt_refit .opblock-summary-control").click()
    replies = page.locator("#operations-refits-adopt_refit .responses-table")
    expect(replies).to_contain_text("412 The stream no longer has the ETag")
    expect(replies.locator("pre.example")).to_have_count(2)
    assert replies.bounding_box()["height"] < 1800
