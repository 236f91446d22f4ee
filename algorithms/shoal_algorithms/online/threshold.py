"""A threshold for leader-follower clustering, read off the distances within a small sample."""

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.online.metrics import between
from shoal_algorithms.online.table import Table, lean

ENOUGH = 12  # samples before their nearest neighbours say anything about a cluster's width
BAND = 1.25  # a valley is a band of distances, from t / BAND to t * BAND,
SPARSE = 0.12  # that holds under this share of the pairs nearer than its far edge
_CANDIDATES = np.geomspace(0.08, 1.0, 24)  # as shares of the typical distance
_NO_VALLEY = 0.6


def natural_threshold(table: Table, sample: Floats) -> float:
    """The first valley between the distances within groups and those across them.

    Without one it is a share of the typical distance between two samples. Either way nearly
    every sample has a neighbour within it, or noise in many features would found clusters.
    """
    sample = sample[~np.isnan(sample).all(axis=1)]
    n = len(sample)
    pairs, neighbour = np.empty(n * (n - 1) // 2), np.full(n, np.inf)
    _measure_pairs(table, sample, pairs, neighbour)
    pairs.sort()
    pairs = pairs[: np.searchsorted(pairs, np.inf)]
    apart = pairs[np.searchsorted(pairs, 0, "right") :]
    if not len(apart):
        return 0.0
    typical = apart[len(apart) * 2 // 3]
    if n < ENOUGH:
        return float(_NO_VALLEY * typical)
    floor = min(BAND * np.sort(neighbour)[n * 9 // 10], 2 * typical)
    candidates = np.maximum(typical * _CANDIDATES, floor)
    near, far = np.searchsorted(pairs, [candidates / BAND, candidates * BAND])
    valleys = candidates[far - near < SPARSE * far]
    return float(valleys[0] if len(valleys) else max(_NO_VALLEY * typical, floor))


@lean
def _measure_pairs(table: Table, sample: Floats, pairs: Floats, neighbour: Floats) -> None:
    at = 0
    for a in range(len(sample)):
        for b in range(a):
            pairs[at] = far = between(table, sample[a], sample[b])
            neighbour[a], neighbour[b] = min(neighbour[a], far), min(neighbour[b], far)
            at += 1
