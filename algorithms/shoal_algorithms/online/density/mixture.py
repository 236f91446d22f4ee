"""A Gaussian mixture by EM, with as many components as have the most evidence."""

import math

import numpy as np
from numpy.random import Generator

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.online.density.cells import cut
from shoal_algorithms.online.density.constants import (
    CELLS,
    CELLS_EACH,
    FEW,
    ONE_BODY,
    ROUNDS,
    ROUNDS_WITH_K,
    SUPPORT,
)
from shoal_algorithms.online.density.evidence import Prior, blank_prior, evidences, fit_prior
from shoal_algorithms.online.density.gaussians import Gaussians, posterior
from shoal_algorithms.online.density.partition import Partition, hard, likeliest, soft

SLIVER = 1 / 4  # of the mean size of the parts


def fit_mixture(z: Floats, known: Ints, fewest: int, rng: Generator) -> tuple[Gaussians, Partition]:
    """At least `fewest` components, if z (n, p) allows. `known` (n,) are the owners so far."""
    n, found = len(z), hard(z, known)
    whole = Partition(np.zeros((1, n), np.int64), found.shares, found.sums.sum(axis=0)[None])
    prior = blank_prior(whole.sums[0])
    # Cutting a flat body gains nothing but luck, which grows as the root of the samples.
    luck = ONE_BODY * math.sqrt(n + FEW)
    if len(found.sums) > 1:  # hysteresis, for samples that have been several components
        luck /= 2
    bar = fit_prior(prior, whole.sums) + luck
    evidence, found = _start(z, found, fewest, bar, prior, rng)
    found = _refine(z, _split(z, found, prior), fewest, prior)
    if evidence < bar:  # refining may have lifted it
        evidence = fit_prior(prior, hard(z, found.owners[0]).sums)
    if fewest == 1 and evidence < bar:
        found = whole
    fit_prior(prior, found.sums)
    return posterior(prior, found.sums), found


def _start(
    z: Floats, known: Partition, fewest: int, bar: float, prior: Prior, rng: Generator
) -> tuple[float, Partition]:
    """The partition with the most evidence: the `known` one, or one that is drawn afresh."""

    def merit(start: tuple[float, Ints]) -> tuple[bool, float]:
        """Under the `bar` a start that only cuts off a sliver comes last, whatever it scores."""
        evidence, sizes = start[0], np.sort(np.bincount(start[1]))[::-1]
        rest = sizes[least - 1 :].sum()  # the last part that is asked for, with any smaller ones
        return evidence > bar or rest > SLIVER * len(z) / least, evidence

    least, wanted = max(fewest, 2), CELLS + int(CELLS_EACH * max(len(known.sums), fewest))
    cells = max(min(wanted, len(z) // SUPPORT + 1), least)
    own = [(fit_prior(prior, known.sums), known.owners[0])] if len(known.sums) >= least else []
    starts = [*own, cut(z, slice(None), cells, least, prior, rng)]
    helped = starts[-1][0] > max([bar, *(evidence for evidence, _ in own)])
    if not helped and z.shape[1] > 1:  # noise may hide the levels of one axis
        starts.append(cut(z, _lumpiest(z), max(cells // 4, least), least, prior, rng))
    evidence, owners = max(starts, key=merit)
    return evidence, hard(z, owners)


def _lumpiest(z: Floats) -> slice:
    """The axis whose samples lie closest together for their spread, by Vasicek's entropy."""
    ordered, apart = np.sort(z.T), math.isqrt(len(z)) // 2 + 1
    spacings = (ordered[:, apart:] - ordered[:, :-apart]) / (ordered.std(axis=1)[:, None] + 1e-12)
    axis = int(np.log(spacings + 1e-12).sum(axis=1).argmin())
    return slice(axis, axis + 1)


def _split(z: Floats, found: Partition, prior: Prior) -> Partition:
    """Halve each part of a hard partition across its most bimodal axis, if that adds evidence."""
    (owners,), _, sums = found
    means, powers = sums[:, -1, :-1] / sums[:, -1, -1:], np.zeros((3, len(sums), z.shape[1]))
    _add_powers(z, owners, means, powers)
    second, third, fourth = powers / sums[:, -1, -1:] + 1e-30
    axes = (fourth / second**2 - third**2 / second**3).argmin(axis=1)[owners]  # 1 for two points
    middles = means + third / second / 2  # halfway between two points, whatever their weights
    sides = 2 * owners + (z[np.arange(len(z)), axes] > middles[owners, axes])
    halves = hard(z, sides)
    fit_prior(prior, sums)
    parents = np.empty(len(halves.sums), np.int64)
    parents[halves.owners[0]] = owners
    gains = np.bincount(parents, evidences(prior, halves.sums)) - evidences(prior, sums)
    splits = gains > 0
    return hard(z, np.where(splits[owners], sides, 2 * owners)) if splits.any() else found


@kernel(fastmath=True)
def _add_powers(z: Floats, owners: Ints, means: Floats, powers: Floats) -> None:
    """Add up the second, third and fourth powers (3, k, p) of the gaps from the owners' means."""
    for i in range(len(z)):
        own = owners[i]
        for a in range(z.shape[1]):
            gap = z[i, a] - means[own, a]
            powers[0, own, a] += gap * gap
            powers[1, own, a] += gap * gap * gap
            powers[2, own, a] += gap * gap * gap * gap


def _refine(z: Floats, found: Partition, fewest: int, prior: Prior) -> Partition:
    """Alternate two steps of EM with merges."""
    for _ in range(ROUNDS if fewest == 1 else ROUNDS_WITH_K):
        fit_prior(prior, found.sums)
        for _ in range(2):
            better = soft(z, *likeliest(z, posterior(prior, found.sums).forms))
            if len(better.sums) < min(fewest, len(found.sums)):  # one that is wanted would starve
                return found
            found = better
        k = len(found.sums)
        if k > fewest:
            found = _merge(z, found, fewest, prior)
        nothing_merged = k > fewest and len(found.sums) == k
        if nothing_merged or len(found.sums) == 1:
            break
    return found


def _merge(z: Floats, found: Partition, fewest: int, prior: Prior) -> Partition:
    """Merge the pairs of neighbours that add the most evidence, each component once at most."""
    (a, b), sums, k = found.neighbours(), found.sums, len(found.sums)
    each = evidences(prior, sums)
    gains = evidences(prior, sums[a] + sums[b]) - each[a] - each[b]
    if not (gains > 0).any():
        return found
    # The doubt about which of the two a sample came from is evidence for both.
    entropy = -(found.shares * np.log(found.shares + 1e-300)).sum(axis=0)
    mixing = np.bincount(found.owners[0] * k + found.owners[1], entropy, k * k)
    gains -= mixing[a * k + b] + mixing[b * k + a]
    heirs, used = np.arange(k), set[int]()
    for gain, keep, gone in sorted(zip(gains.tolist(), a.tolist(), b.tolist(), strict=True))[::-1]:
        if gain > 0 and used.isdisjoint((keep, gone)) and k - len(used) // 2 > fewest:
            used.update((keep, gone))
            heirs[gone] = keep
    return soft(z, heirs[found.owners], found.shares) if used else found
