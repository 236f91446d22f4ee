"""Starting centres: greedy k-means++ (Arthur and Vassilvitskii, 2007), then Lloyd's steps."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.batch.kernels.cores import Progress, during
from shoal_algorithms.batch.kernels.neighbours import nearest_centres
from shoal_algorithms.compiling import kernel
from shoal_algorithms.simd import (
    WIDTH,
    add_square,
    broadcast,
    broadcast_at,
    load,
    minimum,
    store,
)

_SAMPLE = 20_000
_LLOYD_STEPS = 10
_TRIALS = 8  # for each centre, whatever the WIDTH, so that a seed means the same on any processor


def starting_centres(x: Floats, k: int, rng: np.random.Generator, progress: Progress) -> Floats:
    """Shape (k, d). Some are equal if x has fewer than k different rows."""
    size = _SAMPLE + 20 * k
    if len(x) > size:
        x = x[np.sort(rng.choice(len(x), size, replace=False))]
    centres = _k_means_plus_plus(x, k, rng, during(progress, 0, 0.5))
    labels = np.empty(0, np.int64)
    for step in range(_LLOYD_STEPS):
        progress(0.5 + 0.5 * step / _LLOYD_STEPS)
        before, labels = labels, nearest_centres(x, centres)[0]
        if np.array_equal(before, labels):
            break
        centres = recentred(x, labels, centres)[0]
    return centres


def recentred(x: Floats, labels: Ints, centres: Floats) -> tuple[Floats, Floats]:
    """Each centre moved to the mean of its rows, if it has any; and how many it has."""
    counts = np.bincount(labels, minlength=len(centres)).astype(np.float64)
    offsets = np.zeros(centres.shape)
    _add_offsets(x, labels, centres, offsets)
    return centres + offsets / np.maximum(counts, 1)[:, None], counts


def _k_means_plus_plus(x: Floats, k: int, rng: np.random.Generator, progress: Progress) -> Floats:
    n = len(x)
    distances, trial_distances, totals = np.full(n, np.inf), np.empty((n, WIDTH)), np.empty(WIDTH)
    trials = np.full(WIDTH, rng.integers(n))
    chosen = []
    for step in range(k):
        progress(step / k)
        _try_centres(x, x[trials].T.copy(), distances, trial_distances, totals)
        best = totals.argmin()
        chosen.append(trials[best])
        distances = trial_distances[:, best].copy()
        cumulative = distances.cumsum()
        trials = cumulative.searchsorted(np.resize(rng.random(_TRIALS), WIDTH) * cumulative[-1])
    return x[chosen]


@kernel
def _try_centres(
    x: Floats, trials: Floats, distances: Floats, trial_distances: Floats, totals: Floats
) -> None:
    """With each trial added, every row's squared distance to its nearest centre, and their sum."""
    n, d = x.shape
    total = broadcast(0.0)
    for row in range(n):
        distance = broadcast(0.0)
        for f in range(d):
            distance = add_square(distance, load(trials, f * WIDTH) - broadcast_at(x, row * d + f))
        distance = minimum(distance, broadcast_at(distances, row))
        store(trial_distances, row * WIDTH, distance)
        total = total + distance
    store(totals, 0, total)


@kernel
def _add_offsets(x: Floats, labels: Ints, centres: Floats, offsets: Floats) -> None:
    for row in range(len(x)):
        label = labels[row]
        for f in range(x.shape[1]):
            offsets[label, f] += x[row, f] - centres[label, f]
