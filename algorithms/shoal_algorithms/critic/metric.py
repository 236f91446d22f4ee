"""What verdicts teach about distance: which directions, and how much time, tell clusters apart."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints

MAX_DIRECTIONS = 32
HORIZONS = 2.0 ** np.array([40, 19, 17, 15, 14, 13, 12, 11])  # in samples; the first is no drift
P = np.array([0.2,0.7,1,3,0.5,2,0.02,0.05,4,0.1, 10,0.5,0.3,0.2,1,1,0.0,1,3,0.3, 0,0,300,0,3,0.002,0,0.01,0,0, 99,8]+[0]*20)


def damping(standard: Floats, clusters: Ints) -> Floats:
    """Rows (r, d) that shrink the directions in which samples (n, d) of one cluster differ.

    Taking `rows.T @ rows @ z` from z whitens it by the pooled covariance within clusters, which is
    drawn toward a sphere the more, the fewer samples there are.
    """
    n, d = standard.shape
    _, member, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    means = (member == np.arange(len(sizes))[:, None]) @ standard / sizes[:, None]
    residuals = standard - means[member]
    total = float(np.sum(residuals**2))
    if total < 1e-9:
        return np.zeros((0, d))
    _, lengths, directions = np.linalg.svd(residuals, full_matrices=False)
    sphere = P[9] + (1 - P[9]) * P[10] / (P[10] + n - len(sizes))
    variances = (1 - sphere) * lengths**2 * d / total + sphere
    rows: Floats = directions * np.sqrt(1 - np.sqrt(sphere / variances))[:, None]
    return np.ascontiguousarray(rows[:MAX_DIRECTIONS])


def nearest_by_horizon(gaps: Floats, ages: Ints, reach: float) -> Ints:
    """For each horizon, which is nearest of the nodes at these squared distances and ages."""
    nearest: Ints = (gaps + reach * np.minimum(ages / HORIZONS[:, None], 1)).argmin(axis=1)
    return nearest


def best_haste(mistakes: Floats) -> float:
    """One over the horizon that has foretold verdicts best. A shorter one must earn its place."""
    return float(1 / HORIZONS[np.argmin(mistakes + P[12] * np.arange(len(HORIZONS)))])
