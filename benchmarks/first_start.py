"""Seconds until `shoal serve` is ready: with nothing compiled, and again from the cache.

python -m benchmarks.first_start [--no-cache]
"""

import argparse
import os
import tempfile
import time

from benchmarks.report import print_table
from tests.servers import Service


def start(folder: str, cache: str) -> list[str]:
    env = {"NUMBA_CACHE_DIR": cache, "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    began = time.perf_counter()
    with Service(folder, env=env) as service, service.client() as client:
        ready = time.perf_counter()
        busiest = max(sum(child.cpu_times()[:2]) for child in service.children())
        client.post("/v1/streams/first/samples", json=[[1, 2], [3, 4]]).raise_for_status()
        return [f"{ready - began:.1f}", f"{busiest:.1f}", f"{time.perf_counter() - ready:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-cache", action="store_true", help="with no writable cache folder")
    unwritable = parser.parse_args().no_cache
    with tempfile.TemporaryDirectory() as folder:
        cache = f"{os.devnull if unwritable else folder}/cache"
        starts = ["Without a cache"] if unwritable else ["First", "Second"]
        header = ["Start", "Ready, s", "CPU of the busiest process, s", "First push, s"]
        print_table(header, ([name, *start(folder, cache)] for name in starts))


if __name__ == "__main__":
    main()
