"""Concurrent clients that write down what they sent and what was acknowledged."""

import itertools
import socket
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import httpx
import numpy as np
import orjson

from tests.servers import wait_for

SETTINGS = {"window_size": 10_000_000}
FORGETFUL = {"tiny": {"window_size": 3}, "aged": {"window_age": 1}}
FLEET = [f"sensor-{number}" for number in range(12)]
REFIT = {"method": "kmeans", "k": 4, "window": {"last": 500}}

_REGIMES = np.array([[0, 0, 0], [9, 0, 3], [0, 12, 6], [8, 8, -7]])
_LARGE = 700  # samples, during whose commit the next push is learned
_PAUSE_SECONDS = 0.05
_PATIENCE_SECONDS = 180


@dataclass
class Push:
    samples: list[dict]
    """Each has a time of its own, by which it is recognised."""
    sent: float
    answer: dict | None = None
    acknowledged: bool = False
    """For an InfluxDB write, which gets no answers."""


class Traffic:
    """Runs from entering to leaving, on streams that each meet a hazard of their own.

    hot      several pushers at once
    busy     a pusher, a labeller and self-adopting refits at once
    ordered  one client that pushes, critiques, refits and adopts, so that the order is known
    churned  pushers, while it is deleted and made again
    tiny     one pusher, and a window that is shorter than most tails
    aged     one pusher, and a window that expires during a longer fault
    sensor-N InfluxDB writes to all at once, which push other streams out of a small cache
    """

    def __init__(self, urls, seed):
        self.urls, self.seed = urls, seed
        self.pushes = defaultdict(list)
        self.critiques = defaultdict(list)
        self.refits = defaultdict(dict)
        self.steps = defaultdict(list)
        """For each stream with one client: the path, the body and the answer."""
        self.last_deletion = 0.0
        self.refusals = Counter()
        self.http = httpx.Client(timeout=60, trust_env=False)
        self._stopping = threading.Event()
        self._times = itertools.count(1_700_000_000)
        self._keys = itertools.count()
        self._turns = itertools.cycle(urls)

    def __enter__(self):
        for stream in "hot", "busy", "ordered", *FORGETFUL, *FLEET:
            self.call("PUT", stream, FORGETFUL.get(stream, SETTINGS))
        clients = [(self._pusher, name) for name in ("hot", "hot", "hot", "busy", "churned")]
        clients += (self._labeller, "busy"), (self._refitter, "busy"), (self._in_order, "ordered")
        clients += (self._taking_turns, FORGETFUL), (self._collector, FLEET)
        self._pool = ThreadPoolExecutor(len(clients))
        self._clients = [
            self._pool.submit(client, stream, np.random.default_rng([self.seed, number]))
            for number, (client, stream) in enumerate(clients)
        ]
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._pool.shutdown()
        for client in self._clients:
            client.result()

    def call(self, method, path, body=None, *, key=None, accept=(), **query):
        """Send it under one Idempotency-Key until it is answered."""
        headers = {"Idempotency-Key": key or f"key-{next(self._keys)}"}
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (response := self._try(method, path, body, headers, query)) is None:
            assert time.monotonic() < deadline, f"{method} {path} was never answered"
            time.sleep(_PAUSE_SECONDS)
        assert response.is_success or response.status_code in accept, f"{path}: {response.text}"
        return response.json() if response.content else None

    def wait_for_progress(self):
        """Until a push that is sent from now on has been acknowledged on each lasting stream."""
        now = time.monotonic()

        def progressed():
            for client in self._clients:
                if client.done():
                    client.result()
            lasting = (self.pushes[stream][-8:] for stream in ("hot", "busy", "ordered"))
            return all(any(p.answer and p.sent > now for p in pushes) for pushes in lasting)

        wait_for(progressed, _PATIENCE_SECONDS)

    def wait_for_adoption(self):
        """Faults can come faster than a refit worker starts, so now and then let one finish."""
        before = len(steps := self.steps["ordered"])
        wait_for(lambda: ("adopt", None, None) in steps[before:], _PATIENCE_SECONDS)

    def recreate(self):
        self.call("DELETE", "churned", accept=[404])
        self.last_deletion = time.monotonic()

    def lose_reply(self, rng):
        """Hang up on a push once its answer starts to arrive, and send it again."""
        push, key = self._new_push("hot", rng), f"key-{next(self._keys)}"
        body, url = orjson.dumps(push.samples), httpx.URL(next(self._turns))
        with socket.create_connection((url.host, url.port), 60) as line:
            line.sendall(
                b"POST /v1/streams/hot/samples HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: %s"
                b"\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s"
                % (key.encode(), len(body), body)
            )
            line.recv(1)
        push.answer = self.call("POST", "hot/samples", push.samples, key=key)

    def ended_refit(self, stream, refit):
        job = self.call("GET", f"{stream}/refits/{refit}")
        if job["status"] not in ("queued", "running"):
            return job
        time.sleep(_PAUSE_SECONDS)
        return None

    def _try(self, method, path, body, headers, query=None):
        url = next(self._turns) + (path if path.startswith("/") else f"/v1/streams/{path}")
        options = {"content" if isinstance(body, str) else "json": body, "params": query}
        try:
            response = self.http.request(method, url, headers=headers, **options)
        except httpx.TransportError:
            self.refusals["no answer"] += 1
            return None
        if response.status_code in (429, 503):
            assert response.headers["retry-after"]
            self.refusals[response.status_code] += 1
            return None
        return response

    def _running(self):
        return not self._stopping.wait(_PAUSE_SECONDS)

    def _new_push(self, stream, rng, size=None):
        size = size or rng.choice([1, 1, 1, 2, 5, 20])
        x = _REGIMES[rng.integers(len(_REGIMES), size=size)] + rng.normal(size=(size, 3))
        samples = [{"time": next(self._times), "a": a, "b": b, "c": c} for a, b, c in x.tolist()]
        push = Push(samples, time.monotonic())
        self.pushes[stream].append(push)
        return push

    def _push(self, stream, rng, size=None):
        push = self._new_push(stream, rng, size)
        push.answer = self.call("POST", f"{stream}/samples", push.samples)
        return push

    def _pusher(self, stream, rng):
        while self._running():
            if rng.random() < 0.7:
                self._push(stream, rng, _LARGE if rng.random() < 0.004 else None)
                continue
            push = self._new_push(stream, rng)  # with no key, so it is sent only once
            if response := self._try("POST", f"{stream}/samples", push.samples, {}):
                push.answer = response.raise_for_status().json()

    def _taking_turns(self, streams, rng):
        for stream in itertools.cycle(streams):
            if not self._running():
                return
            push = self._push(stream, rng)
            self.steps[stream].append(("samples", push.samples, push.answer))

    def _collector(self, streams, rng):
        while not self._stopping.wait(4 * _PAUSE_SECONDS):
            pushes = {stream: self._new_push(stream, rng, 1) for stream in streams}
            line = "{} a={a!r},b={b!r},c={c!r} {time}\n"
            body = "".join(line.format(name, **push.samples[0]) for name, push in pushes.items())
            self.call("POST", "/api/v2/write", body, precision="s")
            for push in pushes.values():
                push.acknowledged = True

    def _critique(self, stream, push, rng):
        """No two have the same labeller, so none replaces another."""
        labeller = f"labeller-{len(self.critiques[stream])}"
        verdict = "right" if rng.random() < 0.8 else "wrong"
        critique = {"seq": push.answer["first_seq"], "verdict": verdict, "labeller": labeller}
        body = {"critiques": [critique]}
        answer = self.call("POST", f"{stream}/critiques", body)
        self.critiques[stream].append((critique, answer))
        return "critiques", body, answer

    def _labeller(self, stream, rng):
        judged = None
        while not self._stopping.wait(3 * _PAUSE_SECONDS):
            latest = next((push for push in reversed(self.pushes[stream]) if push.answer), None)
            if latest is not judged:
                self._critique(stream, judged := latest, rng)

    def _refitter(self, stream, _):
        while not self._stopping.wait(1):
            if sum(bool(push.answer) for push in self.pushes[stream][:100]) < 10:
                continue
            refit = self.call("POST", f"{stream}/refits", REFIT | {"adopt": True})["id"]
            self.refits[stream][refit] = None
            while not (job := self.ended_refit(stream, refit)):
                if self._stopping.wait(0.3):
                    return
            self.refits[stream][refit] = job

    def _in_order(self, stream, rng):
        refit = None
        for number in itertools.count(1):
            if not self._running():
                break
            push = self._push(stream, rng)
            self.steps[stream].append(("samples", push.samples, push.answer))
            if number % 8 == 0:
                self.steps[stream].append(self._critique(stream, push, rng))
            if refit is None and number % 30 == 10:
                refit = self.call("POST", f"{stream}/refits", REFIT)["id"]
                self.refits[stream][refit] = None
                self.steps[stream].append(("refits", REFIT, None))
            elif refit and number % 5 == 0 and self._adopt_once_ended(stream, refit):
                refit = None
        if refit:
            wait_for(lambda: self._adopt_once_ended(stream, refit), _PATIENCE_SECONDS)

    def _adopt_once_ended(self, stream, refit):
        job = self.refits[stream][refit] = self.ended_refit(stream, refit)
        if job and job["status"] == "done":
            self.call("POST", f"{stream}/refits/{refit}/adopt")
            self.steps[stream].append(("adopt", None, None))
        return job
