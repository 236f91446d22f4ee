import numpy as np
import pytest


def _blobs(rng, n, d):
    return rng.normal(size=(n, d)) + 6 * rng.normal(size=(5, d))[rng.integers(5, size=n)]


# No two distances are equal in these, so there is one right tree.
UNTIED = {
    "blobs": _blobs,
    "cloud": lambda rng, n, d: rng.random((n, d)),
    "heavy tails": lambda rng, n, d: rng.normal(size=(n, d)) * rng.lognormal(0, 3, (n, 1)),
    "huge offset": lambda rng, n, d: _blobs(rng, n, d) + 1e7,
    "tiny scale": lambda rng, n, d: _blobs(rng, n, d) * 1e-100,
    "widening chain": lambda rng, n, d: np.arange(n)[:, None] ** 1.5 * rng.normal(size=d),
}
TIED = {
    "grid": lambda rng, n, d: rng.integers(-2, 3, (n, d)) * rng.choice([-1.0, 1.0], (n, d)),
    "duplicates": lambda rng, n, d: _blobs(rng, 1 + n // 5, d)[rng.integers(1 + n // 5, size=n)],
    "even steps": lambda rng, n, d: np.arange(n)[:, None] * np.ones(d),
    "one value": lambda rng, n, d: np.full((n, d), 3.0),
    "one hot": lambda rng, n, d: np.eye(d)[rng.integers(d, size=n)],
}
# Around the edges of a tile, a packet and a leaf, and enough rows for several threads.
SHAPES = [(2, 1), (3, 2), (16, 3), (17, 1), (33, 9), (150, 2), (230, 17), (301, 70)]


def _inputs(make):
    return [make(np.random.default_rng(n), n, d) for n, d in SHAPES]


@pytest.fixture(params=UNTIED)
def untied_inputs(request):
    return _inputs(UNTIED[request.param])


@pytest.fixture(params=UNTIED | TIED)
def inputs(request):
    return _inputs((UNTIED | TIED)[request.param])


@pytest.fixture
def blobs():
    return lambda n, d, seed=0: _blobs(np.random.default_rng(seed), n, d)
