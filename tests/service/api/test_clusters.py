import csv
import json
import time


def test_a_retired_id_is_never_used_again(http, plain, push):
    push(0, 10, 20)
    assert http.delete(f"{plain}/clusters/0").status_code == 204
    assert push(30, 0, 10)["cluster"] == [3, 4, 1]
    assert http.get(f"{plain}/clusters/0").json() == {
        "id": 0,
        "status": "retired",
        "label": None,
        "cluster": None,
    }
    assert http.delete(f"{plain}/clusters/0").status_code == 404
    assert http.get(f"{plain}/clusters/5").status_code == 404


def test_a_name_comes_back_with_every_answer(http, plain, push):
    push(0, 10)
    named = http.patch(f"{plain}/clusters/1", json={"label": "<b>full</b>"}).json()
    assert (named["id"], named["label"]) == (1, "<b>full</b>")
    assert push(10)["label"] == ["<b>full</b>"]
    http.patch(f"{plain}/clusters/1", json={"label": None})
    assert push(10)["label"] == [None]


def test_a_merged_id_leads_to_its_heir(http, plain, push):
    push(0, 10, 10)
    merged = http.post(f"{plain}/clusters/merge", json={"clusters": [0, 1]}).json()
    assert (merged["id"], merged["count"]) == (1, 3)
    assert push(0)["cluster"] == [1]
    fate = http.get(f"{plain}/clusters/0").json()
    assert (fate["status"], fate["cluster"]["id"]) == ("merged", 1)
    assert http.post(f"{plain}/clusters/merge", json={"clusters": [1, 7]}).status_code == 404


def test_events_are_paged(http, plain, push):
    push(0, 10, 20)
    http.delete(f"{plain}/clusters/1")
    first = http.get(f"{plain}/events", params={"limit": 2}).json()
    rest = http.get(f"{plain}/events", params={"after": first["next"]}).json()
    events = first["events"] + rest["events"]
    assert [each["id"] for each in events] == list(range(1, len(events) + 1))
    changes = [(each["kind"], each["cluster"]) for each in events if each["kind"] != "regime"]
    assert changes == [("birth", 0), ("birth", 1), ("birth", 2), ("retirement", 1)]
    assert rest["next"] is None


def test_events_are_followed_from_where_a_client_left_off(http, plain, push):
    push(0, 10)
    headers = {"Accept": "text/event-stream", "Last-Event-ID": "1"}
    with http.stream("GET", f"{plain}/events", headers=headers) as response:
        events = (json.loads(line[5:]) for line in response.iter_lines() if line[:5] == "data:")
        events = (each for each in events if each["kind"] != "regime")
        assert next(events)["id"] == 2
        push(20)
        assert next(events)["cluster"] == 2
        http.delete(plain)
        assert list(events) == []


def test_several_clusters_retire_together_or_not_at_all(http, plain, push):
    push(0, 10, 20)
    http.patch(f"{plain}/clusters/1", json={"label": "full"})
    assert http.post(f"{plain}/clusters/retire", json={"clusters": [0, 7]}).status_code == 404
    assert http.post(f"{plain}/clusters/retire", json={"clusters": [0, 1]}).status_code == 204
    assert [each["id"] for each in http.get(plain).json()["clusters"]] == [2]
    assert http.get(f"{plain}/clusters/1").json()["label"] == "full"


def test_an_event_has_its_samples_time_and_its_clusters_names(http, plain, push):
    push({"x": 0, "time": 1e9}, {"x": 10, "time": 1e9 + 60})
    for cluster, label in enumerate(["low", "high"]):
        http.patch(f"{plain}/clusters/{cluster}", json={"label": label})
    http.post(f"{plain}/clusters/merge", json={"clusters": [0, 1]})
    events = [e for e in http.get(f"{plain}/events").json()["events"] if e["kind"] != "regime"]
    assert [(e["kind"], e["time"] - 1e9, e["label"], e["other_labels"]) for e in events] == [
        ("birth", 0, None, []),
        ("birth", 60, None, []),
        ("label", 60, "low", []),
        ("label", 60, "high", []),
        ("merge", 60, "low", ["high"]),
    ]
    assert all(abs(each["recorded_at"] - time.time()) < 600 for each in events)


def test_the_window_and_its_export_give_todays_answers_beside_the_first(http, plain, push):
    push(0, 10, 10, 20)
    http.post(f"{plain}/clusters/merge", json={"clusters": [0, 1]})
    http.patch(f"{plain}/clusters/1", json={"label": "on"})
    http.delete(f"{plain}/clusters/2")
    fields = "cluster", "label", "current_cluster", "current_label"
    expected = [[0, None, 1, "on"], [1, None, 1, "on"], [1, None, 1, "on"], [2, None, None, None]]
    samples = http.get(f"{plain}/samples").json()["samples"]
    assert [[each[field] for field in fields] for each in samples] == expected
    table = csv.DictReader(http.get(f"{plain}/samples.csv").text.splitlines())
    as_text = [["" if cell is None else str(cell) for cell in row] for row in expected]
    assert [[row[field] for field in fields] for row in table] == as_text
