"""Gaussian process regression on one-hot labels (Rasmussen and Williams, 2006, section 6.5).

Two samples are the more alike the nearer they are in readings and in time, and more so if they
share a cluster. Part of the likeness lasts whatever the time, so that labels outlast the
labelling. How much each of these counts is chosen by how well it predicts each label from the
earlier ones (prequential error; Dawid, 1984).
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.linalg.lapack import dpotrf, dtrtrs
from threadpoolctl import ThreadpoolController

from shoal_algorithms.arrays import Bools, Floats, Ints, Singles
from shoal_algorithms.compiling import inline, kernel

# The parameters: a length in units of a cluster's radius, the samples over which labels drift,
# the gain for sharing a cluster, the weight of what no time wears away, and the variance of a
# label's noise.
LENGTH, DRIFT, CLUSTER, LASTING, NOISE = range(5)
PRIOR = np.array([2.0, 2e4, 1.0, 0.5, 0.05])
ORDERED_PRIOR = np.array([3.0, 300, 1.0, 0.5, 0.05])  # for readings in time order
PRIOR_SPREAD = np.array([1.5, 3.0, 1.5, 1.5, 1.5])  # of their logarithms
MOST_STEPS = 6  # from the prior, each a factor of e
EVIDENCE = 6.0  # what a squared error of prediction weighs, against the log of the prior
STEEPNESS = 0.2  # with which likeness has halved at about one length
ROUNDING = 1e-6  # of single precision, which the noise must outweigh

_controller = cache(ThreadpoolController)


def one_thread() -> Any:
    """A context. On a busy machine, threads that wait for each other take 100 times as long."""
    return _controller().limit(limits=1, user_api="blas")


class Pairs(NamedTuple):
    """How each of n samples stands to each of m others. All are (n, m)."""

    squares: Singles  # squared distances
    ages: Singles  # samples apart
    same_cluster: Bools


@inline(fastmath=True)
def similarity(terms: Singles, square: float, age: float, same_cluster: bool) -> np.float32:
    """`terms` are the parameters, with the two scales inverted."""
    apart = square * terms[LENGTH] * terms[LENGTH]
    shared = terms[CLUSTER] if same_cluster else np.float32(0)
    gain = np.float32(1) + shared
    passing, lasting = _decay(apart + (age * terms[DRIFT]) ** 2), _decay(apart)
    # Far from every labelled sample, what the cluster has in common is all that is left.
    return np.float32(gain * passing + terms[LASTING] * (gain * lasting + shared))


@inline(fastmath=True)
def _decay(square: np.float32) -> np.float32:
    """A scale mixture of Matérn 3/2 kernels, (1 + 8u) / (1 + u)^8, which needs no `exp`."""
    u = np.float32(STEEPNESS) * np.sqrt(square)
    value = np.float32(1) / (np.float32(1) + u)
    value *= value
    value *= value
    return np.float32(value * value * (np.float32(1) + np.float32(8) * u))


def terms_of(parameters: Floats) -> Singles:
    terms = parameters.astype(np.float32)
    terms[[LENGTH, DRIFT]] **= -1
    return terms


def covariance(parameters: Floats, pairs: Pairs) -> Floats:
    out = np.empty(pairs.squares.shape)
    _fill(terms_of(parameters), Pairs._make(each.ravel() for each in pairs), out.ravel())
    return out


@kernel(fastmath=True)
def _fill(terms: Singles, pairs: Pairs, out: Floats) -> None:
    squares, ages, cluster = pairs
    for i in range(len(out)):
        out[i] = similarity(terms, squares[i], ages[i], cluster[i])


def solve(parameters: Floats, pairs: Pairs, targets: Floats) -> Floats:
    """The inverse of the labelled samples' covariance, times `targets` (m, any)."""
    factor = cho_factor(_noisy(parameters, pairs).T, overwrite_a=True, check_finite=False)
    solution: Floats = cho_solve(factor, targets, check_finite=False)
    return solution


def choose_parameters(prior: Floats, pairs: Pairs, labels: Ints) -> Floats:
    """By coordinate descent from the prior, in steps of a factor e. Samples are oldest first."""
    if len(np.unique(labels)) <= 1:
        return prior
    targets = np.asfortranarray(labels[:, None] == np.unique(labels), np.float64)

    def loss(steps: Floats) -> float:
        lower = dpotrf(_noisy(prior * np.exp(steps), pairs).T, lower=True, overwrite_a=True)[0]
        errors = dtrtrs(lower, targets, lower=True)[0] * lower.diagonal()[:, None]
        return float(EVIDENCE * np.sum(errors**2) + np.sum((steps / PRIOR_SPREAD) ** 2) / 2)

    steps = np.zeros(len(prior))
    least = loss(steps)
    for axis in np.eye(len(prior))[[DRIFT, LENGTH, CLUSTER, LASTING, NOISE, DRIFT, LENGTH]]:
        for step in (-axis, axis):
            start = least
            while (
                np.abs(steps + step).max() <= MOST_STEPS and (trial := loss(steps + step)) < least
            ):
                steps, least = steps + step, trial
            if least < start:
                break
    chosen: Floats = prior * np.exp(steps)
    return chosen


def _noisy(parameters: Floats, pairs: Pairs) -> Floats:
    matrix = covariance(parameters, pairs)
    matrix.flat[:: len(matrix) + 1] += parameters[NOISE] + ROUNDING * len(matrix) * matrix[0, 0]
    return matrix
