"""The prototypes that `wrong` verdicts make, as in learning vector quantisation (Kohonen, 1990).

Each lies at the mean of the latest samples that verdicts put with it. It takes, of the samples
that the learner gives to its parent cluster, those that are nearer to it than to the learner's own
prototype. Until a second verdict supports it, it reaches only halfway to one against it.
"""

import numpy as np

from shoal_algorithms.arrays import Floats, Ints
from shoal_algorithms.compiling import kernel
from shoal_algorithms.critic.memory import RIGHT, WRONG, Examples
from shoal_algorithms.online import table as tables
from shoal_algorithms.online.learner import Learner
from shoal_algorithms.online.metrics import distance
from shoal_algorithms.online.table import ROW, Records, Table, living, verdict_rows

NEAR = 1.3  # how much farther than its answer another cluster may be, for a sample to go there
GROWTH = 100  # clusters that bare verdicts draw, times the share of them that say `wrong`
FOLLOWED = 10  # the latest samples of a prototype, whose mean it is


@kernel(allocates=True)
def distances(table: Table, x: Floats, rows: Ints) -> Floats:
    """From each sample of x (n, d) to each of some prototypes, under the learner's metric."""
    out = np.empty((len(x), len(rows)))
    for i in range(len(x)):
        for at in range(len(rows)):
            out[i, at] = distance(table, x[i], rows[at])
    return out


def nearest_row(table: Table, x: Floats, rows: Ints) -> tuple[int, float]:
    """Which of these rows is nearest to x (d,), and how far it is; -1 if there are none."""
    apart = distances(table, np.ascontiguousarray(x[None]), rows)[0]
    return (int(rows[apart.argmin()]), float(apart.min())) if len(rows) else (-1, np.inf)


def own_row(table: Table, x: Floats, cluster: int) -> int:
    """The learner's nearest row of a cluster, or -1."""
    return nearest_row(table, x, np.flatnonzero(living(table)["cluster"] == cluster))[0]


def drawn(table: Table) -> Records:
    """A view of the rows that verdicts made."""
    return table.rows[verdict_rows(table)]


def places(table: Table) -> Ints:
    return np.arange(len(table.rows))[verdict_rows(table)]


def key_of_nearest(table: Table, x: Floats, parent: int, cluster: int) -> int:
    """The key of a cluster's nearest prototype among those that verdicts made in `parent`, or 0."""
    rows = drawn(table)
    row, _ = nearest_row(
        table, x, places(table)[(rows["parent"] == parent) & (rows["cluster"] == cluster)]
    )
    return 0 if row < 0 else int(table.rows["key"][row])


def choose_cluster(
    learner: Learner, examples: Examples, x: Floats, denied: int, parent: int, label: str | None
) -> int:
    """Where a sample x (d,) goes that is not of cluster `denied`; -1 if there is nowhere.

    That is the nearest cluster with the label, or without one the learner's own answer `parent`
    or a cluster drawn within it, if that is near. Otherwise a new cluster is split off.
    """
    table, registry = learner.table, learner.registry
    index = tables.all_rows(table)
    rows, reach = table.rows[index], np.inf
    others = registry.ids().difference(living(table)["cluster"].tolist())
    if label is None:
        suits = (rows["cluster"] == parent) | ((rows["key"] > 0) & (rows["parent"] == parent))
        verdicts = np.bincount(examples.records["verdict"], minlength=3)
        if len(others) < GROWTH * (verdicts[WRONG] + 1) / (verdicts[WRONG] + verdicts[RIGHT] + 1):
            reach = NEAR * nearest_row(table, x, index[rows["cluster"] == denied])[1]
    else:
        suits = np.array([registry.names.get(each) == label for each in rows["cluster"].tolist()])
    row, apart = nearest_row(table, x, index[suits & (rows["cluster"] != denied)])
    # Half of the cap is left to the learner, which cannot drop these clusters to make room.
    wanted = (row < 0 or apart > reach) and 2 * len(others) < learner.settings.max_clusters
    if wanted and (new := registry.split_off(denied)) is not None:
        return new
    return -1 if row < 0 else int(table.rows["cluster"][row])


def add(learner: Learner, x: Floats, parent: int, cluster: int) -> int:
    """Give `cluster` a row at x (d,) that takes samples from `parent`. Returns its key."""
    table, row = learner.table, np.zeros(1, ROW)
    head, key = table.head[0], int(drawn(table)["key"].max(initial=0)) + 1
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
    learner.registry.set_rows(verdicts=tables.stack_rows(old, new))
    learner.registry.tidy()
    return key


def remove(learner: Learner, keys: Ints) -> dict[int, int]:
    """Give these rows' samples back. Returns each cluster left without a row, and its host."""
    table, gone = learner.table, np.isin(drawn(learner.table)["key"], keys)
    if not gone.any():
        return {}
    hosts = {}
    for row in places(table)[gone].tolist():
        cluster, parent, count = table.rows[["cluster", "parent", "count"]][row].item()
        hosts[cluster] = parent
        move_samples(table, row, own_row(table, table.center[row], parent), count)
    learner.registry.set_rows(verdicts=tables.take_rows(table, places(table)[~gone]))
    alive = learner.registry.ids()
    return {cluster: host for cluster, host in hosts.items() if cluster not in alive}


def row_of(table: Table, key: int) -> int:
    return int(places(table)[drawn(table)["key"] == key].max(initial=-1))


def move_samples(table: Table, source: int, target: int, count: int) -> None:
    """Move the count and the weight of some samples from one row to another."""
    if min(source, target) < 0 or not table.rows["count"][source]:
        return
    rows, pair = table.rows, np.array([source, target])
    count, weights = min(count, rows["count"][source]), tables.weights(table, pair)
    moved = weights[0] * (count / rows["count"][source])
    rows["weight"][pair], rows["stamp"][pair] = (
        np.add(weights, [-moved, moved]),
        table.head["clock"],
    )
    rows["count"][pair] += [-count, count]


def shape(table: Table, examples: Examples) -> None:
    """Set the centre and the radius of each row from the verdicts that stand."""
    records, rows = examples.records, drawn(table)
    judged = (records["verdict"] != WRONG) | (records["prototype"] > 0)
    for row, (key, parent, cluster) in zip(
        places(table), rows[["key", "parent", "cluster"]].tolist(), strict=True
    ):
        members = examples.values[records["prototype"] == key]
        if not len(members):
            continue
        latest = members[-FOLLOWED:]
        readings = (~np.isnan(latest)).sum(axis=0)
        np.divide(np.nansum(latest, axis=0), readings, out=table.center[row], where=readings > 0)
        table.coverage[row], table.rows["gappy"][row] = readings > 0, not readings.all()
        radius = np.inf
        if len(members) == 1:
            rivals = {parent, *rows["cluster"][rows["parent"] == parent].tolist()} - {cluster}
            against = examples.values[judged & np.isin(records["cluster"], list(rivals))]
            radius = distances(table, against, np.array([row])).min(initial=np.inf) / 2
        table.rows["mean_distance"][row] = radius
