"""The geometry that a refit shares with its stream: scale and metric."""

from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.kernels.neighbours import nearest_centres
from shoal_algorithms.settings import Metric

LINEAR: frozenset[Metric] = frozenset({"euclidean", "mahalanobis"})
SPHERICAL: frozenset[Metric] = frozenset({"cosine", "correlation"})
EUCLIDEAN = LINEAR | SPHERICAL  # metrics that order pairs as Euclid does, once rows are embedded
MINKOWSKI: frozenset[Metric] = frozenset({*EUCLIDEAN, "manhattan", "minkowski"})
EVERY_METRIC: frozenset[Metric] = frozenset(get_args(Metric))


@dataclass(frozen=True)
class Space:
    """Maps raw rows to the points that a method clusters."""

    origin: Floats
    scale: Floats
    metric: Metric = "euclidean"
    p: float = 3
    whitening: Floats | None = None

    def embed(self, raw: Floats) -> Floats:
        points = raw - self.origin
        points /= self.scale
        if self.whitening is not None:
            points = points @ self.whitening
        if self.metric == "correlation":
            points -= points.mean(axis=1, keepdims=True)
        if self.metric in SPHERICAL:
            lengths = np.linalg.norm(points, axis=1, keepdims=True)
            points /= np.where(lengths > 0, lengths, 1)
        return points

    @property
    def to_raw(self) -> Floats:
        """For a linear metric, the (d, d) matrix that turns a point into an offset from origin."""
        d = len(self.scale)
        return (np.eye(d) if self.whitening is None else np.linalg.inv(self.whitening)) * self.scale

    def embed_length(self, distance: float) -> float:
        """One of the stream's distances as a length between points."""
        return float(np.sqrt(2 * distance)) if self.metric in SPHERICAL else distance

    def stream_distance(self, length: float) -> float:
        return length**2 / 2 if self.metric in SPHERICAL else length

    @property
    def exponent(self) -> float:
        """The p of the Minkowski distance between points."""
        return {"manhattan": 1, "minkowski": self.p}.get(self.metric, 2)

    def pair_distances(self, points: Floats) -> Floats:
        """Lengths between all pairs, condensed as by `scipy.spatial.distance.pdist`."""
        from scipy.spatial.distance import pdist

        lengths: Floats = (
            pdist(points, "minkowski", p=self.exponent) if self.exponent != 2 else pdist(points)
        )
        if self.metric != "tanimoto":
            return lengths
        # 1 - x.y / (x.x + y.y - x.y), with x.y written through |x - y|^2.
        lengths **= 2
        norms = np.einsum("ij,ij->i", points, points)
        both = lengths + np.concatenate([norms[i] + norms[i + 1 :] for i in range(len(points))])
        np.divide(2 * lengths, both, out=lengths, where=both > 0)
        return lengths

    def distances(self, points: Floats) -> Floats:
        from scipy.spatial.distance import squareform

        square: Floats = squareform(self.pair_distances(points))
        return square

    def neighbours(self, points: Floats) -> Any:
        """A scikit-learn `NearestNeighbors` over the points."""
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(**self.search_options(points.shape[1])).fit(points)

    def search_options(self, d: int) -> dict[str, Any]:
        """How scikit-learn is to find neighbours among points of d features."""
        algorithm = "kd_tree" if d <= 8 else "brute"
        return {"metric": "minkowski", "p": self.exponent, "algorithm": algorithm, "n_jobs": -1}

    def nearest(self, points: Floats, among: Floats) -> tuple[Floats, Ints]:
        """For each point, the length to the nearest of `among` and its row."""
        if self.exponent == 2:
            rows, squared = nearest_centres(points, among)
            return np.sqrt(squared), rows
        lengths, rows = self.neighbours(among).kneighbors(points, 1)
        return lengths[:, 0], rows[:, 0]
