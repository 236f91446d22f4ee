"""A quick test in single precision that rules out most points before they are measured exactly.

Point p beats query q's best cost if |q - p|^2 < best (u + v), with u and v their inverse weights:

    q . p  -  |p|^2 / 2  +  best v / 2   >   |q|^2 / 2  -  best u / 2

The left side is one dot product of d + 2 terms, between a sketch of p and one of q. Each term is
biased toward passing by more than rounding could take away, so no true neighbour is lost.
"""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Singles
from shoal_algorithms.batch.kernels.kd_tree import KdTree
from shoal_algorithms.batch.kernels.rows import rough_median
from shoal_algorithms.compiling import inline, kernel
from shoal_algorithms.simd import (
    WIDTH,
    Vector,
    add_product,
    add_square,
    broadcast,
    broadcast_at,
    load,
    mask_less,
    maximum,
    minimum,
    store,
)

_SCREENED_FROM = 4  # features; with fewer, measuring exactly costs no more

# Sketches are scaled and clamped so that single precision neither overflows nor loses a term.
_EXTENT = 2.0**40
_LARGEST_BOUND = 2.0**120
_ABSENT = -(2.0**125)
_LEAST_INVERSE = 2.0**-20
_UNDERFLOW = 2.0**-100


class Screen(NamedTuple):
    sketches: Singles
    """Shape (slots / WIDTH, d + 2, WIDTH), or empty if points are not screened."""
    origin: Floats
    scale: float
    largest_inverse: float


def screen_of(tree: KdTree, inverse_weight: Floats) -> Screen:
    """For the points of a tree, which may move but stay inside its outer box."""
    points, corners = tree.points, np.array([tree.low[0], tree.high[0]])
    n, d = len(inverse_weight), points.shape[1]
    if d < _SCREENED_FROM:
        return Screen(np.empty((0, 0, 0), np.float32), np.empty(0), 1.0, 1.0)
    origin = rough_median(points[:n])
    scale = math.ldexp(_EXTENT, -max(math.frexp(abs(corners - origin).max())[1], -400))
    sketches = np.zeros((-(-n // WIDTH), d + 2, WIDTH), np.float32)
    sketches[-1, d] = _ABSENT
    screen = Screen(sketches, origin, scale, float(inverse_weight.max()))
    _sketch_points(screen, points, inverse_weight)
    return screen


@inline
def _slack(d: int) -> float:
    """Twice the relative rounding that a dot product of sketches can gather."""
    return (d + 8) * 2.0**-23


@inline
def sketch_point(screen: Screen, points: Floats, slot: int, inverse_weight: float) -> None:
    sketches, origin, scale, largest_inverse = screen
    d, squared = len(origin), 0.0
    block, lane = slot // WIDTH, slot % WIDTH
    for f in range(d):
        value = (points[slot, f] - origin[f]) * scale
        sketches[block, f, lane] = value
        squared += value * value
    sketches[block, d, lane] = -squared * (1 - _slack(d)) / 2
    sketches[block, d + 1, lane] = max(inverse_weight / largest_inverse, _LEAST_INVERSE)


@inline
def erase_point(screen: Screen, slot: int) -> None:
    screen.sketches[slot // WIDTH, len(screen.origin), slot % WIDTH] = _ABSENT


@kernel
def _sketch_points(screen: Screen, points: Floats, inverse_weight: Floats) -> None:
    for slot in range(len(inverse_weight)):
        sketch_point(screen, points, slot, inverse_weight[slot])


@inline
def sketch_packet(screen: Screen, packet: Floats, sketch: Singles) -> Vector:
    """Fill `sketch` (d + 3, WIDTH), but for what `set_bounds` sets; give the |q|^2 / 2 term."""
    d, squared = len(screen.origin), broadcast(0.0)
    for f in range(d):
        value = (load(packet, f * WIDTH) - broadcast_at(screen.origin, f)) * broadcast(screen.scale)
        # Clamping a query brings it nearer to every point.
        value = minimum(maximum(value, broadcast(-_EXTENT)), broadcast(_EXTENT))
        store(sketch, f * WIDTH, value)
        squared = add_square(squared, value)
    store(sketch, d * WIDTH, broadcast(1.0))
    return squared * broadcast((1 - _slack(d)) / 2) - broadcast(_UNDERFLOW)


@inline
def set_bounds(
    screen: Screen, sketch: Singles, half_square: Vector, best: Vector, inverse_weight: Vector
) -> None:
    """Set the terms that depend on the best costs so far."""
    d = len(screen.origin)
    bound = best * broadcast(screen.scale**2 * (1 + _slack(d)) / 2)
    store(
        sketch,
        (d + 1) * WIDTH,
        minimum(bound * broadcast(screen.largest_inverse), broadcast(_LARGEST_BOUND)),
    )
    store(sketch, (d + 2) * WIDTH, bound * inverse_weight - half_square)


@inline
def candidates(sketches: Singles, block: int, sketch: Singles, queries: int) -> int:
    """A bit for each of a block's WIDTH points that might beat some query's best."""
    terms = sketches.shape[1]
    most = zero = broadcast(np.float32(0))
    for first in range(0, queries, 8):
        at = terms * WIDTH + first
        a, b = broadcast_at(sketch, at), broadcast_at(sketch, at + 1)
        c, e = broadcast_at(sketch, at + 2), broadcast_at(sketch, at + 3)
        g, h = broadcast_at(sketch, at + 4), broadcast_at(sketch, at + 5)
        i, j = broadcast_at(sketch, at + 6), broadcast_at(sketch, at + 7)
        for f in range(terms):
            value, at = load(sketches, (block * terms + f) * WIDTH), f * WIDTH + first
            a = add_product(a, value, broadcast_at(sketch, at))
            b = add_product(b, value, broadcast_at(sketch, at + 1))
            c = add_product(c, value, broadcast_at(sketch, at + 2))
            e = add_product(e, value, broadcast_at(sketch, at + 3))
            g = add_product(g, value, broadcast_at(sketch, at + 4))
            h = add_product(h, value, broadcast_at(sketch, at + 5))
            i = add_product(i, value, broadcast_at(sketch, at + 6))
            j = add_product(j, value, broadcast_at(sketch, at + 7))
        most = maximum(most, maximum(maximum(a, b), maximum(c, e)))
        most = maximum(most, maximum(maximum(g, h), maximum(i, j)))
    return int(mask_less(zero, most))
