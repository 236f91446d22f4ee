"""The Bayesian evidence for Gaussian components, which decides how many there are.

A component is held as its `sums` (p + 1, p + 1): the lower half of the products of [z, 1] over its
samples z, which add when components merge. Each has a full covariance, under an inverse-Wishart
prior that is centred on the typical covariance of them all (empirical Bayes).
"""

import math

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.native import Native
from shoal_algorithms.online.density.constants import STRENGTHS
from shoal_algorithms.online.table import Records

LEAST_VARIANCE = 1e-8  # in the mixture's space, where all samples together have about 1

TERMS = np.dtype(
    [
        ("strength", "f8"),  # the samples that the prior's covariance counts for
        ("normaliser", "f8"),  # the log of that of its density
        ("cost", "f8"),  # the negative log prior of a component's mean
    ]
)


class Prior(Native):
    """What a component is expected to be like. `fit_prior` changes it in place."""

    terms: Records  # (1,) of TERMS
    covariance: Floats  # (p, p), the lower half
    scale: Floats  # (p, p), scratch: see `write_scale`


def blank_prior(whole: Floats) -> Prior:
    """For samples whose sums are `whole`. A mean may lie wherever a sample may."""
    p = len(whole) - 1
    prior = Prior(np.zeros(1, TERMS), 1e-6 * np.eye(p), np.zeros((p, p)))
    _price_means(prior, whole)
    return prior


@kernel
def _price_means(prior: Prior, whole: Floats) -> None:
    p, terms = len(prior.scale), prior.terms[0]
    terms["strength"] = whole[p, p]
    write_scale(prior, whole)
    terms["cost"] = cholesky(prior.scale) + p / 2 * math.log(2 * math.pi * math.e / whole[p, p])


@kernel
def fit_prior(prior: Prior, sums: Floats) -> float:
    """Suit the prior to some components (k, p + 1, p + 1), and return their total evidence."""
    _fit_covariance(prior, sums)
    p, best, strength = len(prior.scale), -math.inf, STRENGTHS[0]
    for more in STRENGTHS:
        _set_strength(prior, p + more)
        total = 0.0
        for c in range(len(sums)):
            total += evidence(prior, sums[c])
        if total < best:  # the evidence has one peak
            break
        best, strength = total, more
    _set_strength(prior, p + strength)
    return best


def evidences(prior: Prior, sums: Floats) -> Floats:
    each = np.empty(len(sums))
    _weigh_each(prior, sums, each)
    return each


@kernel
def _weigh_each(prior: Prior, sums: Floats, out: Floats) -> None:
    for c in range(len(sums)):
        out[c] = evidence(prior, sums[c])


@helper
def evidence(prior: Prior, sums: Floats) -> float:
    """The log marginal likelihood of one component's samples, or 0 if it has none."""
    p, terms = len(prior.scale), prior.terms[0]
    if not sums[p, p]:
        return 0.0
    free = max(sums[p, p] - 1, 0.0)
    write_scale(prior, sums)
    spread = _log_normaliser(prior.scale, terms["strength"] + free) - terms["normaliser"]
    place = p / 2 * (free * math.log(math.pi) + math.log(free + 1)) + terms["cost"]
    return float(spread - place + math.lgamma(free + 1))


@helper
def write_scale(prior: Prior, sums: Floats) -> None:
    """Make `prior.scale` that of a component's posterior: its scatter, and the prior's."""
    p, strength = len(prior.scale), prior.terms[0]["strength"]
    for a in range(p):
        mean = sums[p, a] / sums[p, p]
        for b in range(a + 1):
            prior.scale[a, b] = sums[a, b] - mean * sums[p, b] + strength * prior.covariance[a, b]


@helper
def cholesky(matrix: Floats) -> float:
    """Turn the lower half into its Cholesky factor, and return the log of that's determinant."""
    determinant = 1.0
    for b in range(len(matrix)):
        for a in range(b, len(matrix)):
            rest = matrix[a, b]
            for c in range(b):
                rest -= matrix[a, c] * matrix[b, c]
            matrix[a, b] = rest / matrix[b, b] if b < a else math.sqrt(max(rest, LEAST_VARIANCE))
        determinant *= matrix[b, b]
    return math.log(determinant)


@inline
def _fit_covariance(prior: Prior, sums: Floats) -> None:
    """The mean shape of the components at their geometric mean size, drawn toward a sphere."""
    p, shape, total, log_size = len(prior.scale), prior.covariance, 1e-9, 0.0
    for a in range(p):
        for b in range(p):
            shape[a, b] = 0.0
    prior.terms[0]["strength"] = 0.0
    for c in range(len(sums)):
        free, size = sums[c, p, p] - 1, LEAST_VARIANCE
        if 2 * free > 1:
            write_scale(prior, sums[c])
            for a in range(p):
                size += prior.scale[a, a] / free
            total, log_size = total + free, log_size + free * math.log(size)
            for a in range(p):
                for b in range(p):
                    shape[a, b] += prior.scale[a, b] / size
    size = math.exp(log_size / total) / (total + p / 2)
    for a in range(p):
        for b in range(p):
            shape[a, b] *= size
        shape[a, a] += size / 2 + LEAST_VARIANCE


@helper
def _set_strength(prior: Prior, strength: float) -> None:
    for a in range(len(prior.scale)):
        for b in range(len(prior.scale)):
            prior.scale[a, b] = strength * prior.covariance[a, b]
    prior.terms[0]["strength"] = strength
    prior.terms[0]["normaliser"] = _log_normaliser(prior.scale, strength)


@helper
def _log_normaliser(scale: Floats, degrees: float) -> float:
    """Of an inverse-Wishart, but for terms that cancel. This uses up its `scale`."""
    total = -degrees * cholesky(scale)
    for a in range(len(scale)):
        total += math.lgamma((degrees - a) / 2)
    return total
