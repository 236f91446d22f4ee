"""Gaussian components, laid out so that a sample is measured against many of them at once.

Their `forms` have a column for each component. Row 0 has its penalty: twice the log of how much
lower its peak is than the highest. Then, for each row a of its triangular whitening matrix, come
an offset and the a + 1 entries. The whitened distance from its mean is matrix @ point + offsets.
"""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Singles
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.online.density.evidence import Prior, cholesky, write_scale
from shoal_algorithms.simd import (
    WIDTH,
    add_product,
    add_square,
    broadcast,
    broadcast_at,
    load,
    mask_less,
    store,
)

OVERRUN = 32  # entries past the last column that two vectors may reach, on any processor
LAST_RANK = 2**63 - 1


class Gaussians(NamedTuple):
    count: Floats  # type: ignore[assignment]  # (k,)
    mean: Floats  # (k, p)
    covariance: Floats  # (k, p, p)
    forms: Singles

    @property
    def spread(self) -> Floats:
        """The total variance (k,) of each."""
        return np.asarray(self.covariance.trace(axis1=1, axis2=2))

    @property
    def height(self) -> Floats:
        """The log (k,) of each peak, up to a constant."""
        return np.asarray(self.forms[0], np.float64) / -2


def forms_shape(k: int, p: int) -> tuple[int, int]:
    return 1 + p * (p + 3) // 2 + (k and math.ceil(OVERRUN / k)), k


def some_forms(parts: Gaussians, which: Bools) -> Singles:
    """The forms of the components that `which` (k,) marks."""
    chosen, p = parts.forms[:, which], parts.mean.shape[1]
    forms, used = np.zeros(forms_shape(chosen.shape[1], p), np.float32), forms_shape(0, p)[0]
    forms[:used] = chosen[:used]
    return forms


def posterior(prior: Prior, sums: Floats) -> Gaussians:
    """What each component of `sums` (k, p + 1, p + 1) predicts of its next sample."""
    k, p = len(sums), len(prior.scale)
    forms = np.zeros(forms_shape(k, p), np.float32)
    parts = Gaussians(np.empty(k), np.empty((k, p)), np.empty((k, p, p)), forms)
    _predict(prior, sums, *parts)
    return parts


@kernel
def _predict(
    prior: Prior, sums: Floats, count: Floats, mean: Floats, covariance: Floats, forms: Singles
) -> None:
    p, scale, least = len(prior.scale), prior.scale, math.inf
    for c in range(len(sums)):
        count[c], n = sums[c, p, p], max(sums[c, p, p], 1.0)
        share = (1 + 1 / n) / (prior.terms[0]["strength"] + n - 1)
        write_scale(prior, sums[c])
        for a in range(p):
            mean[c, a] = sums[c, p, a] / count[c]
            for b in range(a + 1):
                covariance[c, a, b] = covariance[c, b, a] = scale[a, b] = share * scale[a, b]
        forms[0, c] = 2 * (cholesky(scale) - math.log(count[c]))
        least = min(least, np.float64(forms[0, c]))
        _invert(scale, forms, c)
        move_to(forms, c, mean[c])
    for c in range(len(sums)):
        forms[0, c] -= least


@inline
def _start(a: int) -> int:
    """The row of `forms` that has offset a."""
    return 1 + a * (a + 3) // 2


@inline
def _invert(factor: Floats, forms: Singles, c: int) -> None:
    """Make the inverse of a Cholesky factor the whitening matrix of component c."""
    for a in range(len(factor)):
        for b in range(a + 1):
            rest = 1.0 if a == b else 0.0
            for between in range(b, a):
                rest -= factor[a, between] * forms[_start(between) + 1 + b, c]
            forms[_start(a) + 1 + b, c] = rest / factor[a, a]


@inline
def _whitened(forms: Singles, c: int, vector: Floats | Singles, a: int) -> float:
    total, first = 0.0, np.uint64(_start(a) + 1)
    for b in range(np.uint64(a + 1)):
        total += forms[first + b, np.uint64(c)] * vector[b]
    return total


@helper
def move_to(forms: Singles, c: int, mean: Floats | Singles) -> None:
    for a in range(len(mean)):
        forms[_start(a), c] = -_whitened(forms, c, mean, a)


@helper
def squared_length(forms: Singles, c: int, vector: Floats | Singles) -> float:
    """Of a vector (p,), in the deviations of component c."""
    total = 0.0
    for a in range(len(vector)):
        total += _whitened(forms, c, vector, a) ** 2
    return total


@inline
def write_costs(forms: Singles, point: Singles, bound: float, costs: Singles) -> None:
    """Each component's penalty and squared Mahalanobis distance: -2 log likelihood, or so.

    A cost that has reached the `bound` may be left unfinished. Two vectors of components go at
    once, so that neither waits for its last sum.
    """
    k, bounds = forms.shape[1], broadcast(np.float32(bound))
    for first in range(0, k, 2 * WIDTH):
        at = first
        left_total, right_total = load(forms, at), load(forms, at + WIDTH)
        for a in range(len(point)):
            at += k
            left, right = load(forms, at), load(forms, at + WIDTH)
            for b in range(a + 1):
                at, coordinate = at + k, broadcast_at(point, b)
                left = add_product(left, load(forms, at), coordinate)
                right = add_product(right, load(forms, at + WIDTH), coordinate)
            left_total, right_total = add_square(left_total, left), add_square(right_total, right)
            if not mask_less(left_total, bounds) | mask_less(right_total, bounds):
                break
        store(costs, first, left_total)
        store(costs, first + WIDTH, right_total)


@inline
def ranked(best: int, second: int, cost: float, name: int) -> tuple[int, int]:
    """The two lowest ranks, with one more among them. Start from LAST_RANK, and read by `named`.

    Positive floats order as their bits do, so a cost above a name needs no branch to compare.
    """
    rank = int(np.int64(np.float32(cost).view(np.uint32)) << 32 | name)
    return min(best, rank), min(second, max(best, rank))


@inline
def named(rank: int) -> int:
    return rank & 0xFFFFFFFF
