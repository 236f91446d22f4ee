"""The steps that learners are made of: count a sample, and add, move and pool prototypes."""

import math

import numpy as np

from shoal_algorithms.arrays import TINY, Floats
from shoal_algorithms.compiling import inline, seldom
from shoal_algorithms.moments import updated_moments
from shoal_algorithms.online.search import moved
from shoal_algorithms.online.table import Table

LONGEST_STEP = 64.0  # half-lives; after this many nothing is left, and the clock stays precise
RECENT = 200  # samples over which a prototype's mean distance is taken
FEW = 4  # samples, from which a prototype cannot yet tell an outlier
UNUSUAL = 5.0  # standard deviations past the mean distance at which a sample is novel
LEAST_SPREAD = 0.1  # that such a deviation counts as, as a share of the mean distance
YOUTH = 8  # samples at which that radius is still doubled, since so few say little
TRACE = 1e-9  # of coverage, which a reading keeps once it has been seen


@inline
def must_pause(table: Table) -> bool:
    """Whether a kernel has to return before its next sample: for room, or for the registry."""
    rules, head = table.rules[0], table.head[0]
    full = head["size"] + head["verdicts"] == len(table.rows) and head["size"] < rules["max_rows"]
    return bool(full | rules["paused"])


@inline
def advance(table: Table, tick: np.void) -> None:
    """Count the next sample, and let weights fade by it and by the time that the clock saw pass."""
    head, rules = table.head[0], table.rules[0]
    head["seen"] += 1
    head["clock"] += rules["per_sample"] + min(tick["elapsed"] * rules["per_second"], LONGEST_STEP)
    if tick["time"] > -math.inf:
        head["time"] = tick["time"]


@seldom
def add_row(table: Table, x: Floats, cluster: int) -> int:
    """Append a prototype that holds the one sample x (d,). There must be room for it."""
    head = table.head[0]
    row: int = head["size"]
    head["size"] += 1
    entry = table.rows[row]
    entry["cluster"], entry["count"], entry["weight"] = cluster, 1, 1.0
    entry["stamp"], entry["last_time"] = head["clock"], head["time"]
    entry["last_seq"] = head["seen"] - 1
    entry["mean_distance"] = entry["distance_variance"] = 0.0
    entry["pinned"] = False
    entry["gappy"] = entry["adopted"] = entry["tile"] = False
    entry["approvals"] = entry["name"] = 0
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
    """Move a centre `share` of the way to x, and its variance with it."""
    total = 0.0
    for j in range(len(x)):
        total += x[j]
    if math.isnan(total) or table.rows[row]["gappy"]:
        _pull_with_gaps(table, row, x, share)
    else:
        center, variance = table.center[row], table.variance[row]
        for j in range(len(x)):
            center[j], variance[j] = updated_moments(center[j], variance[j], x[j], share)
    moved(table, row)


@seldom
def _pull_with_gaps(table: Table, row: int, x: Floats, share: float) -> None:
    """Each feature is averaged over the samples that had it."""
    table.rows[row]["gappy"] = True
    for j in range(len(x)):
        before = table.coverage[row, j]
        if math.isnan(x[j]):
            table.coverage[row, j] = max(before * (1 - share), min(before, TRACE))
            continue
        table.coverage[row, j] = before + share * (1 - before)
        own = share / table.coverage[row, j]
        table.center[row, j], table.variance[row, j] = updated_moments(
            table.center[row, j], table.variance[row, j], x[j], own
        )


@inline
def novelty_radius(table: Table, row: int) -> float:
    """The distance past which a sample is unlike those that a row has had."""
    entry = table.rows[row]
    inflation = 1 + YOUTH / max(entry["count"], 1)
    spread = max(math.sqrt(entry["distance_variance"]), LEAST_SPREAD * entry["mean_distance"])
    return float((entry["mean_distance"] + UNUSUAL * spread) * inflation)


@inline
def note_distance(table: Table, row: int, distance: float) -> None:
    """Keep up a row's mean distance, after `tally`. An outlier counts as at the radius."""
    entry = table.rows[row]
    if distance == math.inf:
        return
    if entry["count"] > FEW and entry["mean_distance"] > 0:
        distance = min(distance, novelty_radius(table, row))
    share = 1 / min(max(entry["count"] - 1, 1), RECENT)
    entry["mean_distance"], entry["distance_variance"] = updated_moments(
        entry["mean_distance"], entry["distance_variance"], distance, share
    )


@seldom
def remove_row(table: Table, row: int) -> None:
    """Take a row out, telling nobody. The last row takes its place."""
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


@seldom
def pool_rows(table: Table, keep: int, gone: int) -> None:
    """Pool the samples of row `gone` into row `keep`."""
    a, b = table.rows[keep], table.rows[gone]
    weight_a, weight_b = weight_now(table, keep) + TINY, weight_now(table, gone) + TINY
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
    a["mean_distance"], a["distance_variance"] = (
        max(a["mean_distance"], b["mean_distance"]),
        max(a["distance_variance"], b["distance_variance"]),
    )
    if b["last_seq"] > a["last_seq"]:
        a["last_seq"], a["last_time"] = b["last_seq"], b["last_time"]
    a["name"] = max(a["name"], b["name"])
    a["gappy"] |= b["gappy"]
    moved(table, keep)
