"""Which components of a mixture form one cluster: those that no valley parts.

The measure is Hennig's ridgeline ratio ("Methods for merging Gaussian mixture components", 2010),
taken along Fisher's direction. Components that lie end to end are pieces of a line, such as a
ring, in which few samples leave gaps by chance. Between those the valley may be deeper.
"""

import numpy as np

from shoal_algorithms.arrays import TINY, Bools, Floats, Ints
from shoal_algorithms.online.density.constants import (
    BRIDGE,
    END_TO_END,
    HYSTERESIS,
    SPIKY,
    SUPPORT,
    VALLEY,
)
from shoal_algorithms.online.density.gaussians import Gaussians

# Half the squared distances (places, 2, 1) from two means, at 0 and 1, of places between them.
SQUARES = (np.linspace(0, 1, 21)[:, None, None] - [[0], [1]]) ** 2 / 2


def group(parts: Gaussians, pairs: Ints, before: Ints, k: int | None, most: int) -> Ints:
    """Each component's cluster, with -1 where that has too few samples to be one.

    `pairs` (2, any) are neighbours, and `before` is the cluster that each has had. There are
    `most` clusters at most, and `k` if it is given and there are components enough.
    """
    favour = np.where(before[:, None] == before, HYSTERESIS, 1)
    depths = _depths(parts, pairs, favour[pairs[0], pairs[1]])
    groups = _join_ridges(parts, pairs[:, depths < 0], depths[depths < 0], k or 1)
    gaps = parts.mean[:, None] - parts.mean
    squares = np.einsum("ijk,ijk->ij", gaps, gaps)
    groups[_strays(parts, squares, groups)] = -1
    for _ in range(len(set(groups.tolist()) - {-1}) - min(k or most, most)):
        _join_cheapest(parts, squares / favour**2, groups)
    return groups


def _depths(parts: Gaussians, pairs: Ints, favour: Floats) -> Floats:
    """For each pair, the log of how much deeper its valley is than a cluster's may be."""
    counts, covariance = parts.count[pairs], parts.covariance[pairs]
    gap = parts.mean[pairs[1]] - parts.mean[pairs[0]]
    fisher = np.linalg.solve(covariance[0] + covariance[1], gap[:, :, None])[:, :, 0]
    fisher /= np.vecdot(fisher, gap)[:, None] + 1e-100  # the means are at 0 and 1
    axis = np.vecdot(covariance, fisher[:, None])
    variance = np.vecdot(axis, fisher) + TINY
    logs = np.log(counts / np.sqrt(variance)) - SQUARES / variance
    ridge = np.logaddexp(logs[:, 0], logs[:, 1])
    dip = np.minimum(ridge[0], ridge[-1]) - ridge.min(axis=0)
    # A component of barely enough samples, as in a tail, shows a dip by chance.
    fewer = np.minimum(*counts)
    in_line = favour * _in_line(parts, pairs, axis / np.sqrt(variance)[:, :, None])
    return np.asarray(dip - VALLEY - SUPPORT / fewer - END_TO_END * in_line / fewer**0.25)


def _in_line(parts: Gaussians, pairs: Ints, links: Floats) -> Floats:
    """From 0 for round components to 1 for pieces of a line, along `links` (2, pairs, p).

    The share of each one's extent that lies along the link is at most a half where it is round. It
    is measured against the mean shape, so that no scale makes round groups look like a line.
    """
    p, flat = parts.mean.shape[1], parts.covariance.reshape(len(parts.count), -1)
    if p == 1:
        return np.zeros(pairs.shape[1])
    metric = np.linalg.inv((parts.count / parts.spread @ flat).reshape(p, p))
    along = np.vecdot(links @ metric, links) / (flat @ metric.ravel())[pairs]
    return np.asarray(np.maximum(2 * np.minimum(*along) - 1, 0))


def _join_ridges(parts: Gaussians, pairs: Ints, depths: Floats, fewest: int) -> Ints:
    """Join pairs with no valley, densest first. A thin component joins no two dense groups."""
    peaks = parts.height * min(1, 2 / parts.mean.shape[1])  # as densities in a plane
    saddles, groups = np.minimum(*peaks[pairs]), np.arange(len(peaks))
    left = len(groups)
    for pair in (depths - saddles).argsort(kind="stable").tolist():
        keep, gone = groups[pairs[:, pair]].tolist()
        high = saddles[pair] > min(peaks[keep], peaks[gone]) - BRIDGE
        if keep != gone and high and left > fewest:
            groups[groups == gone] = keep
            peaks[keep], left = max(peaks[keep], peaks[gone]), left - 1
    return groups


def _strays(parts: Gaussians, squares: Floats, groups: Ints) -> Bools:
    """The components of groups too small to be clusters, and those that only cover spikes."""
    spreads = parts.spread
    wide = spreads[:, None] > np.maximum(SPIKY**2 * spreads, squares / 4)  # and reaching over it
    spikes = (wide & (SPIKY * parts.count[:, None] < parts.count)).any(axis=1)
    sizes = np.bincount(groups, parts.count * ~spikes).round()
    return np.asarray(spikes | (sizes[groups] < min(SUPPORT, sizes.max())))


def _join_cheapest(parts: Gaussians, squares: Floats, groups: Ints) -> None:
    """As in Ward's method, small groups go first, or all would end in the largest."""
    sizes = np.bincount(groups + 1, parts.count)[groups + 1]
    cost = squares / (1 / sizes[:, None] + 1 / sizes)
    cost[(groups[:, None] == groups) | (np.minimum.outer(groups, groups) < 0)] = np.inf
    keep, gone = divmod(int(cost.argmin()), len(groups))
    groups[groups == groups[gone]] = groups[keep]
