"""What a map shows: a bounded sample of the window, and the model's prototypes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from shoal.engine.offload import offload
from shoal.engine.reading.history import pick_samples, scan_window
from shoal.engine.reading.present import as_told
from shoal.engine.reading.timeline import read_story
from shoal.engine.span import Span
from shoal.engine.state.stream import Stream
from shoal.errors import Conflict
from shoal.store.connection import Redis
from shoal.store.rows import Samples
from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.history.logs import Records
from shoal_algorithms.model import Model
from shoal_algorithms.projections import Projection

MAX_PROTOTYPES = 400
MAX_VALUES = 256 * 1024

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_NOVEL_SHARE = 0.1


@dataclass(frozen=True)
class Scene:
    rows: Floats
    """The samples' readings, then the prototypes' centres."""
    weights: Floats
    """Half for the samples, half for the prototypes: regimes that are idle shape the map too."""
    scale: Floats
    samples: dict[str, Any]
    prototypes: dict[str, Any]
    version: str
    spanned: int

    def describe(self, method: str, found: Projection) -> dict[str, Any]:
        n = len(self.samples["seq"])
        x, y = np.ascontiguousarray(found.points.T, np.float32)
        return {
            "method": method,
            "version": self.version,
            "spanned": self.spanned,
            "samples": self.samples | {"x": x[:n], "y": y[:n]},
            "prototypes": self.prototypes | {"x": x[n:], "y": y[n:]},
            "axes": found.axes and found.axes._asdict(),
            "turning": found.turning,
            "explained": found.explained,
            "stress": found.stress,
            "unit_distances": found.unit_distances,
        }


async def gather(redis: Redis, stream: Stream, span: Span, limit: int) -> Scene:
    n_features = len(stream.features)
    stream.require_model()
    limit = min(limit, MAX_VALUES // n_features)
    kept, spanned = Samples.join([], n_features), 0
    async for page in scan_window(redis, stream, span):
        kept = _thinned(Samples.join([kept, page], n_features), limit)
        spanned += len(page)
    if not len(kept):
        raise Conflict("there are no stored samples to project", "Push some, or widen the window.")
    own, story = stream.copy(), await read_story(redis, stream, int(kept.seq[0]))
    return await offload(kept.rows.nbytes, lambda: _compose(own, story, kept, spanned))


def _thinned(samples: Samples, limit: int) -> Samples:
    """Evenly spread, with room for novel samples. One that is kept now is mostly kept next time."""
    if len(samples) <= limit:
        return samples
    rank = samples.seq.astype(np.uint64) * _GOLDEN  # wraps, and follows no period of the data
    novel = np.flatnonzero(samples.rows["novel"])
    rank[novel[np.argsort(rank[novel])[: int(limit * _NOVEL_SHARE)]]] = 0
    return samples[np.sort(np.argpartition(rank, limit)[:limit])]


def _compose(stream: Stream, story: Records, samples: Samples, spanned: int) -> Scene:
    model, values = stream.require_model(), samples.values
    centers, owners, weights = _heaviest_prototypes(model)
    return Scene(
        rows=np.vstack([values, centers]),
        weights=np.concatenate([np.full(len(values), 1 / len(values)), weights / weights.sum()]),
        scale=model.scale,
        samples={
            "seq": samples.seq,
            "time": samples.times,
            "cluster": as_told(model, story, samples)[0],
            "answered": list(map(model.registry.last_id, samples.rows["cluster"].tolist())),
            "novel": np.array(samples.rows["novel"]),
        },
        prototypes={"cluster": owners, "weight": weights.astype(np.float32)},
        version=stream.token.decode(),
        spanned=spanned,
    )


def _heaviest_prototypes(model: Model) -> tuple[Floats, Ints, Floats]:
    """Each cluster's heaviest comes before any cluster's second."""
    centers, owners, weights = model.prototypes()
    order = np.argsort(-weights, kind="stable")
    leads = np.zeros(len(order), bool)
    leads[np.unique(owners[order], return_index=True)[1]] = True
    chosen = np.concatenate([order[leads], order[~leads]])[:MAX_PROTOTYPES]
    return centers[chosen], owners[chosen], np.maximum(weights[chosen], 1e-9)


async def under_todays_model(redis: Redis, stream: Stream, plane: dict[str, Any]) -> dict[str, Any]:
    """A plane that was drawn earlier, with each point where it was and in today's cluster."""
    model = stream.copy().require_model()
    samples, prototypes = (
        {name: np.array(column) for name, column in plane[points].items()}
        for points in ("samples", "prototypes")
    )
    stored = await pick_samples(redis, stream, plane["samples"]["seq"])
    story = await read_story(redis, stream, int(stored.seq.min(initial=2**62)))
    clusters = model.registry.resolve_all(samples["cluster"])  # for those that have left the window
    clusters[np.searchsorted(samples["seq"], stored.seq)] = await offload(
        stored.rows.nbytes, lambda: as_told(model, story, stored)[0]
    )
    owners = _followed(prototypes, samples, clusters, model)
    answered = list(map(model.registry.last_id, plane["samples"]["answered"]))
    return plane | {
        "samples": plane["samples"] | {"cluster": clusters, "answered": answered},
        "prototypes": {
            name: column[owners >= 0].tolist()
            for name, column in (prototypes | {"cluster": owners}).items()
        },
    }


def _followed(
    prototypes: dict[str, Any], samples: dict[str, Any], clusters: Ints, model: Model
) -> Ints:
    """Each drawn prototype goes to the new cluster of the nearest sample that it had, if any."""
    drawn, points = (
        np.array([each["x"], each["y"]], np.float64).T for each in (prototypes, samples)
    )
    distances = np.linalg.norm(drawn[:, None] - points, axis=2)
    own = prototypes["cluster"][:, None] == samples["cluster"]
    nearest = np.where(own, distances, np.inf).argmin(axis=1)
    heirs = model.registry.resolve_all(prototypes["cluster"].astype(np.int64))
    return np.where(own.any(axis=1), clusters[nearest], heirs)
