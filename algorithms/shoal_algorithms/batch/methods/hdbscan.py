import math
from functools import partial
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.method import Data, Details, Fit, Method, at_most_distinct
from shoal_algorithms.batch.space import MINKOWSKI
from shoal_algorithms.settings import Metric
from shoal_algorithms.validity.choice import USUAL_K
from shoal_algorithms.validity.partition import NOISE
from shoal_algorithms.validity.split import split_test

_OUTLYING = 4


def row_limit(d: int) -> int:
    """scikit-learn's spanning tree takes time quadratic in the rows."""
    return min(20_000, int(math.sqrt(8e9 / d)))


class Hdbscan(Method):
    """Dense regions of differing density, and noise (Campello, Moulavi and Sander, 2013)."""

    method: Literal["hdbscan"] = "hdbscan"
    metrics: ClassVar[frozenset[Metric]] = MINKOWSKI
    finds_k: ClassVar[bool] = True

    min_cluster_size: int | None = Field(
        None,
        ge=2,
        le=10**9,
        title="Smallest cluster",
        description="The smallest cluster; 1% of the rows by default.",
    )
    min_samples: int | None = Field(
        None,
        ge=1,
        le=1000,
        title="Neighbours needed",
        description="Neighbours that density is judged by, up to 10 by default, or 20 if rounded.",
    )

    def fit(self, data: Data) -> Fit:
        n, d = data.x.shape
        effort = d if data.space.exponent in (1, 2) else 20 * d
        x, reduction = data.sampled(data.nearest_limit(row_limit(effort)))
        min_cluster_size = self.min_cluster_size or min(n, max(5, n // 100))
        size = max(2, min_cluster_size * len(x) // n)  # in the sample
        # Dither makes small clumps by chance, which more neighbours smooth over.
        default = min(size, 10) if data.exact is None else min(3 * size, 20)
        min_samples = min(self.min_samples or default, len(x))
        details: Details = {"min_cluster_size": min_cluster_size, "min_samples": min_samples}
        if min_cluster_size > n or at_most_distinct(x, 2) == 1:
            return Fit(np.full(n, 0 if min_cluster_size <= n else NOISE), details=details)
        labels = _labels(data, x, size, min_samples)
        data.progress(0.7)
        if reduction:
            labels = labels[data.space.nearest(data.x, x)[1]]
        return Fit(labels, reduction=reduction, details=details)


def _labels(data: Data, x: Floats, size: int, min_samples: int) -> Ints:
    """HDBSCAN splits any cloud unless its root may win, and then the root swallows clusters that
    touch. So the root wins only where the split test also finds one cluster.
    """
    from sklearn.cluster import HDBSCAN

    p = data.space.exponent
    metric = {1.0: "manhattan", 2.0: "euclidean"}.get(p, "minkowski")
    options = {"metric": metric, "metric_params": {"p": p} if metric == "minkowski" else None}
    cluster = partial(HDBSCAN, size, min_samples, copy=True, n_jobs=-1, **options)
    labels: Ints = cluster().fit_predict(x).astype(np.int64)
    data.progress(0.4)
    k = int(labels.max()) + 1
    if k < 2 or (
        split_test(x, min(k, USUAL_K), data.rng).one_cluster
        and cluster(allow_single_cluster=True).fit_predict(x).max() < 1
    ):
        return _one_cluster(data, x, min_samples)
    return labels


def _one_cluster(data: Data, x: Floats, min_samples: int) -> Ints:
    """Label 0, but for noise: rows whose core distance is far above nearly all others."""
    core = data.space.neighbours(x).kneighbors(x, min_samples)[0][:, -1]
    return np.where(core > _OUTLYING * np.quantile(core, 0.9), NOISE, 0)
