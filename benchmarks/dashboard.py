"""What open dashboards cost a busy stream, and how soon the page can be used.

python -m benchmarks.dashboard
"""

import argparse
import http.client
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import NamedTuple

from playwright.sync_api import Browser

from benchmarks.load import Bodies, as_json, as_npy, post
from benchmarks.pushes import blobs
from benchmarks.report import print_table
from tests.chromium import chromium
from tests.servers import Service

CLUSTERS = 200
DASHBOARDS = 20
POLL_SECONDS = 2

# Notes when each part first appears, in milliseconds since the navigation began.
STOPWATCH = """
const parts = { table: ".clusters tbody tr", map: ".map .point", timeline: ".timeline .trace" };
window.appeared = new Promise((resolve) => {
  const times = {};
  const look = () => {
    for (const [part, selector] of Object.entries(parts)) {
      if (document.querySelector(selector)) times[part] ??= performance.now();
    }
    times.timeline ? resolve(times) : requestAnimationFrame(look);
  };
  look();
});
"""


class Call(NamedTuple):
    method: str
    url: str
    body: str | None


class Case:
    """A stream with a full default window and 200 clusters."""

    def __init__(self, service: Service, features: int) -> None:
        self.service, self.features, self.http = service, features, service.client()
        self.path = f"/v1/streams/wide-{features}"
        self.page_url = f"{service.url}/#/streams/wide-{features}"
        self.batches = blobs(100, 1000, features, CLUSTERS)
        settings = {"algorithm": "leader_follower", "scaling": "none"}
        self.http.put(self.path, json=settings | {"threshold": 3 * features**0.5})
        for batch in as_npy(self.batches).each:
            self.push(batch)
        assert len(self.http.get(self.path).json()["clusters"]) == CLUSTERS

    def push(self, npy: bytes) -> None:
        headers = {"content-type": "application/x-npy"}
        self.http.post(f"{self.path}/samples", content=npy, headers=headers).raise_for_status()

    def load_times(self, browser: Browser) -> dict[str, float]:
        with browser.new_context(viewport={"width": 1440, "height": 900}) as empty_cache:
            page = empty_cache.new_page()
            page.add_init_script(STOPWATCH)
            page.goto(self.page_url)
            return page.evaluate("window.appeared")

    def record_poll(self, browser: Browser) -> list[Call]:
        """The requests with which the real page follows a change to the stream."""
        calls = {}
        with browser.new_page() as page:
            page.goto(self.page_url)
            page.wait_for_selector(".timeline .trace", state="attached")
            page.on("request", lambda sent: calls.update({sent.url: sent}))
            with page.expect_response("**/map"):
                self.push(as_npy(self.batches[:1]).each[0])
            return [Call(sent.method, url, sent.post_data) for url, sent in calls.items()]

    @contextmanager
    def watched(self, poll: list[Call]) -> Iterator[None]:
        """Replays the poll, as 20 browsers would take this machine's cores for their drawing."""
        closed = threading.Event()

        def watch(number: int) -> None:
            due = time.monotonic() + POLL_SECONDS * number / DASHBOARDS
            with closing(http.client.HTTPConnection("127.0.0.1", self.service.port)) as link:
                while not closed.wait(due - time.monotonic()):
                    due += POLL_SECONDS
                    for method, url, body in poll:
                        link.request(method, url.removeprefix(self.service.url), body)
                        response = link.getresponse()
                        assert response.read() and response.status == 200

        with ThreadPoolExecutor(DASHBOARDS) as pool:
            watchers = pool.map(watch, range(DASHBOARDS))
            try:
                yield
            finally:
                closed.set()
            list(watchers)

    def costs(self, poll: list[Call], seconds: int, rounds: int) -> Iterator[list[object]]:
        singles = as_json(self.batches[:10].reshape(-1, 1, self.features))
        for name, bodies, connections in [
            ("One sample, 64 connections", singles, 64),
            ("1,000 as JSON, 2 connections", as_json(self.batches[:20]), 2),
        ]:
            alone, watched = [], []
            for _ in range(rounds):
                alone.append(self.rate(bodies, connections, seconds))
                with self.watched(poll):
                    watched.append(self.rate(bodies, connections, seconds))
            means = statistics.mean(alone), statistics.mean(watched)
            losses = sorted(1 - after / before for before, after in zip(alone, watched, strict=True))
            cost = f"{1 - means[1] / means[0]:.1%} ({losses[0]:.0%} to {losses[-1]:.0%})"
            yield [self.features, name, *(f"{mean:,.0f}" for mean in means), cost]

    def rate(self, bodies: Bodies, connections: int, seconds: int) -> float:
        url = f"{self.service.url}{self.path}/samples"
        return post(url, bodies, connections, seconds).requests_per_second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, nargs="+", default=[16, 128])
    parser.add_argument("--seconds", type=int, default=4, help="of each run of pushes")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    no_refits = {"SHOAL_REFIT_WORKERS": "0"}
    with tempfile.TemporaryDirectory() as folder, Service(folder, env=no_refits) as service:
        cases = [Case(service, features) for features in options.features]
        with chromium() as browser:
            polls = [case.record_poll(browser) for case in cases]
            rows = []
            for case in cases:
                runs = [case.load_times(browser) for _ in range(options.rounds)]
                medians = [statistics.median(run[part] for run in runs) for part in runs[0]]
                rows.append([case.features, *(f"{ms / 1000:.2f} s" for ms in medians)])
        print_table(["Features", "Table of clusters", "Map", "Whole page"], rows)
        print()
        print_table(
            ["Features", "Pushes", "Requests/s alone", "With 20 dashboards", "Cost (range)"],
            (
                row
                for case, poll in zip(cases, polls, strict=True)
                for row in case.costs(poll, options.seconds, options.rounds)
            ),
        )


if __name__ == "__main__":
    main()
