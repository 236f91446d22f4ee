"""Prometheus metrics, summed over this server's workers, with a bounded set of labels."""

import asyncio
import heapq
import os
import time
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import get_args

from fastapi import Request, Response
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.multiprocess import MultiProcessCollector

from shoal.api.access import Role, needs
from shoal.api.dependencies import StreamsDep
from shoal.api.routing import api_router
from shoal.engine.reading.overview import Head, scan_heads
from shoal.settings import ServerSettings
from shoal.store import capacity, notices
from shoal.store.connection import Redis, RedisError
from shoal_algorithms.monitor.alarms import Kind

_STREAMS_SHOWN = 100  # by each of the measures below
_MEASURES: tuple[Callable[[Head], float], ...] = (
    lambda head: head.stats.score or 0,
    lambda head: head.stats.novel_rate,
    lambda head: head.stats.drift,
)
_ALARMS_SHOWN = 1000
_FILE_BYTES = 128 * 1024  # a histogram takes about 1.7 KB for each route
_STREAMS_PER_SECOND_KEPT = 500  # the more streams, the longer their gauges are reused
_GAUGES = {
    "score": "Of the latest sample against the baseline; over 1 is abnormal.",
    "since": "When the present regime began, in seconds since the epoch.",
    "last_arrival": "When the latest sample arrived, in seconds since the epoch.",
    "novel_rate": "Share of novel samples in about the last 200.",
    "drift": "How far the clusters in use have lately moved, in their own spreads.",
    "clusters": "Living clusters.",
    "samples_seen": "Samples since the stream was made.",
}
_SUFFIXES = {"since": "_timestamp_seconds", "last_arrival": "_timestamp_seconds"}
_CAPACITY = {
    "memory_used": "Memory that Redis uses.",
    "memory_limit": "Memory that Redis may use.",
    "disk_free": "Free room on the disk of the data folder.",
    "disk_total": "The size of that disk.",
}

_REQUESTS = Counter("shoal_requests", "Requests answered.", ["route", "status"])
_SECONDS = Histogram(
    "shoal_request_seconds",
    "Time to answer a request.",
    ["route"],
    buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
_SAMPLES = Counter("shoal_samples", "Samples in pushes that were acknowledged.")

router = api_router("operations")


def allocate_files() -> None:
    """Take the disk that this worker's counts will need.

    They are kept in mapped files, which Prometheus's client leaves sparse. On a full disk, the
    first write to a new page of one would kill the worker with SIGBUS.
    """
    for kind in "counter", "histogram":
        path = Path(os.environ["PROMETHEUS_MULTIPROC_DIR"], f"{kind}_{os.getpid()}.db")
        path.touch()
        with path.open("r+b") as file:
            content = file.read()
            file.seek(0)
            file.write(content.ljust(_FILE_BYTES, b"\0"))


class _Tally:
    """Writes its counts once in a turn of the loop, since each write takes a system call."""

    def __init__(self) -> None:
        self._seconds: dict[tuple[str, int], list[float]] = defaultdict(list)
        self.samples = 0
        """Of pushes that were acknowledged. They are written with their request."""

    def count(self, route: str, status: int, seconds: float) -> None:
        if not self._seconds:
            asyncio.get_running_loop().call_soon(self._write)
        self._seconds[route, status].append(seconds)

    def _write(self) -> None:
        counted, self._seconds = self._seconds, defaultdict(list)
        samples, self.samples = self.samples, 0
        _SAMPLES.inc(samples)
        for (route, status), durations in counted.items():
            requests, histogram = _series(route, status)
            requests.inc(len(durations))
            for seconds in durations:
                histogram.observe(seconds)


tally = _Tally()


@cache
def _series(route: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(route, status), _SECONDS.labels(route)


class Gauges:
    """Of Redis, and of the streams that are most worth an alert."""

    def __init__(self) -> None:
        self.expires = 0.0
        self._families: list[Metric] = []

    async def refresh(self, redis: Redis, settings: ServerSettings) -> None:
        try:
            heads = [head async for page in scan_heads(redis) for head in page]
            room = await capacity.read(redis, settings)
            unsent = await _unsent_notices(redis)
        except RedisError:
            self._families = [GaugeMetricFamily("shoal_redis_up", "Redis answers.", 0)]
            return
        self.expires = time.monotonic() + len(heads) / _STREAMS_PER_SECOND_KEPT
        self._families = [
            GaugeMetricFamily("shoal_redis_up", "Redis answers.", 1),
            *(
                GaugeMetricFamily(f"shoal_redis_{name}_bytes", meaning, value)
                for name, meaning in _CAPACITY.items()
                if (value := getattr(room, name)) is not None
            ),
            unsent,
            *_stream_gauges(heads),
        ]

    def collect(self) -> list[Metric]:
        return self._families


async def _unsent_notices(redis: Redis) -> Metric:
    unsent = GaugeMetricFamily("shoal_notices_unsent", "Notices that wait.", labels=["receiver"])
    for name in await notices.receivers(redis):
        unsent.add_metric([name], await notices.Queues(redis, name).count())
    return unsent


def _stream_gauges(heads: list[Head]) -> list[Metric]:
    alarmed = [head for head in heads if head.stats.alarm]
    shown = {head.name: head.stats for head in alarmed[:_ALARMS_SHOWN]}
    for measure in _MEASURES:
        highest = heapq.nlargest(_STREAMS_SHOWN, heads, measure)
        shown |= {head.name: head.stats for head in highest}
    alarm = GaugeMetricFamily("shoal_stream_alarm", "An alarm is on.", labels=["stream", "kind"])
    regime = GaugeMetricFamily(
        "shoal_stream_regime", "1, with the present regime.", labels=["stream", "cluster", "label"]
    )
    for name, stats in shown.items():
        if stats.alarm or stats.score is not None:
            for kind in get_args(Kind):
                alarm.add_metric([name, kind], stats.alarm_kind == kind)
        if stats.cluster is not None:
            regime.add_metric([name, str(stats.cluster), stats.label or ""], 1)
    families: list[Metric] = [
        GaugeMetricFamily("shoal_streams", "Streams.", len(heads)),
        GaugeMetricFamily("shoal_streams_in_alarm", "Streams with an alarm on.", len(alarmed)),
        alarm,
        regime,
    ]
    for gauge, meaning in _GAUGES.items():
        metric = f"shoal_stream_{gauge}{_SUFFIXES.get(gauge, '')}"
        families.append(family := GaugeMetricFamily(metric, meaning, labels=["stream"]))
        for name, stats in shown.items():
            if (value := getattr(stats, gauge)) is not None:
                family.add_metric([name], value)
    return families


@router.get(
    "/metrics",
    dependencies=[needs(Role.READ, without_redis=True)],
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
async def read_metrics(request: Request, streams: StreamsDep) -> Response:
    """Metrics in Prometheus's text format."""
    state = request.app.state
    state.gauges = gauges = getattr(state, "gauges", None) or Gauges()
    if time.monotonic() > gauges.expires:
        await gauges.refresh(streams.redis, state.settings)
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    registry.register(gauges)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
