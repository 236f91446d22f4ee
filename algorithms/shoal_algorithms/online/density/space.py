"""The space in which the mixture is fitted: scaled features, or their principal components."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from shoal_algorithms.arrays import Floats
from shoal_algorithms.online.density.constants import (
    DIMENSIONS,
    MARGIN,
    NARROWEST_MODE,
    PER_DIMENSION,
    SHAPE_ERROR,
    SPIKES,
)

FARTHEST = 1000.0  # deviations, so that a spike leaves the other samples their precision
TINY = 1e-100


class Space(NamedTuple):
    origin: Floats  # (d,)
    basis: Floats  # (p, d)

    def project(self, x: Floats) -> Floats:
        return np.asarray(np.clip((x - self.origin) @ self.basis.T, -FARTHEST, FARTHEST))


def find_space(x: Floats, scale: Floats | None, rng: Generator) -> Space:
    """The space of x (n, d). `scale` (d,) divides the features, unless it is to be learned."""
    tame = _without_spikes(x)
    origin = tame[0] + (tame - tame[0]).mean(axis=0)  # exact for a constant feature
    tame -= origin
    spread = np.sqrt(np.einsum("ij,ij->j", tame, tame) / len(x))
    varied = np.flatnonzero(spread > TINY)
    tame, spread = tame[:, varied], spread[varied]
    if scale is None:
        scale = spread * _within_modes(tame / spread)
    else:  # only its ratios matter, and the widest feature is to have a spread of 1
        scale = scale[varied] * (spread / scale[varied]).max(initial=TINY)
    p = min(DIMENSIONS, max(2, len(x) // PER_DIMENSION))
    axes = _principal_axes(tame / scale, p, rng) if len(varied) > p else np.eye(len(varied))
    basis = np.zeros((max(len(axes), 1), x.shape[1]))
    basis[: len(axes), varied] = axes / scale
    return Space(origin, basis)


def _without_spikes(x: Floats) -> Floats:
    """The samples, clipped a little outside the range of all but the most extreme."""
    trim = min(1 + len(x) // SPIKES, (len(x) - 1) // 2)
    low, high = np.sort(x.T)[:, [trim, -1 - trim]].T
    margin, steady = MARGIN * (high - low), np.flatnonzero(low == high)
    exceptions = np.abs(x[:, steady] - low[steady])  # the least of which sets such a scale
    margin[steady] = np.where(exceptions > 0, exceptions, np.inf).min(axis=0)
    return np.asarray(np.clip(x, low - margin, high + margin))


def _within_modes(unit: Floats) -> Floats:
    """The share (d,) of each standardised feature's spread that is within its modes.

    Kurtosis less squared skewness is 3 for a Gaussian and 1 for two points. Dividing by this
    share makes a feature with two modes stand out among features of noise.
    """
    squares = unit * unit
    shape = (squares * squares).mean(axis=0) - (squares * unit).mean(axis=0) ** 2
    within = (shape - 1) / 2 + SHAPE_ERROR / math.sqrt(len(unit))
    return np.asarray(np.sqrt(np.clip(within, NARROWEST_MODE, 1)))


def _principal_axes(x: Floats, p: int, rng: Generator) -> Floats:
    """The first p (p, d), by the randomised method of Halko, Martinsson and Tropp (2011)."""
    axes = x.T @ rng.normal(size=(len(x), min(2 * p, x.shape[1])))
    for _ in range(2):
        axes = np.linalg.qr(x.T @ (x @ axes))[0]
    turned = x @ axes
    return np.asarray((axes @ np.linalg.eigh(turned.T @ turned)[1][:, : -p - 1 : -1]).T)
