"""The offline step: fit a Gaussian mixture, and join the components that no valley parts."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.online.density.constants import BLUR, FLAT, PASSES, SAMPLE, SAMPLE_EACH
from shoal_algorithms.online.density.gaussians import Gaussians, some_forms
from shoal_algorithms.online.density.mixture import fit_mixture
from shoal_algorithms.online.density.partition import Partition, likeliest
from shoal_algorithms.online.density.space import find_space
from shoal_algorithms.online.density.valleys import group
from shoal_algorithms.settings import MAX_CLUSTERS


class Known(NamedTuple):
    """What each sample has been so far, numbered from 0."""

    owners: Ints  # (n,), its component
    clusters: Ints  # (n,)


class Wanted(NamedTuple):
    k: int | None  # clusters, if that is given
    fewest: int  # components
    most: int  # clusters


class Found(NamedTuple):
    parts: Gaussians
    partition: Partition
    groups: Ints  # (k,), each component's cluster, or -1 for strays


def find_clusters(x: Floats, k: int | None = None, most: int = MAX_CLUSTERS) -> Ints:
    """The cluster (n,), from 0, of each row of x (n, d), which has no gaps and is in any order.

    There are `k` clusters if that is given and the rows allow, and never more than `most`.
    """
    rng = np.random.default_rng(0)
    drawn = x[rng.permutation(len(x))[: max(SAMPLE, SAMPLE_EACH * (k or 0))]]
    space, known = find_space(drawn, None, rng), Known(*np.zeros((2, len(drawn)), np.int64))
    z, count = space.project(drawn), 1
    for _ in range(PASSES):
        parts, partition, groups = search(z, known, Wanted(k, k or 1, most), rng)
        if len(groups) == count:
            break
        known, count = Known(partition.owners[0], groups[partition.owners[0]] + 1), len(groups)
    owners = likeliest(space.project(x), some_forms(parts, groups >= 0))[0][0]
    return np.unique(groups[groups >= 0][owners], return_inverse=True)[1]


def search(z: Floats, known: Known, wanted: Wanted, rng: Generator) -> Found:
    """The clusters of samples z (n, p) in a `Space`."""
    if z.shape[1] > FLAT:
        z = z + _blur(z, known.owners) * rng.standard_normal(z.shape)
    parts, partition = fit_mixture(z, known.owners, wanted.fewest, rng)
    if len(parts.count) == 1:
        return Found(parts, partition, np.zeros(1, np.int64))
    before = partition.shared_with(known.clusters, known.clusters.max() + 1).argmax(axis=0)
    if known.owners.min() == known.owners.max():  # one Gaussian has said nothing of lines
        before = np.arange(len(before))
    groups = group(parts, partition.neighbours(), before, wanted.k, wanted.most)
    return Found(parts, partition, groups)


def _blur(z: Floats, owners: Ints) -> float:
    """The noise to add to z, so that no component is built on directions in which it is flat."""
    ordered, p = z[np.argsort(owners, kind="stable")], z.shape[1]
    gaps = ordered[1:] - ordered[:-1]
    squares = np.sort(np.einsum("ij,ij->i", gaps, gaps))
    variance = squares[len(squares) // 2] / 2 / p  # the median, which no spike can move
    return BLUR * math.sqrt(variance * (1 - FLAT / p))
