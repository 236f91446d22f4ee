"""Disjoint sets, and SciPy's linkage matrix from a list of joins."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import inline, kernel


@inline
def root_of(parent: Ints, item: int) -> int:
    """Find, with path halving."""
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item


def linkage_of(ends: Ints, heights: Floats) -> Floats:
    """Join i, at `heights[i]`, is of the clusters that then hold the two rows `ends[i]`."""
    n = len(ends) + 1
    linkage = np.empty((n - 1, 4))
    linkage[:, 2] = heights
    _number_joins(ends, np.arange(2 * n - 1), linkage)
    return linkage


@kernel
def _number_joins(ends: Ints, parent: Ints, linkage: Floats) -> None:
    n = len(ends) + 1
    for join in range(n - 1):
        a, b = root_of(parent, ends[join, 0]), root_of(parent, ends[join, 1])
        parent[a] = parent[b] = n + join
        linkage[join, 0], linkage[join, 1] = min(a, b), max(a, b)
        linkage[join, 3] = (1 if a < n else linkage[a - n, 3]) + (1 if b < n else linkage[b - n, 3])
