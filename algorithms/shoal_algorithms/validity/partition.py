"""Labels as every refit gives them: 0 to k-1, with -1 for noise."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints

NOISE = -1


def by_first_appearance(labels: Ints) -> tuple[Ints, Ints]:
    """Renumber with no gaps. Returns the new labels, and the old label of each new one."""
    old, first = np.unique(labels, return_index=True)
    old = old[np.argsort(first)]
    old = old[old != NOISE]
    new = np.full(labels.max() + 2, NOISE)
    new[old] = np.arange(len(old))
    return new[labels], old


def sizes_of(labels: Ints) -> Ints:
    return np.bincount(labels + 1)[1:]


def sum_by_cluster(x: Floats, labels: Ints) -> Floats:
    """Shape (k, d). Noise is left out."""
    from scipy.sparse import csc_array

    n = len(labels)
    members = csc_array((np.ones(n), labels + 1, np.arange(n + 1)), shape=(labels.max() + 2, n))
    sums: Floats = members @ x
    return sums[1:]


def means_of(x: Floats, labels: Ints) -> Floats:
    return sum_by_cluster(x, labels) / np.maximum(sizes_of(labels), 1)[:, None]


def sample_rows(n: int, size: int, rng: np.random.Generator) -> Ints:
    """At most `size` of n row numbers, ascending."""
    return np.arange(n) if n <= size else np.sort(rng.choice(n, size, replace=False))


def sample_by_cluster(labels: Ints, size: int, rng: np.random.Generator) -> Ints:
    """About `size` rows, in proportion, but with a few from even the smallest cluster."""
    if len(labels) <= size:
        return np.arange(len(labels))
    sizes = np.bincount(labels + 1)
    quota = np.maximum(sizes * size / len(labels), min(10, size / (4 * len(sizes))))
    return np.flatnonzero(rng.random(len(labels)) < (quota / np.maximum(sizes, 1))[labels + 1])
