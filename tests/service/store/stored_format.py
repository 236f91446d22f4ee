"""Keeps what this release writes to Redis, with what it answers, for later releases to open.

python -m tests.service.store.stored_format

Run it once for each new format, and never again for one that has been released.
"""

import gzip
import tempfile
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np

from shoal.store.keys import Part, key
from shoal.store.version import FORMAT
from shoal_algorithms.settings import Algorithm
from tests.servers import Service
from tests.service.refits.helpers import Refitting

FOLDER = Path(__file__).parents[2] / "data"


class Kept(msgspec.Struct):
    writes: list[list[Any]]
    """The Redis commands that make the stream again."""
    calls: list[tuple[str, str, Any, Any]]
    """Method, path, body and answer."""
    export: bytes = b""


def load(path):
    return msgspec.msgpack.decode(gzip.decompress(path.read_bytes()), type=dict[str, Kept])


def ask(http, stream, method, path, body):
    headers = {"Idempotency-Key": "kept"} if (method, path) == ("POST", "/samples") else {}
    response = http.request(method, f"/v1/streams/{stream}{path}", json=body, headers=headers)
    return response.raise_for_status().json()


def keep(service, http, name, algorithm):
    regimes = np.array([[0, 0], [20, 0], [0, 20]])
    x = regimes[np.arange(240) % 3] + np.random.default_rng(0).normal(size=(240, 2))
    stream = Refitting(http, name, algorithm=algorithm, window_size=100)
    stream.push(x[:200])
    refit = stream.refit(method="ward", k=3, adopt=True)["id"]
    critiques = [{"seq": 198, "label": "idle"}, {"seq": 199, "verdict": "right", "labeller": "a"}]
    stream.call("POST", "/critiques", {"critiques": critiques})
    stream.call("PUT", "/baseline", {})
    stream.push(x[200:230])
    ask(http, name, "POST", "/samples", x[230:].tolist())
    calls = [
        ("POST", "/samples", x[230:].tolist()),  # a repeat, when it is opened
        ("GET", "", None),
        ("GET", "/samples", None),
        ("GET", "/events", None),
        ("GET", "/critiques", None),
        ("GET", f"/refits/{refit}", None),
        ("GET", f"/refits/{refit}/labels", None),
        ("GET", "/episodes", None),
        ("GET", "/usage", None),
        ("GET", "/baseline", None),
        ("POST", "/assign", regimes.tolist()),
    ]
    return _kept(service, http, name, calls)


def shifts(first, count, fault=range(0)):
    """A machine's samples, one a minute: off, idle and running in turn, with a silence."""
    seq = np.arange(first, first + count)
    x = np.array([[0, 20], [4, 35], [11, 60]])[seq // 70 % 3]
    x = x + np.random.default_rng(first).normal(size=(count, 2)) * [0.3, 1.5]
    x[np.isin(seq, fault), 1] += 30
    times = 1_780_000_000 + 60 * seq + 86_400 * (seq >= 3000)
    return [
        {"time": t, "kw": kw, "temp": temp}
        for t, (kw, temp) in zip(times.tolist(), x.round(2).tolist(), strict=True)
    ]


def keep_history(service, http, name):
    """With episodes and usage that have left the model, alarms, and a tail of several stays."""
    stream = Refitting(http, name, window_size=1500)
    stream.call("POST", "/samples", shifts(0, 27_000))
    stream.call("PUT", "/baseline", {})
    stream.call("POST", "/samples", shifts(27_000, 630, range(27_100, 27_140)))
    stream.call("POST", "/samples", shifts(27_630, 630, range(27_800, 27_840)))
    stream.call("POST", f"/alarms/{stream.call('GET', '/alarms')['alarms'][0]['id']}/accept")
    stream.call("POST", "/critiques", {"critiques": [{"seq": 28_100, "label": "running"}]})
    stream.call("POST", "/samples", shifts(28_260, 400))
    routes = "", "/events?limit=1000", "/episodes?limit=1000", "/usage", "/baseline", "/alarms"
    kept = _kept(service, http, name, [("GET", route, None) for route in routes])
    kept.export = http.get(f"/v1/streams/{name}/export").content
    return kept


def _kept(service, http, name, calls):
    """The keys are read first, since a read that rewrites the history leaves no tail."""
    with service.store(name) as store:
        writes = [write for part in Part for write in _writes(store, key(name, part))]
    return Kept(writes, [(*call, ask(http, name, *call)) for call in calls])


def _writes(store, name):
    """Plain commands, as DUMP's bytes depend on the version of Redis."""
    match store.type(name):
        case b"string":
            yield ["SET", name, store.get(name)]
        case b"hash":
            yield from (["HSET", name, *field] for field in store.hgetall(name).items())
        case b"list":
            yield ["RPUSH", name, *store.lrange(name, 0, -1)]
        case b"zset":
            for member, score in store.zrange(name, 0, -1, withscores=True):
                yield ["ZADD", name, score, member]
        case b"stream":
            for entry, fields in store.xrange(name):
                yield ["XADD", name, entry, *(word for field in fields.items() for word in field)]


def _save(name, kept):
    (FOLDER / name).write_bytes(gzip.compress(msgspec.msgpack.encode(kept), mtime=0))


def main():
    with tempfile.TemporaryDirectory() as folder, Service(folder) as service:
        http, machine = service.client(), f"history-{FORMAT}"
        names = {f"format-{FORMAT}-{each}": each for each in get_args(Algorithm)}
        kept = {name: keep(service, http, name, each) for name, each in names.items()}
        history = keep_history(service, http, machine)
    heads = [w[3] for each in kept.values() for w in each.writes if w[2] == b"checkpoint"]
    assert not all(head.startswith(b"240:") for head in heads), "no stream has a tail"
    _save(f"format-{FORMAT}.msgpack.gz", kept)
    _save(f"history-{FORMAT}.msgpack.gz", {machine: history})


if __name__ == "__main__":
    main()
