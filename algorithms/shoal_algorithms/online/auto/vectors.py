"""Arithmetic for regrouping that rounds the same way every time.

One changed bit can change a grouping. A kernel that may reorder its sums rounds differently when
freshly compiled than when loaded from the cache, so these kernels may not, and get their speed
from explicit vectors. Lengths are rounded up to whole vectors, for which arrays are padded.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from shoal_algorithms.arrays import Floats, Ints, Singles
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.online.lanes import LANES, load, store, zeros


def _spread(builder: Any, vector: Any, value: Any) -> Any:
    for lane in range(LANES):
        vector = builder.insert_element(vector, value, ir.IntType(32)(lane))
    return vector


def _add_product(typing: Any, total: Any, a: Any, b: Any) -> Any:
    """total + a * b, where b is lanes or one number."""
    is_number = isinstance(b, types.Number)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factor = _spread(builder, args[0], args[2]) if is_number else args[2]
        return builder.fadd(args[0], builder.fmul(args[1], factor))

    return total(total, a, types.float32 if is_number else b), emit


def _add_square_from(typing: Any, total: Any, lanes: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        gap = builder.fsub(args[1], _spread(builder, args[0], args[2]))
        return builder.fadd(args[0], builder.fmul(gap, gap))

    return total(total, lanes, types.float32), emit


def _sum_lanes(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, order = args[0], ir.VectorType(ir.IntType(32), LANES)
        for shift in (8, 4, 2, 1):
            swapped = order([lane ^ shift for lane in range(LANES)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, swapped))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float32(lanes), emit


add_product, add_square_from, sum_lanes = map(
    intrinsic, (_add_product, _add_square_from, _sum_lanes)
)


def padded(*shape: int) -> Singles:
    """Zeros, with the last axis lengthened to whole vectors."""
    return np.zeros((*shape[:-1], -(-shape[-1] // LANES) * LANES), np.float32)


@inline
def dot(a: Singles, b: Singles, n: int) -> float:
    total = zeros()
    for at in range(0, n, LANES):
        total = add_product(total, load(a, at), load(b, at))
    return np.float64(sum_lanes(total))


@inline
def add_scaled(out: Singles, a: Singles, factor: float) -> None:
    for at in range(0, len(out), LANES):
        store(out, at, add_product(load(out, at), load(a, at), factor))


@helper
def combine(rows: Singles, factors: Floats, n: int, out: Singles) -> None:
    """out[:n] = factors @ rows[:, :n]"""
    for at in range(0, n, LANES):
        total = zeros()
        for j in range(len(rows)):
            total = add_product(total, load(rows, j * rows.shape[1] + at), factors[j])
        store(out, at, total)


@helper
def square_distances(by_feature: Singles, point: Singles, n: int, out: Singles) -> None:
    """From a point to the first n columns of by_feature (d, any)."""
    for at in range(0, n, LANES):
        total = zeros()
        for j in range(len(by_feature)):
            total = add_square_from(total, load(by_feature, j * by_feature.shape[1] + at), point[j])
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
