"""A made-up pump, and ways to find things on its page."""

import numpy as np

FEATURES = ("temp", "flow", "<b>rpm</b>")
CENTERS = np.array([[20, 100, 900], [60, 100, 1500], [40, 300, 1200], [80, 400, 600]])
MARKUP = '<a href="https://example.com">&amp;</a>'
START = 1_767_268_800  # noon of 1 January 2026


def create(http, stream, **settings):
    settings = {"algorithm": "leader_follower", "threshold": 20, "scaling": "none"} | settings
    http.put(f"/v1/streams/{stream}", json=settings).raise_for_status()


def push(http, stream, regimes, first=0, shift=0):
    """One sample a second, from `first` seconds after START."""
    noise = np.random.default_rng(first).normal(size=(len(regimes), 3))
    rows = (CENTERS[regimes] + noise + shift).tolist()
    samples = [
        dict(zip(FEATURES, row, strict=True), time=START + first + i) for i, row in enumerate(rows)
    ]
    http.post(f"/v1/streams/{stream}/samples", json=samples).raise_for_status()


def name(http, stream, *labels):
    for cluster, label in enumerate(labels):
        path = f"/v1/streams/{stream}/clusters/{cluster}"
        http.patch(path, json={"label": label}).raise_for_status()


def clusters(http, stream):
    return {each["id"]: each for each in http.get(f"/v1/streams/{stream}").json()["clusters"]}


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def agree(page, verb):
    button(page.get_by_role("dialog"), verb).click()


def drawing(page, title):
    return page.get_by_role("img", name=title).locator(".main-svg").first


def poll(page):
    """Spare the test the wait for the next poll."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
