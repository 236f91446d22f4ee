import csv
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest

from shoal.archive import load_model

X = (np.random.default_rng(1).normal(size=(400, 2)) + np.tile([[0, 0], [9, 9]], (200, 1))).tolist()


@pytest.fixture
def taught(http, url):
    """A stream with a trimmed window, a named cluster and a critique."""
    http.put(url, json={"features": ["=cmd()", "label"], "window_size": 250})
    http.post(f"{url}/samples", json=X[:200])
    critique = {"seq": 199, "label": "@hot", "labeller": '-2+"x"'}
    assert http.post(f"{url}/critiques", json={"critiques": [critique]}).status_code == 200
    http.post(f"{url}/samples", json=[*X[200:299], [None, -1.5]])
    return url


def test_the_window_as_a_table(http, taught):
    stored = http.get(f"{taught}/samples").json()["samples"]
    frame = pd.read_parquet(io.BytesIO(http.get(f"{taught}/samples.parquet").content))
    ours = ["cluster", "shoal_label", "distance", "novel"]
    assert list(frame) == ["seq", "time", "=cmd()", "label", *ours]
    assert frame["seq"].tolist() == list(range(50, 300))
    assert frame["label"].tolist() == [sample["values"][1] for sample in stored]
    assert frame["cluster"].tolist() == [sample["cluster"] for sample in stored]

    header, *rows = csv.reader(io.StringIO(http.get(f"{taught}/samples.csv?last=100").text))
    assert (header[2], len(rows), rows[-1][2:4]) == ("'=cmd()", 100, ["", "-1.5"])
    assert "'@hot" in {row[5] for row in rows}


def test_critiques_as_a_table(http, taught):
    (row,) = csv.DictReader(io.StringIO(http.get(f"{taught}/critiques.csv").text))
    assert (row["seq"], row["shoal_label"], row["labeller"]) == ("199", "'@hot", '\'-2+"x"')
    frame = pd.read_parquet(io.BytesIO(http.get(f"{taught}/critiques.parquet").content))
    assert frame["label"].tolist() == [X[199][1]]


def test_a_stream_without_samples(http, url):
    http.put(url)
    assert http.get(f"{url}/samples.csv").text.count("\n") == 1
    assert http.get(f"{url}/critiques.csv").text.count("\n") == 1
    assert http.post(f"{url}-2/import", content=http.get(f"{url}/export").content).is_success
    assert http.post(f"{url}-2/samples", json=[[1]]).json()["first_seq"] == 0
    assert http.get(f"{url}-3/export").status_code == 404


def test_an_imported_stream_is_like_the_original_and_goes_on_alike(http, taught, tmp_path):
    copy, exported = f"{taught}-copy", http.get(f"{taught}/export").content
    for _ in range(2):
        key = {"Idempotency-Key": "once"}
        assert http.post(f"{copy}/import", content=exported, headers=key).status_code == 201
    assert http.post(f"{copy}/import", content=exported).status_code == 409
    for part in "", "/samples", "/events", "/critiques":
        first, second = (http.get(path + part).json() | {"name": ""} for path in (taught, copy))
        assert first == second

    first, second = (http.post(f"{path}/samples", json=X[300:]).json() for path in (taught, copy))
    assert first == second
    (tmp_path / "file").write_bytes(exported)
    model, features = load_model(tmp_path / "file")
    offline = model.partial_fit(X[300:])
    assert (offline.cluster.tolist(), offline.label) == (first["cluster"], first["label"])
    assert features == ("=cmd()", "label")


def changed(exported, member, change):
    file = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(exported)) as old, zipfile.ZipFile(file, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(member) else old.read(name))
    return file.getvalue()


def described(**changes):
    return lambda content: json.dumps(json.loads(content) | changes)


def test_a_damaged_or_newer_file_changes_nothing(http, taught):
    whole = http.get(f"{taught}/export").content
    for content, said in (
        (b"a,b\n1,2\n", "shoal push"),
        (whole[:-30], "not a whole file"),
        (whole[:2000] + b"?" + whole[2001:], "not a whole file"),
        (changed(whole, "stream.json", described(format=2)), "Upgrade"),
        (changed(whole, "stream.json", described(features=["a"])), "disagree"),
        (changed(whole, "stream.json", described(events=[{"id": 2}, {"id": 1}])), "order"),
        (changed(whole, "model.bin", lambda content: content[:-8]), "cannot be loaded"),
        (changed(whole, ".npy", lambda content: content.replace(b"<i8", b"<f8")), "do not fit"),
    ):
        response = http.post(f"{taught}-copy/import", content=content)
        assert response.status_code in (400, 422) and said in response.text
    assert http.get(f"{taught}-copy").status_code == 404
