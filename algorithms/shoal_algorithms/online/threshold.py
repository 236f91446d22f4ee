"""How far a cluster reaches, read off the distances within a small sample of the stream."""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.native import Native
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.metrics import between
from shoal_algorithms.online.scaling import RESERVOIR, robust_moments
from shoal_algorithms.online.table import Table
from shoal_algorithms.settings import LearnerSettings

ENOUGH = 12  # samples before their distances say anything about the width of a cluster
BAND = 1.25  # a valley is a band of distances, from t / BAND to t * BAND,
SPARSE = 0.3  # that holds under this share of the pairs nearer than its far edge
LUMPY = 1.12  # close pairs in clusters are nearer than those in one blob, raised to this power
NO_VALLEY = 0.6  # the threshold without a valley, as a share of the typical distance
BLOB_SPAN = 0.8  # the threshold for one blob, as a share of its widest distance
AS_SPARSE = SPARSE / 10  # a band within this of the sparsest is as good, and the first is taken
SPIKE = 4  # deviations at which a reading is clipped

_CANDIDATES = np.geomspace(0.08, 0.8, 24)  # thresholds, as shares of the typical distance
_NORMAL = np.random.default_rng(0).normal(size=(RESERVOIR, RESERVOIR))


class Reach(Native):
    threshold: Floats  # (1,), the distance within which no sample is novel


class ThresholdLearner(Learner):
    """A learner that finds its own threshold, unless its settings say how wide a cluster is."""

    state: Reach

    def blank_state(self) -> Reach:
        return Reach(np.zeros(1))

    @staticmethod
    def extra_columns(n_features: int) -> int:
        return 0

    def carry_over(self, old: Learner, columns: Ints) -> None:
        self._set_threshold()

    def configure(self, settings: LearnerSettings) -> None:
        stays = finds_threshold(self.settings) and finds_threshold(settings)
        super().configure(settings)
        if not stays:  # as one that was found does, until the next rescaling
            self._set_threshold()

    def rescale(self) -> None:
        super().rescale()
        self._set_threshold()

    def _set_threshold(self) -> None:
        found = natural_threshold(self.table) if finds_threshold(self.settings) else 0.0
        self.state.threshold[0] = self.settings.threshold or found


def finds_threshold(settings: LearnerSettings) -> bool:
    return settings.threshold is None and settings.vigilance is None and settings.bounds is None


def natural_threshold(table: Table) -> float:
    """The first deep valley between the distances within groups and those across them.

    Without one, it spans the sample if that is one blob, and otherwise is a share of the typical
    distance. Nearly every sample has a neighbour within it, or mere noise would found clusters.
    """
    sample = table.reservoir[~np.isnan(table.reservoir).all(axis=1)]
    n, (pairs, neighbour) = len(sample), _distances(table, sample)
    apart = pairs[pairs.searchsorted(0, "right") :]
    if not len(apart):
        return 0.0
    typical = apart[len(apart) * 2 // 3]  # across groups, even where half of the pairs are within
    if n < ENOUGH:
        return float(NO_VALLEY * typical)
    nearly_all = np.sort(neighbour)[n * 9 // 10]  # of the samples have a neighbour within this
    floor = min(BAND * nearly_all, 2 * typical)
    candidates = np.maximum(typical * _CANDIDATES, floor)
    near, far = pairs.searchsorted([candidates / BAND, candidates * BAND])
    filled = 1 - near / (far + 1)
    if filled.min() < SPARSE:
        return float(candidates[np.argmax(filled < filled.min() + AS_SPARSE)])
    if n >= RESERVOIR // 2:
        blob, blob_neighbour = _distances(table, _one_blob_like(sample))
        own, expected = _close_pairs(pairs, neighbour), _close_pairs(blob, blob_neighbour)
        if (own > expected**LUMPY).all():
            return float(BLOB_SPAN * blob[-1])
    return float(max(NO_VALLEY * typical, floor))


def _close_pairs(pairs: Floats, neighbour: Floats) -> Floats:
    """How near neighbours and the closest tenth of pairs are, as shares of the median distance."""
    near = [np.sort(neighbour)[len(neighbour) // 2], pairs[len(pairs) // 10]]
    shares: Floats = np.array(near) / max(float(pairs[len(pairs) // 2]), 1e-300)
    return shares


def _one_blob_like(sample: Floats) -> Floats:
    """As many Gaussian samples, with the same mean and covariance."""
    n, (mean, spread) = len(sample), robust_moments(sample)
    centered = np.where(np.isnan(sample), 0, (sample - mean).clip(-SPIKE * spread, SPIKE * spread))
    # Not a matrix product, which would leave BLAS threads spinning beside the server.
    blob: Floats = mean + np.einsum("ij,jk", _NORMAL[:n, :n], centered) / np.sqrt(n)
    return blob


def _distances(table: Table, sample: Floats) -> tuple[Floats, Floats]:
    """Those between all pairs that share a feature, rising, and each sample's least."""
    n = len(sample)
    pairs, neighbour = np.empty(n * (n - 1) // 2), np.full(n, np.inf)
    _measure_pairs(table, sample, pairs, neighbour)
    pairs.sort()
    return pairs[: pairs.searchsorted(np.inf)], neighbour


@kernel
def _measure_pairs(table: Table, sample: Floats, pairs: Floats, neighbour: Floats) -> None:
    at = 0
    for a in range(len(sample)):
        for b in range(a):
            pairs[at] = far = between(table, sample[a], sample[b])
            neighbour[a], neighbour[b] = min(neighbour[a], far), min(neighbour[b], far)
            at += 1
