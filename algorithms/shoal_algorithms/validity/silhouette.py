"""Silhouettes (Rousseeuw, 1987) from a distance matrix, which many partitions can share."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.validity.partition import NOISE, by_first_appearance, means_of, sizes_of

SILHOUETTE_ROWS = 1500


def silhouettes(distances: Floats, labels: Ints) -> Floats | None:
    """One per row, 0 for noise and singletons; None when there are not two clusters."""
    labels, clusters = by_first_appearance(labels)
    if len(clusters) < 2:
        return None
    rows = np.arange(len(labels))
    to_cluster = means_of(distances, labels)
    sizes = sizes_of(labels)[labels]
    inside = to_cluster[labels, rows] * sizes / np.maximum(sizes - 1, 1)
    to_cluster[labels, rows] = np.inf
    outside = to_cluster.min(axis=0)
    larger = np.maximum(inside, outside)
    scored = (labels != NOISE) & (sizes > 1) & (larger > 0)
    scores: Floats = np.divide(outside - inside, larger, out=np.zeros(len(rows)), where=scored)
    return scores
