"""Filling missing readings from the nearest neighbour (hot-deck imputation)."""

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.signal.readings import typical_row

_DONORS = 2000
_BLOCK = 2048


def fill_missing(x: Floats, scale: Floats, rng: np.random.Generator) -> tuple[Floats, int]:
    """Borrow each missing reading from the row that is nearest on the readings present.

    A mean in its place would strand the row between clusters. Returns the rows and how many of
    them had a gap.
    """
    missing = np.isnan(x)
    if not missing.any():
        return x, 0
    gaps = missing.sum(axis=1)
    typical = typical_row(x)
    shuffled = rng.permutation(len(x))
    donors = shuffled[np.argsort(gaps[shuffled], kind="stable")[:_DONORS]]
    fullest = donors[gaps[donors] == gaps[donors[0]]]
    donors = fullest if 10 * len(fullest) >= len(donors) else donors
    given = np.where(missing[donors], typical, x[donors])
    scaled = (given - typical) / scale
    # Squared distance over the readings present is then one matrix product, less a constant.
    terms = np.hstack([scaled**2, -2 * scaled]).T

    filled = x.copy()
    incomplete = np.flatnonzero(gaps)
    for rows in np.array_split(incomplete, -(-len(incomplete) // _BLOCK)):
        present = np.hstack([~missing[rows], np.nan_to_num((x[rows] - typical) / scale)])
        filled[rows] = np.where(missing[rows], given[(present @ terms).argmin(axis=1)], x[rows])
    return filled, len(incomplete)
