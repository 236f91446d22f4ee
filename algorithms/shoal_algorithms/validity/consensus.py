"""Consensus over subsampled runs (Monti et al., 2003) and its PAC (Senbabaoglu et al., 2014)."""

from collections.abc import Callable

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.validity.partition import sample_rows


def consensus_matrix(
    n: int, cluster: Callable[[Ints], Ints], runs: int, share: float, rng: np.random.Generator
) -> Floats:
    """For each pair of n rows, the share of the runs that drew both which put them together."""
    drawn = np.zeros((n, runs), np.float32)
    together = np.zeros((n, n), np.float32)
    for run in range(runs):
        rows = sample_rows(n, int(np.ceil(share * n)), rng)
        labels = cluster(rows)
        members = np.zeros((n, labels.max() + 1), np.float32)
        members[rows, labels] = drawn[rows, run] = 1
        together += members @ members.T.copy()
    matrix: Floats = (together / np.maximum(drawn @ drawn.T, 1)).astype(np.float64)
    np.fill_diagonal(matrix, 1)
    return matrix


def ambiguous_share(matrix: Floats) -> float:
    """PAC: the share of pairs that are neither nearly always together nor nearly always apart."""
    n = len(matrix)
    return np.count_nonzero((matrix > 0.1) & (matrix < 0.9)) / max(n * (n - 1), 1)
