"""Made-up streams whose clusters a person can see, each as samples (n, d) and their true groups."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy.signal import lfilter

from shoal_algorithms.arrays import Floats, Ints

Made = tuple[Floats, Ints]


def around(rng: Generator, centers: ArrayLike, truth: Ints, noise: float = 1.0) -> Made:
    x = np.asarray(centers, np.float64)[truth]
    return x + rng.normal(0, noise, x.shape), truth


def blobs(rng: Generator, centers: ArrayLike, n: int, shares: ArrayLike | None = None) -> Made:
    return around(rng, centers, rng.choice(len(np.asarray(centers)), n, p=shares))


def wander(rng: Generator, n: int, d: int, memory: float) -> Floats:
    """Noise of unit spread in which each reading keeps `memory` of the one before."""
    noise = rng.normal(size=(n + 2000, d))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], noise, axis=0)[2000:]


def fifty(rng: Generator, n: int = 6000) -> Made:
    return blobs(rng, [(10 * i, 10 * j) for i in range(10) for j in range(5)], n)


def unequal(rng: Generator, n: int = 6000) -> Made:
    return blobs(rng, [(0, 0), (10, 0), (0, 10)], n, [0.94, 0.05, 0.01])


def cigars(rng: Generator, n: int = 4000) -> Made:
    x, truth = blobs(rng, [(0, 0), (0, 7), (0, 14)], n)
    return x * [8, 1] @ [[0.7, 0.7], [-0.7, 0.7]], truth


def rings(rng: Generator, n: int = 4000) -> Made:
    truth, angle = rng.integers(2, size=n), rng.uniform(0, 2 * np.pi, n)
    radius = 10 + 10 * truth + rng.normal(size=n)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]), truth


def moons(rng: Generator, n: int = 4000) -> Made:
    truth, angle = rng.integers(2, size=n), rng.uniform(0, np.pi, n)
    arcs = np.column_stack([np.cos(angle), np.sin(angle)]) * (1 - 2 * truth[:, None])
    return arcs + around(rng, [(0, 0), (1, 0.5)], truth, 0.06)[0], truth


def spirals(rng: Generator, n: int = 4000) -> Made:
    truth, radius = rng.integers(2, size=n), np.sqrt(rng.uniform(2, 100, n))
    angle = radius + np.pi * truth
    arms = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    return arms + rng.normal(0, 0.2, (n, 2)), truth


def shifts(rng: Generator, n: int = 6000) -> Made:
    """Four regimes that take turns in long runs, with noise that wanders."""
    truth = np.repeat([0, 1, 0, 2, 1, 3, 0, 2, 3, 1], n // 10)
    x, _ = around(rng, [(0, 0), (14, 2), (3, 15), (16, 17)], truth, 0.3)
    return x + wander(rng, len(x), 2, 0.9), truth


def carousel(rng: Generator, n: int = 8000) -> Made:
    """Four regimes that drift round one circle, each through the places where the others were."""
    truth = rng.integers(4, size=n)
    angle = truth * np.pi / 2 + np.linspace(0, 2 * np.pi, n)
    return 7 * np.column_stack([np.cos(angle), np.sin(angle)]) + rng.normal(size=(n, 2)), truth


SHAPES: dict[str, Callable[[Generator], Made]] = {
    shape.__name__: shape
    for shape in (fifty, unequal, cigars, rings, moons, spirals, shifts, carousel)
}
