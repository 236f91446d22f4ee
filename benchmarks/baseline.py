"""The speed baseline: River's k-means behind FastAPI, pickled to Redis on each request.

It is what a team would build without Shoal. It has one model and is safe with one worker only.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from fastapi import FastAPI
from pydantic import BaseModel
from redis.asyncio import Redis
from river.cluster import KMeans

from shoal.store import managed
from tests.redis_servers import free_port


class Batch(BaseModel):
    samples: list[list[float]]


def create_app() -> FastAPI:
    app, store = FastAPI(), Redis.from_url(os.environ["REDIS_URL"])
    model = None

    @app.post("/samples")
    async def push(batch: Batch) -> list[int]:
        clusters = [model.learn_predict_one(dict(enumerate(row))) for row in batch.samples]
        await store.set("model", pickle.dumps(model))
        return clusters

    @app.put("/model")
    async def start_anew() -> None:
        nonlocal model
        model = KMeans(n_clusters=32, seed=0)

    return app


class Baseline:
    def __init__(self, url: str) -> None:
        self._http = httpx.Client(base_url=url, transport=httpx.HTTPTransport(retries=8))

    def fresh(self) -> str:
        """The URL to push to, with a model that has seen nothing."""
        self._http.put("/model", timeout=60).raise_for_status()
        return str(self._http.base_url.join("/samples"))


@contextmanager
def running() -> Iterator[Baseline]:
    """On a Redis that is set up as Shoal's is."""
    port = free_port()
    with tempfile.TemporaryDirectory() as folder:
        store = managed.start(Path(folder))
        server = subprocess.Popen(
            [sys.executable, "-m", "uvicorn", "--factory", "benchmarks.baseline:create_app",
             "--port", str(port), "--no-access-log", "--log-level", "critical"],
            env=os.environ | {"REDIS_URL": managed.socket_url(Path(folder))},
        )  # fmt: skip
        try:
            yield Baseline(f"http://127.0.0.1:{port}")
        finally:
            for process in server, store:
                process.kill()
                process.wait()
