import math
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.method import Data, Fit, Method, Reduction, distinct_rows
from shoal_algorithms.batch.space import MINKOWSKI
from shoal_algorithms.settings import Metric, Positive
from shoal_algorithms.validity.partition import NOISE, sample_rows

ROW_LIMIT = 100_000
_NEIGHBOURS = 40_000_000  # scikit-learn holds every neighbourhood at once
_PROBES = 1000
_LEAST_EPS = 1e-150  # for rows so close that their squared distances vanish


class Dbscan(Method):
    """Dense regions of any shape, and noise between them (Ester et al., 1996)."""

    method: Literal["dbscan"] = "dbscan"
    metrics: ClassVar[frozenset[Metric]] = MINKOWSKI
    finds_k: ClassVar[bool] = True

    eps: Positive | None = Field(
        None,
        title="Radius",
        description="A neighbourhood's radius, after scaling; suggested if left out.",
    )
    min_samples: int | None = Field(
        None,
        ge=1,
        le=1000,
        title="Neighbours needed",
        description="Samples within `eps` that make a core, itself included. By default 5 with "
        "a given `eps`, and otherwise more for larger and wider windows.",
    )

    @property
    def chooses_k(self) -> bool:
        return self.eps is None

    def fit(self, data: Data) -> Fit:
        n, d = data.x.shape
        # Uniform points stay connected only if each has about log n neighbours.
        default = 5 if self.eps else max(min(2 * d, 20, n // 10), round(2 * math.log(n)))
        min_samples = self.min_samples or min(default, n)
        points, which, counts = distinct_rows(data.x)
        limit = data.nearest_limit(ROW_LIMIT)
        rows = sample_rows(len(points), limit, data.rng)
        suggested = _suggest_eps(data, points[rows], counts[rows], min_samples) or _LEAST_EPS
        eps = suggested if self.eps is None else data.space.embed_length(self.eps)
        data.progress(0.2)

        if (crowding := _crowding(data, points[rows], eps)) > 1:
            limit = int(len(rows) / crowding**0.5)
            rows = rows[sample_rows(len(rows), limit, data.rng)]
        # A given radius is meant for the whole window, so a sampled row stands for several.
        weights = counts[rows] * (1.0 if self.eps is None else len(points) / len(rows))
        labels, cores = _dbscan(data, points[rows], weights, eps, min_samples)
        data.progress(0.7)

        reduction = None
        if len(rows) < len(points):
            reduction = Reduction(kind="sample", rows=len(rows), row_limit=limit)
            labels = _by_nearest_core(data, points, points[rows[cores]], labels[cores], eps)
        details = {
            "eps": data.space.stream_distance(eps),
            "suggested_eps": data.space.stream_distance(suggested),
            "min_samples": min_samples,
        }
        return Fit(labels[which], reduction=reduction, details=details)


def _dbscan(
    data: Data, points: Floats, weights: ArrayLike, eps: float, min_samples: int
) -> tuple[Ints, Ints]:
    """Each point's label, and which points are cores."""
    from sklearn.cluster import DBSCAN

    search = data.space.search_options(points.shape[1])
    found = DBSCAN(eps, min_samples=min_samples, **search).fit(points, sample_weight=weights)
    return found.labels_.astype(np.int64), found.core_sample_indices_


def _crowding(data: Data, points: Floats, eps: float) -> float:
    """The points' neighbourhoods, as a share of what can be held."""
    probes = points[sample_rows(len(points), 100, data.rng)]
    near = data.space.neighbours(points).radius_neighbors(probes, eps, False)
    return float(np.mean([len(found) for found in near])) * len(points) / _NEIGHBOURS


def _by_nearest_core(data: Data, points: Floats, cores: Floats, labels: Ints, eps: float) -> Ints:
    if not len(cores):
        return np.full(len(points), NOISE)
    lengths, nearest = data.space.nearest(points, cores)
    return np.where(lengths <= eps, labels[nearest], NOISE)


def _suggest_eps(data: Data, points: Floats, counts: Ints, min_samples: int) -> float:
    """The radius at which all but the outlying points are cores."""
    if len(points) == 1:
        return 1.0
    probes = points[sample_rows(len(points), _PROBES, data.rng)]
    if len(points) <= 4 * min_samples and np.median(counts) >= min_samples:
        # A few states that repeat exactly: keep each apart.
        return float(data.space.pair_distances(points).min() / 2)
    lengths, _ = data.space.neighbours(points).kneighbors(
        probes, min(max(min_samples, 2), len(points))
    )
    middle, upper, most = np.quantile(lengths[:, -1], [0.5, 0.75, 0.97])
    # The lower quantiles bound the radius when noise is heavy. The margin keeps ties inside it.
    return float(min(most, max(3 * upper, 4 * middle))) * (1 + 1e-9)
