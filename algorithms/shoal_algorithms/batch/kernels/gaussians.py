"""The two halves of an EM step, on a block of rows: share them out, and sum their moments.

`spreads` are covariance matrices, shape (k, d, d), or just their diagonals, shape (k, d).
"""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.batch.kernels.lanes import (
    WIDTH,
    add_product,
    add_square,
    greater,
    lesser,
    load,
    spread,
    spread_at,
    store,
)
from shoal_algorithms.compiling import kernel

_TILE = 4  # rows of a matrix that are worked on at once
_BATCH = 32  # samples added to a scatter matrix at once
_NEGLIGIBLE = -40.0  # the log of a share too small to change a sum that holds 1
_FARTHEST = 1e200  # caps a squared distance, so that sums of them stay finite


class Densities(NamedTuple):
    """Weighted Gaussians, in the form that is quickest to evaluate."""

    means: Floats
    whiteners: Floats
    """Inverse Cholesky factors padded to whole tiles, or (k, 1, d) for diagonal ones."""
    peaks: Floats
    """The log of prior times density at the mean."""

    @classmethod
    def of(cls, priors: Floats, means: Floats, spreads: Floats) -> "Densities":
        from scipy.linalg.lapack import dtrtri

        k, d = means.shape
        if spreads.ndim == 2:
            deviations = np.sqrt(spreads)
            whiteners = 1 / deviations.reshape(k, 1, d)
        else:
            factors = np.linalg.cholesky(spreads)
            deviations = factors.diagonal(axis1=1, axis2=2)
            whiteners = np.zeros((k, d + -d % _TILE, d))
            for whitener, factor in zip(whiteners, factors, strict=True):
                whitener[:d] = dtrtri(factor, lower=True)[0]
        peaks = np.log(priors) - np.log(deviations).sum(axis=1) - d / 2 * math.log(math.tau)
        return cls(means, whiteners, peaks)

    def share_out(self, x: Floats) -> tuple[Floats, Floats]:
        """Each component's share in each row, shape (n, k), and each row's log-likelihood."""
        shares, likelihoods = np.empty((len(x), len(self.means))), np.empty(len(x))
        _share_out(x, *self, shares, likelihoods)
        return shares, likelihoods


class Moments:
    """Sums over rows, weighted by share, of powers of their steps from each component's anchor."""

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

    def spreads(self, about_means: bool) -> Floats:
        """About the weighted means, or else about the anchors."""
        d = self.anchors.shape[1]
        shifts = self.shifts() * about_means
        if self._seconds.shape[1] == 1:
            return self._seconds[:, 0, :d] / self._divisors() - shifts**2
        lower = np.tril(self._seconds[:, :d, :d]) / self._divisors()[:, None]
        return lower + np.tril(lower, -1).mT - shifts[:, :, None] * shifts[:, None]

    def _divisors(self) -> Floats:
        return np.where(self.counts > 0, self.counts, 1)[:, None]


@kernel()
def _share_out(
    x: Floats, means: Floats, whiteners: Floats, peaks: Floats, shares: Floats, likelihoods: Floats
) -> None:
    n, d = x.shape
    k, height = len(means), whiteners.shape[1]
    packet, steps, logs = np.zeros((d, WIDTH)), np.empty((d, WIDTH)), np.empty((k + 1, WIDTH))
    zero = spread(0.0)
    for start in range(0, n, WIDTH):
        lanes = min(WIDTH, n - start)
        for lane in range(lanes):
            for f in range(d):
                packet[f, lane] = x[start + lane, f]
        top = spread(-np.inf)
        for part in range(k):
            squared = zero
            if height == 1:
                for f in range(d):
                    step = load(packet, f * WIDTH) - spread_at(means, part * d + f)
                    squared = add_square(squared, step * spread_at(whiteners, part * d + f))
            else:
                for f in range(d):
                    step = load(packet, f * WIDTH) - spread_at(means, part * d + f)
                    store(steps, f * WIDTH, step)
                for tile in range(0, height, _TILE):
                    at = (part * height + tile) * d
                    a = b = c = e = zero
                    for f in range(min(tile + _TILE, d)):
                        step = load(steps, f * WIDTH)
                        a = add_product(a, step, spread_at(whiteners, at + f))
                        b = add_product(b, step, spread_at(whiteners, at + d + f))
                        c = add_product(c, step, spread_at(whiteners, at + 2 * d + f))
                        e = add_product(e, step, spread_at(whiteners, at + 3 * d + f))
                    squared = squared + (add_square(a * a, b) + add_square(c * c, e))
            log = spread_at(peaks, part) - spread(0.5) * lesser(squared, spread(_FARTHEST))
            store(logs, part * WIDTH, log)
            top = greater(top, log)
        store(logs, k * WIDTH, top)
        for lane in range(lanes):
            total = 0.0
            for part in range(k):
                below = logs[part, lane] - logs[k, lane]
                share = math.exp(below) if below > _NEGLIGIBLE else 0.0
                shares[start + lane, part] = share
                total += share
            likelihoods[start + lane] = logs[k, lane] + math.log(total)
            for part in range(k):
                shares[start + lane, part] *= 1 / total


@kernel()
def _add_moments(
    x: Floats, shares: Floats, anchors: Floats, counts: Floats, firsts: Floats, seconds: Floats
) -> None:
    """Only the lower triangles of `seconds` are complete."""
    n, d = x.shape
    k, height, padded = seconds.shape
    steps, weighted = np.zeros((_BATCH, padded)), np.empty((_BATCH, padded))
    rows = np.empty(n, np.int64)
    for part in range(k):
        count = 0
        for row in range(n):
            rows[count] = row
            count += int(shares[row, part] > 0)
        for start in range(0, count, _BATCH):
            batch, total = min(_BATCH, count - start), 0.0
            for i in range(batch):
                row = rows[start + i]
                total += shares[row, part]
                for f in range(d):
                    steps[i, f] = x[row, f] - anchors[part, f]
            counts[part] += total
            for f in range(0, padded, WIDTH):
                first = second = spread(0.0)
                for i in range(batch):
                    step = load(steps, i * padded + f)
                    pull = step * spread_at(shares, rows[start + i] * k + part)
                    store(weighted, i * padded + f, pull)
                    first, second = first + pull, add_product(second, pull, step)
                at = part * padded + f
                store(firsts, at, load(firsts, at) + first)
                if height == 1:
                    store(seconds, at, load(seconds, at) + second)
                    continue
                for tile in range(f, height, _TILE):
                    at = (part * height + tile) * padded + f
                    a, b = load(seconds, at), load(seconds, at + padded)
                    c, e = load(seconds, at + 2 * padded), load(seconds, at + 3 * padded)
                    for i in range(batch):
                        pull = load(weighted, i * padded + f)
                        a = add_product(a, pull, spread_at(steps, i * padded + tile))
                        b = add_product(b, pull, spread_at(steps, i * padded + tile + 1))
                        c = add_product(c, pull, spread_at(steps, i * padded + tile + 2))
                        e = add_product(e, pull, spread_at(steps, i * padded + tile + 3))
                    store(seconds, at, a)
                    store(seconds, at + padded, b)
                    store(seconds, at + 2 * padded, c)
                    store(seconds, at + 3 * padded, e)
