"""Is there more than one cluster? The test of Duda and Hart, calibrated by simulation.

The textbook's critical value assumes a round normal cluster, so it splits any long one. Here the
null is simulated with the data's own covariance (as in SigClust, Liu et al., 2008), both as a
normal cloud and as a uniform box, and a split has to beat both.
"""

import math
from statistics import NormalDist

import numpy as np
from pydantic import BaseModel, Field

from shoal_algorithms.arrays import Floats
from shoal_algorithms.validity.k_means import fit_k_means
from shoal_algorithms.validity.partition import sample_rows

LEVEL = 0.01
_ROWS = 1000
_RUNS = 12


class SplitTest(BaseModel):
    k: int = Field(description="The number of clusters that was tested against one.")
    ratio: float = Field(description="Squared error with k clusters over that with one.")
    critical_ratio: float = Field(description="What one cluster of this shape rarely gets under.")
    textbook_critical_ratio: float = Field(description="The same for k=2 and a round cluster, 5%.")
    p_value: float = Field(description="The chance that one cluster splits this well.")
    one_cluster: bool = Field(description=f"Whether `p_value` is over {LEVEL}.")


def textbook_critical_ratio(n: int, d: int, level: float = 0.05) -> float:
    """Duda, Hart and Stork, section 10.10."""
    deviation = math.sqrt(2 * (1 - 8 / (math.pi**2 * d)) / (n * d))
    return 1 - 2 / (math.pi * d) - NormalDist().inv_cdf(1 - level) * deviation


def split_test(x: Floats, k: int, rng: np.random.Generator) -> SplitTest:
    """Test k clusters against one; needs more rows than k.

    The rows are clustered afresh just as the simulations are, since a partition that was
    optimised harder would beat them by that alone.
    """
    from scipy.stats import t as student

    x = x[sample_rows(len(x), _ROWS, rng)]
    n, d = x.shape
    singular_values = np.linalg.svd(x - x.mean(axis=0), compute_uv=False)
    observed = _statistics(x, k, rng)

    shape, p_values, criticals = (n, len(singular_values)), [], []
    for draw in (rng.standard_normal, rng.random):
        clouds = (_with_singular_values(draw(shape), singular_values) for _ in range(_RUNS))
        runs = np.array([_statistics(cloud, k, rng) for cloud in clouds])
        null = student(
            _RUNS - 1, runs.mean(axis=0), runs.std(axis=0, ddof=1) * (1 + 1 / _RUNS) ** 0.5 + 1e-9
        )
        p_values.append(null.cdf(observed))
        criticals.append(null.ppf(LEVEL / 2)[0])
    p_value = min(1.0, 2 * np.max(p_values, axis=0).min())  # either statistic may show it
    return SplitTest(
        k=k,
        ratio=math.exp(observed[0]),
        critical_ratio=math.exp(min(criticals)),
        textbook_critical_ratio=textbook_critical_ratio(n, d),
        p_value=p_value,
        one_cluster=p_value > LEVEL,
    )


def _with_singular_values(cloud: Floats, singular_values: Floats) -> Floats:
    """Give a cloud exactly these singular values, turning it as little as possible."""
    left, _, right = np.linalg.svd(cloud - cloud.mean(axis=0), full_matrices=False)
    shaped: Floats = (left @ right) * singular_values
    return shaped


def _statistics(x: Floats, k: int, rng: np.random.Generator) -> Floats:
    """Logs of the ratio of squared errors, and of the mean nearest over second nearest distance.

    The second sees a small, far cluster, which hardly lowers the squared error.
    """
    fitted = fit_k_means(x, k, int(rng.integers(2**31)), restarts=3)
    near = np.partition(fitted.transform(x), 1, axis=1)
    tiny = np.finfo(np.float64).tiny
    ratio = fitted.inertia_ / (x.var(axis=0).sum() * len(x) + tiny)
    crowding = np.mean((near[:, 0] + tiny) / (near[:, 1] + tiny))
    return np.log(np.maximum([ratio, crowding], 1e-12))
