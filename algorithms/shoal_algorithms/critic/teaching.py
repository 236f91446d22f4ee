"""What verdicts teach the learner, as in learning with a critic (Duda, Hart and Stork, 10.11.2).

`right` pulls a prototype toward the sample. `wrong` takes the sample's pull back, and puts a
prototype of another cluster at the sample, as learning vector quantisation would (Kohonen, 1990).
"""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.critic.memory import RIGHT, Examples
from shoal_algorithms.online import table as tables
from shoal_algorithms.online.driving import locate
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.metrics import distances_to
from shoal_algorithms.online.table import ROW, Records, Table, living, verdict_rows

MAX_APPROVALS = 1000
LARGEST_PUSH = 0.25  # of the gap between a prototype and a sample
OWN_SPREAD = 3.0  # deviations within which a sample pushes, so that verdicts drive nothing off


def pull(learner: Learner, x: Floats, cluster: int, right: bool) -> float:
    """Move the cluster's nearest prototype toward x (d,), or away. Returns the share moved."""
    table, row = learner.table, _nearest_row(learner, x, cluster)
    if row < 0:
        return 0.0
    share = _share(learner, row)
    if right:
        table.rows["approvals"][row] += table.rows["approvals"][row] < MAX_APPROVALS
    else:
        excess = (x - table.center[row]) ** 2 - OWN_SPREAD**2 * table.variance[row]
        if learner.settings.critic == "gated" or np.nansum(excess * table.inverse_scale**2) > 0:
            return 0.0
        share = -min(share / max(1 - share, 1e-9), LARGEST_PUSH)
    learner.shift(x, row, share)
    return share


def undo_pull(learner: Learner, x: Floats, cluster: int, share: float) -> None:
    """Take back a `pull`, or as much of it as later samples have left."""
    row, approvals = _nearest_row(learner, x, cluster), learner.table.rows["approvals"]
    if row >= 0 and 0 < abs(share) < 1:
        approvals[row] -= share > 0 and approvals[row] > 0
        back, most = -share / (1 - share), 2 * _share(learner, row)
        learner.shift(x, row, float(np.clip(back, -most, most)))


def prototypes(learner: Learner) -> Records:
    """A view of the rows that verdicts made."""
    return learner.table.rows[verdict_rows(learner.table)]


def add_prototype(
    learner: Learner, x: Floats, key: int, parent: int, cluster: int, count: int
) -> None:
    """Give `cluster` a row at x (d,) that takes samples from `parent`, starting with `count`."""
    table, row = learner.table, np.zeros(1, ROW)
    head, giver = table.head[0], _nearest_row(learner, x, parent)
    row[["cluster", "parent", "key", "mean_distance"]] = cluster, parent, key, np.inf
    row[["stamp", "last_seq", "last_time"]] = head["clock"], head["seen"] - 1, head["time"]
    row["gappy"] = np.isnan(x).any()
    if giver >= 0:
        row["count"] = row["weight"] = min(count, max(table.rows["count"][giver] - 1, 0))
        _add_samples(table, giver, -int(row["count"][0]))
    new = {
        "rows": row,
        "center": np.where(np.isnan(x), table.location, x)[None],
        "variance": np.zeros((1, len(x))),
        "coverage": 1.0 - np.isnan(x)[None],
        "extra": np.zeros((1, table.extra.shape[1])),
    }
    old = tables.take_rows(table, verdict_rows(table))
    learner.registry.set_rows(verdicts=tables.stack_rows(old, new))
    learner.registry.tidy()


def remove_prototypes(learner: Learner, keys: Ints) -> dict[int, int]:
    """Give these verdicts' samples back. Returns each cluster left without a row, and its host."""
    table, gone = learner.table, np.isin(prototypes(learner)["key"], keys)
    if not gone.any():
        return {}
    index, hosts = np.arange(len(table.rows))[verdict_rows(table)], {}
    for row in index[gone].tolist():
        cluster, parent, count = table.rows[["cluster", "parent", "count"]][row].item()
        if parent < 0 and len(living(table)):
            parent = int(table.rows["cluster"][locate(learner, table.center[[row]]).cluster[0]])
        hosts[cluster] = parent
        if (host := _nearest_row(learner, table.center[row], parent)) >= 0:
            _add_samples(table, host, count)
    learner.registry.set_rows(verdicts=tables.take_rows(table, index[~gone]))
    alive = learner.registry.ids()
    return {cluster: host for cluster, host in hosts.items() if cluster not in alive}


def choose_cluster(learner: Learner, x: Floats, denied: int, base: int, label: str | None) -> int:
    """Where a sample x (d,) goes that is not of cluster `denied`; -1 if there is nowhere.

    `base` is the learner's own answer. A new cluster is split off if no other suits.
    """
    table, registry = learner.table, learner.registry
    index = tables.all_rows(table)
    rows, distances = table.rows[index], distances_to(table, x, index)
    others = rows["cluster"] != denied
    if label is not None:
        suits = np.array([registry.names.get(each) == label for each in rows["cluster"].tolist()])
    elif denied != base:
        return base
    else:
        drawn = (index >= len(living(table))) & (rows["parent"] == base) & (rows["name"] == 0)
        suits = drawn & (distances <= distances[~others].min())
    if (suits & others).any():
        return int(rows["cluster"][np.where(suits & others, distances, np.inf).argmin()])
    cluster = registry.split_off(denied)
    return -1 if cluster is None else cluster


def set_radii(learner: Learner, examples: Examples) -> None:
    """A verdict's row reaches halfway to the nearest sample approved as another cluster's."""
    table, records = learner.table, examples.records
    index = np.arange(len(table.rows))[verdict_rows(table)]
    rows = prototypes(learner)
    radii = np.full(len(rows), np.inf)
    for at in np.flatnonzero(records["verdict"] == RIGHT).tolist() if len(rows) else ():
        near = rows["cluster"] != records["judged"][at]
        halfway = distances_to(table, examples.values[at], index[near]) / 2
        radii[near] = np.minimum(radii[near], halfway)
    rows["mean_distance"] = radii


def _add_samples(table: Table, row: int, count: int) -> None:
    entry = table.rows[row]
    entry["weight"] *= (entry["count"] + count) / max(entry["count"], 1)
    entry["count"] += count


def _nearest_row(learner: Learner, x: Floats, cluster: int) -> int:
    rows = np.flatnonzero(living(learner.table)["cluster"] == cluster)
    return int(rows[distances_to(learner.table, x, rows).argmin()]) if len(rows) else -1


def _share(learner: Learner, row: int) -> float:
    """How far one more sample would pull a row."""
    weight, entry = float(tables.weights(learner.table)[row]), learner.table.rows[row]
    if learner.settings.critic == "gated" and not entry["adopted"]:
        weight = min(weight, entry["approvals"] + 2.0)  # the others have moved nothing
    return learner.settings.rate or 1 / max(weight, 2.0)
