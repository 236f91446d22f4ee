"""What verdicts teach about distance: which features, directions and times tell clusters apart."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints, Singles

HORIZONS = 2.0 ** np.array([40, 19, 17, 15, 14, 13, 12, 11])  # in samples; the first is no drift
_MAX_DIRECTIONS = 32
_TOLL = 0.3  # foretold verdicts by which each shorter horizon must beat the one before


def learn_metric(x: Floats, clusters: Ints, verdicts: int) -> tuple[Floats, Floats]:
    """Weights (d,) and rows (r, d), from standardised samples (n, d) and their clusters.

    The weights favour features that differ between clusters. Taking `rows.T @ rows @ z` from a
    weighted sample z then whitens it by the pooled covariance within clusters. The fewer the
    verdicts, the less either departs from plain distance.
    """
    n, d = x.shape
    _, member, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    means = (member == np.arange(len(sizes))[:, None]) @ x / sizes[:, None]
    residuals, freedom = x - means[member], n - len(sizes)
    within = np.sum(residuals**2, axis=0)
    if within.sum() < 1e-9:
        return np.ones(d), np.zeros((0, d))
    explained = 1 - within / freedom / (x.var(axis=0) + 1e-9)
    weights = np.sqrt(np.maximum(explained, 0) + 3 / np.sqrt(max(verdicts, 1)))
    weights /= weights.mean()
    _, lengths, directions = np.linalg.svd(residuals * weights, full_matrices=False)
    sphere = 0.15 + 0.85 * 10 / (10 + min(freedom, 4 * verdicts))
    variances = (1 - sphere) * d * lengths**2 / np.sum(lengths**2) + sphere
    rows = directions * np.sqrt(1 - np.sqrt(sphere / variances))[:, None]
    return weights, np.ascontiguousarray(rows[:_MAX_DIRECTIONS])


def nearest_by_horizon(gaps: Singles, ages: Ints, reach: float) -> Ints:
    """For each horizon, which is nearest of the nodes at these squared distances and ages."""
    nearest: Ints = (gaps + reach * np.minimum(ages / HORIZONS[:, None], 1)).argmin(axis=1)
    return nearest


def best_haste(mistakes: Floats) -> float:
    """One over the horizon that has foretold verdicts best."""
    return float(1 / HORIZONS[np.argmin(mistakes + _TOLL * np.arange(len(HORIZONS)))])
