"""Clusters as users see them: each one's prototypes pooled, in raw units."""

import math
from dataclasses import dataclass, field

import numpy as np

from shoal_algorithms.arrays import TINY, Floats
from shoal_algorithms.online.table import Table, all_rows, weights

ESTABLISHED = 8  # samples from which a cluster is no longer provisional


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
    provisional: bool  # it has few samples, and no person or refit has vouched for it
    prototypes: int
    approval: float | None = None  # the share of its standing critiques that agree with it
    uncertainty: Floats | None = None  # (d,), the standard deviation of the centre's estimate
    labels: list[str] = field(default_factory=list)  # all that it holds, its name first
    borrowed: bool = False  # its one label is not its own, and ends


def summarise(
    table: Table, labels: dict[int, str], variances: Floats | None = None
) -> list[Cluster]:
    """Every living cluster, by rising id. `variances` are those of the rows' centres."""
    order = all_rows(table)
    if not len(order):
        return []
    order = order[np.lexsort((table.rows["last_seq"][order], table.rows["cluster"][order]))]
    rows, weight = table.rows[order], weights(table, order)
    ids, starts, sizes = np.unique(rows["cluster"], return_index=True, return_counts=True)
    mass = np.maximum(weight[:, None] * table.coverage[order], TINY)
    share = mass / np.repeat(np.add.reduceat(mass, starts), sizes, axis=0)
    center = np.add.reduceat(share * table.center[order], starts)
    between = (table.center[order] - np.repeat(center, sizes, axis=0)) ** 2
    spread = np.sqrt(np.add.reduceat(share * (table.variance[order] + between), starts))
    latest = rows[starts + sizes - 1][["last_seq", "last_time"]].tolist()
    counts, totals = np.add.reduceat(rows["count"], starts), np.add.reduceat(weight, starts)
    vouched = np.logical_or.reduceat(rows["pinned"] | (rows["name"] > 0), starts)
    provisional = (counts < ESTABLISHED) & ~vouched
    clusters = [
        Cluster(
            id=cluster,
            label=labels.get(cluster),
            count=counts.item(at),
            weight=totals.item(at),
            center=center[at],
            spread=spread[at],
            last_seq=seq,
            last_time=None if math.isnan(time) else time,
            provisional=provisional.item(at),
            prototypes=sizes.item(at),
        )
        for at, (cluster, (seq, time)) in enumerate(zip(ids.tolist(), latest, strict=True))
    ]
    if variances is not None:
        # A verdict's row stays at one sample, so its centre is as uncertain as a sample is.
        variances = np.vstack([variances, table.variance[len(variances) :]])
        pooled = np.sqrt(np.add.reduceat(share**2 * variances[order], starts))
        for cluster, uncertainty in zip(clusters, pooled, strict=True):
            cluster.uncertainty = uncertainty
    return clusters
