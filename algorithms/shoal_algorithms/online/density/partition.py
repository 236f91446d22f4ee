"""Samples shared out among components, and the two steps of EM."""

import math
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats, Ints, Singles
from shoal_algorithms.compiling import kernel
from shoal_algorithms.online.density.constants import NEGLIGIBLE
from shoal_algorithms.online.density.gaussians import LAST_RANK, OVERRUN, named, ranked, write_costs


class Partition(NamedTuple):
    """Each of n samples has an owner. In a soft partition it also has a runner-up."""

    owners: Ints  # (1 or 2, n), from 0 to k - 1
    shares: Floats  # the same shape: the responsibilities
    sums: Floats  # (k, p + 1, p + 1), as `evidence` has them

    def shared_with(self, labels: Ints, count: int, weights: Floats | float = 1.0) -> Floats:
        """What (count, k) each component has of the samples that have each of `labels` (n,)."""
        k = len(self.sums)
        cells, shares = (labels * k + self.owners).ravel(), (self.shares * weights).ravel()
        return np.bincount(cells, shares, count * k).reshape(count, k).astype(np.float64)

    def neighbours(self) -> Ints:
        """The pairs (2, any) of components that are some sample's likeliest two."""
        near = np.zeros((len(self.sums), len(self.sums)), np.bool_)
        near[self.owners.min(axis=0), self.owners.max(axis=0)] = True
        near.flat[:: len(near) + 1] = False
        return np.array(near.nonzero())


def hard(z: Floats, owners: Ints) -> Partition:
    return soft(z, owners[None], np.ones((1, len(z))))


def soft(z: Floats, owners: Ints, shares: Floats) -> Partition:
    """The M step. Components that own no sample are left out, and the others numbered anew."""
    numbers, renumbered = np.full(owners.max() + 1, -1), np.empty_like(owners)
    k, width = _renumber(owners, numbers, renumbered), z.shape[1] + 1
    sums = np.zeros((k, width, width))
    _add_up(z, renumbered, shares, sums)
    return Partition(renumbered, shares, sums)


def likeliest(z: Floats, forms: Singles) -> tuple[Ints, Floats]:
    """The E step: the likeliest two components (2, n) of each sample, and their shares."""
    owners, shares = np.empty((2, len(z)), np.int64), np.empty((2, len(z)))
    costs = np.empty(forms.shape[1] + OVERRUN, np.float32)
    _rank(z.astype(np.float32), forms, costs, owners, shares)
    return owners, shares


@kernel
def _rank(z: Singles, forms: Singles, costs: Singles, owners: Ints, shares: Floats) -> None:
    for i in range(len(z)):
        write_costs(forms, z[i], math.inf, costs)
        best = second = LAST_RANK
        for c in range(forms.shape[1]):
            best, second = ranked(best, second, costs[c], c)
        owner, rival = named(best), named(best if second == LAST_RANK else second)
        lead = (costs[rival] - costs[owner]) / 2
        doubt = 1 / (1 + math.exp(lead)) if lead < NEGLIGIBLE else 0.0
        owners[0, i], owners[1, i], shares[0, i], shares[1, i] = owner, rival, 1 - doubt, doubt


@kernel
def _renumber(owners: Ints, numbers: Ints, out: Ints) -> int:
    """By first appearance. A runner-up that owns nothing leaves its share to the owner."""
    k = 0
    for owner in owners[0]:
        if numbers[owner] < 0:
            numbers[owner], k = k, k + 1
    for place in range(len(owners)):
        for i in range(owners.shape[1]):
            number = numbers[owners[place, i]]
            out[place, i] = number if number >= 0 else out[0, i]
    return k


@kernel(fastmath=True)
def _add_up(z: Floats, owners: Ints, shares: Floats, sums: Floats) -> None:
    p = z.shape[1]
    for place in range(len(owners)):
        for i in range(len(z)):
            share = shares[place, i]
            if share:
                own, sample = sums[owners[place, i]], z[i]
                for a in range(p):
                    weighted = share * sample[a]
                    for b in range(p):
                        own[a, b] += weighted * sample[b]
                    own[p, a] += weighted
                own[p, p] += share
