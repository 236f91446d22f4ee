"""Hartigan's method: move single samples while the squared error falls (Duda et al., 10.8)."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.validity.partition import means_of, sizes_of


def transfer(x: Floats, labels: Ints, max_passes: int) -> tuple[Ints, int, bool]:
    """The new labels, the number of moves, and whether no more would help. No cluster empties."""
    labels, moves = labels.astype(np.int64), 0
    for _ in range(max_passes):
        sizes = sizes_of(labels).astype(np.float64)
        moved = _one_pass(x, labels, means_of(x, labels), sizes)
        moves += moved
        if not moved:
            return labels, moves, True
    return labels, moves, False


@kernel(fastmath=True)
def _one_pass(x: Floats, labels: Ints, means: Floats, sizes: Floats) -> int:
    moves = 0
    for row in range(len(x)):
        home = labels[row]
        if sizes[home] == 1:
            continue
        best, least = home, np.inf
        for cluster in range(len(means)):
            cost = 0.0
            for j in range(x.shape[1]):
                cost += (x[row, j] - means[cluster, j]) ** 2
            if cluster == home:  # slightly cheaper, or rounding could swap a tie for ever
                cost *= sizes[cluster] / (sizes[cluster] - 1) * (1 - 1e-12)
            else:
                cost *= sizes[cluster] / (sizes[cluster] + 1)
            if cost < least or (cost == least and cluster == home):
                best, least = cluster, cost
        if best != home:
            sizes[home] -= 1
            sizes[best] += 1
            for j in range(x.shape[1]):
                means[home, j] -= (x[row, j] - means[home, j]) / sizes[home]
                means[best, j] += (x[row, j] - means[best, j]) / sizes[best]
            labels[row] = best
            moves += 1
    return moves
