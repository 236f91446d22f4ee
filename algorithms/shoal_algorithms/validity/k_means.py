"""scikit-learn's k-means, and keeping library threads from hurting small jobs."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from shoal_algorithms.arrays import Floats

_WORTH_THREADS = 500_000


def fit_k_means(x: Floats, k: int, seed: int, restarts: int = 1, **options: Any) -> Any:
    from sklearn.cluster import KMeans

    with threads_for(x.size):
        return KMeans(k, n_init=restarts, random_state=seed, **options).fit(x)


def threads_for(values: int) -> AbstractContextManager[Any]:
    """One thread for small work: OpenMP and BLAS threads spin while they wait for a busy core."""
    return nullcontext() if values >= _WORTH_THREADS else _thread_pools().limit(limits=1)


@cache
def _thread_pools() -> Any:
    import sklearn.cluster  # noqa: F401  (only libraries that are loaded can be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
