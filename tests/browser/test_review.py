import re

import msgspec
import numpy as np
from playwright.sync_api import expect

from shoal.store import reviews
from shoal.store.keys import Part, key
from tests.browser.pump import MARKUP, button, create, name, poll, push
from tests.browser.test_dashboard import PHONE, asked, verdicts
from tests.servers import wait_for


def open_review(page, service, stream):
    page.goto(f"{service.url}/#/streams/{stream}/review")
    return asked(page)


def sign_in(page, labeller):
    page.get_by_label("Labeller").fill(labeller)
    page.keyboard.press("Enter")


def saved(page, count):
    expect(page.locator(".judged li", has_text="Now answered")).to_have_count(count)


def digits(page):
    return page.locator(".quick button")


def test_each_window_has_its_labeller_whose_verdicts_outlast_a_reload(page, service, http, pump):
    other = page.context.new_page()
    for window in page, other:
        open_review(window, service, pump)
    sign_in(page, "day")
    sign_in(other, "night")
    first, theirs = asked(page), asked(other)
    for window in page, other:
        window.keyboard.press("r")
        saved(window, 1)
    expect(page.get_by_label("Labeller")).to_have_value("day")
    second = asked(page)
    page.keyboard.type("lsurge\n")
    saved(page, 2)

    page.reload()
    saved(page, 2)
    expect(digits(page)).to_have_text(["surge1"])
    page.keyboard.type("bbw")
    expected = {(first, "wrong", "day"), (second, "surge", "day"), (theirs, "right", "night")}
    wait_for(lambda: set(verdicts(http, pump)) == expected)


def test_back_and_right_takes_a_wrong_label_away(page, service, http, pump):
    name(http, pump, "idle", "run", "flush")
    seq = open_review(page, service, pump)
    url = f"/v1/streams/{pump}/samples?from_seq={seq}&limit=1"
    before = http.get(url).json()["samples"][0]["current_label"]
    page.keyboard.press("2" if before == "idle" else "1")
    wait_for(lambda: http.get(url).json()["samples"][0]["current_label"] != before)
    page.keyboard.type("br")
    expect(page.locator(".judged li")).to_contain_text([f"rightNow answered with {before}"])
    (stored,) = http.get(f"/v1/streams/{pump}/critiques").json()["critiques"]
    assert stored["label"] is None
    assert http.get(url).json()["samples"][0]["current_label"] == before


def test_a_label_typed_with_no_sample_in_hand_changes_no_verdict(page, service, http, stream):
    create(http, stream)
    push(http, stream, [0])
    open_review(page, service, stream)
    page.keyboard.press("w")
    expect(page.get_by_text("Nothing to review")).to_be_visible()
    page.keyboard.type("lbright\n")
    expect(page.get_by_text("no sample to label")).to_be_visible()
    expect(page.get_by_label("Label", exact=True)).to_have_value("bright")
    expect(page.locator(".judged li")).to_contain_text(["wrongNow answered"])


def test_the_card_and_the_digits_follow_what_is_done_elsewhere(page, service, http, pump):
    names = ["idle", "run", "flush"]
    name(http, pump, *names)
    cluster = open_review(page, service, pump) // 10 % 3
    page.keyboard.press(str(cluster + 1))
    saved(page, 1)
    names[cluster] = "load"
    name(http, pump, *names)
    poll(page)
    expect(digits(page)).to_have_text([f"{each}{i}" for i, each in enumerate(names, 1)])
    expect(page.locator(".judged small")).to_contain_text("load")

    question, seq = page.locator(".review h2").first, asked(page)
    expect(question).to_contain_text(names[seq // 10 % 3])
    http.delete(f"/v1/streams/{pump}/clusters/{seq // 10 % 3}").raise_for_status()
    poll(page)
    expect(page.locator(".review header small")).not_to_contain_text(f"Sample {seq},")
    expect(question).to_have_text(re.compile(r"Is this (idle|run|load|flush)"))


def test_a_verdict_that_is_changed_after_a_merge_is_about_the_heir(page, service, http, pump):
    heir = (open_review(page, service, pump) // 10 + 1) % 3
    page.keyboard.press("r")
    saved(page, 1)
    path = f"/v1/streams/{pump}/clusters"
    http.patch(f"{path}/{heir}", json={"label": "run"}).raise_for_status()
    http.post(f"{path}/merge", json={"clusters": [0, 1, 2]}).raise_for_status()
    page.keyboard.press("b")
    expect(page.locator(".correcting h2")).to_have_text("Is this run?")


def test_on_a_phone_the_buttons_stay_put_and_the_keyboard_hides_nothing(page, service, http, pump):
    name(http, pump, "idle", "running at full load with the bypass open " * 3, "hot flush " * 6)
    page.set_viewport_size(PHONE)
    open_review(page, service, pump)
    places, questions = set(), set()
    last_reading = page.locator(".profile tbody tr").last

    def bottom(locator):
        box = locator.bounding_box()
        return box["y"] + box["height"]

    while len(questions) < 3:
        asked(page)
        questions.add(page.locator(".review h2").first.inner_text())
        places.add(str([each.bounding_box() for each in page.locator(".verdicts button").all()]))
        assert bottom(last_reading) < page.locator(".verdicts").bounding_box()["y"]
        button(page, "Skip").click()
    assert len(places) == 1

    field = page.get_by_label("Label", exact=True)
    field.click()
    keyboard_top = 0.5 * PHONE["height"]  # some browsers do not tell the page of it
    for shown in field, page.locator(".review h2").first, last_reading:
        expect(shown).to_be_in_viewport(ratio=1)
        assert bottom(shown) < keyboard_top
    page.set_viewport_size(PHONE | {"height": int(keyboard_top)})  # others shrink the page
    expect(field).to_be_in_viewport(ratio=1)
    page.keyboard.type("surge\n")
    saved(page, 1)


def test_an_embedding_is_shown_by_its_tags_and_those_of_typical_samples(
    page, service, http, stream
):
    create(http, stream, tags=["text"])
    rng, topics = np.random.default_rng(0), ["refund", MARKUP]
    samples = [
        {f"x{j}": value for j, value in enumerate(rng.normal(size=64) + 9 * (i % 2))}
        | {"text": f"{topics[i % 2]} {i}"}
        for i in range(40)
    ]
    http.post(f"/v1/streams/{stream}/samples", json=samples).raise_for_status()
    seq = open_review(page, service, stream)
    expect(page.locator(".tags dd").first).to_have_text(samples[seq]["text"])
    expect(page.locator(".typical dd")).to_contain_text([topics[seq % 2]] * 3)
    expect(page.locator(".profile table")).to_be_hidden()


def test_samples_that_a_labeller_left_are_offered_again_when_the_hold_expires(
    page, service, http, stream
):
    create(http, stream)
    push(http, stream, [0, 1])
    assert len(http.get(f"/v1/streams/{stream}/review?labeller=day").json()["samples"]) == 2
    page.goto(f"{service.url}/#/streams/{stream}/review")
    expect(page.get_by_text("Nothing to review")).to_be_visible()

    with service.store(stream) as store:
        held = key(stream, Part.REVIEWS)
        for seq, stored in store.hgetall(held).items():
            lease = msgspec.msgpack.decode(stored, type=reviews.Lease)
            aged = lease._replace(at=lease.at - reviews.LEASE_SECONDS)
            store.hset(held, seq, msgspec.msgpack.encode(aged))
    poll(page)
    assert asked(page) in (0, 1)
