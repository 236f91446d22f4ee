"""Where a fit starts: many small cells, and the best level of Ward's hierarchy over them."""

import math

import numpy as np
from numpy.random import Generator

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.online.density.constants import COARSER
from shoal_algorithms.online.density.evidence import Prior, fit_prior
from shoal_algorithms.online.density.partition import hard


def cut(
    z: Floats, axes: slice, count: int, fewest: int, prior: Prior, rng: Generator
) -> tuple[float, Ints]:
    """Cut z (n, p) along some `axes` into `count` cells, and join these while that adds evidence.

    Returns the evidence, and each sample's group (n,). There are `fewest` if the samples allow.
    """
    owners = np.zeros(len(z), np.int64)
    _seed(np.ascontiguousarray(z.T[axes]), rng.random(count), owners, np.empty((2, len(z))))
    (owners,), _, sums = hard(z, owners)
    k, counts = len(sums), sums[:, -1, -1].copy()
    joins = np.empty((k - 1, 2), np.int64)
    _ward(sums[:, -1, :-1][:, axes] / counts[:, None], counts, np.empty((k, k)), joins)
    evidence, made = _best_level(prior, sums, joins, fewest)
    groups = list(range(k))
    for keep, gone in joins[:made][::-1].tolist():
        groups[gone] = groups[keep]
    return evidence, np.array(groups)[owners]


@kernel(fastmath=True)
def _seed(columns: Floats, chances: Floats, owners: Ints, work: Floats) -> None:
    """Draw a seed for each chance, as k-means++ does, and give each sample the nearest."""
    (p, n), seed = columns.shape, 0
    least, squares = work[0], work[1]
    for i in range(n):
        least[i], squares[i] = math.inf, 0.0
    for cell in range(len(chances)):
        for a in range(p):
            center = columns[a, seed]
            for i in range(n):
                squares[i] += (columns[a, i] - center) ** 2
        total = 0.0
        for i in range(n):
            nearer = squares[i] < least[i]
            owners[i] = cell if nearer else owners[i]
            least[i], squares[i] = squares[i] if nearer else least[i], 0.0
            total += least[i]
        left = total * chances[cell]
        for seed in range(n):
            left -= least[seed]
            if left <= 0:
                break


@kernel
def _ward(means: Floats, counts: Floats, costs: Floats, joins: Ints) -> None:
    """Join the cheapest pair again and again. Each of `joins` is the group that stays, and goes."""
    for a in range(len(means)):
        _price_joins(means, counts, a, costs)
    for level in range(len(joins)):
        least, keep, gone = math.inf, 0, 0
        for a in range(len(means)):
            if not counts[a]:  # it has gone
                continue
            for b in range(a):
                if costs[a, b] < least:
                    least, keep, gone = costs[a, b], b, a
        joins[level, 0], joins[level, 1] = keep, gone
        counts[keep] += counts[gone]
        for j in range(means.shape[1]):
            means[keep, j] += (means[gone, j] - means[keep, j]) * counts[gone] / counts[keep]
        counts[gone] = 0.0
        for a in range(len(means)):
            costs[a, gone] = math.inf
        _price_joins(means, counts, keep, costs)


@helper(fastmath=True)
def _price_joins(means: Floats, counts: Floats, a: int, costs: Floats) -> None:
    """Write the squared error that joining group a to each other one would add."""
    for b in range(len(means)):
        if counts[b]:
            square = 0.0
            for j in range(means.shape[1]):
                square += (means[a, j] - means[b, j]) ** 2
            costs[a, b] = costs[b, a] = square * counts[a] * counts[b] / (counts[a] + counts[b])


@kernel
def _best_level(prior: Prior, sums: Floats, joins: Ints, fewest: int) -> tuple[float, int]:
    """The most evidence at any of the levels tried, and the joins that lead there."""
    best, tried = (-math.inf, 0), len(sums)
    for made in range(len(sums)):
        if len(sums) - made == tried:
            evidence = fit_prior(prior, sums)
            if evidence >= best[0]:
                best = evidence, made
            if tried <= fewest:
                break
            tried = max(int(COARSER * tried), fewest)
        _pool(sums[joins[made, 0]], sums[joins[made, 1]])
    return best


@inline
def _pool(keep: Floats, gone: Floats) -> None:
    for a in range(len(keep)):
        for b in range(len(keep)):
            keep[a, b], gone[a, b] = keep[a, b] + gone[a, b], 0.0
