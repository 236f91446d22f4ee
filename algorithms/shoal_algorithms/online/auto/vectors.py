"""Arithmetic for regrouping that rounds the same way every time.

One changed bit can change a grouping. A kernel that may reorder its sums rounds differently when
freshly compiled than when loaded from the cache, so these kernels may not, and get their speed
from explicit vectors. Lengths are rounded up to whole vectors, for which arrays are padded.
"""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints, Singles
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.simd import (
    WIDTH,
    Vector,
    broadcast,
    load,
    store,
    sum_lanes,
)


@inline
def add_product(total: Vector, a: Vector, b: Vector) -> Vector:
    return total + a * b


@inline
def add_square(total: Vector, a: Vector) -> Vector:
    return total + a * a


def padded(*shape: int) -> Singles:
    """Zeros, with the last axis lengthened to whole vectors."""
    return np.zeros((*shape[:-1], -(-shape[-1] // WIDTH) * WIDTH), np.float32)


@inline
def dot(a: Singles, b: Singles, n: int) -> float:
    total = broadcast(np.float32(0))
    for at in range(0, n, WIDTH):
        total = add_product(total, load(a, at), load(b, at))
    return np.float64(sum_lanes(total))


@inline
def add_scaled(out: Singles, a: Singles, factor: float) -> None:
    for at in range(0, len(out), WIDTH):
        store(out, at, add_product(load(out, at), load(a, at), broadcast(np.float32(factor))))


@helper
def combine(rows: Singles, factors: Floats, n: int, out: Singles) -> None:
    """out[:n] = factors @ rows[:, :n]"""
    for at in range(0, n, WIDTH):
        total = broadcast(np.float32(0))
        for j in range(len(rows)):
            total = add_product(
                total, load(rows, j * rows.shape[1] + at), broadcast(np.float32(factors[j]))
            )
        store(out, at, total)


@helper
def square_distances(by_feature: Singles, point: Singles, n: int, out: Singles) -> None:
    """From a point to the first n columns of by_feature (d, any)."""
    for at in range(0, n, WIDTH):
        total = broadcast(np.float32(0))
        for j in range(len(by_feature)):
            total = add_square(
                total, load(by_feature, j * by_feature.shape[1] + at) - broadcast(point[j])
            )
        store(out, at, total)


def moments(index: Ints, x: Floats, weight: Floats, length: int) -> tuple[Floats, Floats]:
    """The weighted means and variances (length, d) of the rows of x that share an index."""
    mean, variance = np.zeros((2, length, x.shape[1]))
    _moments(index, x, weight, np.zeros(length), mean, variance)
    return mean, variance


@kernel
def _moments(
    index: Ints, x: Floats, weight: Floats, mass: Floats, mean: Floats, variance: Floats
) -> None:
    for i in range(len(index)):
        at = index[i]
        mass[at] += weight[i]
        share = weight[i] / mass[at]
        for j in range(x.shape[1]):
            gap = x[i, j] - mean[at, j]
            mean[at, j] += share * gap
            variance[at, j] = (1 - share) * (variance[at, j] + share * gap * gap)
