"""The review queue: a bounded draw from the window, of which the model picks the most useful."""

import asyncio
from typing import Any

import numpy as np

from shoal.engine.history import Span, pick_samples, read_window
from shoal.engine.stream import Stream
from shoal.store import critiques
from shoal.store.connection import Redis
from shoal.store.window import Samples

_RECENT = 1024
_PLACES, _PER_PLACE = 32, 16  # runs of samples from the rest of the window
_CLUSTERS = 64  # whose latest sample is drawn too, so that a rare one is not missed


async def queue(redis: Redis, stream: Stream, limit: int) -> list[dict[str, Any]]:
    if stream.model is None:
        return []
    samples = await _unjudged_draw(redis, stream)
    if not len(samples):
        return []

    def choose() -> list[dict[str, Any]]:
        model, x = stream.copy().require_model(), samples.values
        questions = model.review(x, limit, samples.seq, samples.rows["novel"])
        chosen = samples[np.array([question.row for question in questions], np.int64)]
        names: dict[int | None, str] = dict(model.registry.names.items())
        return [
            {"seq": seq, "time": float(row["time"]), "values": x[question.row]}
            | {"cluster": int(row["cluster"]), "label": names.get(model.resolve(row["cluster"]))}
            | {"novel": bool(row["novel"]), "reason": question.reason, "doubt": question.doubt}
            for seq, row, question in zip(chosen.seq.tolist(), chosen.rows, questions, strict=True)
        ]

    return await asyncio.to_thread(choose)


async def _unjudged_draw(redis: Redis, stream: Stream) -> Samples:
    recent = await read_window(redis, stream, Span(last=_RECENT))
    first, last = stream.window_start, stream.stats.samples_seen - _RECENT
    wanted: list[int] = []
    if first < last:
        # Another draw after every critique, so that in time all of the window is offered.
        chance = np.random.default_rng([last, await critiques.count(redis, stream.name)])
        starts = first + (np.arange(_PLACES) + chance.random(_PLACES)) * (last - first) / _PLACES
        wanted += (starts.astype(np.int64)[:, None] + np.arange(_PER_PLACE)).ravel().tolist()
        clusters = sorted(
            stream.require_model().clusters(), key=lambda each: each.approval is not None
        )
        wanted += [each.last_seq for each in clusters if each.last_seq < last][:_CLUSTERS]
    older = await pick_samples(redis, stream, [seq for seq in wanted if seq < last])
    samples = Samples.join([older, recent], len(stream.features))
    samples = samples[samples.rows["cluster"] >= 0]
    if not len(samples):
        return samples
    return samples[~np.array(await critiques.are_judged(redis, stream.name, samples.seq.tolist()))]
