"""Clusters as users see them: each one's prototypes pooled, in raw units."""

import math
from dataclasses import dataclass

import numpy as np

from shoal_algorithms.arrays import Floats
from shoal_algorithms.online.table import Table, living, weights


@dataclass
class Cluster:
    id: int
    label: str | None
    count: int  # samples that it has had
    weight: float  # the same after forgetting
    center: Floats  # (d,)
    spread: Floats  # (d,), standard deviations
    last_seq: int
    last_time: float | None
    provisional: bool
    prototypes: int
    approval: float | None = None  # the share of its verdicts that said "right"
    uncertainty: Floats | None = None  # (d,), the standard deviation of the centre's estimate


def summarise(table: Table, labels: dict[int, str], doubt: Floats | None = None) -> list[Cluster]:
    """Every living cluster, by rising id. `doubt` is the variance of each row's centre."""
    rows = living(table)
    if not len(rows):
        return []
    order = np.lexsort((rows["last_seq"], rows["cluster"]))
    rows, weight = rows[order], weights(table)[order]
    ids, starts, sizes = np.unique(rows["cluster"], return_index=True, return_counts=True)
    mass = np.maximum(weight[:, None] * table.coverage[order], 1e-200)
    share = mass / np.repeat(np.add.reduceat(mass, starts), sizes, axis=0)
    center = np.add.reduceat(share * table.center[order], starts)
    between = (table.center[order] - np.repeat(center, sizes, axis=0)) ** 2
    spread = np.sqrt(np.add.reduceat(share * (table.variance[order] + between), starts))
    latest = rows[starts + sizes - 1]
    columns = zip(
        ids.tolist(),
        map(labels.get, ids.tolist()),
        np.add.reduceat(rows["count"], starts).tolist(),
        np.add.reduceat(weight, starts).tolist(),
        center,
        spread,
        latest["last_seq"].tolist(),
        [None if math.isnan(time) else time for time in latest["last_time"].tolist()],
        np.logical_and.reduceat(rows["provisional"], starts).tolist(),
        sizes.tolist(),
        strict=True,
    )
    clusters = [Cluster(*fields) for fields in columns]
    if doubt is not None:
        pooled = np.sqrt(np.add.reduceat(share**2 * doubt[order], starts))
        for cluster, uncertainty in zip(clusters, pooled, strict=True):
            cluster.uncertainty = uncertainty
    return clusters
