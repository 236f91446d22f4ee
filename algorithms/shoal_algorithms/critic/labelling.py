"""The label of a sample: that of the nearest labelled sample of its cluster."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.critic.memory import Examples


def nearest_example(examples: Examples, among: Ints, x: Floats, inverse_scale: Floats) -> Ints:
    """For each sample of x (n, d), which of the examples `among` is nearest."""
    best, least = np.full(len(x), among[0]), np.full(len(x), np.inf)
    for at in among.tolist():
        squares = np.nansum(((x - examples.values[at]) * inverse_scale) ** 2, axis=1)
        best[squares < least] = at
        np.minimum(least, squares, out=least)
    return best
