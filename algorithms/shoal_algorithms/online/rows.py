"""The steps that learners are made of: found, move, merge and drop prototypes."""

import math

from shoal_algorithms.arrays import Floats
from shoal_algorithms.compiling import helper, inline, kernel
from shoal_algorithms.online.search import moved
from shoal_algorithms.online.table import (
    BIRTH,
    MERGE,
    NOBODY,
    RETIREMENT,
    Table,
)

LONGEST_STEP = 64.0  # half-lives; after this many nothing is left, and the clock stays precise
RECENT = 200  # samples over which a prototype's usual distance is taken
UNUSUAL = 5.0  # standard deviations past the usual distance at which a sample is novel


@inline
def must_pause(table: Table) -> bool:
    """Whether a kernel has to return before its next sample, for the model to make room."""
    rules, size = table.rules[0], table.head[0]["size"]
    full = size == len(table.rows) and size < rules["max_rows"]
    return bool(full | rules["paused"])


@inline
def advance(table: Table, time: float) -> None:
    """Count the next sample and move the clock. Time that runs back moves nothing."""
    head, rules = table.head[0], table.rules[0]
    head["seen"] += 1
    head["clock"] += rules["per_sample"]
    step = (time - head["time"]) * rules["per_second"]
    if step > 0:
        head["clock"] += min(step, LONGEST_STEP)
    # Far back means that a clock was reset, or that the latest time was a glitch.
    if not math.isnan(time) and not -LONGEST_STEP < step < 0:
        head["time"] = time


@kernel
def skip(table: Table, time: float) -> None:
    """Count a sample that has no readings."""
    advance(table, time)


@kernel
def record(table: Table, kind: int, cluster: int, other: int) -> None:
    """Log an event. `other` went into `cluster` (merge), gave rise to it (split), or is -1."""
    rules = table.rules[0]
    at = min(rules["events"], len(table.events) - 1)
    table.events[at, 0] = max(table.head[0]["seen"] - 1, 0)
    table.events[at, 1] = kind
    table.events[at, 2] = cluster
    table.events[at, 3] = other
    rules["events"] = at + 1
    if 2 * at >= len(table.events) or (rules["watchful"] and kind != BIRTH):
        rules["paused"] = True


@kernel
def new_cluster(table: Table, kind: int, parent: int) -> int:
    """Take an id that was never used, logging a BIRTH (parent -1) or a SPLIT."""
    head = table.head[0]
    cluster: int = head["next_id"]
    head["next_id"] += 1
    head["clusters"] += 1
    record(table, kind, cluster, parent)
    return cluster


@helper
def add_row(table: Table, x: Floats, cluster: int) -> int:
    """Append a prototype that holds the one sample x (d,). There must be room for it."""
    head = table.head[0]
    row: int = head["size"]
    head["size"] += 1
    entry = table.rows[row]
    entry["cluster"], entry["count"], entry["weight"] = cluster, 1, 1.0
    entry["stamp"], entry["last_time"] = head["clock"], head["time"]
    entry["last_seq"] = head["seen"] - 1
    entry["usual"] = entry["scatter"] = 0.0
    entry["provisional"] = entry["kept"] = entry["pinned"] = False
    entry["gappy"] = entry["adopted"] = entry["tile"] = False
    entry["approvals"] = 0
    for j in range(len(x)):
        missing = math.isnan(x[j])
        table.center[row, j] = table.location[j] if missing else x[j]
        table.variance[row, j] = 0.0
        table.coverage[row, j] = 0.0 if missing else 1.0
        entry["gappy"] |= missing
    for j in range(table.extra.shape[1]):
        table.extra[row, j] = 0.0
    moved(table, row)
    return row


@inline
def weight_now(table: Table, row: int) -> float:
    entry = table.rows[row]
    age = table.head[0]["clock"] - entry["stamp"]
    return float(entry["weight"] * math.exp2(-age) if age > 0 else entry["weight"])


@inline
def tally(table: Table, row: int) -> float:
    """Count the current sample toward a row, and return the row's new weight."""
    head, entry = table.head[0], table.rows[row]
    weight = weight_now(table, row) + 1
    entry["count"] += 1
    entry["weight"], entry["stamp"] = weight, head["clock"]
    entry["last_seq"], entry["last_time"] = head["seen"] - 1, head["time"]
    return weight


@inline(fastmath=True)
def pull(table: Table, row: int, x: Floats, share: float) -> None:
    """Move a centre `share` of the way to x, and its variance with it (West's update)."""
    total = 0.0
    for j in range(len(x)):
        total += x[j]
    if math.isnan(total) or table.rows[row]["gappy"]:
        _pull_with_gaps(table, row, x, share)
    else:
        center, variance = table.center[row], table.variance[row]
        for j in range(len(x)):
            gap = x[j] - center[j]
            center[j] += share * gap
            variance[j] = (1 - share) * (variance[j] + share * gap * gap)
    moved(table, row)


@helper
def _pull_with_gaps(table: Table, row: int, x: Floats, share: float) -> None:
    """Each feature is averaged over the samples that had it."""
    table.rows[row]["gappy"] = True
    for j in range(len(x)):
        before = table.coverage[row, j]
        if math.isnan(x[j]):
            table.coverage[row, j] = max(before * (1 - share), min(before, 1e-9))
            continue
        table.coverage[row, j] = before + share * (1 - before)
        own = share / table.coverage[row, j]
        gap = x[j] - table.center[row, j]
        table.center[row, j] += own * gap
        table.variance[row, j] = max(1 - own, 0.0) * (table.variance[row, j] + own * gap * gap)


@inline
def reach(table: Table, row: int) -> float:
    """The distance past which a sample is unlike those that a row has had."""
    entry = table.rows[row]
    doubt = 1 + 8 / max(entry["count"], 1)
    spread = max(math.sqrt(entry["scatter"]), 0.1 * entry["usual"])
    return float((entry["usual"] + UNUSUAL * spread) * doubt)


@inline
def note_distance(table: Table, row: int, far: float) -> None:
    """Keep up a row's usual distance, after `tally`. A stray counts as if it were at `reach`."""
    entry = table.rows[row]
    if far == math.inf:
        return
    if entry["count"] > 4 and entry["usual"] > 0:
        far = min(far, reach(table, row))
    share = 1 / min(max(entry["count"] - 1, 1), RECENT)
    gap = far - entry["usual"]
    entry["usual"] += share * gap
    entry["scatter"] = (1 - share) * (entry["scatter"] + share * gap * gap)


@helper
def remove_row(table: Table, row: int) -> None:
    """Take a row out, logging nothing. The last row takes its place."""
    head = table.head[0]
    head["size"] -= 1
    last = head["size"]
    table.rows[row] = table.rows[last]
    for j in range(table.center.shape[1]):
        table.center[row, j] = table.center[last, j]
        table.variance[row, j] = table.variance[last, j]
        table.coverage[row, j] = table.coverage[last, j]
    for j in range(table.extra.shape[1]):
        table.extra[row, j] = table.extra[last, j]
    moved(table, row)


@helper
def release(table: Table, row: int, heir: int) -> None:
    """Remove a row. If it was its cluster's last, that merges into `heir`, or retires (-1)."""
    cluster = table.rows[row]["cluster"]
    remove_row(table, row)
    for other in range(table.head[0]["size"]):
        if table.rows[other]["cluster"] == cluster:
            return
    table.head[0]["clusters"] -= 1
    if heir < 0:
        record(table, RETIREMENT, cluster, heir)
    else:
        record(table, MERGE, heir, cluster)


@kernel
def drop_row(table: Table, row: int) -> None:
    """Remove a row, retiring its cluster if it has no other."""
    release(table, row, NOBODY)


@helper
def fuse_rows(table: Table, keep: int, gone: int) -> None:
    """Pool the samples of row `gone` into row `keep`, logging a merge if a cluster ends."""
    a, b = table.rows[keep], table.rows[gone]
    weight_a, weight_b = weight_now(table, keep) + 1e-300, weight_now(table, gone) + 1e-300
    share = weight_b / (weight_a + weight_b)
    for j in range(table.center.shape[1]):
        covered = (1 - share) * table.coverage[keep, j] + share * table.coverage[gone, j]
        own = share * table.coverage[gone, j] / covered if covered > 0 else 0.0
        gap = table.center[gone, j] - table.center[keep, j]
        table.center[keep, j] += own * gap
        within = max(1 - own, 0.0) * (table.variance[keep, j] + own * gap * gap)
        table.variance[keep, j] = within + own * table.variance[gone, j]
        table.coverage[keep, j] = covered
    a["count"] += b["count"]
    a["weight"], a["stamp"] = weight_a + weight_b, table.head[0]["clock"]
    a["usual"], a["scatter"] = max(a["usual"], b["usual"]), max(a["scatter"], b["scatter"])
    if b["last_seq"] > a["last_seq"]:
        a["last_seq"], a["last_time"] = b["last_seq"], b["last_time"]
    a["kept"] |= b["kept"]
    a["gappy"] |= b["gappy"]
    moved(table, keep)
    release(table, gone, a["cluster"])


@inline
def is_free(table: Table, row: int) -> bool:
    """Whether a learner may merge or drop a row as it sees fit."""
    return not (table.rows[row]["kept"] or table.rows[row]["pinned"])


@inline
def join_rows(table: Table, a: int, b: int) -> None:
    """Fuse two rows under the id of the one with more samples, or else the older."""
    first, second = table.rows[a], table.rows[b]
    if (first["count"], second["cluster"]) < (second["count"], first["cluster"]):
        a, b = b, a
    fuse_rows(table, a, b)


@helper
def found(table: Table, x: Floats) -> int:
    """Start a cluster at x (d,) and return its row.

    At the cap, the lightest prototype that nobody has kept or pinned is dropped first, the one
    longest unused among equals. If there is none, nothing changes and the row is -1.
    """
    head, rules = table.head[0], table.rules[0]
    while head["clusters"] >= rules["max_clusters"] or head["size"] >= rules["max_rows"]:
        victim, least = -1, math.inf
        for row in range(head["size"]):
            entry = table.rows[row]
            if not is_free(table, row):
                continue
            weight = weight_now(table, row)
            if (
                victim < 0
                or weight < least
                or (weight == least and entry["last_seq"] < table.rows[victim]["last_seq"])
            ):
                victim, least = row, weight
        if victim < 0:
            return -1
        release(table, victim, NOBODY)
    return add_row(table, x, new_cluster(table, BIRTH, NOBODY))
