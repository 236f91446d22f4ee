"""Every stream at a glance, without loading any model."""

import time

from pydantic import BaseModel, Field

from shoal.engine.stats import decode_stats
from shoal.engine.stream import decode_definition
from shoal.store import catalogue
from shoal.store.connection import Redis


class Gauges(BaseModel):
    samples_seen: int
    last_arrival: float | None = Field(description="Seconds since the epoch.")
    novel_rate: float = Field(description="The share of novel samples in about the last 200.")
    drift: float = Field(
        description="How far the clusters in use have lately moved, in their own spreads."
    )


class StreamSummary(Gauges):
    name: str
    algorithm: str
    clusters: int = Field(description="How many there are.")
    rate: float = Field(description="Samples a second, over about the last ten seconds.")


class StreamList(BaseModel):
    streams: list[StreamSummary]
    next: str | None = Field(description="Pass it as `after` for the next page.")


async def list_streams(redis: Redis, prefix: str, after: str | None, limit: int) -> StreamList:
    heads, following = await catalogue.page(redis, prefix, after, limit)
    now, summaries = time.time(), []
    for name, head in heads.items():
        stats = decode_stats(head.stats)
        summaries.append(
            StreamSummary(
                name=name,
                algorithm=decode_definition(head.definition).settings.algorithm,
                clusters=stats.clusters,
                rate=stats.rate_at(now),
                **{gauge: getattr(stats, gauge) for gauge in Gauges.model_fields},
            )
        )
    return StreamList(streams=summaries, next=following)


async def all_streams(redis: Redis) -> list[StreamSummary]:
    pages = [await list_streams(redis, "", None, 250)]  # small, so that pushes get in between
    while pages[-1].next:
        pages.append(await list_streams(redis, "", pages[-1].next, 250))
    return [summary for page in pages for summary in page.streams]
