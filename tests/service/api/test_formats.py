import gzip
import io
import json

import numpy as np
import pytest

X = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([[0, 0], [9, 9]], 30, axis=0)
ROWS = [{"time": 1_700_000_000 + 7 * n, "a": a, "b": b} for n, (a, b) in enumerate(X.tolist())]


def lines(template):
    return "".join(template.format(**row) for row in ROWS).encode()


def record_array():
    file = io.BytesIO()
    np.save(file, np.rec.fromrecords([tuple(row.values()) for row in ROWS], names=list(ROWS[0])))
    return file.getvalue()


METRICS = [{"name": "m", "fields": {k: r[k] for k in "ab"}, "timestamp": r["time"]} for r in ROWS]
PACK = [{"n": name, "v": row[name], "t": row["time"]} for row in ROWS for name in "ab"]
BODIES = {
    "csv": ("text/csv", b"time,a,b\n" + lines("{time},{a},{b}\n")),
    "tsv": ("text/tab-separated-values", b"time\ta\tb\n" + lines("{time}\t{a}\t{b}\n")),
    "ndjson": ("application/x-ndjson", "\n".join(map(json.dumps, ROWS)).encode()),
    "senml": ("application/senml+json", json.dumps(PACK).encode()),
    "influx": ("text/plain", lines("m a={a},b={b} {time}000000000\n")),
    "telegraf": ("application/json", json.dumps({"metrics": METRICS}).encode()),
    "npy": ("application/x-npy", record_array()),
}


@pytest.mark.parametrize(("media_type", "body"), BODIES.values(), ids=BODIES)
def test_every_format_answers_and_stores_as_json_does(http, url, media_type, body):
    def outcome(path, **request):
        http.put(path, json={"algorithm": "leader_follower", "half_life": "1m"})
        answers = http.post(f"{path}/samples", **request)
        assert answers.status_code == 200, answers.text
        return answers.json(), http.get(f"{path}/samples").json()

    expected, headers = outcome(url, json=ROWS), {"Content-Type": media_type}
    assert outcome(f"{url}-plain", content=body, headers=headers) == expected
    headers["Content-Encoding"] = "gzip"
    assert outcome(f"{url}-gzip", content=gzip.compress(body), headers=headers) == expected


def test_the_reply_says_what_a_table_left_out(http, url):
    def post(text):
        headers = {"Content-Type": "text/csv"}
        return http.post(f"{url}/samples?missing=-200", content=text, headers=headers).json()

    reply = post(
        "entry_id,site,a\n" + "".join(f"{n},x,{n % 3}\n" for n in range(30)) + "Total,,30\n"
    )
    assert reply["left_out"] == {"entry_id": "row counter", "site": "text"}
    assert reply["skipped"] == {"summary": 1}
    assert post("entry_id,site,a\n30,x,-200\n")["cluster"] == [None]
