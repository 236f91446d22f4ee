"""What every projection takes and gives."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.imputation import fill_missing
from shoal_algorithms.online.scaling import FENCE

_TAIL = 0.02  # the share of the weight at either end that cannot stretch a feature's range
_LEAST_RANGE = 3.0  # in units of scale, so that a switch that seldom flips is no spike


class Axes(NamedTuple):
    """A raw sample x lies at `(x - origin) @ weights.T`."""

    origin: Floats  # (d,)
    weights: Floats  # (2, d)


@dataclass(frozen=True)
class Projection:
    points: Floats
    """Shape (n, 2)."""
    axes: Axes | None = None
    """For the linear methods."""
    explained: float | None = None
    """The share of the variance that the plane keeps."""
    stress: float | None = None
    """MDS: the relative error of the distances on the plane."""
    unit_distances: Floats | None = None
    """SOM: the U-matrix, each unit's distance to its neighbours, at [y, x]."""
    turning: bool = False
    """The axes are on their way from given ones to better ones."""


class Cloud:
    """Rows made ready as `z`: gaps filled, spikes clipped to a fence, scaled and centred."""

    def __init__(self, x: Floats, scale: Floats, weights: Floats | None = None) -> None:
        mass = np.ones(len(x)) if weights is None else weights
        self.scale = scale
        self.shares = mass / mass.sum()
        x, _ = fill_missing(x, self.scale, np.random.default_rng(0))
        low, high = np.quantile(
            x, (_TAIL, 1 - _TAIL), axis=0, weights=self.shares, method="inverted_cdf"
        )
        margin = FENCE * np.maximum(high - low, _LEAST_RANGE * self.scale)
        offsets = np.clip(x, low - margin, high + margin) - low
        mean = self.shares @ offsets
        self.origin: Floats = low + mean
        self.z: Floats = (offsets - mean) / self.scale

    @cached_property
    def principal(self) -> Floats:
        """The two directions (2, d) of most variance. With one feature, the second is zero."""
        rows = self.z * np.sqrt(self.shares)[:, None]
        if len(rows) < rows.shape[1]:
            leading = np.linalg.svd(np.vstack([rows, 0 * rows[:1]]), full_matrices=False)[2][:2]
        else:
            leading = np.linalg.eigh(rows.T @ rows)[1].T[::-1][:2]
        strongest = np.take_along_axis(leading, np.abs(leading).argmax(axis=1)[:, None], axis=1)
        return np.pad(leading * np.sign(strongest), ((0, 2 - len(leading)), (0, 0)))

    @cached_property
    def variance(self) -> float:
        return self.variance_of(self.z)

    @cached_property
    def principal_share(self) -> float:
        return self.share_along(self.principal)

    @property
    def is_flat(self) -> bool:
        """Whether the rows lie on one line."""
        return self.variance_of(self.z @ self.principal[1:].T) <= 1e-12 * self.variance

    def variance_of(self, centred: Floats) -> float:
        return float(self.shares @ np.einsum("ij,ij->i", centred, centred))

    def share_along(self, directions: Floats) -> float:
        """The share of the variance in the plane of two directions, of any length and angle."""
        kept = self.variance_of(self.z @ np.linalg.qr(directions.T)[0])
        return min(1.0, kept / self.variance) if self.variance else 1.0
