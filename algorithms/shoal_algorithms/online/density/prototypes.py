"""The rows of the table that the components of a search become."""

import math

import numpy as np

from shoal_algorithms.arrays import TINY, Bools, Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.moments import updated_moments
from shoal_algorithms.online.density.memory import Census, Memory
from shoal_algorithms.online.density.partition import Partition
from shoal_algorithms.online.density.search import Found
from shoal_algorithms.online.lineage import Lineage
from shoal_algorithms.online.registry import Registry
from shoal_algorithms.online.table import ROW, Arrays, Table, living, weights


def replace_rows(
    registry: Registry, memory: Memory, misfits: Bools, found: Found, census: Census, spared: Bools
) -> Lineage:
    """Ids and counts pass to the components by the samples that they share with each cluster."""
    table, places, partition = registry.table, census.places[memory.rows], found.partition
    counts, weight = census.counts.copy(), census.total(weights(table))
    counts[-1] = weight[-1] = census.held[-1]
    overlap = partition.shared_with(places, len(counts)) / np.maximum(census.held, 1)[:, None]
    new = _rows(table, memory, partition)
    rows, whole = new["rows"], np.rint((counts @ overlap).cumsum())
    rows["count"] = whole - np.append(0, whole[:-1])
    rows["weight"] = np.minimum(weight @ overlap, rows["count"])
    # A cluster merged by hand is never split, so what it only took in passing counts as nobody's.
    pinned = census.total(living(table)["pinned"]) > 0
    passing = misfits & pinned[places]
    places = np.where(passing, len(counts) - 1, places)
    counts[-1] += passing.sum()
    # When a cluster splits, its id stays with the part that had it first.
    ages = np.arange(len(places), 0.0, -1)
    earlier = partition.shared_with(places, len(counts), ages)
    claims = earlier * (counts / np.maximum(earlier.sum(axis=1), TINY))[:, None]
    keep = census.ids[spared].tolist()
    lineage = registry.match(census.ids, claims, found.groups, spared=keep)
    registry.replace_rows(new, lineage)
    return lineage


def _rows(table: Table, memory: Memory, partition: Partition) -> Arrays:
    """A row for each component, with no counts yet."""
    k, d, old = len(partition.sums), memory.x.shape[1], living(table)
    rows, (center, variance, mass) = np.zeros(k, ROW), np.zeros((3, k, d))
    _describe(memory.x, partition.owners, partition.shares, center, variance, mass)
    coverage = np.minimum(mass / partition.sums[:, -1, -1:], 1)
    rows["stamp"], rows["gappy"] = table.head["clock"], np.isnan(memory.x).any()
    latest = np.empty(k, np.int64)
    latest[partition.owners[0]] = memory.rows  # the last write stands
    rows["last_seq"], rows["last_time"] = old["last_seq"][latest], old["last_time"][latest]
    squares = variance @ table.inverse_scale**2
    rows["mean_distance"], rows["distance_variance"] = np.sqrt(squares), squares / d / 2
    return {
        "rows": rows,
        "center": np.where(mass > 0, center, table.location),
        "variance": variance,
        "coverage": coverage,
        "extra": np.zeros((k, 1)),
    }


@kernel
def _describe(
    x: Floats, owners: Ints, shares: Floats, center: Floats, variance: Floats, mass: Floats
) -> None:
    """Fill in the moments (k, d) of each component's raw readings, and how many it has."""
    for place in range(len(owners)):
        for i in range(len(x)):
            c, share = owners[place, i], shares[place, i]
            if not share:
                continue
            for j in range(x.shape[1]):
                if not math.isnan(x[i, j]):
                    mass[c, j] += share
                    center[c, j], variance[c, j] = updated_moments(
                        center[c, j], variance[c, j], x[i, j], share / mass[c, j]
                    )
