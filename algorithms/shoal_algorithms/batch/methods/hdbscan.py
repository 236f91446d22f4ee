import math
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from shoal_algorithms.batch.method import Data, Fit, Method, at_most_distinct
from shoal_algorithms.batch.space import MINKOWSKI
from shoal_algorithms.settings import Metric


def row_limit(d: int) -> int:
    """scikit-learn's spanning tree takes time quadratic in the rows."""
    return min(20_000, int(math.sqrt(8e9 / d)))


class Hdbscan(Method):
    """Dense regions of differing density, and noise (Campello, Moulavi and Sander, 2013)."""

    method: Literal["hdbscan"] = "hdbscan"
    metrics: ClassVar[frozenset[Metric]] = MINKOWSKI
    finds_k: ClassVar[bool] = True

    min_cluster_size: int | None = Field(
        None, ge=2, le=10**9, description="The smallest cluster; 1% of the rows by default."
    )
    min_samples: int | None = Field(
        None,
        ge=1,
        le=1000,
        description="Neighbours that density is judged by, up to 10 by default.",
    )

    def fit(self, data: Data) -> Fit:
        from sklearn.cluster import HDBSCAN

        n, d = data.x.shape
        p = data.space.exponent
        x, reduction = data.sampled(data.nearest_limit(row_limit(d if p in (1, 2) else 20 * d)))
        min_cluster_size = self.min_cluster_size or min(n, max(5, n // 100))
        size = max(2, min_cluster_size * len(x) // n)
        min_samples = min(self.min_samples or min(size, 10), len(x))
        details: dict[str, bool | int | float] = {
            "min_cluster_size": min_cluster_size,
            "min_samples": min_samples,
        }
        if min_cluster_size > n or at_most_distinct(x, 2) == 1:
            return Fit(np.full(n, 0 if min_cluster_size <= n else -1), details=details)
        metric = {1.0: "manhattan", 2.0: "euclidean"}.get(p, "minkowski")
        labels = HDBSCAN(
            size,
            min_samples,
            metric=metric,
            metric_params={"p": p} if metric == "minkowski" else None,
            copy=True,
            n_jobs=-1,
        ).fit_predict(x)
        data.progress(0.7)
        if reduction:
            labels = labels[data.space.nearest(data.x, x)[1]]
        return Fit(labels.astype(np.int64), reduction=reduction, details=details)
