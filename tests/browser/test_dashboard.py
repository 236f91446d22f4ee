import csv
import re
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect

from shoal.client import Client
from shoal.limits import KEPT_JOBS
from tests.browser.pump import (
    MARKUP,
    START,
    agree,
    button,
    clusters,
    create,
    drawing,
    name,
    poll,
    push,
)
from tests.servers import wait_for

PHONE = {"width": 360, "height": 740}


def mapped(page):
    """Each drawn point's colour by its place, and the reach of the axes."""
    return page.locator(".map .chart").evaluate(
        """({ data, layout }) => [
            Object.fromEntries(data.filter(({ x }) => x).flatMap(({ x, y, marker }) =>
                x.map((_, i) => [`${x[i].toFixed(2)} ${y[i].toFixed(2)}`, marker.color?.[i]]))),
            [layout.xaxis.range, layout.yaxis.range],
        ]"""
    )


def answers_on_map(page):
    """How many of the drawn samples each name has."""
    return page.locator(".map .chart").evaluate(
        """({ data }) => {
            const counts = {};
            for (const text of data?.[0]?.hovertext ?? [])
                counts[text.split("<br>")[0]] = (counts[text.split("<br>")[0]] ?? 0) + 1;
            return counts;
        }"""
    )


def lane(page, title):
    return page.locator(".lane", has=page.get_by_title(title, exact=True))


def drag(page, start, end):
    page.locator(".surface").scroll_into_view_if_needed()
    box = page.locator(".surface").bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], box["y"] + 30, steps=3)
    page.mouse.up()


def verdicts(http, stream):
    listed = http.get(f"/v1/streams/{stream}/critiques").json()["critiques"]
    return [(each["seq"], each["verdict"] or each["label"], each["labeller"]) for each in listed]


def asked(page):
    """The seq of the sample in view."""
    return int(re.search(r"Sample (\d+)", page.locator(".review header small").inner_text())[1])


@contextmanager
def saves_held(page):
    """No name or verdict reaches the service until the block ends."""
    held, open_again = [], []

    def hold(route):
        if route.request.method == "GET" or open_again:
            route.continue_()
        else:
            held.append(route)

    page.route(re.compile(r"/critiques$|/clusters/\d+$"), hold)
    yield
    open_again.append(True)
    for route in held:
        route.continue_()


def forgive_failed_requests(complaints):
    complaints[:] = [each for each in complaints if "Failed to load resource" not in each]


def test_map_table_timeline_and_events_agree_through_merges_and_retirements(
    page, service, http, pump
):
    name(http, pump, MARKUP, "run", "flush")
    page.goto(f"{service.url}/#/streams/{pump}")
    rows = page.locator(".clusters tbody tr")
    expect(rows.first).to_contain_text(re.compile(r"↓<b>rpm</b>900"))
    expect(page.locator(".map svg text", has_text='<a href="https://ex')).to_have_count(1)
    expect(page.locator(".events")).to_contain_text(f"was named {MARKUP}")
    expect(lane(page, MARKUP)).to_be_visible()
    assert page.locator("main a[href*=example], .chart a").count() == 0

    points, reach = mapped(page)
    push(http, pump, [1] * 40, first=150)
    poll(page)
    wait_for(lambda: len(mapped(page)[0]) > len(points) + 30)
    later_points, later_reach = mapped(page)
    assert later_reach == reach
    assert len(points.items() - later_points.items()) == 1  # the prototype that has learned

    page.get_by_label("Projection").select_option("classical_mds")
    expect(page.get_by_text("A still picture")).to_be_visible()
    for cluster in 1, 2:
        page.get_by_label(f"Select cluster {cluster}").check()
    button(page, "Merge").click()
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_text(["run", "flush"])
    agree(page, "Merge")
    expect(page.locator(".events")).to_contain_text("run took in flush")
    wait_for(lambda: answers_on_map(page).get("run") == 140)

    page.get_by_label("Select cluster 1").check()
    button(page, "Retire").click()
    agree(page, "Retire")
    expect(rows).to_have_count(1)
    expect(page.locator(".events")).to_contain_text("run was retired")
    expect(page.locator(".lane bdi")).to_have_text([MARKUP, "run (retired)", "Novel samples"])
    wait_for(lambda: answers_on_map(page).get("No cluster") == 140)
    page.get_by_label("Projection").select_option("pca")
    expect(page.locator(".map .legend")).to_contain_text("of the variance")
    assert answers_on_map(page)["No cluster"] == 140


def test_names_lie_on_their_clusters_and_hidden_rows_are_not_retired(page, service, http, stream):
    create(http, stream, threshold=30)
    grid = np.array([[x, y] for x in range(3) for y in range(5)]) * 60.0
    rows = np.tile(grid, (40, 1)) + np.random.default_rng(0).uniform(-10, 10, (600, 2))
    http.post(f"/v1/streams/{stream}/samples", json=rows.tolist()).raise_for_status()
    page.goto(f"{service.url}/#/streams/{stream}")
    expect(page.locator(".map .annotation")).to_have_count(15)
    for tag in page.locator(".map .chart").evaluate("it => it.layout.annotations"):
        nearest = np.hypot(*(grid - [tag["x"], tag["y"]]).T).argmin()
        assert tag["text"] == f"Cluster {nearest}"
    expect(page.locator(".signals h2")).to_contain_text("Samples 0 to 599")  # they share one time

    for cluster in 3, 4:
        page.get_by_label(f"Select cluster {cluster}").check()
    page.get_by_label("Find clusters").fill("4")
    button(page, "Retire").click()
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_text(["Cluster 4"])
    agree(page, "Retire")
    expect(page.get_by_text("Retired 1 cluster.")).to_be_visible()
    assert set(clusters(http, stream)) == set(range(15)) - {4}


def test_an_engineer_goes_from_the_signals_to_a_label_a_baseline_and_an_alarm(
    page, service, http, stream
):
    create(http, stream)
    regimes = np.arange(6000) // 500 % 2
    for offset in range(3):
        regimes[100 + offset : 5900 : 280] = 2  # 21 visits of three samples
    push(http, stream, regimes)
    page.goto(f"{service.url}/#/streams/{stream}")
    page.get_by_label("Span", exact=True).select_option("Everything")
    expect(page.locator(".signals h2")).to_contain_text("6,000 samples")
    assert lane(page, "Cluster 1").locator("path").get_attribute("d").count("M") == 21
    expect(page.locator(".signal small").nth(1)).to_have_text(re.compile(r"to 30\d"))
    expect(page.locator(".usage .legend")).to_contain_text("Cluster 1 0.02 h")
    expect(page.locator(".usage tr", has_text="Cluster 1").first).to_contain_text("0.0")
    expect(page.locator(".usage .note")).to_contain_text("Time zone: ")
    with page.expect_download() as saving:
        page.get_by_role("button", name="Download CSV").click()
    rows = list(csv.DictReader(saving.value.path().read_text().splitlines()))
    assert sum(int(row["starts"]) for row in rows if row["cluster"] == "1") == 21

    drag(page, 0.1, 0.15)
    page.get_by_label("Label of the span").fill("run")
    button(page, "Label everything like it").click()
    expect(page.get_by_text("is labelled run")).to_be_visible()
    assert http.get(f"/v1/streams/{stream}").json()["clusters"][2]["label"] == "run"

    drag(page, 0.5, 0.01)
    button(page, "Make it the baseline").click()
    agree(page, "Make baseline")
    expect(lane(page, "Baseline")).to_be_visible()
    baseline = http.get(f"/v1/streams/{stream}/baseline").json()
    assert abs(baseline["start"] - START - 60) < 10 and abs(baseline["end"] - START - 3000) < 10
    expect(page.get_by_text("There has been no alarm.")).to_be_visible()

    page.get_by_role("link", name="Streams").click()
    page.get_by_role("searchbox").fill(stream[-8:].upper())
    expect(page.get_by_text("1 stream found")).to_be_visible()
    expect(page.locator(".streams tbody tr")).to_contain_text(["Normal"])
    push(http, stream, [1] * 60, first=6000, shift=[12, 0, 0])
    poll(page)
    expect(page.locator(".streams tbody tr")).to_contain_text(["Abnormal"])
    page.get_by_role("link", name=stream).click()
    banner = page.locator(".alarms-open")
    expect(banner).to_contain_text(re.compile(r"temp is 7\d.*\(normal \d"))
    expect(lane(page, "Alarms")).to_be_visible()

    drag(page, 0.5, 0.6)
    button(page, "Zoom in").click()
    expect(page.locator(".signals h2")).to_contain_text(re.compile(r"· (19|20)\d samples"))
    button(banner, "This is normal").click()
    agree(page, "Accept as normal")
    expect(banner).to_be_hidden()


def test_the_report_of_the_newest_samples_reaches_a_week_back(page, service, http, stream):
    create(http, stream)
    for day in range(9):
        push(http, stream, [0] * 300, first=86_400 * day)
    page.goto(f"{service.url}/#/streams/{stream}")
    page.get_by_label("Span", exact=True).select_option("Last hour")
    expect(page.locator(".signals h2")).to_contain_text("· 300 samples")
    expect(page.locator(".usage tr", has_text="Cluster 0")).to_have_count(7)


def test_input_is_saved_in_order_however_slow_or_lost_the_connection(
    page, complaints, service, http, pump
):
    page.goto(f"{service.url}/#/streams/{pump}")
    judged = page.locator(".judged li")
    with saves_held(page):
        for text in "idel", "idle":
            page.get_by_label("Name of cluster 0").fill(text)
            page.keyboard.press("Enter")
        page.get_by_role("link", name="Review").click()
        first = asked(page)
        page.keyboard.press("w")
        skipped = asked(page)
        page.keyboard.press("s")
        third = asked(page)
        page.keyboard.type("lsurge\n")
        page.keyboard.type("bb")
        assert asked(page) == first
        page.keyboard.press("r")
        expect(judged).to_have_text(
            [re.compile(f"{each}Not saved yet") for each in ("surge", "right")]
        )
        expect(page.get_by_text("Saving 5 changes")).to_be_visible()
    expect(judged).to_contain_text(["Now answered", "Now answered"])
    assert {each[:2] for each in verdicts(http, pump)} == {(first, "right"), (third, "surge")}
    assert len({first, skipped, third}) == 3
    assert clusters(http, pump)[0]["label"] == "idle"

    page.context.set_offline(True)
    fourth = asked(page)
    page.keyboard.press("w")
    expect(page.get_by_text("1 change not saved yet")).to_be_visible()
    page.context.set_offline(False)
    expect(page.locator("#unsaved")).to_be_empty()
    assert (fourth, "wrong") in {each[:2] for each in verdicts(http, pump)}
    forgive_failed_requests(complaints)


def test_a_labeller_on_a_phone_is_never_misread_or_left_without_samples(page, service, http, pump):
    name(http, pump, None, None, "flush")
    page.set_viewport_size(PHONE)
    page.goto(f"{service.url}/#/streams/{pump}/review")
    first = asked(page)
    button(page, "Right").dblclick()
    expect(page.locator(".judged li")).to_contain_text(["Now answered"])
    ((seq, _, labeller),) = verdicts(http, pump)
    assert seq == first

    other = page.context.new_page()
    other.goto(page.url)
    guest = other.get_by_label("Labeller").get_attribute("placeholder")
    assert guest.startswith("guest-") and guest != labeller
    theirs = asked(other)
    other.close()

    name(http, pump, "idle")
    for tab in "Live", "Review":
        page.get_by_role("link", name=tab, exact=True).click()
    for digit, label in (1, "flush"), (2, "idle"):
        expect(button(page, label)).to_have_attribute("aria-keyshortcuts", str(digit))

    seen = page.evaluate(
        """async () => {
            const find = (selector) => document.querySelector(`.review ${selector}`);
            const seen = [], skip = find("[aria-keyshortcuts=S]");
            while (!find("h2").textContent.includes("Nothing")) {
                if (skip.matches(":disabled")) await new Promise((go) => setTimeout(go, 10));
                else seen.push(find("header small").textContent), skip.click();
            }
            return seen;
        }"""
    )
    assert len(set(seen)) == len(seen) == 139  # one is judged, and the other labeller has ten
    assert not any(text.startswith(f"Sample {theirs},") for text in seen)

    page.get_by_label(f"Change the verdict on sample {first}").click()
    expect(button(page, "Wrong")).to_be_in_viewport()
    assert asked(page) == first
    page.keyboard.press("Escape")
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    for tab, last_drawn in ("Review", ".judged li"), ("Live", ".usage svg"):
        page.get_by_role("link", name=tab, exact=True).click()
        expect(page.locator(last_drawn).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_refit_is_previewed_adopted_once_and_rolled_back(page, service, http, pump):
    name(http, pump, "idle", "run", "flush")
    page.goto(f"{service.url}/#/streams/{pump}/refits/unknown")
    page.get_by_label("Method").select_option("ward")
    page.get_by_label("Clusters", exact=True).fill("1")
    expect(page.get_by_text("There is no such refit")).to_be_visible()
    for title in "Ward: 1 cluster", "Ward: 2 clusters":
        button(page, "Start refit").click()
        expect(page.get_by_role("heading", name=title)).to_be_visible()
        page.get_by_label("Clusters", exact=True).press("ArrowUp")
    for title in "Dendrogram", "Old against new", "Silhouettes", "Heatmap":
        expect(drawing(page, title)).to_be_visible()

    live, listed = page.locator(".live-refit"), page.locator(".refit-list a")
    for place, joined in (0, "2 clusters joined into 1"), (1, "2 clusters joined into 1"):
        listed.nth(place).click()
        button(page, "Adopt").dblclick()
        expect(page.get_by_role("dialog")).to_contain_text(re.compile(f"{joined}.*takes in"))
        button(page.get_by_role("dialog"), "Adopt").dblclick()
        expect(listed.nth(place)).to_contain_text("live")
        expect(page.locator(".refit-list .tag")).to_have_count(1)
        assert len(clusters(http, pump)) == 2 - place

    page.goto(f"{service.url}/#/streams/{pump}/refits/unknown")
    expect(page.get_by_text("There is no such refit")).to_be_visible()
    expect(live).to_contain_text("The live model comes from the Ward refit")
    button(live, "Roll back").click()
    agree(page, "Roll back")
    expect(button(live, "Roll back")).to_be_hidden()
    assert len(clusters(http, pump)) == 2


def test_roll_back_outlasts_the_kept_refits_and_a_large_count_is_whole(page, service, http, pump):
    push(http, pump, np.arange(1450) % 3, first=150)
    with Client(service.url) as client:
        client.refit(pump, "kmeans", k=2, adopt=True)
        for _ in range(KEPT_JOBS):
            client.refit(pump, "kmeans", k=1, window={"last": 10})
        client.refit(pump, "dbscan", eps=1e-6, min_samples=1)
    page.goto(f"{service.url}/#/streams/{pump}/refits")
    expect(page.get_by_role("heading", name="DBSCAN: 1,600 clusters")).to_be_visible()
    expect(page.locator(".refit-list a").last).to_contain_text("live")
    assert len(clusters(http, pump)) == 2
    button(page, "Roll back").click()
    agree(page, "Roll back")
    expect(button(page.locator(".live-refit"), "Roll back")).to_be_hidden()
    assert len(clusters(http, pump)) == 3


def test_each_method_has_its_drawings_and_says_what_it_used(page, service, http, pump):
    page.set_viewport_size(PHONE)
    page.goto(f"{service.url}/#/streams/{pump}/refits")
    page.get_by_label("Switch between light and dark").click()
    options = page.get_by_text("Options", exact=True).first
    expect(page.get_by_label("Method")).to_have_value("auto")
    button(page, "Start refit").click()
    expect(page.get_by_role("heading", name="Automatic: 3 clusters")).to_be_visible()
    expect(drawing(page, "Heatmap")).to_be_visible()
    page.get_by_label("Method").select_option("em")
    options.click()
    most = page.get_by_label("Most clusters to try")
    most.fill("1")
    options.click()
    button(page, "Start refit").click()
    expect(page.locator("form [role=alert]")).to_contain_text("Most clusters to try: ")
    expect(most).to_be_focused()

    for method, title, fact in [
        ("em", "Mixture", "ConvergedYes"),
        ("mst", "Spanning tree", "150 samples, numbers 0 to 149"),
        ("consensus", "Consensus", "Most clusters to try: 4"),
        ("dbscan", "Map", "It usedRadius"),
    ]:
        page.get_by_label("Method").select_option(method)
        most.fill("4")
        button(page, "Start refit").click()
        expect(drawing(page, title)).to_be_visible()
        expect(page.locator(".facts")).to_contain_text(fact)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert page.locator("html").get_attribute("data-theme") == "dark"
