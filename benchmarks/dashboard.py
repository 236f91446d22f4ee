"""What open dashboards cost a busy stream, and how soon the page can be used.

python -m benchmarks.dashboard
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from typing import NamedTuple

from playwright.sync_api import Browser

from benchmarks.load import as_json, as_npy, post
from benchmarks.pushes import blobs
from benchmarks.report import print_table
from tests.browsers import launched
from tests.servers import Service

CLUSTERS = 200
DASHBOARDS = 20
POLL_SECONDS = 2
PARTS = {"table": "Table of clusters", "signals": "Signals", "map": "Map", "usage": "Whole page"}

# Notes when each part is first painted, in milliseconds since the navigation began.
STOPWATCH = """
const parts = {
  table: ".clusters tbody tr", signals: ".signal path", map: ".map .point", usage: ".usage .point",
};
window.appeared = new Promise((resolve) => {
  const times = {};
  new MutationObserver(() => {
    for (const [part, selector] of Object.entries(parts)) {
      if (part in times || !document.querySelector(selector)) continue;
      times[part] = null;
      requestAnimationFrame(() => setTimeout(() => {
        times[part] = performance.now();
        if (part === "usage") resolve(times);
      }));
    }
  }).observe(document, { childList: true, subtree: true });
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
            time.sleep(1)  # for the browser to finish closing one window and opening this one
            page.goto(self.page_url)
            return page.evaluate("window.appeared")

    def record_poll(self, browser: Browser) -> list[Call]:
        """The requests with which the real page follows a change to the stream."""
        calls = {}
        with browser.new_page() as page:
            page.goto(self.page_url)
            page.wait_for_selector(".usage .point", state="attached")
            page.on("request", lambda sent: calls.update({sent.url: sent}))
            with page.expect_response("**/map"), page.expect_response("**/readings?*"):
                self.push(as_npy(self.batches[:1]).each[0])
            return [Call(sent.method, url, sent.post_data) for url, sent in calls.items()]

    def rate(self, poll: list[Call], links: list[HTTPConnection]) -> float:
        """Samples a second over one polling period, in which each link replays the poll.

        Twenty browsers on this machine would take the server's cores for their drawing.
        """
        seen, began = self.samples_seen(), time.monotonic()
        for number, link in enumerate(links, start=1):
            for method, url, body in poll:
                link.request(method, url.removeprefix(self.service.url), body)
                response = link.getresponse()
                assert response.read() and response.status == 200
            time.sleep(max(0, began + POLL_SECONDS * number / len(links) - time.monotonic()))
        return (self.samples_seen() - seen) / (time.monotonic() - began)

    def samples_seen(self) -> int:
        query = {"prefix": self.path.rpartition("/")[2], "limit": 1}
        return self.http.get("/v1/streams", params=query).json()["streams"][0]["samples_seen"]

    def costs(self, poll: list[Call], pairs: int) -> Iterator[list[object]]:
        """Periods with and without dashboards take turns under one load, as the rate wanders."""
        links = [HTTPConnection("127.0.0.1", self.service.port) for _ in range(DASHBOARDS)]
        singles = as_json(self.batches[:10].reshape(-1, 1, self.features))
        for name, bodies, connections in [
            ("One sample, 64 connections", singles, 64),
            ("1,000 as JSON, 2 connections", as_json(self.batches[:20]), 2),
        ]:
            url, seconds = f"{self.service.url}{self.path}/samples", 2 * POLL_SECONDS * pairs + 3
            with ThreadPoolExecutor() as pool:
                load = pool.submit(post, url, bodies, connections, seconds)
                time.sleep(1)
                rates = [(self.rate([], links), self.rate(poll, links)) for _ in range(pairs)]
                assert not load.done(), "the load ended early"
                load.result()
            alone, watched = map(statistics.mean, zip(*rates, strict=True))
            error = statistics.stdev(a - b for a, b in rates) / pairs**0.5 / alone
            cost = f"{1 - watched / alone:.1%} ± {error:.1%}"
            yield [self.features, name, f"{alone:,.0f}", f"{watched:,.0f}", cost]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, nargs="+", default=[16, 128])
    parser.add_argument("--pairs", type=int, default=3, help="of periods, alone and watched")
    options = parser.parse_args()
    no_refits = {"SHOAL_REFIT_WORKERS": "0"}
    with tempfile.TemporaryDirectory() as folder, Service(folder, env=no_refits) as service:
        cases = [Case(service, features) for features in options.features]
        with launched() as browser:
            polls = [case.record_poll(browser) for case in cases]
            rows = []
            for case in cases:
                runs = [case.load_times(browser) for _ in range(3)]
                medians = [statistics.median(run[part] for run in runs) for part in PARTS]
                rows.append([case.features, *(f"{ms / 1000:.2f} s" for ms in medians)])
        print_table(["Features", *PARTS.values()], rows)
        print()
        print_table(
            ["Features", "Pushes", "Samples/s alone", "With 20 dashboards", "Cost"],
            (
                row
                for case, poll in zip(cases, polls, strict=True)
                for row in case.costs(poll, options.pairs)
            ),
        )


if __name__ == "__main__":
    main()
