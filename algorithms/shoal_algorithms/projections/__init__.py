"""Samples on a plane. To add a method, write its function and list it in `METHODS`.

scikit-learn and MiniSom are imported where they are called, so that PCA loads neither.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from shoal_algorithms.arrays import Floats
from shoal_algorithms.errors import Refused
from shoal_algorithms.online.checking import as_floats, check_samples
from shoal_algorithms.online.scaling import robust_moments
from shoal_algorithms.projections import linear, nonlinear
from shoal_algorithms.projections.cloud import Axes, Cloud, Projection

__all__ = ["METHODS", "Axes", "Projection", "project"]

METHODS: dict[str, Callable[[Cloud, int], Projection]] = {
    "pca": lambda cloud, seed: linear.principal_components(cloud),
    "ica": linear.independent_components,
    "nlca": nonlinear.autoencoder,
    "kernel_pca": nonlinear.kernel_components,
    "classical_mds": nonlinear.classical_scaling,
    "mds": nonlinear.stress_scaling,
    "som": nonlinear.self_organising_map,
}


def project(
    x: ArrayLike,
    method: str = "pca",
    *,
    scale: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    seed: int = 0,
) -> Projection:
    """Place raw rows (n, d) on a plane. NaN is a missing reading.

    Features are divided by `scale` (d,), such as a model's, or else by their robust spread.
    `weights` (n,) say how much each row counts in `pca` and `nlca`, and in finding spikes.
    """
    if method not in METHODS:
        raise Refused(f"method must be one of {', '.join(METHODS)}")
    x, _ = check_samples(x, 0, "euclidean")
    if not len(x):
        raise Refused("a projection needs at least one sample")
    cloud = Cloud(
        x,
        robust_moments(x)[1] if scale is None else _positive(scale, "scale", x.shape[1]),
        None if weights is None else _positive(weights, "weights", len(x)),
    )
    if len(cloud.z) < 3 or cloud.is_flat:
        method = "pca"  # exact for rows on one line, where the others are undefined
    return METHODS[method](cloud, seed)


def _positive(values: ArrayLike, name: str, size: int) -> Floats:
    array = as_floats(values, name)
    if array.shape != (size,) or not (np.isfinite(array) & (array > 0)).all():
        raise Refused(f"{name} must be {size} positive numbers")
    return array
