"""What verdicts do to a learner's table, as in learning vector quantisation (Kohonen, 1990).

A verdict pulls or pushes one of the learner's prototypes, or makes a *correction*: a prototype
that takes, of the samples that the learner gives to its parent cluster, those that are nearer to
it than to the learner's own. The critic decides, and knows a correction only by its key.
"""

from collections.abc import Collection

import numpy as np

from shoal_algorithms.arrays import Bools, Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.online import table as tables
from shoal_algorithms.online.answering import locate
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.metrics import distance
from shoal_algorithms.online.table import ROW, Records, Table, all_rows, living, verdict_rows

MAX_APPROVALS = 1000
LARGEST_PUSH = 0.25  # of the gap between a prototype and a sample
OWN_SPREAD = 3.0  # deviations within which a sample pushes, so that verdicts drive nothing off
LEAST_WEIGHT = 2.0  # so that no verdict moves a prototype more than halfway


class Corrections:
    def __init__(self, learner: Learner) -> None:
        self.learner, self.registry = learner, learner.registry

    @property
    def table(self) -> Table:
        return self.registry.table

    # Looking up

    def listed(self) -> Records:
        """A copy of each one's `key`, `parent` and `cluster`, and whether it `holds` the stay."""
        return self._rows[["key", "parent", "cluster", "holds"]].copy()

    def is_learned(self, cluster: int) -> bool:
        """Whether the learner has a prototype of this cluster."""
        return cluster in living(self.table)["cluster"]

    def learners_answer(self, x: Floats) -> int:
        """The cluster of x (d,) if there were no corrections."""
        return int(self.table.rows["cluster"][locate(self.learner, x[None]).cluster[0]])

    def is_present(self, seq: int | None, cluster: int) -> bool:
        """Whether a sample is part of the stay that a stream in time order is still in."""
        head = self.table.head[0]
        within = seq is not None and seq >= head["stay_start"] and cluster == head["stay_cluster"]
        return bool(within and self.learner.uses_context)

    def nearest_cluster(
        self, x: Floats, clusters: Collection[int], keys: Collection[int] = ()
    ) -> tuple[int, float]:
        """Of these clusters' prototypes and these corrections, the nearest to x (d,).

        Returns its cluster and its distance, or -1 and infinity.
        """
        index = all_rows(self.table)
        rows = self.table.rows[index]
        among = np.isin(rows["cluster"], list(clusters)) | np.isin(rows["key"], list(keys))
        row, apart = self._nearest(x, index[among])
        return -1 if row < 0 else int(self.table.rows["cluster"][row]), apart

    def nearest_key(self, x: Floats, parent: int, cluster: int) -> int:
        """A cluster's nearest correction among those that take from `parent`, or 0."""
        among = (self._rows["parent"] == parent) & (self._rows["cluster"] == cluster)
        row, _ = self._nearest(x, self._places[among])
        return 0 if row < 0 else int(self.table.rows["key"][row])

    # The learner's prototypes

    def pull(self, x: Floats, cluster: int) -> float:
        """Move a learned cluster toward x (d,). Returns the share of the way that it went."""
        row, approvals = self._own_row(x, cluster), self.table.rows["approvals"]
        share = self._share(row)
        approvals[row] = min(approvals[row] + 1, MAX_APPROVALS)
        self.learner.shift(x, row, share)
        return share

    def push(self, x: Floats, cluster: int) -> float:
        """Take back the pull that x (d,) had on arrival. Returns that share, which is negative."""
        table, row = self.table, self._own_row(x, cluster)
        if row < 0 or self.learner.settings.critic == "gated":
            return 0.0
        beyond = (x - table.center[row]) ** 2 - OWN_SPREAD**2 * table.variance[row]
        if np.nansum(beyond * table.inverse_scale**2) > 0:
            return 0.0
        pull = self._share(row)
        share = -min(pull / (1 - pull), LARGEST_PUSH) if pull < 1 else -LARGEST_PUSH
        self.learner.shift(x, row, share)
        return share

    def take_back(self, x: Floats, cluster: int, share: float) -> None:
        """Undo a `pull` or a `push`, or as much of it as later samples have left."""
        row, approvals = self._own_row(x, cluster), self.table.rows["approvals"]
        if row < 0 or not 0 < abs(share) < 1:
            return
        if share > 0 and approvals[row] > 0:
            approvals[row] -= 1
        back, most = -share / (1 - share), 2 * self._share(row)
        self.learner.shift(x, row, float(np.clip(back, -most, most)))

    def take_sample(self, x: Floats, cluster: int, parent: int, key: int) -> None:
        """Count x (d,) for a correction in place of `cluster`, unless that would empty a row."""
        row = self._own_row(x, cluster)
        if row < 0:
            row = self._row_of(self.nearest_key(x, parent, cluster))
        if self.table.rows["count"][row] > 1:
            self._move_samples(row, self._row_of(key), 1)

    def return_sample(self, x: Floats, cluster: int, key: int) -> None:
        self._move_samples(self._row_of(key), self._own_row(x, cluster), 1)

    # Corrections

    def add(self, x: Floats, parent: int, cluster: int) -> int:
        """Give `cluster` a correction at x (d,) that takes from `parent`. Returns its key."""
        table, row = self.table, np.zeros(1, ROW)
        head, key = table.head[0], int(self._rows["key"].max(initial=0)) + 1
        row[["cluster", "parent", "key", "mean_distance"]] = cluster, parent, key, np.inf
        row[["stamp", "last_seq", "last_time"]] = head["clock"], head["seen"] - 1, head["time"]
        row["gappy"] = np.isnan(x).any()
        new = {
            "rows": row,
            "center": np.where(np.isnan(x), table.location, x)[None],
            "variance": np.zeros((1, len(x))),
            "coverage": 1.0 - np.isnan(x)[None],
            "extra": np.zeros((1, table.extra.shape[1])),
        }
        old = tables.take_rows(table, verdict_rows(table))
        self.registry.set_rows(verdicts=tables.stack_rows(old, new))
        self.registry.tidy()
        return key

    def place(self, key: int, members: Floats, rivals: Floats) -> None:
        """Put a correction at the mean of `members` (n, d), reaching halfway to the `rivals`."""
        table, row = self.table, self._row_of(key)
        readings = (~np.isnan(members)).sum(axis=0)
        np.divide(np.nansum(members, axis=0), readings, out=table.center[row], where=readings > 0)
        table.coverage[row], table.rows["gappy"][row] = readings > 0, not readings.all()
        apart = _distances(table, rivals, np.array([row]))
        table.rows["mean_distance"][row] = apart.min(initial=np.inf) / 2

    def hold(self, keys: Collection[int]) -> None:
        """Let these, and no others, take all of their parent's samples until its stay ends."""
        self._rows["holds"] = np.isin(self._rows["key"], list(keys))

    def remove(self, keys: Ints) -> dict[int, int]:
        """Give their samples back. Returns each cluster left without a prototype, and its host."""
        table, gone = self.table, np.isin(self._rows["key"], keys)
        if not gone.any():
            return {}
        hosts = {}
        for row in self._places[gone].tolist():
            cluster, parent, count = table.rows[["cluster", "parent", "count"]][row].item()
            hosts[cluster] = parent
            self._move_samples(row, self._own_row(table.center[row], parent), count)
        self.registry.set_rows(verdicts=tables.take_rows(table, self._places[~gone]))
        alive = self.registry.ids()
        return {cluster: host for cluster, host in hosts.items() if cluster not in alive}

    def find_parents(self, among: Collection[int]) -> Bools:
        """Move each correction that the learner now puts in another cluster `among` these.

        Says which of those `listed` thereby left a parent.
        """
        table, rows = self.table, self._rows
        if not len(rows) or not len(living(table)):
            return np.zeros(len(rows), np.bool_)
        parents = table.rows["cluster"][locate(self.learner, table.center[self._places]).cluster]
        moved = (parents != rows["parent"]) & np.isin(parents, list(among))
        left: Bools = moved & (rows["parent"] >= 0)
        rows["parent"][moved] = parents[moved]
        return left

    @property
    def _rows(self) -> Records:
        return self.table.rows[verdict_rows(self.table)]

    @property
    def _places(self) -> Ints:
        return np.arange(len(self.table.rows))[verdict_rows(self.table)]

    def _row_of(self, key: int) -> int:
        return int(self._places[self._rows["key"] == key].max(initial=-1))

    def _own_row(self, x: Floats, cluster: int) -> int:
        """The learner's nearest row of a cluster, or -1."""
        return self._nearest(x, np.flatnonzero(living(self.table)["cluster"] == cluster))[0]

    def _nearest(self, x: Floats, rows: Ints) -> tuple[int, float]:
        apart = _distances(self.table, np.ascontiguousarray(x[None]), rows)[0]
        return (int(rows[apart.argmin()]), float(apart.min())) if len(rows) else (-1, np.inf)

    def _share(self, row: int) -> float:
        """How far one more sample would pull a row."""
        settings, entry = self.learner.settings, self.table.rows[row]
        weight = float(tables.weights(self.table)[row])
        if settings.critic == "gated" and not entry["adopted"]:
            weight = min(weight, entry["approvals"] + LEAST_WEIGHT)  # the others moved nothing
        return settings.rate or 1 / max(weight, LEAST_WEIGHT)

    def _move_samples(self, source: int, target: int, count: int) -> None:
        """Move the count and the weight of some samples from one row to another."""
        rows, pair = self.table.rows, np.array([source, target])
        if min(source, target) < 0 or not rows["count"][source]:
            return
        count, weights = min(count, rows["count"][source]), tables.weights(self.table, pair)
        moved = weights[0] * (count / rows["count"][source])
        rows["weight"][pair] = np.add(weights, [-moved, moved])
        rows["stamp"][pair] = self.table.head["clock"]
        rows["count"][pair] += [-count, count]


def _distances(table: Table, x: Floats, rows: Ints) -> Floats:
    """From each sample of x (n, d) to each of some prototypes, under the learner's metric."""
    out = np.empty((len(x), len(rows)))
    _measure(table, x, rows, out)
    return out


@kernel
def _measure(table: Table, x: Floats, rows: Ints, out: Floats) -> None:
    for i in range(len(x)):
        for at in range(len(rows)):
            out[i, at] = distance(table, x[i], rows[at])
