"""Refits as jobs: checking one before it is queued, and running it in a worker."""

import time
from functools import cache
from typing import Any

import numpy as np
from pydantic import Field

from shoal.engine.background import jobs
from shoal.engine.background.adoption import Changes, Exemplars
from shoal.engine.background.jobs import REFIT, Outcome, Work
from shoal.engine.reading.cluster_states import Trait, named_traits
from shoal.engine.reading.history import read_window, scan_window
from shoal.engine.state.refit_request import RefitRequest, parse_request
from shoal.engine.writing.streams import Streams
from shoal.store import critiques
from shoal.store.jobs import Job, Output, pack
from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.refit import Refit, refit
from shoal_algorithms.batch.report import Report
from shoal_algorithms.online.traits import find_traits
from shoal_algorithms.validity.agreement import Verdict

_READING = 0.05  # the share of the progress bar


class Result(Report):
    features: tuple[str, ...]
    from_seq: int
    to_seq: int
    traits: list[list[Trait]] = Field([], description="What sets each of `clusters` apart.")
    changes: Changes | None = Field(description="What adopting it would have done, as it ended.")
    seconds: float = Field(description="From reading the window to the end of this report.")


async def start(streams: Streams, name: str, request: RefitRequest) -> Job:
    stream = await streams.read(name)
    oldest = await read_window(streams.redis, stream, request.window.span(), request.min_rows)
    request.check_rows(len(oldest))
    request.check_features(len(stream.features))
    request.check_metric(stream.settings.metric)
    body = request.model_dump(mode="json", exclude_unset=True)
    return await jobs.submit(streams, name, REFIT, body, request.time_limit)


async def run(work: Work) -> Outcome:
    started = time.monotonic()
    request, stream = parse_request(work.job.request), work.stream
    seen = work.job.samples_seen or stream.stats.samples_seen
    seq, x = await _read_rows(work, request, seen)
    work.progress(_READING)
    model = stream.require_model()
    found = refit(
        x,
        request,
        model,
        await _read_verdicts(work, seq),
        progress=lambda done: work.progress(_READING + done * (1 - 2 * _READING)),
    )
    exemplars = Exemplars.of(x, found.labels, seen)
    lineage = model.lineage(exemplars.x, exemplars.labels) if found.report.k else None
    outputs = _outputs(seq, found)
    outputs["exemplars"] = pack(**exemplars._asdict())
    result = Result(
        **dict(found.report),
        features=stream.features,
        from_seq=seq[0],
        to_seq=seq[-1],
        traits=_traits(found.report, stream.features),
        changes=Changes.of(lineage) if lineage else None,
        seconds=time.monotonic() - started,
    )
    summary = result.model_dump(include={"k", "rows", "noise", "silhouette"})
    summary["adjusted_rand"] = result.live and result.live.adjusted_rand
    return Outcome(result.model_dump_json().encode(), summary, outputs)


def _traits(report: Report, features: tuple[str, ...]) -> list[list[dict[str, Any]]]:
    if not report.clusters:
        return []
    columns = zip(*((each.center, each.spread, each.size) for each in report.clusters), strict=True)
    found = find_traits(*(np.array(column, np.float64) for column in columns))
    return [named_traits(traits, features) for traits in found]


async def _read_rows(work: Work, request: RefitRequest, seen: int) -> tuple[Ints, Floats]:
    """The seq and the readings of the request's window, as it was after `seen` samples."""
    span = request.window.span()
    span = span._replace(to_seq=seen - 1 if span.to_seq is None else min(span.to_seq, seen - 1))
    room = min(seen, work.stream.definition.window_capacity)  # untouched pages cost nothing
    seq, x, n = np.empty(room, np.int64), np.empty((room, len(work.stream.features))), 0
    async for samples in scan_window(work.redis, work.stream, span):
        samples = samples[~np.isnan(samples.rows["values"]).all(axis=1)]
        seq[n : n + len(samples)], x[n : n + len(samples)] = samples.seq, samples.rows["values"]
        n += len(samples)
    return seq[:n], x[:n]


async def _read_verdicts(work: Work, seq: Ints) -> list[Verdict]:
    """The latest verdict on each critiqued sample of the window."""
    model, verdicts = work.stream.require_model(), []
    heir, names = cache(model.resolve), {each.id: each.label for each in model.clusters()}
    async for page in critiques.scan(work.redis, work.stream.name):
        for judged in page:
            row = len(seq) if judged.seq is None else int(np.searchsorted(seq, judged.seq))
            if row == len(seq) or seq[row] != judged.seq or not judged.verdicts:
                continue
            if (latest := judged.verdicts[-1]).scope == "span":
                continue
            cluster = None if judged.cluster is None else heir(judged.cluster)
            cluster = -1 if cluster is None else cluster
            right = latest.verdict == "right"
            approved = (judged.label or names.get(cluster)) if right else None
            verdicts.append(Verdict(row, cluster, right, latest.label or approved))
    return verdicts


def _outputs(seq: Ints, found: Refit) -> dict[Output, bytes]:
    labels, steps = found.labels.astype(np.int32), np.diff(seq, prepend=0)
    outputs: dict[Output, bytes] = {
        "labels": pack(True, steps=steps, cluster=labels, uncertain=found.uncertain)
    }
    if found.memberships is not None:
        outputs["memberships"] = pack(memberships=found.memberships.astype(np.float32, order="C"))
    if found.linkage is not None:
        leaves = None if found.leaves is None else found.leaves.astype(np.int32)
        outputs["linkage"] = pack(linkage=found.linkage, leaves=leaves)
    return outputs
