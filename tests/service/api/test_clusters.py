import json


def test_a_retired_id_is_never_used_again(http, plain, push):
    push(0, 10, 20)
    assert http.delete(f"{plain}/clusters/0").status_code == 204
    assert push(30, 0, 10)["cluster"] == [3, 4, 1]
    assert http.get(f"{plain}/clusters/0").json() == {"id": 0, "status": "retired", "cluster": None}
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
    assert [(e["id"], e["kind"], e["cluster"]) for e in first["events"] + rest["events"]] == [
        (1, "birth", 0),
        (2, "birth", 1),
        (3, "birth", 2),
        (4, "retirement", 1),
    ]
    assert rest["next"] is None


def test_events_are_followed_from_where_a_client_left_off(http, plain, push):
    push(0, 10)
    headers = {"Accept": "text/event-stream", "Last-Event-ID": "1"}
    with http.stream("GET", f"{plain}/events", headers=headers) as response:
        events = (json.loads(line[5:]) for line in response.iter_lines() if line[:5] == "data:")
        assert next(events)["id"] == 2
        push(20)
        assert next(events)["cluster"] == 2
        http.delete(plain)
        assert list(events) == []
