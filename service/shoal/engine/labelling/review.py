"""The review queue: a bounded draw from the window, of which the model picks the most useful."""

import asyncio
import time
from collections.abc import Collection
from typing import Any

import numpy as np

from shoal.engine.reading.history import Span, pick_samples, read_window
from shoal.engine.reading.present import present_answers
from shoal.engine.state.stream import Stream
from shoal.errors import Overloaded
from shoal.store import critiques, reviews
from shoal.store.connection import Redis
from shoal.store.reviews import Lease
from shoal.store.rows import Samples

_RECENT = 1024
_PLACES, _PER_PLACE = 32, 16  # runs of samples from the rest of the window
_CLUSTERS = 64  # whose latest sample is drawn too, so that a rare one is not missed
_ATTEMPTS = 20  # each is lost only to another labeller who has then been served


async def queue(
    redis: Redis, stream: Stream, limit: int, labeller: str | None, skipped: Collection[int]
) -> list[dict[str, Any]]:
    """The samples to ask `labeller` about, which no other labeller then gets for a while."""
    if stream.model is None:
        return []
    for _ in range(_ATTEMPTS):
        leases = await reviews.read_all(redis, stream.name)
        withheld = {seq for seq, lease in leases.items() if lease.excludes(labeller)}
        samples = await _draw(redis, stream, withheld.union(skipped))
        chosen = await asyncio.to_thread(_choose, stream, samples, limit) if len(samples) else []
        new = {each["seq"]: Lease(time.time(), labeller, each["cluster"]) for each in chosen}
        if not new or await reviews.grant(redis, stream.name, leases, new):
            return chosen
    raise Overloaded("too many labellers are asking at once", "Ask again.")


def _choose(stream: Stream, samples: Samples, limit: int) -> list[dict[str, Any]]:
    model = stream.copy().require_model()
    now = present_answers(model, samples)
    rows = np.flatnonzero(now.cluster >= 0)
    living, labels = samples[rows], [now.label[row] for row in rows]
    x, seqs, novel, clusters = living.values, living.seq, living.rows["novel"], now.cluster[rows]
    return [
        {"seq": int(seqs[at]), "time": float(living.rows["time"][at]), "values": x[at]}
        | {"cluster": int(clusters[at]), "label": labels[at], "tags": living.tags[at]}
        | {"novel": bool(novel[at]), "reason": reason, "doubt": doubt}
        for at, reason, doubt in model.review(x, limit, seqs, novel, clusters)
    ]


async def _draw(redis: Redis, stream: Stream, withheld: set[int]) -> Samples:
    """Samples that are neither judged nor withheld."""
    recent = await read_window(redis, stream, Span(last=_RECENT))
    first, last = stream.window_start, stream.stats.samples_seen - _RECENT
    wanted: list[int] = []
    if first < last:
        # Another draw after every critique or skip, so that in time all of the window is offered.
        judged = await critiques.count(redis, stream.name)
        chance = np.random.default_rng([last, judged, len(withheld)])
        starts = first + (np.arange(_PLACES) + chance.random(_PLACES)) * (last - first) / _PLACES
        wanted += (starts.astype(np.int64)[:, None] + np.arange(_PER_PLACE)).ravel().tolist()
        clusters = sorted(
            stream.require_model().clusters(), key=lambda each: each.approval is not None
        )
        wanted += [each.last_seq for each in clusters if each.last_seq < last][:_CLUSTERS]
    older = await pick_samples(redis, stream, [seq for seq in wanted if seq < last])
    samples = Samples.join([older, recent], len(stream.features))
    samples = samples[(samples.rows["cluster"] >= 0) & ~np.isin(samples.seq, list(withheld))]
    if not len(samples):
        return samples
    return samples[~np.array(await critiques.are_judged(redis, stream.name, samples.seq.tolist()))]
