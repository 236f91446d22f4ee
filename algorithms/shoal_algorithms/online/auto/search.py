"""The clusters of a sample: fit a Gaussian mixture, and join components that no valley parts."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.online.auto import variational
from shoal_algorithms.online.auto.constants import BLUR, DIMENSIONS, HABIT
from shoal_algorithms.online.auto.valleys import group, nearest_pairs
from shoal_algorithms.online.auto.variational import Moments, Prior

STRENGTHS = (1, 7, 31, 127)  # of the prior, beyond the dimensions; the evidence picks one
FARTHEST = 1e4  # deviations, so that a spike leaves the other samples their precision
SPARE_CELLS = 48  # with which a fresh start begins, beyond the components known


class Mixture(NamedTuple):
    origin: Floats  # (d,)
    basis: Floats  # (p, d): the mixture sees basis @ (x - origin)
    means: Floats  # (k, p)
    whiteners: Floats  # (k, p, p)
    heights: Floats  # (k,)
    shares: Floats  # (k, n), the responsibilities
    groups: Ints  # (k,), each component's cluster, from 0
    lead: float  # the log evidence, less that of one Gaussian

    @property
    def labels(self) -> Ints:
        """The cluster of each sample that was searched."""
        return np.asarray(self.groups[self.shares.argmax(axis=0)])

    def owners(self, x: Floats) -> Ints:
        """The likeliest component of each sample of x (n, d)."""
        shares = np.empty((len(self.means), len(x)))
        z = _project(x, self.origin, self.basis)
        variational.expect(z, self.means, self.whiteners, self.heights, shares)
        return np.asarray(shares.argmax(axis=0))


class _Fit(NamedTuple):
    bound: float
    shares: Floats
    parts: Moments
    prior: Prior


def search(
    x: Floats,
    owners: Ints,
    clusters: Ints | None,
    rng: Generator,
    k: int | None,
    most: int,
    scale: Floats | None = None,
    habit: float = HABIT,
) -> Mixture:
    """Find the clusters of x (n, d), which is complete: `k` of them if given, and `most` at most.

    `owners` and `clusters` (n,) are each sample's component and cluster so far. The better of two
    fits is kept, one that goes on from those and one that starts afresh. `scale` (d,) is what the
    features are divided by, if that is not to be learned.
    """
    origin, basis, covariance = _space(x, scale, rng)
    z = _project(x, origin, basis)
    noise = _blur(z, owners)
    z += noise * rng.normal(size=z.shape)
    covariance += noise**2 * np.eye(len(basis))
    cost = np.linalg.slogdet(2 * math.pi * math.e * covariance)[1] / 2
    best = _fit(z, one_hot(owners), cost)
    best = _fit(z, _halved(z, best, rng), cost, best)
    count = min(max(len(z) // 3 + 1, k or 0), 3 * max(len(best.shares), k or 0) // 2 + SPARE_CELLS)
    cells = np.unique(variational.cells(z, rng.random(count)), return_inverse=True)[1]

    def afresh(fewest: int, merging: bool) -> _Fit:
        parts = variational.moments(z, one_hot(cells))
        joined = variational.agglomerate(parts, best.prior, min(fewest, len(parts.count)))
        return _fit(z, one_hot(joined[cells]), cost, merging=merging)

    fresh = afresh(2, merging=True)
    best = fresh if fresh.bound > best.bound + 2 else best
    if k and len(best.shares) < k:
        best = afresh(k, merging=False)
    whiteners, heights = variational.gaussians(best.parts, best.prior)
    before = None if clusters is None else (best.shares @ one_hot(clusters).T).argmax(axis=1)
    groups = group(
        z, best.shares, best.parts, whiteners, heights, covariance, before, habit, k, most
    )
    lead = best.bound - _fit(z, np.ones((1, len(z))), cost).bound
    return Mixture(origin, basis, best.parts.mean, whiteners, heights, best.shares, groups, lead)


def one_hot(labels: Ints) -> Floats:
    """A row (k, n) for each label that occurs, in rising order."""
    return np.asarray(np.unique(labels)[:, None] == labels, np.float64)


def _blur(z: Floats, owners: Ints) -> float:
    """The noise to add to z, so that no component is built on directions in which it is flat."""
    typical = variational.typical_covariance(variational.moments(z, one_hot(owners)))
    return BLUR * math.sqrt(np.trace(typical) / len(typical) * max(1 - 3 / len(typical), 0))


def _project(x: Floats, origin: Floats, basis: Floats) -> Floats:
    return np.asarray(np.clip((x - origin) @ basis.T, -FARTHEST, FARTHEST))


def _space(x: Floats, scale: Floats | None, rng: Generator) -> tuple[Floats, Floats, Floats]:
    """The origin, the basis, and the covariance in it of all but the spikes of x."""
    n, d = x.shape
    trim = min(1 + n // 100, (n - 1) // 2)
    least, low, high, most = np.sort(x.T)[:, [0, trim, -1 - trim, -1]].T
    low, high = np.where(low < high, (low, high), (least, most))  # it seldom changes
    tame = np.clip(x, low - (high - low) / 4, high + (high - low) / 4)
    origin = low + (tame - low).mean(axis=0)
    tame -= origin
    spread = np.sqrt(np.einsum("ij,ij->j", tame, tame) / n)
    varied = spread > 1e-100
    if scale is None:
        # A feature with two modes is scaled by the spread within them, so that it stands out.
        unit = tame / np.where(varied, spread, 1.0)
        squares = unit * unit
        shape = np.einsum("ij,ij->j", squares, squares) / n - (squares * unit).mean(axis=0) ** 2
        scale = spread * np.sqrt(np.clip((shape - 1) / 2 + 3 / math.sqrt(n), 0.05, 1))
    inverse = varied / np.where(varied, scale, 1.0)
    tame *= inverse
    p = min(DIMENSIONS, max(2, n // 8), max(int(varied.sum()), 1))
    if varied.sum() > p:  # randomised principal components (Halko, Martinsson and Tropp, 2011)
        axes = tame.T @ rng.normal(size=(n, min(p + 8, d)))
        for _ in range(2):
            axes = np.linalg.qr(tame.T @ (tame @ axes))[0]
        turned = tame @ axes
        axes = axes @ np.linalg.eigh(turned.T @ turned)[1][:, : -p - 1 : -1]
    else:
        axes = np.asarray(np.arange(d)[:, None] == np.argsort(~varied, kind="stable")[:p], float)
    turned = tame @ axes
    return origin, np.ascontiguousarray(axes.T * inverse), turned.T @ turned / n + 1e-6 * np.eye(p)


def _fit(
    z: Floats, shares: Floats, cost: float, known: _Fit | None = None, *, merging: bool = True
) -> _Fit:
    """Refine responsibilities by EM and merges, with the prior that suits them best.

    `known` is a fit that needs no more work if these are still its responsibilities.
    """
    if known and shares is known.shares:
        return known
    parts, p = variational.moments(z, shares), z.shape[1]
    for _ in range(2):
        covariance = variational.typical_covariance(parts)
        priors = [Prior(covariance, float(p + strength), cost) for strength in STRENGTHS]
        prior = max(priors, key=lambda each: variational.evidence(parts, each))
        bound, parts = variational.improve(z, shares, prior, 4)
        near = nearest_pairs(parts.mean)
        gain = (
            variational.merge(shares, parts, prior, parts.count.argsort(), near) if merging else 0
        )
        kept = parts.count > 0.5
        if kept.all():
            break
        shares, parts = shares[kept], Moments(*(each[kept] for each in parts))
    return _Fit(bound + gain, shares, parts, prior)


def _halved(z: Floats, fit: _Fit, rng: Generator) -> Floats:
    """The responsibilities with each component split that gains by it."""
    p, owners = z.shape[1], fit.shares.argmax(axis=0)
    across = np.vstack([np.eye(p), rng.normal(size=(2, p))])
    second = variational.split(z, owners, fit.parts, fit.prior, across)
    parted = np.unique(owners[second > 0])
    if not len(parted):
        return fit.shares
    new = fit.shares[parted] * second * (owners == parted[:, None])
    shares = np.vstack([fit.shares, new])
    shares[parted] -= new
    return shares
