"""Rounded readings, whose repeated values would each pass for a cluster.

The remedy is dither: noise about as large as the rounding, which smooths the steps away. It is
not added to exact states, such as a switch or a few set points.
"""

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.signal.readings import measure

DITHER = 0.5  # in steps: the least deviation at which two neighbouring levels make one peak

_ROWS = 20_000  # the latest, that are looked at
_TIED = 1 / 3  # the share of its values that repeat another, under which rounding does no harm


def rounding_steps(x: Floats) -> Floats:
    """The step (d,) of each reading of rows x (n, d), in time order, that needs dither, or 0."""
    x = x[-_ROWS:]
    ordered = np.sort(x.T)
    gaps = ordered[:, 1:] - ordered[:, :-1]
    tied, steps = (gaps == 0).sum(axis=1) > _TIED * (gaps >= 0).sum(axis=1), np.zeros(len(gaps))
    if tied.any():
        steps[tied] = measure(x[:, tied])[0]
    return steps


def dither(x: Floats, steps: Floats, rng: np.random.Generator) -> Floats:
    """A copy with noise on the rounded features.

    Each is then shrunk to its share of signal, as by a Wiener filter. Otherwise a feature that
    hardly leaves one level, and so has a small scale, would drown the others in noise.
    """
    rounded = np.flatnonzero(steps)
    noise, columns = DITHER * steps[rounded], x[:, rounded]
    mean, variance = columns.mean(axis=0), columns.var(axis=0)
    # A spawned generator cannot repeat the draws of made-up readings that had the same seed.
    columns += noise * rng.spawn(1)[0].standard_normal(columns.shape) - mean
    dithered = x.copy()
    dithered[:, rounded] = mean + columns * variance / (variance + noise**2)
    return dithered
