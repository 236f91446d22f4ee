"""The E step (responsibilities) and the M step's sums (moments) of EM, on a block of rows.

`covariances` are matrices, shape (k, d, d), or just their diagonals, shape (k, d).
"""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.batch.kernels.cores import in_parts, unwatched
from shoal_algorithms.compiling import inline, kernel
from shoal_algorithms.simd import (
    WIDTH,
    Vector,
    add_product,
    add_square,
    broadcast,
    broadcast_at,
    if_less,
    load,
    maximum,
    minimum,
    store,
)

_TILE = 4  # rows of a matrix that are worked on at once
_BATCH = 32  # samples added to a scatter matrix at once
_NEGLIGIBLE = -40.0  # the log of a share too small to change a sum that holds 1
_TAYLOR = tuple(1 / math.factorial(power) for power in range(15, -1, -1))
_FARTHEST = 1e200  # caps a squared distance, so that sums of them stay finite


class Densities(NamedTuple):
    """Weighted Gaussians, in the form that is quickest to evaluate."""

    means: Floats
    whiteners: Floats
    """Inverse Cholesky factors padded to whole tiles, or (k, 1, d) for diagonal ones."""
    peaks: Floats
    """The log of prior times density at the mean."""

    @classmethod
    def of(cls, priors: Floats, means: Floats, covariances: Floats) -> "Densities":
        k, d = means.shape
        if covariances.ndim == 2:
            whiteners = 1 / np.sqrt(covariances).reshape(k, 1, d)
            diagonals = whiteners[:, 0]
        else:
            whiteners = np.zeros((k, d + -d % _TILE, d))
            in_parts(
                lambda some: _whiten(covariances[some], whiteners[some]),
                k,
                1 + 2**22 // d**3,
                unwatched,
            )
            diagonals = whiteners.diagonal(axis1=1, axis2=2)
        peaks = np.log(priors) + np.log(diagonals).sum(axis=1) - d / 2 * math.log(math.tau)
        return cls(means, whiteners, peaks)

    def responsibilities(self, x: Floats) -> tuple[Floats, Floats]:
        """Each component's responsibility (`share`) for each row, and each row's log-likelihood.

        The shares have shape (k, m), where m is n padded to whole lanes.
        """
        n = len(x)
        shares, likelihoods = np.empty((len(self.means), n + -n % WIDTH)), np.empty(n)
        _responsibilities(x, *self, shares, likelihoods)
        return shares, likelihoods


class Moments:
    """Weighted sums over rows of powers of their offsets from each component's anchor."""

    def __init__(self, anchors: Floats, diagonal: bool) -> None:
        k, d = anchors.shape
        padded = d + -d % WIDTH
        self.anchors = anchors
        self.counts = np.zeros(k)
        self._firsts = np.zeros((k, padded))
        self._seconds = np.zeros((k, 1 if diagonal else d + -d % _TILE, padded))

    def add_rows(self, x: Floats, shares: Floats) -> None:
        _add_moments(x, shares, self.anchors, self.counts, self._firsts, self._seconds)

    def add(self, other: "Moments") -> None:
        self.counts += other.counts
        self._firsts += other._firsts
        self._seconds += other._seconds

    def shifts(self) -> Floats:
        """From each anchor to the weighted mean."""
        return self._firsts[:, : self.anchors.shape[1]] / self._divisors()

    def mean_squares(self) -> Floats:
        """Of the offsets from each anchor, shape (k, d)."""
        seconds = self._seconds
        squares = seconds[:, 0] if seconds.shape[1] == 1 else seconds.diagonal(axis1=1, axis2=2)
        return squares[:, : self.anchors.shape[1]] / self._divisors()

    def covariances(self, about_means: bool) -> Floats:
        """About the weighted means, or else about the anchors."""
        d = self.anchors.shape[1]
        shifts = self.shifts() * about_means
        if self._seconds.shape[1] == 1:
            return self.mean_squares() - shifts**2
        lower = np.tril(self._seconds[:, :d, :d]) / self._divisors()[:, None]
        return lower + np.tril(lower, -1).mT - shifts[:, :, None] * shifts[:, None]

    def _divisors(self) -> Floats:
        return np.where(self.counts > 0, self.counts, 1)[:, None]


@kernel(allocates=True, fastmath=True)
def _whiten(covariances: Floats, whiteners: Floats) -> None:
    """Invert each Cholesky factor. LAPACK's threads would compete, and change the rounding."""
    d = covariances.shape[1]
    factor = np.empty((d, d))
    for component in range(len(covariances)):
        whitener = whiteners[component]
        for i in range(d):
            for j in range(i + 1):
                rest = covariances[component, i, j]
                for f in range(j):
                    rest -= factor[i, f] * factor[j, f]
                if j < i:
                    factor[i, j] = rest * whitener[j, j]
                else:
                    whitener[i, i] = 1 / math.sqrt(max(rest, 1e-16 * covariances[component, i, i]))
            for j in range(i):
                share = -factor[i, j] * whitener[i, i]
                for f in range(j + 1):
                    whitener[i, f] += share * whitener[j, f]


@inline
def _exp(power: Vector) -> Vector:
    """For powers up to 0, to 13 digits: a series for the 64th root, squared six times."""
    small, value = maximum(power, broadcast(_NEGLIGIBLE)) * broadcast(1 / 64), broadcast(0.0)
    for term in _TAYLOR:
        value = add_product(broadcast(term), value, small)
    for _ in range(6):
        value = value * value
    return if_less(broadcast(_NEGLIGIBLE), power, value, broadcast(0.0))


@kernel(allocates=True)
def _responsibilities(
    x: Floats, means: Floats, whiteners: Floats, peaks: Floats, shares: Floats, likelihoods: Floats
) -> None:
    n, d = x.shape
    k, height = len(means), whiteners.shape[1]
    packet, offsets = np.zeros((d, WIDTH)), np.empty((d, WIDTH))
    tops, totals = np.empty(WIDTH), np.empty(WIDTH)
    zero, padded = broadcast(0.0), shares.shape[1]
    for start in range(0, n, WIDTH):
        lanes = min(WIDTH, n - start)
        for lane in range(lanes):
            for f in range(d):
                packet[f, lane] = x[start + lane, f]
        top = broadcast(-np.inf)
        for component in range(k):
            squared = zero
            if height == 1:
                for f in range(d):
                    offset = load(packet, f * WIDTH) - broadcast_at(means, component * d + f)
                    squared = add_square(
                        squared, offset * broadcast_at(whiteners, component * d + f)
                    )
            else:
                for f in range(d):
                    offset = load(packet, f * WIDTH) - broadcast_at(means, component * d + f)
                    store(offsets, f * WIDTH, offset)
                for tile in range(0, height, _TILE):
                    at = (component * height + tile) * d
                    a = b = c = e = zero
                    for f in range(min(tile + _TILE, d)):
                        offset = load(offsets, f * WIDTH)
                        a = add_product(a, offset, broadcast_at(whiteners, at + f))
                        b = add_product(b, offset, broadcast_at(whiteners, at + d + f))
                        c = add_product(c, offset, broadcast_at(whiteners, at + 2 * d + f))
                        e = add_product(e, offset, broadcast_at(whiteners, at + 3 * d + f))
                    squared = squared + (add_square(a * a, b) + add_square(c * c, e))
            log = broadcast_at(peaks, component) - broadcast(0.5) * minimum(
                squared, broadcast(_FARTHEST)
            )
            store(shares, component * padded + start, log)
            top = maximum(top, log)
        total = zero
        for at in range(start, k * padded, padded):
            share = _exp(load(shares, at) - top)
            store(shares, at, share)
            total = total + share
        scale = broadcast(1.0) / total
        for at in range(start, k * padded, padded):
            store(shares, at, load(shares, at) * scale)
        store(tops, 0, top)
        store(totals, 0, total)
        for lane in range(lanes):
            likelihoods[start + lane] = tops[lane] + math.log(totals[lane])


@kernel(allocates=True)
def _add_moments(
    x: Floats, shares: Floats, anchors: Floats, counts: Floats, firsts: Floats, seconds: Floats
) -> None:
    """Only the lower triangles of `seconds` are complete."""
    n, d = x.shape
    k, height, padded = seconds.shape
    offsets, weighted = np.empty((_BATCH, padded)), np.empty((_BATCH, WIDTH))
    rows, weights = np.empty(n, np.int64), np.empty(n)
    wide, anchor = np.zeros((n, padded)), np.zeros(padded)
    for row in range(n):
        for f in range(d):
            wide[row, f] = x[row, f]
    for component in range(k):
        count, total = 0, 0.0
        for row in range(n):
            rows[count], weights[count] = row, shares[component, row]
            total += shares[component, row]
            count += int(shares[component, row] > 0)
        counts[component] += total
        for f in range(d):
            anchor[f] = anchors[component, f]
        for start in range(0, count, _BATCH):
            batch = min(_BATCH, count - start)
            # Backwards, since these features pair with themselves and with all later ones.
            for f in range(padded - WIDTH, -1, -WIDTH):
                first, second, origin = broadcast(0.0), broadcast(0.0), load(anchor, f)
                for i in range(batch):
                    offset = load(wide, rows[start + i] * padded + f) - origin
                    weighted_offset = offset * broadcast_at(weights, start + i)
                    store(offsets, i * padded + f, offset)
                    store(weighted, i * WIDTH, weighted_offset)
                    first, second = (
                        first + weighted_offset,
                        add_product(second, weighted_offset, offset),
                    )
                at = component * padded + f
                store(firsts, at, load(firsts, at) + first)
                if height == 1:
                    store(seconds, at, load(seconds, at) + second)
                    continue
                for tile in range(f, height, _TILE):
                    at = (component * height + tile) * padded + f
                    a, b = load(seconds, at), load(seconds, at + padded)
                    c, e = load(seconds, at + 2 * padded), load(seconds, at + 3 * padded)
                    for i in range(batch):
                        weighted_offset = load(weighted, i * WIDTH)
                        a = add_product(
                            a, weighted_offset, broadcast_at(offsets, i * padded + tile)
                        )
                        b = add_product(
                            b, weighted_offset, broadcast_at(offsets, i * padded + tile + 1)
                        )
                        c = add_product(
                            c, weighted_offset, broadcast_at(offsets, i * padded + tile + 2)
                        )
                        e = add_product(
                            e, weighted_offset, broadcast_at(offsets, i * padded + tile + 3)
                        )
                    store(seconds, at, a)
                    store(seconds, at + padded, b)
                    store(seconds, at + 2 * padded, c)
                    store(seconds, at + 3 * padded, e)
