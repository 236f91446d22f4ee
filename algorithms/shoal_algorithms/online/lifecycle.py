"""The registry's side in a kernel: births, merges and retirements, under the cap and protection.

Each is written to `table.journal`, which `Registry.drain` takes up once the kernel has returned.
"""

import math

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import inline, kernel, seldom
from shoal_algorithms.online.rows import add_row, pool_rows, remove_row, weight_now
from shoal_algorithms.online.table import BIRTH, JOURNAL_SLACK, MERGE, NOBODY, RETIREMENT, Table

FADED = 0.01  # the weight at which a half-life retires a cluster


@inline
def may_drop(table: Table, row: int) -> bool:
    """Whether a learner may drop a row: not if a person named or merged it, or a refit made it."""
    return not (table.rows[row]["name"] or table.rows[row]["pinned"])


@inline
def may_join(table: Table, a: int, b: int) -> bool:
    """Whether a learner may merge two rows: not if either is pinned, or their names differ."""
    first, second = table.rows[a], table.rows[b]
    differ = first["name"] and second["name"] and first["name"] != second["name"]
    return not (differ or first["pinned"] or second["pinned"])


@seldom
def create_cluster(table: Table, x: Floats) -> int:
    """Start a cluster at x (d,), under an id that was never used, and return its row.

    At the cap the lightest unprotected cluster retires first. If there is none, the row is -1.
    """
    head, rules = table.head[0], table.rules[0]
    if head["clusters"] >= rules["max_clusters"] or head["size"] >= rules["max_rows"]:
        victim = _lightest(table)
        if victim < 0:
            return -1
        for row in range(head["size"] - 1, -1, -1):
            if table.rows[row]["cluster"] == victim:
                drop_row(table, row)
    cluster = head["next_id"]
    head["next_id"] += 1
    head["clusters"] += 1
    _write(table, BIRTH, cluster, NOBODY)
    return add_row(table, x, cluster)


@seldom
def drop_row(table: Table, row: int) -> None:
    """Remove a row, retiring its cluster if it has no other. The last row takes its place."""
    cluster = table.rows[row]["cluster"]
    if _release(table, row):
        _write(table, RETIREMENT, cluster, NOBODY)


@kernel
def drop_faded(table: Table) -> None:
    """Drop the rows that a half-life has worn away, but for the last."""
    for row in range(table.head[0]["size"] - 1, -1, -1):
        if weight_now(table, row) < FADED and may_drop(table, row) and table.head[0]["size"] > 1:
            drop_row(table, row)


@seldom
def join_rows(table: Table, a: int, b: int) -> None:
    """Pool two rows under the id of the one with more samples, or else the older."""
    first, second = table.rows[a], table.rows[b]
    if (second["count"], -second["cluster"]) > (first["count"], -first["cluster"]):
        a, b = b, a
    heir, other = table.rows[a]["cluster"], table.rows[b]["cluster"]
    pool_rows(table, a, b)
    if _release(table, b):
        _write(table, MERGE, heir, other)


@seldom
def _release(table: Table, row: int) -> bool:
    """Remove a row, and say whether it was its cluster's last."""
    cluster = table.rows[row]["cluster"]
    remove_row(table, row)
    for other in range(table.head[0]["size"]):
        if table.rows[other]["cluster"] == cluster:
            return False
    table.head[0]["clusters"] -= 1
    return True


@seldom
def _lightest(table: Table) -> int:
    """The lightest unprotected cluster, and among equals the one longest unused; or -1."""
    head = table.head[0]
    shared = head["size"] + head["verdicts"] > head["clusters"]  # some cluster has several rows
    victim, least, oldest = -1, math.inf, 0
    for row in range(head["size"]):
        entry, weight = table.rows[row], weight_now(table, row)
        if weight > least or not may_drop(table, row):
            continue
        if shared:
            for other in range(head["size"]):
                if other != row and table.rows[other]["cluster"] == entry["cluster"]:
                    weight += weight_now(table, other)
        if weight < least or (weight == least and entry["last_seq"] < oldest):
            victim, least, oldest = entry["cluster"], weight, entry["last_seq"]
    return victim


@seldom
def _write(table: Table, kind: int, cluster: int, other: int) -> None:
    head, rules = table.head[0], table.rules[0]
    entry = table.journal[rules["journalled"]]
    entry["seq"], entry["time"] = max(head["seen"] - 1, 0), head["time"]
    entry["kind"], entry["cluster"], entry["other"] = kind, cluster, other
    rules["journalled"] += 1
    if rules["journalled"] >= JOURNAL_SLACK or (rules["watchful"] and kind != BIRTH):
        rules["paused"] = True
