"""Prometheus metrics, summed over this server's workers, with a bounded set of labels."""

import heapq
import time
from functools import cache
from operator import attrgetter

from fastapi import Request, Response
from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.multiprocess import MultiProcessCollector

from shoal.api.access import Role, needs
from shoal.api.dependencies import StreamsDep
from shoal.api.routing import api_router
from shoal.engine.overview import StreamSummary, all_streams
from shoal.store.connection import RedisError

_STREAMS_SHOWN = 100
_STREAMS_PER_SECOND_KEPT = 500  # the more streams, the longer their gauges are reused
_GAUGES = {
    "novel_rate": "Share of novel samples in about the last 200.",
    "drift": "How far the clusters in use have lately moved, in their own spreads.",
    "clusters": "Living clusters.",
    "samples_seen": "Samples since the stream was made.",
}

_REQUESTS = Counter("shoal_requests", "Requests answered.", ["route", "status"])
_SECONDS = Histogram(
    "shoal_request_seconds",
    "Time to answer a request.",
    ["route"],
    buckets=(0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)
SAMPLES = Counter("shoal_samples", "Samples in pushes that were acknowledged.")

router = api_router("operations")


def count_request(route: str, status: int, seconds: float) -> None:
    requests, duration = _series(route, status)
    requests.inc()
    duration.observe(seconds)


@cache
def _series(route: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(route, status), _SECONDS.labels(route)


class StreamGauges:
    """Gauges of the streams that are most novel or drift most: those worth an alert."""

    def __init__(self, summaries: list[StreamSummary] | None) -> None:
        self.expires = time.monotonic() + len(summaries or ()) / _STREAMS_PER_SECOND_KEPT
        answers = GaugeMetricFamily("shoal_redis_up", "Redis answers.", summaries is not None)
        self._families: list[Metric] = [answers]
        if summaries is None:
            return
        self._families.append(GaugeMetricFamily("shoal_streams", "Streams.", len(summaries)))
        shown = {
            summary.name: summary
            for gauge in ("novel_rate", "drift")
            for summary in heapq.nlargest(_STREAMS_SHOWN, summaries, attrgetter(gauge))
        }
        for gauge, meaning in _GAUGES.items():
            family = GaugeMetricFamily(f"shoal_stream_{gauge}", meaning, labels=["stream"])
            for name, summary in shown.items():
                family.add_metric([name], getattr(summary, gauge))
            self._families.append(family)

    def collect(self) -> list[Metric]:
        return self._families


@router.get(
    "/metrics",
    dependencies=[needs(Role.READ, without_redis=True)],
    response_class=Response,
    responses={200: {"content": {"text/plain": {"schema": {"type": "string"}}}}},
)
async def read_metrics(request: Request, streams: StreamsDep) -> Response:
    """Metrics in Prometheus's text format."""
    gauges = getattr(request.app.state, "gauges", None)
    if gauges is None or time.monotonic() > gauges.expires:
        try:
            gauges = StreamGauges(await all_streams(streams.redis))
        except RedisError:
            gauges = StreamGauges(None)
        request.app.state.gauges = gauges
    registry = CollectorRegistry()
    MultiProcessCollector(registry)
    registry.register(gauges)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
