"""SciPy's linkages, which hold the distance between every pair of leaves."""

from typing import ClassVar, Literal

from shoal_algorithms.batch.method import Data, Fit, Method
from shoal_algorithms.batch.space import EVERY_METRIC
from shoal_algorithms.batch.trees import Leaves, cut_tree
from shoal_algorithms.settings import Metric

ROW_LIMIT = 10_000
_SUMMARY_SIZE = 5000


class _Pairwise(Method):
    def fit(self, data: Data) -> Fit:
        from scipy.cluster.hierarchy import linkage

        leaves = Leaves(data.during(0, 0.5), ROW_LIMIT, _SUMMARY_SIZE)
        pairs = data.space.pair_distances
        return cut_tree(self, data, leaves, lambda: linkage(pairs(leaves.points), self.method))


class Complete(_Pairwise):
    """Complete linkage: merges the clusters whose farthest members are nearest."""

    method: Literal["complete"] = "complete"
    metrics: ClassVar[frozenset[Metric]] = EVERY_METRIC


class Average(_Pairwise):
    """Average linkage (UPGMA): merges the clusters whose members are nearest on average."""

    method: Literal["average"] = "average"
    metrics: ClassVar[frozenset[Metric]] = EVERY_METRIC


class Centroid(_Pairwise):
    """Centroid linkage (UPGMC): merges the nearest means. A merge can be lower than the last."""

    method: Literal["centroid"] = "centroid"
