"""Which components of a mixture form one cluster.

Neighbours are joined unless the density dips between them, as in Hennig's ridgeline ratio
("Methods for merging Gaussian mixture components", 2010). The dip is taken along Fisher's
direction, and corrected by the samples that are really there, since Gaussians laid over a flat
body show dips that it does not have.
"""

import math

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import helper, kernel
from shoal_algorithms.online.auto.constants import END_TO_END, PRIOR, RECENT, VALLEY
from shoal_algorithms.online.auto.variational import NEIGHBOURS, Moments

APART = 0.005  # a fitted valley under which no count can join two components
BRIDGE = 0.3  # of the lower cluster's peak: thinner components, such as noise, join no two
PLACES = np.linspace(0, 1, 21)  # between two means


def nearest_pairs(means: Floats) -> Ints:
    """For each of k means the nearest few (k, any), with itself among them."""
    lengths = np.einsum("ij,ij->i", means, means)
    order = np.argsort(lengths - 2 * means @ means.T, axis=1, kind="stable")
    return np.ascontiguousarray(order[:, : NEIGHBOURS + 1])


def group(
    z: Floats,
    shares: Floats,
    parts: Moments,
    whiteners: Floats,
    heights: Floats,
    covariance: Floats,
    before: Ints | None,
    habit: float,
    k: int | None,
    most: int,
) -> Ints:
    """Each component's cluster, from 0. `before` is the one that it has had, in any numbering,
    and `habit` the factor by which that is favoured.

    `covariance` is that of all samples. With `k`, joining goes on or stops until there are that
    many clusters of some size.
    """
    size = len(heights)
    if size == 1:
        return np.zeros(1, np.int64)
    linked = np.zeros((size, size), np.bool_)
    linked[np.arange(size)[:, None], nearest_pairs(parts.mean)] = True
    a, b = np.nonzero(np.triu(linked | linked.T, 1))
    strength = _strengths(z, shares, parts, whiteners, covariance, a, b)
    if before is not None:
        strength += np.where(before[a] == before[b], 1, -1) * math.log(habit)
        # It takes more than a few samples to part a cluster.
        few = PRIOR * (len(z) > RECENT) / np.minimum(parts.count[a], parts.count[b])
        strength += np.where(before[a] == before[b], few, 0)
    density = heights * min(1, 2 / z.shape[1])
    saddle = np.minimum(density[a], density[b])

    groups, peaks, counts = np.arange(size), density.copy(), parts.count.copy()

    def join(first: int, second: int) -> None:
        groups[groups == second] = first
        peaks[first] = max(peaks[first], peaks[second])
        counts[first], counts[second] = counts[first] + counts[second], 0

    def is_needed(first: int, second: int) -> bool:
        """Whether joining two large clusters would leave fewer than k, however rare."""
        large = k and min(counts[first], counts[second]) >= len(z) / k / 2
        return bool(k and large and np.count_nonzero(counts >= 3) <= k)

    def is_crowded() -> bool:
        """Whether there are too many, or the k largest do not stand out from the next."""
        ranked = np.sort(counts)[::-1]
        return bool(ranked[most:].any() or (k and k < size and ranked[k] > 0.6 * ranked[:k].mean()))

    strong = np.flatnonzero(strength > math.log(VALLEY))
    for pair in strong[np.argsort(-(strength + (0 if k else saddle))[strong], kind="stable")]:
        first, second = groups[a[pair]], groups[b[pair]]
        high = saddle[pair] > min(peaks[first], peaks[second]) + math.log(BRIDGE)
        if first != second and high and not is_needed(first, second):
            join(first, second)
    # As in Ward's method, small clusters go first, or all would end in the largest.
    while is_crowded():
        apart = np.flatnonzero(groups[a] != groups[b])
        if not len(apart):  # no two of them are neighbours
            gaps = ((parts.mean[:, None] - parts.mean) ** 2).sum(axis=2)
            nearest = np.where(groups[:, None] == groups, np.inf, gaps).argmin()
            join(groups[nearest // size], groups[nearest % size])
            continue
        left, right = groups[a[apart]], groups[b[apart]]
        cost = np.maximum(-strength[apart], 0.1) / (1 / counts[left] + 1 / counts[right])
        join(left[cost.argmin()], right[cost.argmin()])
    return np.asarray(np.unique(groups, return_inverse=True)[1])


def _strengths(
    z: Floats,
    shares: Floats,
    parts: Moments,
    whiteners: Floats,
    covariance: Floats,
    a: Ints,
    b: Ints,
) -> Floats:
    """For each pair, the log of the least density between them over the lower peak."""
    roots = np.linalg.inv(whiteners)
    own = roots @ roots.transpose(0, 2, 1)
    gap = parts.mean[b] - parts.mean[a]
    fisher = np.linalg.solve(own[a] + own[b], gap[:, :, None])[:, :, 0]
    separation = np.einsum("ij,ij->i", fisher, gap) + 1e-12
    fisher /= separation[:, None]  # so that the means are at 0 and 1
    ends = np.stack([a, b])
    axis = np.einsum("eijk,ik->eij", own[ends], fisher)
    variance = np.einsum("eij,ij->ei", axis, fisher) + 1e-300
    # The share of each one's extent that lies along the link is near 1 where they form a line.
    inverse = np.linalg.inv(covariance)
    extent = np.einsum("jk,ckj->c", inverse, own)
    in_line = (((axis @ inverse) * axis).sum(axis=2) / variance / extent[ends]).min(axis=0)

    dips = np.empty((2, len(a)))
    _dips(z, shares, parts, ends, fisher, variance, dips)
    counted = dips[0] + 2 * dips[1] + END_TO_END * in_line**4
    # Far pairs are ranked by their gap alone.
    return np.asarray(np.where(dips[0] > math.log(APART), counted, -4 - separation / 4))


@kernel(fastmath=True)
def _dips(
    z: Floats,
    shares: Floats,
    parts: Moments,
    ends: Ints,
    fisher: Floats,
    variance: Floats,
    out: Floats,
) -> None:
    """Write each pair's log ratio as fitted, and the log of how much fuller the valley is."""
    for pair in range(ends.shape[1]):
        a, b = ends[0, pair], ends[1, pair]
        n, m, v, w = parts.count[a], parts.count[b], variance[0, pair], variance[1, pair]
        ratio, valley = 1.0, math.sqrt(v) / (math.sqrt(v) + math.sqrt(w))
        first, last = _density(0.0, n, m, v, w), _density(1.0, n, m, v, w)
        for place in PLACES:
            own = _density(place, n, m, v, w) / min(first, last)
            if own < ratio:
                ratio, valley = own, place
        out[0, pair], out[1, pair] = math.log(ratio + 1e-300), 0.0
        if ratio < APART:
            continue
        width = (math.sqrt(v) + math.sqrt(w)) / 4
        low = middle = high = 0.0
        for i in range(len(z)):
            if shares[a, i] + shares[b, i] > 0:
                t = 0.0
                for j in range(z.shape[1]):
                    t += fisher[pair, j] * (z[i, j] - parts.mean[a, j])
                share = shares[a, i] + shares[b, i]
                low += share * math.exp(-((t / width) ** 2) / 2)
                middle += share * math.exp(-(((t - valley) / width) ** 2) / 2)
                high += share * math.exp(-(((t - 1) / width) ** 2) / 2)
        v, w = v + width**2, w + width**2
        for place, count, power in ((0.0, low, -0.5), (valley, middle, 1.0), (1.0, high, -0.5)):
            expected = width * _density(place, n, m, v, w)
            out[1, pair] += power * math.log((count + 3) / (expected + 3))


@helper
def _density(t: float, n: float, m: float, v: float, w: float) -> float:
    """Of n samples about 0 with variance v, and m about 1 with variance w, times √(2π)."""
    near = n / math.sqrt(v) * math.exp(-t * t / v / 2)
    return near + m / math.sqrt(w) * math.exp(-((1 - t) ** 2) / w / 2)
