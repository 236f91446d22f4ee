"""Principal and independent components (Duda, Hart and Stork, section 10.13)."""

import warnings
from dataclasses import replace

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.errors import Refused
from shoal_algorithms.projections.cloud import Axes, Cloud, Projection

_TOLERATED_LOSS = 0.05  # of the variance, against the best plane
_TOLERATED_STRETCH = 0.35  # as the scale changes under fixed axes
_TURN = 0.15


def principal_components(cloud: Cloud, previous: Axes | None = None) -> Projection:
    """PCA. Given `previous` axes it keeps them, so that a live map stands still.

    Once they show much less than the best would, each call turns them a little towards those.
    """
    if previous is None:
        return _along(cloud, cloud.principal, cloud.origin)
    if previous.weights.shape != cloud.principal.shape:
        raise Refused(f"the axes need {len(cloud.scale)} values each, one per feature")
    directions = previous.weights * cloud.scale
    kept = _along(cloud, directions, previous.origin)
    stretch = np.linalg.svdvals(directions) - 1
    loss = cloud.principal_share - (kept.explained or 0)
    if loss <= _TOLERATED_LOSS and np.abs(stretch).max() <= _TOLERATED_STRETCH:
        return kept
    # Procrustes: of all the best plane's rotations and mirror images, the nearest.
    left, _, right = np.linalg.svd(directions @ cloud.principal.T)
    directions += _TURN * (left @ right @ cloud.principal - directions)
    origin = previous.origin + _TURN * (cloud.origin - previous.origin)
    return replace(_along(cloud, directions, origin), turning=True)


def independent_components(cloud: Cloud, seed: int) -> Projection:
    """FastICA (Hyvarinen, 1999), within the plane of the principal components."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        # Normal data has no preferred rotation, so any is as good as the last one tried.
        warnings.simplefilter("ignore", ConvergenceWarning)
        directions = FastICA(2, random_state=seed).fit(cloud.z @ cloud.principal.T).components_
    return _along(cloud, directions @ cloud.principal, cloud.origin)


def _along(cloud: Cloud, directions: Floats, origin: Floats) -> Projection:
    points = cloud.z @ directions.T + directions @ ((cloud.origin - origin) / cloud.scale)
    return Projection(points, Axes(origin, directions / cloud.scale), cloud.share_along(directions))
