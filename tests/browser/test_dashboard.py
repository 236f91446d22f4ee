import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.servers import Service, wait_for

FEATURES = ("temp", "flow", "<b>rpm</b>")
CENTERS = np.array([[20, 100, 900], [60, 100, 1500], [40, 300, 1200], [80, 400, 600]])
MARKUP = '<a href="https://example.com">&amp;</a>'


def push(http, stream, regimes, seed=0):
    noise = np.random.default_rng(seed).normal(size=(len(regimes), 3))
    rows = (CENTERS[regimes] + noise).tolist()
    samples = [dict(zip(FEATURES, row, strict=True)) for row in rows]
    http.post(f"/v1/streams/{stream}/samples", json=samples).raise_for_status()


def clusters(http, stream):
    return {each["id"]: each for each in http.get(f"/v1/streams/{stream}").json()["clusters"]}


@pytest.fixture
def pump(http, stream):
    """A stream with the clusters 0, 1 and 2."""
    settings = {"algorithm": "leader_follower", "threshold": 20, "scaling": "none"}
    http.put(f"/v1/streams/{stream}", json=settings).raise_for_status()
    push(http, stream, np.arange(150) // 10 % 3)
    return stream


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def drawing(page, title):
    return page.get_by_role("img", name=title).locator(".main-svg").first


def mapped(page):
    """Each drawn point's colour by its place, and the reach of the axes."""
    return page.locator(".map .chart").evaluate(
        """({ data, layout }) => [
            Object.fromEntries(data.flatMap(({ x, y, marker }) =>
                x.map((_, i) => [`${x[i].toFixed(2)} ${y[i].toFixed(2)}`, marker.color?.[i]]))),
            [layout.xaxis.range, layout.yaxis.range],
        ]"""
    )


def test_push_see_name_critique_refit_adopt_and_roll_back(page, service, http, pump):
    page.goto(service.url)
    page.get_by_role("searchbox").fill(pump)
    page.get_by_role("link", name=pump).click()
    rows = page.locator(".clusters tbody tr")
    expect(rows).to_have_count(3)
    expect(rows.first).to_contain_text(re.compile(r"↓<b>rpm</b>900"))
    expect(page.locator(".map .legend")).to_contain_text("150 samples")

    page.get_by_label("Name of cluster 0").press_sequentially(f"{MARKUP}\n")
    for chart in ".map", ".timeline":
        expect(page.locator(f"{chart} svg text", has_text='<a href="https://ex')).to_have_count(1)
    expect(page.locator(".events")).to_contain_text(f"{MARKUP} got its name")
    assert clusters(http, pump)[0]["label"] == MARKUP
    assert page.locator("main a[href*=example], .chart a").count() == 0

    page.get_by_role("link", name="Review").click()
    critiques = f"/v1/streams/{pump}/critiques"
    question, verdicts = page.get_by_text(re.compile("^Is this")), page.locator(".judged li")
    expect(question).to_be_visible()
    page.keyboard.press("w")
    expect(verdicts).to_contain_text(["wrong"])
    page.keyboard.press("b")
    expect(page.get_by_text("changing a verdict")).to_be_visible()
    page.keyboard.press("r")
    expect(verdicts).to_contain_text(["right"])
    page.keyboard.type("lsurge\n")
    expect(verdicts).to_contain_text(["surge", "right"])
    said = {(each["verdict"], each["label"]) for each in http.get(critiques).json()["critiques"]}
    assert said == {("right", None), (None, "surge")}

    before = set(clusters(http, pump))
    page.get_by_role("link", name="Refits").click()
    expect(page.get_by_label("Method")).to_have_value("ward")
    page.get_by_label("Clusters", exact=True).fill("4")
    button(page, "Start refit").click()
    for title in "Dendrogram", "Old against new", "Silhouettes", "Heatmap":
        expect(drawing(page, title)).to_be_visible()
    button(page, "Adopt").click()
    expect(button(page, "Roll back")).to_be_visible()
    assert set(clusters(http, pump)) > before
    button(page, "Roll back").click()
    expect(button(page, "Adopt")).to_be_visible()
    assert set(clusters(http, pump)) == before


def test_the_map_stands_still_and_clusters_are_merged_in_place(page, service, http, pump):
    page.goto(f"{service.url}/#/streams/{pump}")
    expect(drawing(page, "Timeline")).to_be_visible()
    points, reach = mapped(page)
    with page.expect_response(lambda response: response.status == 304):
        pass

    push(http, pump, [1] * 40, seed=1)
    wait_for(lambda: len(mapped(page)[0]) > len(points) + 30)
    later_points, later_reach = mapped(page)
    assert later_reach == reach
    assert len(points.items() - later_points.items()) == 1  # the prototype that has learned

    page.get_by_label("Projection").select_option("som")
    expect(page.locator(".map .hm image")).to_be_visible()

    for cluster in 1, 2:
        page.get_by_label(f"Select cluster {cluster}").check()
    button(page, "Merge").click()
    button(page.get_by_role("dialog"), "Merge").click()
    expect(page.locator(".clusters tbody tr")).to_have_count(2)
    assert set(clusters(http, pump)) == {0, 1}


def test_each_method_has_its_drawings_and_a_phone_has_room(page, service, http, pump):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{service.url}/#/streams/{pump}/refits")
    for method, title in ("em", "Mixture"), ("mst", "Spanning tree"), ("consensus", "Consensus"):
        page.get_by_label("Method").select_option(method)
        page.get_by_text("Options", exact=True).evaluate("it => it.parentNode.open = true")
        page.get_by_label("k_max").fill("4")
        button(page, "Start refit").click()
        expect(drawing(page, title)).to_be_visible()
        expect(drawing(page, "Choosing k")).to_be_visible()
    for tab, last_drawn in ("Refits", ".drawings"), ("Review", ".gauge"), ("Live", ".timeline svg"):
        page.get_by_role("link", name=tab, exact=True).click()
        expect(page.locator(last_drawn).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("html").get_attribute("data-theme") == "dark"


def test_it_asks_for_a_key_and_outlasts_a_restart(page, complaints, tmp_path):
    key = "a-key-that-is-long-enough-for-a-test"
    env = {"SHOAL_ADMIN_KEY": key, "SHOAL_REFIT_WORKERS": "0"}
    with Service(tmp_path, env=env) as service:
        page.goto(service.url)
        expect(page.get_by_text("This service needs a key.")).to_be_visible()
        page.locator("[type=password]").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator(".empty")).to_contain_text(f"curl {service.url}/v1/streams/pump/")
        assert key not in page.content()

        service.stop()
        expect(page.get_by_role("alert")).to_contain_text("connection to the service is lost")
        service.start()
        with service.client(headers={"Authorization": f"Bearer {key}"}) as http:
            push(http, "pump", [0])
        page.get_by_role("link", name="pump").click()
        expect(page.get_by_role("alert")).to_be_empty()
        expect(page.locator(".map .legend")).to_contain_text("1 sample")
        expect(drawing(page, "Timeline")).to_be_visible()
    complaints[:] = [each for each in complaints if "Failed to load resource" not in each]


def test_the_reference_shows_every_route_and_sends_one(page, service, http, stream):
    page.goto(f"{service.url}/docs#push_samples")
    route = page.locator("#push_samples")
    route.get_by_label("stream").fill(stream)
    button(route, "Send").click()
    expect(route.get_by_role("status")).to_contain_text('"first_seq": 0')
    assert http.get(f"/v1/streams/{stream}").json()["samples_seen"] > 0

    paths = http.get("/openapi.json").json()["paths"]
    page.locator(".card > details").evaluate_all("all => all.forEach(it => it.open = true)")
    expect(page.locator(".operation")).to_have_count(sum(map(len, paths.values())))
