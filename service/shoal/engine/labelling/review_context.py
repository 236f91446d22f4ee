"""What helps a labeller to judge: their own latest verdicts, and each cluster's typical samples."""

import asyncio
from collections.abc import Collection
from itertools import compress
from typing import Any

import numpy as np

from shoal.engine.reading.history import pick_samples
from shoal.engine.reading.present import present_answers
from shoal.engine.state.stream import Stream
from shoal.store import critiques, reviews
from shoal.store.connection import Redis
from shoal.store.critiques import Judged, Verdict
from shoal.store.rows import Samples
from shoal_algorithms.model import Model

_HISTORY = 50
_SEARCHED = 200  # judged samples, among which a history is looked for
_DRAWN = 1024
_TYPICAL = 4  # samples of each cluster


async def history(
    redis: Redis, stream: Stream, labellers: Collection[str | None]
) -> list[dict[str, Any]]:
    said = await _latest_verdicts(redis, stream.name, labellers)
    if not said:
        return []
    seqs = [record.seq or 0 for record, _ in said]
    stored = await pick_samples(redis, stream, seqs)
    tags = dict(zip(stored.seq.tolist(), stored.tags, strict=True))
    values = [stream.definition.in_features(record.values, record.layout) for record, _ in said]
    judged = [-1 if record.cluster is None else record.cluster for record, _ in said]
    model = stream.copy().require_model()
    now = await asyncio.to_thread(model.revisit, np.array(values, np.float64), seqs, judged)
    return [
        {"seq": record.seq, "time": record.time, "values": readings, "tags": tags.get(record.seq)}
        | {"cluster": model.registry.last_id(was) if was >= 0 else None, "labeller": own.labeller}
        | {"verdict": own.verdict, "label": own.label}
        | {"current_cluster": cluster if cluster >= 0 else None, "current_label": label}
        for (record, own), readings, was, cluster, label in zip(
            said, values, judged, now.cluster.tolist(), now.label, strict=True
        )
    ]


async def _latest_verdicts(
    redis: Redis, name: str, labellers: Collection[str | None]
) -> list[tuple[Judged, Verdict]]:
    """Critiques are stored by seq, so the queue's leases say which are recent."""
    leases = await reviews.read_all(redis, name)
    if not leases:
        return []
    seqs = sorted(leases, key=lambda seq: (leases[seq].labeller not in labellers, -leases[seq].at))
    seqs = list(compress(seqs, await critiques.are_judged(redis, name, seqs)))[:_SEARCHED]
    records = await critiques.read(redis, name, list(map(critiques.field_of, seqs)))
    said = [
        (record, own[-1])
        for record in records.values()
        if (own := [each for each in record.verdicts if each.labeller in labellers])
    ]
    return sorted(said, key=lambda pair: -pair[1].at)[:_HISTORY]


async def typical(redis: Redis, stream: Stream) -> list[dict[str, Any]]:
    if stream.model is None:
        return []
    spread = np.linspace(stream.window_start, stream.stats.samples_seen - 1, _DRAWN)
    latest = [cluster.last_seq for cluster in stream.model.clusters()][:_DRAWN]
    samples = await pick_samples(redis, stream, [*spread.round().astype(int).tolist(), *latest])
    return await asyncio.to_thread(_most_central, stream.copy().require_model(), samples)


def _most_central(model: Model, samples: Samples) -> list[dict[str, Any]]:
    clusters, found = present_answers(model, samples).cluster, []
    for cluster in np.unique(clusters[clusters >= 0]).tolist():
        rows = np.flatnonzero(clusters == cluster)
        x = np.ma.masked_invalid(samples.values[rows] / model.scale)
        distances = np.square(x - x.mean(axis=0)).mean(axis=1)
        found += [
            {"cluster": cluster, "seq": int(samples.seq[row]), "tags": samples.tags[row]}
            for row in rows[distances.argsort()[:_TYPICAL]]
        ]
    return found
