import numpy as np

from shoal_algorithms.batch.methods import METHODS
from shoal_algorithms.batch.refit import refit


def run(x, method, model=None, verdicts=(), **options):
    x = np.asarray(x, float)
    return refit(x[:, None] if x.ndim == 1 else x, METHODS[method](**options), model, verdicts)


def blobs(n=300, d=2, k=3, seed=0):
    """Round clusters, ten deviations apart or more, and the cluster of each row."""
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(n) % k)
    turns = 2 * np.pi * np.arange(k) / k
    centers = np.pad(3 * (k + 1) * np.c_[np.cos(turns), np.sin(turns)], ((0, 0), (0, d - 2)))
    return centers[truth] + rng.normal(size=(n, d)), truth


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))
