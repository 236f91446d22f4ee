"""The readings that set each cluster apart from the rest of its stream."""

from dataclasses import dataclass

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.online.clusters import Cluster
from shoal_algorithms.online.table import Table, all_rows

MAX_TRAITS = 3

_WORTH_SHOWING = 0.25  # in deviations of the whole stream
_LACKING = 0.01  # the share of a cluster's samples that had the reading
_RARE = 1 / 50  # of the largest cluster: maybe one wild reading, which must not set what is usual


@dataclass(frozen=True)
class Trait:
    feature: int  # its column
    value: float  # the cluster's mean
    spread: float
    elsewhere: float | None  # the mean of the other clusters, if any has this reading


def cluster_traits(clusters: list[Cluster], table: Table) -> dict[int, list[Trait]]:
    """By id, for all of a table's clusters by rising id."""
    if not clusters:
        return {}
    ids, rows = [cluster.id for cluster in clusters], all_rows(table)
    centers = np.array([cluster.center for cluster in clusters])
    coverage = np.zeros_like(centers)
    np.add.at(coverage, np.searchsorted(ids, table.rows["cluster"][rows]), table.coverage[rows])
    centers[coverage < _LACKING] = np.nan
    spreads = np.array([cluster.spread for cluster in clusters])
    counts = np.array([cluster.weight for cluster in clusters], np.float64)
    return dict(zip(ids, find_traits(centers, spreads, counts), strict=True))


def find_traits(centers: Floats, spreads: Floats, counts: Floats) -> list[list[Trait]]:
    """For each of k clusters, most telling first. NaN in `centers` (k, d) is a lacking reading."""
    present = ~np.isnan(centers)
    means, spreads = np.nan_to_num(centers), np.nan_to_num(spreads)
    weights = present * (counts * (counts >= _RARE * counts.max(initial=0)))[:, None]
    with np.errstate(invalid="ignore", divide="ignore"):
        total = weights.sum(axis=0)
        mean = (weights * means).sum(axis=0) / total
        deviation = np.sqrt((weights * ((means - mean) ** 2 + spreads**2)).sum(axis=0) / total)
        gaps = np.where(total > weights, (means - mean) * total / (total - weights), np.nan)
        scores = np.nan_to_num(np.abs(gaps) / deviation, posinf=np.finfo(float).max)
    rounding = 1e-9 * np.abs(means)
    varies = present & ((np.abs(gaps) > rounding) | (spreads > rounding))
    scores[~varies] = -1
    traits = []
    for i, order in enumerate(np.argsort(-scores, axis=1, kind="stable")[:, :MAX_TRAITS].tolist()):
        least = max(min(scores[i, order[0]], _WORTH_SHOWING), 0)  # the best is shown however weak
        shown = [j for j in order if scores[i, j] >= least]
        traits.append([_trait(j, means[i, j], spreads[i, j], gaps[i, j]) for j in shown])
    return traits


def _trait(feature: int, mean: float, spread: float, gap: float) -> Trait:
    return Trait(feature, float(mean), float(spread), None if np.isnan(gap) else float(mean - gap))
